//! The files that the pod's extra volumes hold.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use walkdir::{DirEntry, WalkDir};

use crate::plan::Secrets;
use crate::report::{Mounted, Mounts};

/// A line of this many bytes is taken for its file's own.
const TELLING_LINE: usize = 32;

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

/// The contents of the files that come from Secrets.
#[derive(Clone, Default)]
pub struct SecretFiles(Vec<String>);

impl SecretFiles {
    pub fn read(mounts: &Mounts) -> Self {
        // A module can read a file that is not text only as base64.
        let text_of =
            |bytes: Vec<u8>| String::from_utf8(bytes).unwrap_or_else(|it| BASE64_STANDARD.encode(it.as_bytes()));
        Self(files(mounts, Mounted::Secret).into_iter().map(|(_, bytes)| text_of(bytes)).collect())
    }

    pub fn into_texts(self) -> Vec<String> {
        self.0
    }

    pub fn masked(&self) -> Secrets {
        self.secrets(0)
    }

    /// What makes an output sensitive. A mount brings every key, and neither a port nor a user's name should take an
    /// application's value out of its ConfigMap.
    pub fn telling(&self) -> Secrets {
        self.secrets(TELLING_LINE).unmistakable()
    }

    /// Those that a plan holds. Its apply must hide them after a rotation too, and no other belongs on the volume.
    pub fn held_by(&self, json: &[u8]) -> Self {
        let json = String::from_utf8_lossy(json);
        let holds = |files: &Self| files.telling().redact(&json) != json;
        // Most plans hold none, which one scan shows.
        let any = holds(self);
        Self(self.0.iter().filter(|text| any && holds(&Self(vec![(*text).clone()]))).cloned().collect())
    }

    fn secrets(&self, shortest_line: usize) -> Secrets {
        let mut secrets = Secrets::default();
        self.0.iter().for_each(|text| secrets.add_file(text, shortest_line));
        secrets
    }
}
