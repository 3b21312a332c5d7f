//! What a Workspace learns from its current Run. It follows from stored facts alone, so it can be relied on before
//! it is stored itself.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::ResourceExt;

use super::amended::Amended;
use super::{Pass, after, drift, errands};
use crate::api::*;

const MOST_VIOLATIONS: usize = 20;

/// The Workspace's memory, and its Run if one is under way.
pub(super) fn recall<'a>(
    pass: &Pass,
    workspace: &'a Workspace,
    settings: &Settings,
    runs: &[&'a Run],
) -> (Amended<'a, Memory>, Option<&'a Run>) {
    let stored = workspace.status.as_ref().map(|status| Amended::Stored(&status.memory));
    let mut memory = stored.unwrap_or_else(|| Amended::Own(Box::default()));
    // A Run that the status has not counted means that the status was lost, perhaps in the middle of an apply.
    if let Some(last) = runs.last().filter(|last| memory.current_run.is_none() && last.spec.number > memory.runs) {
        memory.runs = last.spec.number;
        memory.current_run = Some(last.name_any());
        memory.provider = last.spec.provider.as_ref().map(|site| site.name.clone());
    }
    let Some(name) = &memory.current_run else { return (memory, None) };
    let Some(run) = runs.iter().rfind(|run| run.metadata.name.as_ref() == Some(name)) else {
        if pass.snapshot.missing_runs.contains(name) {
            // Nobody can say how far it got.
            memory.completed = None;
            memory.current_run = None;
        }
        return (memory, None);
    };
    if let Some(status) = &run.status {
        learn(&mut memory, run, status, settings);
    }
    (memory, Some(*run).filter(|run| !run.phase().is_over()))
}

fn learn(memory: &mut Memory, run: &Run, status: &RunStatus, settings: &Settings) {
    let (record, purpose) = (&status.record, run.spec.purpose);
    if status.phase.is_over() {
        memory.current_run = None;
        let is_this = |errand: &mut Errand| Some(&errand.signature) == run.spec.requested.as_ref();
        memory.errand.take_if(|errand| is_this(errand) && errands::is_settled(run, status));
    }
    if purpose.is_repair() {
        memory.apply_was_killed |= purpose == Purpose::Unlock && record.killed;
        if status.phase == RunPhase::Succeeded {
            // What stood in the way is gone, so the next Run need not wait its turn.
            (memory.lock, memory.failure) = (None, None);
            memory.unsaved_state &= purpose != Purpose::Recover;
        }
        return;
    }
    if record.plan.is_some() {
        let objects = |result: &&PolicyResult| matches!(result.verdict, Verdict::Fail | Verdict::Error);
        let mut violations: Vec<_> = record.verdicts.iter().filter(objects).cloned().collect();
        violations.sort_by_key(|violation| !violation.blocks);
        memory.policy_violation_count = violations.len() as u64;
        violations.truncate(MOST_VIOLATIONS);
        memory.policy_violations = violations;
        memory.cost.clone_from(&record.cost);
    }
    memory.unsaved_state =
        status.why.reason == Reason::StateNotSaved || (memory.unsaved_state && record.plan.is_none());
    if let Some(started) = &record.apply_started_at {
        memory.apply_was_killed |= record.killed;
        memory.completed = None;
        claim(memory, record, started.0);
        if purpose == Purpose::Destroy {
            memory.teardown = Some(Teardown::Begun);
        } else if !run.spec.options.refresh_only {
            memory.teardown = None;
        }
    }
    drift::learn(&mut memory.drift, run, status);

    let Some(Time(finished)) = record.finished_at.clone().filter(|_| status.phase.is_over()) else { return };
    if status.phase != RunPhase::Discarded {
        memory.lock.clone_from(&record.lock);
    }
    if let Some(outputs) = &record.outputs {
        memory.outputs.clone_from(&outputs.digests);
        memory.outputs_written_to.clone_from(&outputs.written_to);
    }
    let only_checked = run.spec.purpose == Purpose::Drift && record.apply_started_at.is_none();
    match status.phase {
        RunPhase::Succeeded => {
            // Nobody approves an empty plan, so it cannot vouch for another lineage.
            let known = memory.state.as_ref().and_then(|claim| claim.identity.lineage.clone());
            claim(memory, record, finished);
            if let Some(claim) = memory.state.as_mut().filter(|_| known.is_some() && record.apply_started_at.is_none())
            {
                claim.identity.lineage = known;
            }
            memory.failure = None;
            if purpose == Purpose::Destroy {
                (memory.teardown, memory.apply_was_killed) = (Some(Teardown::Done), false);
                (memory.applied_revision, memory.completed, memory.drift) = (None, None, DriftMemory::default());
            } else if !run.spec.options.is_partial() {
                (memory.teardown, memory.apply_was_killed, memory.twins) = (None, false, 0);
                memory.applied_revision = Some(run.spec.fingerprint.commit.clone());
                memory.completed = Some(run.spec.fingerprint.clone());
                memory.dependencies.clone_from(&record.dependencies);
            }
        }
        RunPhase::Failed if !only_checked => {
            let was_stopped = record.rejection.is_some() || record.cancellation.is_some();
            // `failure` gives way to the next Run's, or to a repair. What a person has said outlasts those.
            if was_stopped && purpose != Purpose::Destroy {
                memory.stopped = Some(Stopped { why: status.why.clone(), fingerprint: run.spec.fingerprint.clone() });
            }
            let again = memory.failure.as_ref().filter(|last| last.fingerprint == run.spec.fingerprint);
            let attempts = again.map_or(1, |last| last.attempts.saturating_add(1));
            memory.failure = Some(Failure {
                run: run.name_any(),
                why: status.why.clone(),
                fingerprint: run.spec.fingerprint.clone(),
                circumstances: run.spec.circumstances.clone(),
                attempts,
                retry_at: pause(status.why.reason, attempts, settings)
                    .filter(|_| !was_stopped)
                    .map(|pause| Time(after(finished, pause))),
            });
        }
        _ => {}
    }
}

/// A lineage is replaced and never forgotten, so a vanished state needs approval until there is one again.
fn claim(memory: &mut Memory, record: &RunRecord, now: Timestamp) {
    let Some(mut identity) = record.state.clone() else { return };
    let old = memory.state.take();
    let since = old.as_ref().filter(|old| old.identity.location == identity.location).map_or(now, |old| old.since.0);
    identity.lineage = identity.lineage.or(old.and_then(|old| old.identity.lineage));
    memory.state = Some(Claim { identity, since: MicroTime(since) });
}

/// How long to wait before running the same again, if that can help.
fn pause(reason: Reason, attempts: u32, settings: &Settings) -> Option<SignedDuration> {
    match reason {
        // Whatever mends these changes the Run's inputs, which starts the next one.
        Reason::PathNotFound | Reason::KeyMissing | Reason::InvalidVariable => None,
        // Only a person can mend it.
        Reason::StateNotSaved => None,
        // The cause may be something that was set outside Git, and someone may undo it.
        Reason::NoBackend | Reason::NoLock | Reason::PolicyViolated | Reason::PolicyError => drift::interval(settings),
        Reason::OverBudget | Reason::SourceDenied | Reason::SettingDenied => drift::interval(settings),
        Reason::PlanStale | Reason::PlanLost | Reason::InputsChanged if attempts == 1 => Some(SignedDuration::ZERO),
        _ => Some(SignedDuration::from_secs((15_i64 << (attempts - 1).min(6)).min(900))),
    }
}
