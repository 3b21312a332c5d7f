//! Trees on disk, submodules, and the cache.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use stepwell::api::Reason::*;
use stepwell::api::Scope;

use super::*;

/// Text that does not compress below half its size.
fn noise(bytes: usize) -> String {
    (0..bytes / 64).map(|index| stepwell::api::Digest::of(&index).to_string()).collect()
}

fn bytes_sent(server: &GitServer) -> usize {
    server.take_visits().iter().map(|visit| visit.reply_bytes).sum()
}

/// Moves `main` to a commit whose tree has exactly these entries, whether or not Git would make such a tree.
fn push_raw(repo: &Repo, entries: &[(&str, &str, &str)]) -> Commit {
    let mut tree = Vec::new();
    for (mode, name, id) in entries {
        tree.extend(format!("{mode} {name}\0").bytes().chain(hex::decode(id).unwrap()));
    }
    fs::write(repo.folder().join("raw"), tree).unwrap();
    let raw = repo.folder().join("raw").display().to_string();
    let tree = repo.git(&["hash-object", "-t", "tree", "-w", "--literally", &raw]);
    let commit = repo.git(&["commit-tree", "-m", "Raw", &tree]);
    repo.git(&["update-ref", "refs/heads/main", &commit]);
    Commit::parse(&commit).unwrap()
}

#[tokio::test]
async fn the_folder_becomes_exactly_the_commit() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let repo = server.repo("infra");
    fs::create_dir(volume.path("outside")).unwrap();
    fs::write(volume.path("outside/kept"), "").unwrap();
    repo.push(&[("run.sh", "a\r\nb\n"), ("old", "")]);
    fs::set_permissions(repo.work_tree().join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("../outside", repo.work_tree().join("app")).unwrap();
    let first = repo.push(&[]);
    let listed = volume.checkout(&repo.url(), &first, &open).await.unwrap();
    assert_eq!(listed, ["app=->../outside", "old=", "run.sh=a\r\nb\n"]);
    let mode = |name| fs::metadata(volume.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("tree/run.sh"), mode("tree/old")), (0o755, 0o644));

    fs::write(volume.path("tree/left-by-a-run"), "").unwrap();
    repo.git(&["rm", "app", "old", "run.sh"]);
    let second = repo.push(&[("app/ü ñ.tf", "x\n"), (".gitattributes", "*.tf eol=crlf")]);
    let listed = volume.checkout(&repo.url(), &second, &open).await.unwrap();
    assert_eq!(listed, [".gitattributes=*.tf eol=crlf", "app/ü ñ.tf=x\n"]);
    assert_eq!(files(&volume.path("outside")).into_keys().collect::<Vec<_>>(), ["kept"]);
}

#[tokio::test]
async fn a_checkout_keeps_the_files_that_are_unchanged_and_undoes_whatever_a_run_did() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let (repo, library) = (server.repo("infra"), server.repo("library"));
    repo.push(&["a/n", "b/n", "c/n", "d/kept", "d/edited", "d/mode", "d/removed"].map(|path| (path, path)));
    let commit = repo.pin("lib", "../library.git", &library.push(&[("kept", ""), ("edited", "")]));
    let clean = volume.checkout(&repo.url(), &commit, &open).await.unwrap();
    let at = |path: &str| volume.path("tree").join(path);
    // While a file is open, no other can get its inode.
    let held = ["d/kept", "lib/kept"].map(|path| fs::File::open(at(path)).unwrap());

    let written = fs::metadata(at("d/edited")).unwrap().modified().unwrap();
    fs::write(at("d/edited"), "as long.").unwrap();
    fs::File::open(at("d/edited")).unwrap().set_modified(written).unwrap();
    fs::set_permissions(at("d/mode"), fs::Permissions::from_mode(0o600)).unwrap();
    fs::remove_file(at("d/removed")).unwrap();
    fs::create_dir(at("d/.terraform")).unwrap();
    fs::write(at("d/.terraform/left"), "").unwrap();
    fs::write(at("lib/edited"), "x").unwrap();
    for (from, to) in [("a", "swap"), ("b", "a"), ("swap", "b"), ("c", "../outside")] {
        fs::rename(at(from), at(to)).unwrap();
    }
    symlink("../outside", at("c")).unwrap();

    assert_eq!(volume.checkout(&repo.url(), &commit, &open).await.unwrap(), clean);
    assert_eq!(fs::metadata(at("d/mode")).unwrap().mode() & 0o777, 0o644);
    assert!(held.iter().all(|file| file.metadata().unwrap().nlink() == 1));
}

#[tokio::test]
async fn a_tree_that_would_write_outside_the_folder_is_refused() {
    let (server, volume) = (server(), Volume::new());
    let repo = server.repo("infra");
    repo.push(&[("folder/file", ""), ("link", "..")]);
    let (folder, link) = (repo.git(&["rev-parse", "HEAD:folder"]), repo.git(&["rev-parse", "HEAD:link"]));
    for entries in [
        &[("40000", "..", &*folder)][..],
        &[("40000", ".GIT", &folder)],
        &[("100644", "../file", &link)],
        &[("120000", "twice", &link), ("40000", "twice", &folder)],
    ] {
        let commit = push_raw(&repo, entries);
        let why = refused(volume.checkout(&repo.url(), &commit, &Access::default()).await, CheckoutFailed, "");
        // libgit2 itself does not read a tree with the same name twice.
        let words = if entries.len() == 2 { "damaged" } else { "not safe to write" };
        assert!(why.message.contains(words), "{entries:?}: {why}");
        assert!(!volume.path("file").exists());
    }
}

#[tokio::test]
async fn a_fetch_brings_no_history_and_then_only_what_changed() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let repo = server.repo("infra");
    repo.push(&[("deleted", &noise(800_000).to_uppercase()), ("large", &noise(200_000))]);
    let first = repo.remove("deleted");
    volume.checkout(&repo.url(), &first, &open).await.unwrap();
    assert!(server.requests() <= 3 && (100_000..200_000).contains(&bytes_sent(&server)));

    let second = [(); 3].map(|()| repo.push(&[("small", "1")]))[1].clone();
    assert_eq!(volume.checkout(&repo.url(), &second, &open).await.unwrap().len(), 2);
    assert!(server.requests() <= 3 && bytes_sent(&server) < 5_000);

    assert_eq!(volume.checkout(&repo.url(), &first, &open).await.unwrap().len(), 1);
    assert_eq!(server.requests(), 0);
}

#[tokio::test]
async fn the_cache_stays_bounded() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let (old, repo) = (server.repo("old"), server.repo("infra"));
    volume.checkout(&old.url(), &old.push(&[]), &open).await.unwrap();
    for round in 0..55 {
        let commit = repo.push(&[("n", &round.to_string())]);
        assert_eq!(volume.checkout(&repo.url(), &commit, &open).await.unwrap(), [format!("n={round}")]);
    }
    assert_eq!(files(&volume.path("cache")).keys().filter(|path| path.ends_with(".pack")).count(), 5);
    assert_eq!(fs::read_dir(volume.path("cache")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_large_repository_is_downloaded_once_however_many_commits_follow() {
    let (server, volume, open, git) = (server(), Volume::new(), Access::default(), git());
    let (repo, cache) = (server.repo("infra"), volume.path("cache"));
    let scopes = [Scope { path: "app".into(), ..Scope::default() }];
    let mut commits = vec![repo.push(&[("large", &noise(2_400_000))])];
    git.footprints(&repo.url(), &commits[0], &scopes, &cache, &open).await.unwrap();
    assert!(bytes_sent(&server) > 1 << 20);
    for round in 1..=53 {
        commits.push(repo.push(&[("app/n", &round.to_string())]));
        git.footprints(&repo.url(), &commits[round], &scopes, &cache, &open).await.unwrap();
        assert!(bytes_sent(&server) < 5_000, "round {round}");
    }
    let kept = files(&cache);
    assert_eq!(kept.keys().filter(|path| path.ends_with(".pack")).count(), 5);
    assert!(kept.iter().any(|(path, list)| path.ends_with("/shallow") && list.len() < 200));
    assert_eq!(volume.checkout(&repo.url(), &commits[7], &open).await.unwrap()[0], "app/n=7");
    assert_eq!(server.requests(), 0);
}

#[tokio::test]
async fn damage_to_any_file_of_the_cache_heals() {
    let (server, open) = (server(), Access::default());
    let repo = server.repo("infra");
    let commits = ["0", "1", "2"].map(|text| repo.push(&[("main.tf", &format!("# {}", noise(4000))), ("n", text)]));
    let damages: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "rubbish").unwrap(),
        |path| fs::write(format!("{}.lock", path.display()), "").unwrap(),
        |path| {
            let mut bytes = fs::read(path).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 0xff;
            fs::write(path, bytes).unwrap();
        },
    ];
    for ending in [".pack", ".idx", "/shallow", "/HEAD", "/config", "/refs/last"] {
        for (index, damage) in damages.iter().enumerate() {
            let volume = Volume::new();
            volume.checkout(&repo.url(), &commits[1], &open).await.unwrap();
            let file = files(&volume.path("cache")).into_keys().find(|path| path.ends_with(ending)).unwrap();
            let file = volume.path("cache").join(file);
            fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
            damage(&file);
            for n in [2, 1] {
                let listed = volume.checkout(&repo.url(), &commits[n], &open).await;
                assert_eq!(listed.map(|mut files| files.pop()), Ok(Some(format!("n={n}"))), "{ending}, damage {index}");
            }
        }
    }
}

#[tokio::test]
async fn a_wiped_cache_is_filled_again_or_the_lost_commit_is_named() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let repo = server.repo("infra");
    let commits = ["0", "1", "2"].map(|text| repo.push(&[("n", text)]));
    volume.checkout(&repo.url(), &commits[2], &open).await.unwrap();
    repo.git(&["reset", "--hard", commits[1].as_str()]);
    fs::remove_dir_all(volume.path("cache")).unwrap();
    refused(volume.checkout(&repo.url(), &commits[2], &open).await, RevisionNotFound, commits[2].as_str());
    assert_eq!(fs::read_to_string(volume.path("tree/n")).unwrap(), "2", "a failed fetch leaves the folder alone");
    assert_eq!(volume.checkout(&repo.url(), &commits[0], &open).await.unwrap(), ["n=0"]);
}

#[tokio::test]
async fn nested_relative_and_private_submodules_arrive_at_their_pinned_commits() {
    let (elsewhere, server, volume) = (server(), server(), Volume::new());
    let (repo, library, inner) = (server.repo("team/infra"), server.repo("team/library"), elsewhere.repo("inner"));
    let pinned = inner.push(&[("n", "pinned")]);
    inner.push(&[("n", "later")]);
    library.push(&[("n", "library")]);
    let commit = repo.pin("modules/a.b", "../library.git", &library.pin("inner", &inner.url(), &pinned));
    for (repo, password) in [(&repo, CANARY), (&library, "for the team"), (&inner, "for inner")] {
        repo.require_password("git", password);
    }

    let mut access = own(&[("password", CANARY)]);
    refused(volume.checkout(&repo.url(), &commit, &access).await, GitAuthFailed, "Submodule \"modules/a.b\"");
    for (prefix, password) in [
        (format!("http://{}", server.address()), "too short a prefix"),
        (format!("http://{}/team", server.address()), "for the team"),
        (inner.url(), "for inner"),
    ] {
        access.shared.push(secret("shared", &[("repoURL", &prefix), ("password", password)]).unwrap());
    }
    let mut listed = volume.checkout(&repo.url(), &commit, &access).await.unwrap();
    listed.retain(|file| !file.contains(".gitmodules"));
    assert_eq!(listed, ["modules/a.b/inner/n=pinned", "modules/a.b/n=library"]);
    for visit in server.take_visits().into_iter().chain(elsewhere.take_visits()) {
        assert!(visit.path.starts_with("/team/infra.git") || visit.login != Some(format!("git:{CANARY}")));
    }
}

#[tokio::test]
async fn a_submodule_that_cannot_be_had_is_refused_and_never_an_empty_folder() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let (repo, library) = (server.repo("infra"), server.repo("library"));
    let (url, pinned) = (repo.url(), library.push(&[("n", "1")]));
    let lost = repo.pin("lib", "../library.git", &Commit::parse(&"a".repeat(40)).unwrap());
    refused(volume.checkout(&url, &lost, &open).await, RevisionNotFound, "Submodule \"lib\"");
    let local = repo.pin("lib", &library.folder().display().to_string(), &pinned);
    refused(volume.checkout(&url, &local, &open).await, CheckoutFailed, "whose URL cannot be used");
    let undeclared = repo.push(&[(".gitmodules", "")]);
    refused(volume.checkout(&url, &undeclared, &open).await, CheckoutFailed, "no URL in .gitmodules");

    let text = "\u{feff}# ours\r\n[submodule \"Other name\"]\r\n\tPath = \"lib/\"\r\n\turl = ../library.git ; here\r\n";
    let windows = repo.push(&[(".gitmodules", text)]);
    assert_eq!(volume.checkout(&url, &windows, &open).await.unwrap()[1], "lib/n=1");
    let unwanted = repo.push(&[(".gitmodules", &format!("{text}update = none"))]);
    volume.checkout(&url, &unwanted, &open).await.unwrap();
    assert!(!volume.path("tree/lib").exists());
}

#[tokio::test]
async fn an_lfs_pointer_is_refused_in_the_workspaces_folder_and_unreadable_elsewhere() {
    let (server, volume, open) = (server(), Volume::new(), Access::default());
    let (repo, assets) = (server.repo("infra"), server.repo("assets"));
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", noise(64));
    let beside = repo.push(&[("app-docs/map.png", &pointer)]);
    let (url, cache, tree) = (repo.url(), volume.path("cache"), volume.path("tree"));
    let map = tree.join("app-docs/map.png");
    for _ in 0..2 {
        assert_eq!(git().checkout(&url, &beside, "app", &cache, &tree, &open).await.unwrap(), ["app-docs/map.png"]);
        assert_ne!(std::fs::read(&map).unwrap_err().kind(), std::io::ErrorKind::NotFound);
    }
    let moved = git().checkout(&url, &beside, "app-docs", &cache, &tree, &open).await;
    refused(moved, LfsUnsupported, "app-docs/map.png");
    let committed = repo.push(&[("app-docs/map.png", "itself")]);
    assert_eq!(volume.checkout(&url, &committed, &open).await.unwrap(), ["app-docs/map.png=itself"]);
    let nested = repo.pin("app/assets", &assets.url(), &assets.push(&[("font", &pointer)]));
    refused(volume.checkout(&repo.url(), &nested, &open).await, LfsUnsupported, "app/assets/font");
    let direct = repo.push(&[("app/lambda.zip", &pointer)]);
    refused(volume.checkout(&repo.url(), &direct, &open).await, LfsUnsupported, "app/lambda.zip");
}

#[tokio::test]
async fn callers_that_share_a_cache_get_the_same_footprints_from_one_fetch() {
    let (server, volume, open, git) = (server(), Volume::new(), Access::default(), git());
    let repo = server.repo("infra");
    let (url, cache, scopes) = (repo.url(), volume.path("cache"), [Scope { path: "app".into(), ..Scope::default() }]);
    let first = repo.push(&[("app/main.tf", "locals { a = 1 }")]);
    let calls = (0..8).map(|_| git.footprints(&url, &first, &scopes, &cache, &open));
    let all = futures::future::try_join_all(calls).await.unwrap();
    assert!(all[0].len() == 1 && all.iter().all(|one| *one == all[0]) && server.requests() <= 3);
    assert_eq!(git.footprints(&url, &repo.push(&[]), &scopes, &cache, &open).await.unwrap(), all[0]);
    let changed = repo.push(&[("app/main.tf", "locals { a = 2 }")]);
    assert_ne!(git.footprints(&url, &changed, &scopes, &cache, &open).await.unwrap(), all[0]);
}
