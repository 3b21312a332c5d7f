//! Following a commit from a terminal and from a CI job.

use serde_json::{Value, json};

use super::{Running, assert_says};
use crate::servers::git::git;
use crate::world::World;

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_commit_is_followed_explained_and_awaited_all_the_way_to_prod() {
    let world = World::new();
    let (admin, namespace) = (world.admin(), &world.namespace);
    let first = world.push_roots(&["dev", "prod"]);
    world.create("Project", "shop", json!({}));
    world.rollout(&["dev", "prod"]);
    world.workspace("dev", "dev", json!({"autoApply": false}));
    world.workspace("prod", "prod", json!({}));
    let viewer = world.person("viewer", "viewer");
    let changes = Running::start(viewer.command("stepwell").args(["status", "shop", "--watch"]));
    let mut log = Running::start(viewer.command("stepwell").args(["logs", "-f", "dev"]));
    let wait = |more: &[&str]| Running::start(viewer.command("stepwell").args(["wait", "--timeout", "5m"]).args(more));
    let mut job = wait(&["shop", "--step", "prod", "--revision", first.short()]);

    // Prod waits for dev, and dev for a person.
    let approve = format!("stepwell approve dev -n {namespace}");
    log.until(&world, "==> ApprovalNeeded");
    job.until(&world, &approve);
    let why: Value = serde_json::from_str(&viewer.stepwell(&["why", "prod", "-o", "json"]).ok()).unwrap();
    let links: Vec<_> = why["waits"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["name"]])).collect();
    assert_eq!(json!(links), json!([["Workspace", "prod"], ["Step", "prod"], ["Step", "dev"], ["Workspace", "dev"]]));
    assert_eq!(why["remedy"]["command"], approve);
    let late = viewer.stepwell(&["wait", "prod", "--revision", first.as_str(), "--timeout", "1s"]);
    assert_eq!((late.code, &*late.stdout), (Some(3), ""));

    assert_says(&admin.stepwell(&["approve", "dev", "--yes"]).ok(), &["Changes:   1 to create"]);
    let log = log.end(&world, 0);
    assert_says(&log, &["==> plan of Run", "==> apply of Run", "(Succeeded)"]);
    assert_eq!(log.matches("Apply complete").count(), 1, "{log}");
    assert_says(&job.end(&world, 0), &[&format!("Step prod of shop has {}.", first.short())]);
    assert_eq!(world.state.output("prod", "version"), "v0");
    changes.until(&world, &format!("Step shop/prod  1/1  {}  Complete", first.short()));
    assert!(!changes.said().contains('\x1b'));

    // A commit that runs nothing arrives all the same.
    let readme = world.repo.push(&[("README.md", "Hello")]);
    assert_says(&wait(&["prod", "--revision", readme.as_str()]).end(&world, 0), &[&format!("has {}.", readme.short())]);

    // One that fails in dev cannot reach prod, and the job hears so long before its timeout.
    let broken = world.repo.push(&[("roots/dev/broken.tf", "output \"x\" { value = var.undeclared }\n")]);
    assert_says(
        &wait(&["shop", "--revision", broken.as_str()]).end(&world, 1),
        &["cannot get there", "stepwell logs dev"],
    );

    // A patient job sees it arrive with the fix, if it has a clone, however shallow. So does one whose commit Stepwell
    // never saw.
    let [shallow, empty] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let origin = format!("file://{}", world.repo.folder().display());
    assert!(git().args(["clone", "--quiet", "--depth=1", &origin]).arg(shallow.path()).status().unwrap().success());
    let [mut patient, mut cloneless] = [&shallow, &empty].map(|folder| {
        let arguments = ["wait", "shop", "--step", "prod", "--timeout", "5m", "--keep-waiting", "--revision"];
        Running::start(viewer.command("stepwell").current_dir(folder).args(arguments).arg(broken.as_str()))
    });
    patient.until(&world, "Workspace dev");
    cloneless.until(&world, "Workspace dev");
    world.repo.git(&["rm", "roots/dev/broken.tf"]);
    world.repo.git(&["checkout", "--detach"]);
    let overtaken = world.repo.push(&[]);
    let fix = world.repo.push(&[("README.md", "Fixed")]);
    let mut blind = wait(&["prod", "--revision", overtaken.as_str()]);
    blind.until(&world, "has not seen");
    world.repo.git(&["checkout", "-B", "main"]);
    let later = format!("as part of the later commit {}", fix.short());
    assert_says(&patient.end(&world, 0), &[&later]);
    assert_says(&cloneless.end(&world, 1), &[&format!("has moved on to {}", fix.short()), "Run wait in a clone"]);
    let clone = world.repo.folder();
    assert_says(
        &wait(&["prod", "--revision", overtaken.as_str(), "--repository", clone.to_str().unwrap()]).end(&world, 0),
        &[&later],
    );
    // It gives up, unless the poll that found the fix had begun before it did.
    blind.stop();
    assert!(!blind.said().contains("prod has"), "{}", blind.said());

    // A job that runs in its clone need not name it.
    let in_clone = |commit: &str, more: &[&str]| {
        let arguments = ["wait", "prod", "--timeout", "5m", "--revision", commit];
        Running::start(viewer.command("stepwell").current_dir(&clone).args(arguments).args(more))
    };
    assert_says(&in_clone(overtaken.as_str(), &[]).end(&world, 0), &[&later]);

    // So it does not take a commit that a forced push has removed for one that has arrived.
    let dropped = world.repo.push(&[("roots/dev/broken.tf", "output \"x\" { value = var.undeclared }\n")]);
    let mut job = in_clone(dropped.as_str(), &["--keep-waiting"]);
    job.until(&world, "Workspace dev");
    world.repo.git(&["reset", "--hard", fix.as_str()]);
    assert_says(&job.end(&world, 1), &[&format!("which does not contain {}", dropped.short())]);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_step_on_another_branch_gets_a_commit_only_by_that_branch() {
    let world = World::new();
    let admin = world.admin();
    world.push_roots(&["dev", "prod"]);
    world.repo.git(&["branch", "release"]);
    world.create("Project", "shop", json!({}));
    world.rollout(&["dev", "prod"]);
    world.workspace("dev", "dev", json!({}));
    world.workspace("prod", "prod", json!({"source": {"targetRevision": "release"}}));
    world.until_version("prod", "v0");

    let commit = world.repo.push(&[("README.md", "Hello")]);
    world.until("prod has completed the release, with nothing to do", || {
        let status = world.get("Rollout", "shop").unwrap()["status"].take();
        status["reason"] == "Complete" && status["steps"][0]["revisions"][0] == commit.as_str()
    });
    let wait = |more: &[&str]| {
        Running::start(admin.command("stepwell").args(["wait", "--revision", commit.as_str()]).args(more))
    };
    wait(&["dev"]).end(&world, 0);
    wait(&["shop", "--step", "prod"]).until(&world, "is on main, but Step prod of shop follows another ref");

    // That branch moves past the commit while the job's Git server is out of reach.
    let (clone, origin) = (tempfile::tempdir().unwrap(), world.repo.folder());
    let (folder, origin) = (clone.path().to_str().unwrap(), origin.to_str().unwrap());
    let in_clone = |arguments: &[&str]| assert!(git().args(["-C", folder]).args(arguments).status().unwrap().success());
    in_clone(&["clone", "--quiet", "--no-local", origin, "."]);
    in_clone(&["remote", "set-url", "origin", &format!("{folder}/gone")]);
    let later = world.repo.push(&[("README.md", "Later")]);
    world.repo.git(&["branch", "--force", "release"]);
    let mut job = wait(&["prod", "--repository", folder]);
    job.until(&world, "will be asked again");
    in_clone(&["remote", "set-url", "origin", origin]);
    assert_says(&job.end(&world, 0), &[&format!("as part of the later commit {}", later.short())]);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_commit_that_a_step_is_known_to_have_completed_needs_no_clone() {
    let world = World::new();
    let first = world.push_roots(&["dev"]);
    world.create("Project", "shop", json!({}));
    world.rollout(&["dev"]);
    world.workspace("dev", "dev", json!({}));
    let until_complete = |commit: &str| {
        world.until("dev has completed the release", || {
            let status = world.get("Rollout", "shop").unwrap()["status"].take();
            status["reason"] == "Complete" && status["steps"][0]["revisions"][0] == commit
        })
    };
    until_complete(first.as_str());
    until_complete(world.repo.push(&[("README.md", "Hello")]).as_str());

    let said = world.admin().stepwell(&["wait", "shop", "--revision", first.as_str(), "--timeout", "2m"]).ok();

    assert_says(&said, &[&format!("has {}.", first.short())]);
}
