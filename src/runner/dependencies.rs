//! What a plan takes from outside its commit. While that stays the same, a difference that a check finds is drift.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::mounted;
use crate::api::Digest;
use crate::report::{Mounted, Mounts};
use crate::terraform::providers;

/// Right after `init` in `module`, since a plan may write into the modules' folders.
///
/// Mounted Secrets are left out: they rotate, and a digest would let a short one be guessed.
pub fn digest(module: &Path, mounts: &Mounts) -> Digest {
    let settings = mounted::files(mounts, Mounted::ConfigMap);
    let settings: Vec<_> =
        settings.iter().map(|(path, bytes)| (path.to_string_lossy(), Digest::of_bytes(bytes))).collect();
    Digest::of(&(downloaded(&module.join(".terraform/modules")), providers::installed(module), settings))
}

/// Each remote module's whole package, since its code may read any file there. A local module has no copy in `folder`.
fn downloaded(folder: &Path) -> BTreeMap<String, Option<Digest>> {
    // The engine's index lies beside the packages, and lists the local modules too.
    let packages = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).filter(|it| it.is_dir());
    // No two clones have the same bytes there.
    let is_code = |entry: &DirEntry| entry.file_name() != ".git" && entry.file_name() != ".hg";
    let entries = packages.flat_map(|package| WalkDir::new(package).into_iter().filter_entry(is_code)).flatten();
    let describe = |entry: DirEntry| {
        let path = entry.path();
        let content = match entry.file_type().is_file() {
            true => fs::read(path),
            false => fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes()),
        };
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
        (name, content.ok().map(|bytes| Digest::of_bytes(&bytes)))
    };
    entries.filter(|entry| !entry.file_type().is_dir()).map(describe).collect()
}
