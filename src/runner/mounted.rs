//! The files that the pod's extra volumes hold.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use walkdir::{DirEntry, WalkDir};

use crate::plan::Secrets;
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

/// The contents of the files that come from Secrets.
pub struct SecretFiles(Vec<Vec<u8>>);

impl SecretFiles {
    pub fn read(mounts: &Mounts) -> Self {
        Self(files(mounts, Mounted::Secret).into_iter().map(|(_, bytes)| bytes).collect())
    }

    /// What to mask, by the same rules as for a variable.
    pub fn masked(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.0.iter().for_each(|bytes| secrets.add(&text_of(bytes)));
        secrets
    }

    /// What makes an output sensitive. A mount brings every key, and neither a port nor a line that all certificates
    /// share should take an application's value out of its ConfigMap. So only whole files and JSON fields count.
    pub fn telling(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for bytes in &self.0 {
            let text = text_of(bytes);
            // On one line it still matches, and its lines do not count by themselves.
            secrets.add(&text.replace('\n', " "));
            if text.trim().contains('\n') {
                secrets.add(&BASE64_STANDARD.encode(bytes));
            }
        }
        secrets.unmistakable()
    }

    /// Those that a plan holds. Its apply must hide them after a rotation too, and no other belongs on the volume.
    pub fn held_by(&self, json: &[u8]) -> Self {
        let is_held = |bytes: &[u8]| {
            let json = String::from_utf8_lossy(json);
            Self(vec![bytes.to_vec()]).masked().redact(&json) != json
        };
        Self(self.0.iter().filter(|bytes| is_held(bytes)).cloned().collect())
    }
}

/// A module can read a file that is not text only as base64.
fn text_of(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes), str::to_owned)
}
