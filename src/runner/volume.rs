//! The Workspace's volume: who may use it, and what lies where.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::api::{Digest, Reason, StateIdentity, Why};
use crate::plan::{Output, Secrets};
use crate::terraform::process::{Stop, TICK};
use crate::terraform::state::{ERRORED_FILE, Version};
use crate::terraform::variables::Given;

/// The volume, held against other pods until this is dropped.
pub struct Volume {
    root: PathBuf,
    /// Holds the checkout and what is saved beside it.
    work: PathBuf,
    lock: File,
}

/// What a plan leaves for its apply, beside the plan file and the variables file.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub run: String,
    pub state: StateIdentity,
    /// The serial of the state that was planned from.
    #[serde(default)]
    pub serial: u64,
    /// See [`Plan::changed_objects`](crate::plan::Plan::changed_objects).
    #[serde(default)]
    pub changed: BTreeSet<Digest>,
    /// The module's outputs without their values. A state leaves out those that are null.
    pub outputs: BTreeMap<String, Output>,
    /// The plan's `TF_VAR_` environment.
    pub variables: BTreeMap<String, String>,
    /// The secrets among the plan's variables, and the mounted ones that it holds.
    pub given: Secrets,
    /// What the plan showed to be secret.
    pub masked: Secrets,
}

/// What the last apply left in the backend, as far as is known. A recovery replaces no other state.
#[derive(Serialize, Deserialize)]
pub struct Left {
    pub location: Digest,
    pub version: Version,
    /// If that is no longer the state that was planned from, the objects that the plan changes.
    pub changed: Option<BTreeSet<Digest>>,
}

/// Says which file a failure was about.
pub fn fault(path: &Path) -> impl FnOnce(io::Error) -> Why {
    move |error| {
        let advice = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Give the Workspace a larger volume.",
            _ => "Check that the pod can write to its volumes.",
        };
        Why::new(Reason::RunnerFailed, format!("Cannot use {}: {error}. {advice}", path.display()))
    }
}

/// Removes a file, a link or a folder, if there is one.
pub fn remove(path: &Path) -> Result<(), Why> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
    .map_err(fault(path))
}

impl Volume {
    /// Nothing if `stop` came first.
    pub fn hold(root: &Path, patience: Duration, stop: &Stop) -> Result<Option<Self>, Why> {
        let path = root.join("lock");
        let lock = File::options().read(true).append(true).create(true).open(&path).map_err(fault(&path))?;
        let started = Instant::now();
        while stop.check().is_ok() {
            match lock.try_lock() {
                Ok(()) => {
                    let root = root.canonicalize().map_err(fault(root))?;
                    return Ok(Some(Self { work: root.clone(), root, lock }));
                }
                Err(TryLockError::Error(error)) => return Err(fault(&path)(error)),
                Err(TryLockError::WouldBlock) if started.elapsed() < patience => thread::sleep(TICK),
                Err(TryLockError::WouldBlock) => {
                    let message = "An engine from an earlier pod still works on this Workspace's volume, so this one did \
                                   not start. Let that pod finish.";
                    return Err(Why::new(Reason::RunnerFailed, message));
                }
            }
        }
        Ok(None)
    }

    /// An empty file that carries the lock. As an engine's standard input, it keeps the lock if the runner dies first.
    pub fn lock(&self) -> io::Result<File> {
        self.lock.try_clone()
    }

    /// The folder that the job's paths start at.
    pub fn checkout(&self) -> PathBuf {
        let checkout = self.work.join("checkout");
        fs::read_link(&checkout).unwrap_or(checkout)
    }

    /// Takes a source that is not in Git.
    pub fn package(&self) -> PathBuf {
        self.work.join("package")
    }

    /// Makes a folder of the package the checkout, in place of any that came from Git.
    pub fn link_checkout(&self, folder: &Path) -> Result<(), Why> {
        let checkout = self.work.join("checkout");
        [&checkout, &self.git_cache()].into_iter().try_for_each(|path| remove(path))?;
        let real = folder.canonicalize();
        real.and_then(|real| std::os::unix::fs::symlink(real, checkout)).map_err(fault(folder))
    }

    /// All the code that came with the checkout.
    pub fn tree(&self) -> PathBuf {
        Some(self.package()).filter(|package| package.exists()).unwrap_or(self.checkout())
    }

    /// For modules that are downloaded before `init`.
    pub fn downloads(&self) -> PathBuf {
        self.work.join("downloads")
    }

    pub fn git_cache(&self) -> PathBuf {
        self.root.join("git")
    }

    pub fn engine_cache(&self) -> PathBuf {
        self.root.join("engines")
    }

    pub fn provider_cache(&self) -> PathBuf {
        self.root.join("providers")
    }

    /// Holds all that has the plan's secrets in it.
    fn saved(&self) -> PathBuf {
        self.work.join("saved")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.saved().join("plan")
    }

    pub fn variables_file(&self) -> PathBuf {
        self.saved().join("variables.tfvars.json")
    }

    /// Names the last Run whose apply began, and the folder that it ran in.
    fn tried(&self) -> PathBuf {
        self.root.join("tried")
    }

    pub fn unsaved(&self) -> PathBuf {
        self.root.join(ERRORED_FILE)
    }

    fn left_file(&self) -> PathBuf {
        self.root.join("left.json")
    }

    pub fn left(&self) -> Option<Left> {
        serde_json::from_slice(&fs::read(self.left_file()).ok()?).ok()
    }

    pub fn write_left(&self, left: &Left) -> Result<(), Why> {
        replace(&self.left_file(), left)
    }

    fn exposed_file(&self) -> PathBuf {
        self.root.join("exposed.json")
    }

    /// The credentials that were found in a plan or in the state.
    pub fn exposed(&self) -> Vec<Given> {
        serde_json::from_slice(&fs::read(self.exposed_file()).unwrap_or_default()).unwrap_or_default()
    }

    pub fn write_exposed(&self, credentials: &[Given]) -> Result<(), Why> {
        replace(&self.exposed_file(), &credentials)
    }

    /// Moves the work to a folder of its own, so that a repair harms no saved plan and no unsaved state.
    pub fn begin_repair(&mut self) -> Result<(), Why> {
        self.end_repair()?;
        self.work = self.root.join("repair");
        fs::create_dir(&self.work).map_err(fault(&self.work))
    }

    pub fn end_repair(&self) -> Result<(), Why> {
        remove(&self.root.join("repair"))
    }

    /// Clears the way for `run`'s plan.
    pub fn begin_plan(&self, run: &str) -> Result<(), Why> {
        if !self.was_tried(run) {
            remove(&self.tried())?;
        }
        self.end_repair()?;
        // A checkout from Git stays, since the next one sweeps it and keeps the files that are unchanged.
        let link = Some(self.work.join("checkout")).filter(|checkout| checkout.is_symlink());
        link.into_iter().chain([self.package(), self.downloads()]).try_for_each(|path| remove(&path))?;
        // The folder itself is a mount point.
        for entry in fs::read_dir(self.root.join(crate::report::TMP_ON_VOLUME)).into_iter().flatten().flatten() {
            remove(&entry.path())?;
        }
        self.discard_plan()
    }

    pub fn discard_plan(&self) -> Result<(), Why> {
        remove(&self.saved())
    }

    pub fn write_variables(&self, text: &str) -> Result<(), Why> {
        fs::create_dir(self.saved()).map_err(fault(&self.saved()))?;
        write_new(&self.variables_file(), text.as_bytes()).map(drop).map_err(fault(&self.variables_file()))
    }

    pub fn write_note(&self, note: &Note) -> Result<(), Why> {
        let path = self.saved().join("note.json");
        write_new(&path, &serde_json::to_vec(note).expect("the keys are strings")).map(drop).map_err(fault(&path))
    }

    pub fn note(&self) -> Option<Note> {
        serde_json::from_slice(&fs::read(self.saved().join("note.json")).ok()?).ok()
    }

    pub fn plan_digest(&self) -> io::Result<Digest> {
        fs::read(self.plan_file()).map(|bytes| Digest::of_bytes(&bytes))
    }

    pub fn was_tried(&self, run: &str) -> bool {
        self.tried().join(run).exists()
    }

    /// Records for good that `run` is about to be applied in `module`. The engines would apply a plan twice.
    pub fn mark_tried(&self, run: &str, module: &Path) -> Result<(), Why> {
        let mark = || {
            fs::create_dir_all(self.tried())?;
            write_new(&self.tried().join(run), module.as_os_str().as_encoded_bytes())?.sync_all()?;
            File::open(self.tried())?.sync_all()?;
            File::open(&self.root)?.sync_all()
        };
        mark().map_err(fault(&self.tried()))
    }

    /// Keeps a state that the engine could only print. The providers make room, as they can be downloaded again.
    pub fn keep_dump(&self, state: &[u8]) -> Result<(), Why> {
        [self.saved(), self.git_cache(), self.provider_cache()].iter().try_for_each(|path| remove(path))?;
        write_new(&self.unsaved(), state).and_then(|file| file.sync_all()).map_err(fault(&self.unsaved()))
    }

    /// Whether the volume has a state that its backend lacks. One that is still in the checkout is moved out first.
    pub fn has_unsaved_state(&self) -> Result<bool, Why> {
        let unsaved = self.unsaved();
        for mark in fs::read_dir(self.tried()).into_iter().flatten().flatten() {
            let errored = Path::new(&fs::read_to_string(mark.path()).unwrap_or_default()).join(ERRORED_FILE);
            if errored.is_absolute() && errored.is_file() {
                if !unsaved.exists() {
                    File::open(&errored).and_then(|file| file.sync_all()).map_err(fault(&errored))?;
                    fs::rename(&errored, &unsaved).map_err(fault(&errored))?;
                }
                // Otherwise this is the start of a state that was kept whole from the engine's output.
                remove(&errored)?;
            }
        }
        Ok(unsaved.exists())
    }

    pub fn refuse_unsaved_state(&self) -> Result<(), Why> {
        if !self.has_unsaved_state()? {
            return Ok(());
        }
        let message = format!(
            "An apply could not write its state to the backend. That state is kept at {} on the Workspace's volume, and \
             nothing is planned while it is there. Repair the backend, and then run `stepwell recover WORKSPACE`.",
            self.unsaved().display()
        );
        Err(Why::new(Reason::StateNotSaved, message))
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // Closing the file is not enough: a provider that outlived its engine may still have it open.
        self.lock.unlock().ok();
    }
}

/// The earlier record stays if this one cannot be written.
fn replace(path: &Path, record: &impl Serialize) -> Result<(), Why> {
    let draft = path.with_extension("new");
    remove(&draft)?;
    let written = write_new(&draft, &serde_json::to_vec(record).expect("the keys are strings"));
    written.and_then(|file| file.sync_all()).and_then(|()| fs::rename(&draft, path)).map_err(fault(path))
}

/// Readable by the group too, since a volume's group is what two pods are sure to share.
fn write_new(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(0o640).open(path)?;
    file.write_all(bytes)?;
    Ok(file)
}
