//! The Workspace reconciler: starts the Runs that were granted, and says where each Workspace stands.

use std::borrow::Cow;
use std::collections::HashSet;

use kube::ResourceExt;

use super::conditions::{Conditions, Fact, news};
use super::course::{Case, Course, Intent};
use super::fleet::{Fleet, Place};
use super::goal::{self, Goal, Standings};
use super::promotion::Inputs;
use super::{Edition, Effect, Grounds, Pass, Write, holds, policies, run, start};
use crate::api::*;

/// A Workspace's phase and reason after this pass.
pub(super) struct Shown {
    pub phase: Phase,
    pub why: Why,
}

pub(super) fn reconcile(
    pass: &Pass,
    fleet: &Fleet,
    standings: &Standings,
    inputs: &[Inputs],
    courses: Vec<Course>,
) -> Vec<Shown> {
    let earlier_sources = goal::sources_before(fleet);
    let one = |(index, course)| {
        let earlier = match fleet.places[index] {
            Place::Step(id) => Some(&earlier_sources[id.pipeline][id.step]),
            _ => None,
        };
        reconcile_one(&Case::new(pass, fleet, standings, inputs, index), course, earlier)
    };
    courses.into_iter().enumerate().map(one).collect()
}

fn reconcile_one(case: &Case, mut course: Course, earlier_sources: Option<&HashSet<&SourceKey>>) -> Shown {
    let Case { pass, member, .. } = *case;
    let mut memory = tidied_memory(case);
    let mut started = None;
    match (course.intent, member.run.zip(course.run.as_mut())) {
        (Some(Intent::Apply), Some((run, progress))) => progress.begin_apply(run, pass.now),
        (Some(Intent::Plan(purpose)), _) => started = start::run(case, purpose, memory.to_mut()),
        (None, Some((_, progress))) if progress.phase == RunPhase::Planned => {
            progress.why = course.hold.as_ref().map_or(progress.why.clone(), |hold| hold.why.clone());
        }
        _ => {}
    }
    let mut shown = show(case, &course, started.as_ref());
    if member.is_deleting() {
        shown.phase = Phase::Deleting;
    }
    if member.is_deleting() && member.is_tearing_down() && shown.why.is_fault() {
        let message = format!("{} Setting deletionPolicy to Orphan lets it go as it is.", shown.why);
        shown.why =
            if shown.why.message.ends_with("as it is.") { shown.why } else { Why::new(shown.why.reason, message) };
    }
    if let Some((run, progress)) = member.run.zip(course.run) {
        let moves_on = progress.phase != run.phase();
        run::write(pass, run, *progress, (course.intent == Some(Intent::Apply)).then(|| grounds(case)));
        // The Workspace follows its Run's stored phase, so it has nothing new to say until the next pass.
        if moves_on {
            return shown;
        }
    }

    if let Some(write) = write(case, &shown, memory, notes(case, earlier_sources)) {
        pass.push(match started {
            Some(run) => Effect::Start(write, Box::new(run)),
            None => Effect::Workspace(write),
        });
    }
    shown
}

/// Its memory, without what is over.
fn tidied_memory<'a>(case: &Case<'a>) -> Cow<'a, Memory> {
    let Case { member, standing, .. } = *case;
    let mut memory = Cow::Borrowed(&*member.memory);
    if standing.complete && (memory.admitted.as_ref() != Some(&standing.admitted) || memory.stopped.is_some()) {
        let memory = memory.to_mut();
        (memory.admitted, memory.stopped) = (Some(standing.admitted.clone()), None);
    }
    let Some(failure) = &member.memory.failure else { return memory };
    let is_that_destruction =
        |run: &&Run| run.spec.purpose == Purpose::Destroy && run.metadata.name.as_ref() == Some(&failure.run);
    if standing.complete {
        let memory = memory.to_mut();
        (memory.failure, memory.policy_violations, memory.policy_violation_count) = (None, Vec::new(), 0);
    } else if !member.is_tearing_down() && member.runs.iter().any(is_that_destruction) {
        // A destruction that was called off says nothing about the next one.
        memory.to_mut().failure = None;
    }
    memory
}

/// Its new status, unless that is the stored one. Nearly all are, so those are compared without being built.
fn write(case: &Case, shown: &Shown, memory: Cow<Memory>, notes: Vec<String>) -> Option<Write<WorkspaceStatus>> {
    let Case { pass, member, standing, .. } = *case;
    let old = member.workspace.status.as_ref();
    let generation = member.workspace.metadata.generation;
    let conditions = Conditions { pass, old: old.map(|old| &old.conditions), generation };
    let class = match shown.phase {
        Phase::Applied => Class::Done,
        _ if shown.why.is_fault() => Class::Fault,
        _ => Class::Waiting,
    };
    let [ready, reconciling, stalled] = Fact::standing(class, &shown.why);
    let facts = [ready, reconciling, stalled, drifted(&memory.drift)];
    let good_for = standing.known().filter(|_| standing.complete).map(|goal| &goal.commit);
    let revision = good_for.or(old.and_then(|old| old.observed_revision.as_ref())).filter(|_| case.step().is_none());
    let generation = generation.unwrap_or_default();
    if let Some(WorkspaceStatus {
        phase,
        why,
        notes: said,
        observed_revision,
        memory: known,
        observed_generation,
        conditions: _,
    }) = old
        && (*phase, why, said, observed_revision.as_ref()) == (shown.phase, &shown.why, &notes, revision)
        && (known, *observed_generation) == (&*memory, generation)
        && conditions.say(&facts)
    {
        return None;
    }

    // A fleet that merely waits its turn would flood the namespace with Events.
    let told = news(old.map(|old| &old.why), &shown.why).filter(|why| shown.phase != Phase::Pending || why.is_fault());
    let finding = memory.drift.finding.clone();
    let finding = finding.filter(|found| old.is_none_or(|old| old.memory.drift.finding.as_ref() != Some(found)));
    let conditions = facts.map(|fact| conditions.one(fact)).into();
    let status = WorkspaceStatus {
        phase: shown.phase,
        why: shown.why.clone(),
        notes,
        observed_revision: revision.cloned(),
        memory: memory.into_owned(),
        observed_generation: generation,
        conditions,
    };
    Some(Write::to(member.workspace, status, finding.or(told)))
}

fn grounds(case: &Case) -> Grounds {
    let member = case.member;
    Grounds {
        workspace: member.name.to_owned(),
        workspace_version: member.workspace.resource_version().unwrap_or_default(),
        project: member.project.map(|project| (project.name_any(), Edition::of(project))),
        step: case
            .step()
            .map(|(pipeline, step)| (Edition::of(pipeline.rollout), step.spec.name.clone(), step.release())),
    }
}

fn show(case: &Case, course: &Course, started: Option<&Run>) -> Shown {
    let Case { member, standing, .. } = *case;
    let shown = |phase, why: &Why| Shown { phase, why: why.clone() };
    let is_stalled = course.run.as_ref().is_some_and(|run| run.phase == RunPhase::Applying && run.why.is_fault());
    if member.is_leaving() && !is_stalled {
        let message = match member.is_applying() {
            true if member.memory.teardown.is_some() => "It is removed once the destruction that has begun has ended.",
            true => "It is removed once its apply has ended. Its infrastructure and state stay.",
            false if member.memory.teardown == Some(Teardown::Done) => {
                "Its infrastructure is destroyed, and it is being removed."
            }
            false => "It is being removed. Its infrastructure and state stay.",
        };
        return Shown { phase: Phase::Deleting, why: Why::new(Reason::Deleting, message) };
    }
    if let Some(run) = started.filter(|run| run.spec.purpose != Purpose::Drift) {
        let phase = if run.spec.purpose.is_repair() { Phase::Applying } else { Phase::Planning };
        return Shown { phase, why: run::working(&run.spec, Stage::Plan) };
    }
    if let Some((run, progress)) = member.run.zip(course.run.as_ref()) {
        match (progress.phase, run.spec.purpose) {
            (RunPhase::Applying, _) => return shown(Phase::Applying, &progress.why),
            (RunPhase::Planned, _) if standing.complete => return shown(Phase::Applied, &progress.why),
            (RunPhase::Planned, _) => return shown(Phase::Planned, &progress.why),
            (RunPhase::Planning, purpose) if purpose != Purpose::Drift => return shown(Phase::Planning, &progress.why),
            _ => {}
        }
    }

    // After a restart Git takes a moment to answer, and a Run that is about to be learnt says nothing final.
    let old = member.workspace.status.as_ref();
    let unsure = (standing.head.is_none() && !member.is_tearing_down()) || matches!(standing.goal, Goal::Reading);
    let unchanged = |old: &&WorkspaceStatus| Some(old.observed_generation) == member.workspace.metadata.generation;
    let between = !standing.complete && course.hold.is_none() && started.is_none();
    let blocked = matches!(&standing.goal, Goal::Blocked(why) if why.is_fault());
    if let Some(old) =
        old.filter(|old| between || (unsure && !blocked && unchanged(old) && old.memory == *member.memory))
    {
        return shown(old.phase, &old.why);
    }

    let hold = course.hold.as_ref().filter(|_| !standing.complete).map(|hold| &hold.why);
    // Once someone has asked for a Run, what holds that one is the news.
    let failure = member
        .memory
        .failure
        .as_ref()
        .filter(|_| standing.failing && member.errand().is_none())
        .map(|failure| &failure.why);
    match (hold, failure.or(standing.git_fault()).filter(|_| !blocked), &member.memory.applied_revision) {
        (Some(why), ..) if matches!(why.reason, Reason::NoPolicySelected | Reason::PolicyError) => {
            shown(Phase::ValidationFailed, why)
        }
        (Some(why), None, _) if !why.is_fault() || is_about_order(why.reason) => shown(Phase::Pending, why),
        (Some(why), None, _) => shown(Phase::Failed, why),
        (_, Some(why), _) if policies::is_objection(why.reason) => shown(Phase::ValidationFailed, why),
        (_, Some(why), _) => shown(Phase::Failed, why),
        (None, None, Some(commit)) if standing.complete => Shown {
            phase: Phase::Applied,
            why: Why::new(
                Reason::Applied,
                format!("Applied {}.", member.workspace.spec.source.package.or_commit(commit)),
            ),
        },
        (None, None, _) => Shown { phase: Phase::Pending, why: Why::new(Reason::Queued, "It is about to start.") },
    }
}

/// Faults that a manifest which has yet to arrive, or another Workspace, may mend. The Workspace itself has not failed.
fn is_about_order(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        ProjectMissing
            | RolloutMissing
            | NotInAnyStep
            | InSeveralSteps
            | DependencyCycle
            | DependencyMissing
            | TooManyFailures
    )
}

fn notes(case: &Case, earlier_sources: Option<&HashSet<&SourceKey>>) -> Vec<String> {
    const WHOLE: &str = "Every commit starts a Run: ";
    let Case { member, standing, .. } = *case;
    let untested = member.workspace.spec.source.is_git()
        && earlier_sources.is_some_and(|sources| !sources.is_empty() && !sources.contains(&member.source));
    let SourceKey { repository, revision } = &member.source;
    let old = || member.workspace.status.as_ref()?.notes.iter().find(|note| note.starts_with(WHOLE)).cloned();
    let whole =
        standing.footprint.map_or_else(old, |it| it.whole_repository.as_ref().map(|why| format!("{WHOLE}{why}")));
    let suspended = holds::suspended(case).filter(|_| standing.complete).map(|why| why.message);
    let untested =
        untested.then(|| format!("No earlier step runs {revision} of {repository}, so its commits arrive untested."));
    [untested, whole, suspended].into_iter().flatten().collect()
}

fn drifted(drift: &DriftMemory) -> Fact<'_> {
    let (holds, reason, message) = match (&drift.finding, &drift.checked_at) {
        (Some(Why { reason, message }), _) => {
            (matches!(reason, Reason::DriftDetected | Reason::DriftRecurring).then_some(true), *reason, &**message)
        }
        (None, Some(_)) => (Some(false), Reason::NoChanges, ""),
        (None, None) => (None, Reason::Progressing, ""),
    };
    Fact { name: "Drifted", holds, reason, message }
}
