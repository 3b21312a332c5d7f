//! Writes a tree to disk, byte for byte: no filter, hook or attribute of the repository has a say.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use git2::{Config, Oid, Repository, Tree};

use super::ledger::{self, Ledger};
use super::{Fault, MOST_BYTES, cannot_write, remove};
use crate::api::{Commit, Reason, Why};
use crate::git::address::Address;
use crate::git::request::{Submodule, Written};

const MOST_ENTRIES: usize = 500_000;

pub const FOLDER: i32 = 0o040_000;
pub const EXECUTABLE: i32 = 0o100_755;
pub const SYMLINK: i32 = 0o120_000;
pub const SUBMODULE: i32 = 0o160_000;

/// Where one repository's files go. `at` and `counts` are paths below `root`.
pub struct Target<'a> {
    pub address: &'a Address,
    pub root: &'a Path,
    pub at: &'a str,
    pub counts: &'a str,
    /// The [`Ledger`]'s file.
    pub ledger: &'a Path,
}

pub struct Entry {
    /// From this repository's root.
    path: PathBuf,
    pub mode: i32,
    pub id: Oid,
}

impl Target<'_> {
    /// Replaces what is there.
    pub fn write(&self, repository: &Repository, tree: &Tree) -> Result<Written, Fault> {
        let entries = self.list(repository, tree)?;
        let submodules = self.submodules(repository, &entries)?;
        let folder: PathBuf = self.root.join(self.at).components().collect();
        if !fs::symlink_metadata(&folder).is_ok_and(|found| found.is_dir()) {
            remove(&folder)?;
            fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, &error))?;
        }
        let mut kept = self.sweep(&folder, &entries, &submodules)?;

        let (objects, mut bytes, mut stamps, mut pointers) = (repository.odb()?, 0, Vec::new(), Vec::new());
        for entry in entries.iter().filter(|entry| entry.mode != SUBMODULE) {
            let target = folder.join(&entry.path);
            let (found, is_pointer) = match kept.remove(&*entry.path) {
                Some(found) => (found, false),
                None => {
                    let blob = (entry.mode != FOLDER).then(|| objects.read(entry.id)).transpose()?;
                    let content = blob.as_ref().map_or(&[][..], git2::OdbObject::data);
                    let found = create(&target, entry.mode, content).map_err(|error| cannot_write(&target, &error))?;
                    (found, content.len() < 1024 && content.starts_with(b"version https://git-lfs.github.com/spec/"))
                }
            };
            bytes += if found.is_file() { found.len() } else { 0 };
            if bytes > MOST_BYTES as u64 {
                return Err(self.too_large(&format!("{} GiB", MOST_BYTES >> 30)).into());
            }
            // A pointer gets no stamp, so that it is looked at again when another folder counts.
            match is_pointer && found.is_file() {
                true => pointers.push(self.withhold_lfs_pointer(&entry.path)?),
                false => stamps.push(ledger::stamp(entry, &found)),
            }
        }
        fs::write(self.ledger, stamps.as_flattened()).map_err(|error| cannot_write(self.ledger, &error))?;
        Ok(Written { submodules, pointers })
    }

    /// Removes all below `folder` that is not as `entries` have it, and returns what is left. A submodule's folder is
    /// swept in its own turn.
    fn sweep<'e>(
        &self,
        folder: &Path,
        entries: &'e [Entry],
        submodules: &[Submodule],
    ) -> Result<HashMap<&'e Path, Metadata>, Why> {
        let ledger = Ledger::read(self.ledger);
        let wanted: HashMap<_, _> = entries.iter().map(|entry| (&*entry.path, entry)).collect();
        let later: HashSet<_> = submodules.iter().map(|submodule| self.root.join(&submodule.at)).collect();
        let (mut kept, mut open) = (HashMap::new(), vec![Path::new("")]);
        while let Some(at) = open.pop() {
            let unreadable = |error| cannot_write(&folder.join(at), &error);
            for item in fs::read_dir(folder.join(at)).map_err(unreadable)? {
                let item = item.map_err(unreadable)?;
                let (path, found) = (item.path(), item.metadata().map_err(unreadable)?);
                match wanted.get(&*at.join(item.file_name())).copied() {
                    Some(entry) if entry.mode == SUBMODULE && later.contains(&path) => {}
                    Some(entry)
                        if found.is_dir() == (entry.mode == FOLDER) && ledger.vouches_for(entry, &path, &found) =>
                    {
                        open.extend(found.is_dir().then_some(&*entry.path));
                        kept.insert(&*entry.path, found);
                    }
                    _ => remove(&path)?,
                }
            }
        }
        Ok(kept)
    }

    /// Every entry, with each folder before what it holds.
    fn list(&self, repository: &Repository, tree: &Tree) -> Result<Vec<Entry>, Fault> {
        let (mut entries, mut folders) = (Vec::new(), vec![(PathBuf::new(), tree.id())]);
        while let Some((folder, id)) = folders.pop() {
            let tree = repository.find_tree(id)?;
            let mut names = HashSet::new();
            for entry in &tree {
                let name = entry.name_bytes();
                let path = folder.join(OsStr::from_bytes(name));
                let reserved = matches!(name, b"" | b"." | b"..") || name.eq_ignore_ascii_case(b".git");
                let too_long = path.as_os_str().len() > 4096;
                if reserved || too_long || name.contains(&b'/') || !names.insert(name.to_vec()) {
                    return Err(self
                        .refuse(&format!("has the path {path:?}, which is not safe to write. Remove it."))
                        .into());
                }
                if entry.filemode() == FOLDER {
                    folders.push((path.clone(), entry.id()));
                }
                entries.push(Entry { path, mode: entry.filemode(), id: entry.id() });
                if entries.len() > MOST_ENTRIES {
                    return Err(self.too_large(&format!("{MOST_ENTRIES} files")).into());
                }
            }
        }
        Ok(entries)
    }

    fn submodules(&self, repository: &Repository, entries: &[Entry]) -> Result<Vec<Submodule>, Fault> {
        let links: Vec<_> = entries.iter().filter(|entry| entry.mode == SUBMODULE).collect();
        if links.is_empty() {
            return Ok(Vec::new());
        }
        let file = entries.iter().find(|entry| entry.path == Path::new(".gitmodules") && entry.mode != FOLDER);
        let file = file.map(|entry| repository.find_blob(entry.id)).transpose()?;
        let declared = declarations(&String::from_utf8_lossy(file.as_ref().map_or(&[], git2::Blob::content)))
            .map_err(|_| self.refuse("has a .gitmodules that cannot be parsed. Correct it."))?;

        let mut submodules = Vec::new();
        for Entry { path, id, .. } in links {
            let refuse = |what: &str| self.refuse(&format!("has a submodule at {path:?} {what}"));
            let Some(Declaration { url: Some(url), skipped }) = declared.get(path) else {
                return Err(refuse("with no URL in .gitmodules. Add one, or remove it with `git rm --cached`.").into());
            };
            if *skipped {
                continue;
            }
            let unusable = || refuse(&format!("whose URL cannot be used. {} ../repo.git works too.", Address::HINT));
            submodules.push(Submodule {
                at: Path::new(self.at).join(path).to_string_lossy().into(),
                address: self.address.submodule(url).ok_or_else(unusable)?,
                commit: Commit::parse(&id.to_string()).ok_or_else(unusable)?,
            });
        }
        Ok(submodules)
    }

    /// Returns its path from the root of the outermost repository.
    fn withhold_lfs_pointer(&self, path: &Path) -> Result<String, Why> {
        let path = Path::new(self.at).join(path);
        if path.starts_with(self.counts) {
            let message = format!(
                "{path:?} is a Git LFS pointer, and Stepwell does not fetch LFS objects. Commit the file itself."
            );
            return Err(Why::new(Reason::LfsUnsupported, message));
        }
        let file = self.root.join(&path);
        make_unreadable(&file).map_err(|error| cannot_write(&file, &error))?;
        Ok(path.to_string_lossy().into())
    }

    fn refuse(&self, what: &str) -> Why {
        Why::new(Reason::CheckoutFailed, format!("{} {what}", self.address))
    }

    fn too_large(&self, limit: &str) -> Why {
        Why::new(
            Reason::TooLarge,
            format!("This commit of {} holds over {limit}. Use a smaller repository.", self.address),
        )
    }
}

struct Declaration {
    url: Option<String>,
    /// `update = none`, for which `git clone --recurse-submodules` leaves it out too.
    skipped: bool,
}

/// What the text of `.gitmodules` says of each path.
fn declarations(text: &str) -> Result<HashMap<PathBuf, Declaration>, git2::Error> {
    let config = Config::create_from_str(text)?;
    let (mut entries, mut settings) = (config.entries(None)?, HashMap::new());
    while let Some(entry) = entries.next().transpose()? {
        if entry.has_value() {
            settings.insert(entry.name()?.to_owned(), entry.value()?.to_owned());
        }
    }
    let declared = settings.iter().filter_map(|(name, path)| {
        let section = name.strip_suffix(".path").filter(|section| section.starts_with("submodule."))?;
        let setting = |key| settings.get(&format!("{section}.{key}"));
        let skipped = setting("update").is_some_and(|update| update == "none");
        Some((path.into(), Declaration { url: setting("url").cloned(), skipped }))
    });
    Ok(declared.collect())
}

/// Nothing is opened that exists already, and every folder on the way is a real one, so no write passes through a symlink.
fn create(path: &Path, mode: i32, content: &[u8]) -> io::Result<Metadata> {
    match mode {
        FOLDER => fs::create_dir(path)?,
        SYMLINK => symlink(OsStr::from_bytes(content), path)?,
        _ => {
            let mut file = File::create_new(path)?;
            // The umask must not decide: a file's mode goes into the archives that modules make, and so into plans.
            file.set_permissions(Permissions::from_mode(if mode == EXECUTABLE { 0o755 } else { 0o644 }))?;
            file.write_all(content)?;
        }
    }
    fs::symlink_metadata(path)
}

/// It stays a file, since Terraform's `fileset` would pass over a broken link as it does over a missing file.
fn make_unreadable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o000))?;
    // Some volumes keep no modes, and root ignores them. A link through a device makes `fileexists` fail too.
    if File::open(path).is_ok() {
        fs::remove_file(path)?;
        symlink("/dev/null/kept in Git LFS", path)?;
    }
    Ok(())
}
