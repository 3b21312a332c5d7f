//! The apply stage: the saved plan, in the folder that made it, at most once.

use std::collections::BTreeSet;
use std::time::Duration;

use super::outputs;
use super::prepare::is_variable;
use super::session::{Session, secrets_in, unreadable_state};
use super::volume::{Left, Note, Volume};
use crate::api::{Digest, Reason, StateIdentity, Why};
use crate::terraform::backend::Initialised;
use crate::terraform::process::{Ended, Stop};
use crate::terraform::state::{State, Version, take_dump};
use crate::terraform::{Cli, Step};

/// How long the state may take to be read after the apply, even one that was stopped.
const READING_TIME: Duration = Duration::from_secs(120);

pub fn perform(session: &mut Session, volume: &Volume) -> Result<(), Why> {
    let job = session.job;
    volume.refuse_unsaved_state()?;
    let note = volume.note().filter(|note| note.run == job.run);
    // Another Run's plan is not this one's to remove.
    let owns_plan = note.is_some();
    let outcome = match note {
        _ if volume.was_tried(&job.run) => {
            session.record.report.killed = true;
            let message = "An earlier pod began to apply this plan and did not report, so it is not tried again. \
                           A new plan shows what is left to do.";
            Err(Why::new(Reason::Interrupted, message))
        }
        Some(note) if volume.plan_digest().is_ok_and(|digest| Some(digest) == job.plan_digest) => {
            apply(session, volume, note)
        }
        _ => {
            let message =
                "The volume no longer has the plan that was checked, so nothing was applied. It needs a new plan.";
            Err(Why::new(Reason::PlanLost, message))
        }
    };
    // The apply's own result matters more than a file that the next plan removes anyway.
    if owns_plan && let Err(why) = volume.discard_plan() {
        session.log.write(why.message.as_bytes());
    }
    outcome
}

fn apply(session: &mut Session, volume: &Volume, note: Note) -> Result<(), Why> {
    let job = session.job;
    let pending = session.begin(volume);
    let git = session.with_git(async |_, _| Ok(()));
    let (mut values, program) = session.finish(pending)?;
    values.env.retain(|given| !is_variable(given));
    let mut cli = session.cli(volume, program, &values.env, git?)?;
    session.enter(volume, &mut cli)?;
    cli.environment.extend(note.variables.iter().map(|(name, value)| (name.into(), value.into())));
    let mut given = secrets_in(&values.env);
    given.extend(&note.given);
    session.log.secrets.extend(&given);
    session.log.secrets.extend(&note.masked);
    given.extend(&session.mounted.telling());
    session.backend = Some(note.state.backend.clone());

    // The environment is read afresh, and can name the state as well as the credentials for it.
    let now = Initialised::read(&cli.folder)
        .ok()
        .map(|backend| backend.identity(&cli.environment, &job.namespace, &cli.folder));
    if now.is_none_or(|now| now.location != note.state.location) {
        let message = "The backend's address is no longer the plan's, so nothing was applied. It needs a new plan.";
        return Err(Why::new(Reason::InputsChanged, message));
    }

    session.check_stop()?;
    // The engine applies a plan to no other state, and the backend may be past asking once the apply has failed.
    let version = Version { lineage: note.state.lineage.clone(), serial: note.serial, content: None };
    let left = Left { location: note.state.location.clone(), version, changed: None };
    volume.write_left(&left)?;
    volume.mark_tried(&job.run, &cli.folder)?;
    session.log.write(format!("Applying the plan for {}.", session.code()).as_bytes());
    let mut ended = session.run(volume, &cli, Step::Apply)?;
    let unsaved = rescue_state(volume, &mut ended);
    let state = if unsaved.is_ok() { read_state(session, volume, &cli, &note, &ended) } else { Ok(None) };
    for output in state.iter().flatten().flat_map(|state| state.outputs.values()).filter(|output| output.sensitive) {
        session.log.secrets.add_value(&output.value());
    }
    session.record.report.state = match &state {
        Ok(Some(state)) => Some(StateIdentity { lineage: state.lineage(), ..note.state }),
        // No lineage would mean that there is no state, which nobody knows.
        _ => Some(note.state).filter(|planned| planned.lineage.is_some()),
    };
    let applied = session.conclude(Step::Apply, &mut ended);
    if unsaved.is_err() {
        note_what_is_left(session, volume, &cli, left, note.changed);
    }
    unsaved?;
    applied?;

    let after = |why: Why| Why::new(why.reason, format!("The plan was applied, but its outputs were not kept. {why}"));
    let mut outputs = note.outputs;
    // After a refresh, the state has a null for each output that is not known yet.
    let saved = state.map_err(after)?.unwrap_or_default().outputs;
    outputs.extend(saved.into_iter().filter(|(_, output)| !(output.is_null() && outputs::is_partial(job))));
    session.credentials.refuse_in(&outputs).map_err(after)?;
    let written = outputs::write(job, &*session.objects, outputs::marked(outputs, &given));
    session.record.report.outputs = Some(written.map_err(after)?);
    Ok(())
}

/// Fails if the backend did not take the state, which is then kept out of the log and on the volume.
fn rescue_state(volume: &Volume, ended: &mut Ended) -> Result<(), Why> {
    let failed = !Step::Apply.succeeded(ended.code);
    let dump = failed.then(|| take_dump(&mut ended.stderr).or_else(|| take_dump(&mut ended.stdout))).flatten();
    if let Some(Err(why)) = dump.map(|dump| volume.keep_dump(&dump)) {
        let message =
            format!("Neither the backend nor the volume took the state, so import what this apply made. {why}");
        return Err(Why::new(Reason::StateNotSaved, message));
    }
    volume.refuse_unsaved_state()
}

/// A long apply saves snapshots as it goes, so the backend may hold a later state than the one it began with.
fn note_what_is_left(session: &mut Session, volume: &Volume, cli: &Cli, mut left: Left, changed: BTreeSet<Digest>) {
    session.stop = Stop::after(READING_TIME);
    let Some(version) = session.pull_json(volume, cli).ok().and_then(|json| Version::of(&json)) else { return };
    left.changed = (!version.is_still(&left.version)).then_some(changed);
    if let Err(why) = volume.write_left(&Left { version, ..left }) {
        session.log.write(why.message.as_bytes());
    }
}

/// Nothing if the plan knew all that the state would tell.
fn read_state(
    session: &mut Session,
    volume: &Volume,
    cli: &Cli,
    note: &Note,
    ended: &Ended,
) -> Result<Option<State>, Why> {
    let has_outputs = !note.outputs.is_empty() || outputs::is_partial(session.job);
    let is_known = note.state.lineage.is_some() && !has_outputs && !session.credentials.has_provided();
    if Step::Apply.succeeded(ended.code) && is_known {
        return Ok(None);
    }
    session.stop = Stop::after(READING_TIME);
    let json = session.pull_json(volume, cli)?;
    session.credentials.remember_those_in(&json, volume, session.job, &*session.objects)?;
    State::read(&json).map(Some).ok_or_else(unreadable_state)
}
