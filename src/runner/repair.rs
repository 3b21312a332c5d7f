//! The two Runs that mend a state: one frees its lock, and one pushes what an apply could not write.

use std::fs;

use super::prepare::{self, Prepared};
use super::session::{Session, unreadable_state};
use super::volume::{Volume, fault, remove};
use crate::api::{Lock, Purpose, Reason, StateIdentity, Why};
use crate::terraform::state::{ERRORED_FILE, Version, is_encrypted, objects_in, with_serial};
use crate::terraform::{Cli, Step, backend, diagnostics};

pub fn perform(session: &mut Session, mut volume: Volume) -> Result<(), Why> {
    volume.begin_repair()?;
    let outcome = match session.job.purpose {
        Purpose::Unlock => unlock(session, &volume),
        _ => recover(session, &volume),
    };
    if let Err(why) = volume.end_repair() {
        session.log.write(why.message.as_bytes());
    }
    outcome
}

fn unlock(session: &mut Session, volume: &Volume) -> Result<(), Why> {
    let failed = |message: String| Why::new(Reason::UnlockFailed, message);
    let id = session.job.options.lock_id.as_deref();
    let id = id.ok_or_else(|| failed("The Run names no lock. Give the ID that StateLocked shows.".into()))?;
    let Prepared { cli, module, .. } = prepare::check_out(session, volume)?;
    prepare::initialise(session, volume, &cli, &module).map_err(|why| match why.reason {
        Reason::StateLocked => failed(format!("{why} The lock stops init too, so free it in the backend itself.")),
        _ => why,
    })?;
    // Some backends free whatever lock there is, whichever ID they are given.
    match holder(session, volume, &cli)? {
        None => drop(session.log.write(b"The state is not locked.")),
        Some(Holder { lock, why, .. }) if lock.id != id => {
            session.record.report.lock = Some(lock);
            return Err(failed(format!("{why} That is not {id:?}, so nothing was freed.")));
        }
        Some(Holder { only_planned, .. }) => {
            // Whoever left the lock, on a laptop or in CI, may have created things and not saved them.
            session.record.report.killed |= !only_planned;
            let mut ended = session.run(volume, &cli, Step::Unlock(id))?;
            session.conclude(Step::Unlock(id), &mut ended)?;
            if let Some(Holder { why, .. }) = holder(session, volume, &cli)?.filter(|it| it.lock.id == id) {
                let advice = "Check its unlock settings, or free the lock in the backend itself.";
                return Err(failed(format!("{why} The backend took the request, and kept the lock. {advice}")));
            }
        }
    }
    Ok(())
}

struct Holder {
    lock: Lock,
    /// The sentence that describes it.
    why: Why,
    only_planned: bool,
}

fn holder(session: &mut Session, volume: &Volume, cli: &Cli) -> Result<Option<Holder>, Why> {
    let mut ended = session.run(volume, cli, Step::TryLock)?;
    if Step::TryLock.succeeded(ended.code) || diagnostics::got_the_lock(&ended.stderr) {
        return Ok(None);
    }
    let only_planned = diagnostics::is_a_plans_lock(&ended.stderr);
    match (session.conclude(Step::TryLock, &mut ended), session.record.report.lock.take()) {
        (Ok(_), _) => Ok(None),
        (Err(why), Some(lock)) => Ok(Some(Holder { lock, why, only_planned })),
        (Err(why), None) if why.reason == Reason::StateLocked => {
            Err(Why::new(Reason::UnlockFailed, format!("This lock cannot be freed by its ID. {why}")))
        }
        (Err(why), None) => Err(why),
    }
}

fn recover(session: &mut Session, volume: &Volume) -> Result<(), Why> {
    if !volume.has_unsaved_state()? {
        let message = "The Workspace's volume holds no unsaved state, so there is nothing to recover.";
        return Err(Why::new(Reason::RecoveryRefused, message));
    }
    let path = volume.unsaved();
    let refused = |cause: &str| {
        let advice = "To merge by hand, copy it out, import what it has and `state pull` lacks, and then remove it.";
        let kept = format!("Nothing was pushed, and {} is kept on the Workspace's volume.", path.display());
        Why::new(Reason::RecoveryRefused, format!("{cause} {kept} {advice}"))
    };
    let left = volume.left().ok_or_else(|| refused("Nothing records what the failed apply left in the backend."))?;
    let mut prepared = prepare::check_out(session, volume)?;
    let json = read_kept(session, volume, &mut prepared)?;
    let kept = Version::of(&json).filter(|kept| kept.lineage.is_some());
    let kept = kept.ok_or_else(|| refused("The kept state is not whole."))?;

    let Prepared { cli, module, .. } = prepared;
    let state = prepare::initialise(session, volume, &cli, &module)?;
    let found = session.pull_json(volume, &cli)?;
    let now = Version::of(&found).ok_or_else(unreadable_state)?;
    // A state that was written while the apply ran is its own snapshot, unless the lock failed to keep others out.
    let is_anothers = now.lineage.is_some() && now.serial >= kept.serial
        || left.changed.is_some_and(|changed| !objects_in(&found).is_subset(&(&changed | &objects_in(&json))));
    if now.content == kept.content {
        session.log.write(b"The backend has the kept state already.");
    } else if !now.is_still(&left.version) {
        let moved = if now.to_string() == left.version.to_string() { ", with other content" } else { "" };
        let versions = format!("The failed apply left {} there, and it now has {now}{moved}.", left.version);
        return Err(refused(&format!("The backend has moved on. {versions}")));
    } else if now.lineage.is_none() && state.location != left.location {
        return Err(refused("The backend's address is no longer the one that the failed apply used."));
    } else if is_anothers {
        return Err(refused(&format!("The backend moved on to {now} while the failed apply ran.")));
    } else {
        // The lock is not held between the two commands. With the very next serial, the engine's own check refuses
        // the push if anything was written meanwhile.
        let file = session.pod.scratch.join(ERRORED_FILE);
        fs::write(&file, with_serial(&json, now.serial + 1)).map_err(fault(&file))?;
        let mut ended = session.run(volume, &cli, Step::Push(&file))?;
        session.conclude(Step::Push(&file), &mut ended)?;
        session.log.write(b"The kept state is now in the backend.");
    }
    remove(&path)?;
    // A backend that had no state gives the pushed one a new lineage.
    let lineage = now.lineage.or_else(|| session.pull(volume, &cli).ok()?.lineage());
    session.record.report.state = lineage.is_some().then_some(StateIdentity { lineage, ..state });
    Ok(())
}

/// The kept state in the clear. OpenTofu encrypts that file and cannot push it so, but reads it as a local backend's.
fn read_kept(session: &mut Session, volume: &Volume, prepared: &mut Prepared) -> Result<Vec<u8>, Why> {
    let json = fs::read(volume.unsaved()).map_err(fault(&volume.unsaved()))?;
    if !is_encrypted(&json) {
        return Ok(json);
    }
    let copy = session.pod.scratch.join("encrypted.tfstate");
    fs::write(&copy, json).map_err(fault(&copy))?;
    let Prepared { cli, module, .. } = prepared;
    let workspace = cli.environment.remove_entry(std::ffi::OsStr::new("TF_WORKSPACE"));
    prepare::init(session, volume, cli, module, backend::local(&copy))?;
    let json = session.pull_json(volume, cli);
    cli.environment.extend(workspace);
    json
}
