//! The files that the pod's extra volumes hold.

use std::fs;
use std::path::PathBuf;

use walkdir::{DirEntry, WalkDir};

use crate::report::{Mounted, Mounts};

/// Those of one kind, in order. One that the runner cannot read is left out, since the engine cannot read it either.
pub fn files(mounts: &Mounts, kind: Mounted) -> Vec<(PathBuf, Vec<u8>)> {
    // The kubelet keeps the files in a folder that is named `..` and the time, and links to them.
    let belongs = |entry: &DirEntry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b"..") || mounts.contains_key(entry.path()))
    };
    let roots = mounts.iter().filter(|(_, mounted)| **mounted == kind).map(|(root, _)| WalkDir::new(root));
    let entries = roots.flat_map(|root| root.follow_links(true).sort_by_file_name().into_iter().filter_entry(belongs));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|file| Some((file.path().to_owned(), fs::read(file.path()).ok()?))).collect()
}
