//! Why a member may not plan or apply yet. The first that holds gives the reason.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use jiff::SignedDuration;

use super::course::Case;
use super::fleet::{Fleet, Place, StepId};
use super::goal::Standings;
use super::{Role, succession};
use crate::api::*;

#[derive(Clone)]
pub(super) struct Hold {
    pub why: Why,
    /// Nothing that its step does at this release can lift it, so the step need not keep the release for it.
    pub from_outside: bool,
}

impl From<Why> for Hold {
    fn from(why: Why) -> Self {
        Self { from_outside: why.is_fault() || matches!(why.reason, Reason::WaitingForEarlierStep), why }
    }
}

/// What is worked out once for each step, and not for each member.
#[derive(Default)]
pub(super) struct Steps {
    /// For each Sequential step, the first member that has work to do.
    turns: HashMap<StepId, usize>,
    failures: HashMap<StepId, usize>,
    /// For each member that is being torn down, those with an edge to it that still have infrastructure.
    dependants: HashMap<usize, Vec<usize>>,
    /// For each step, a member of a later one whose teardown is not done.
    teardowns_after: HashMap<StepId, usize>,
}

impl Steps {
    pub fn gather(fleet: &Fleet, standings: &Standings) -> Self {
        let mut steps = Self::default();
        for &index in &fleet.order {
            let memory = &fleet.members[index].memory;
            let upstreams = fleet.known_upstreams(index);
            let stands = memory.state.is_some() && memory.teardown != Some(Teardown::Done);
            for upstream in upstreams.filter(|up| stands && *up != index && fleet.members[*up].is_tearing_down()) {
                steps.dependants.entry(upstream).or_default().push(index);
            }
            let Place::Step(id) = fleet.places[index] else { continue };
            if stands && fleet.members[index].is_tearing_down() {
                let mut earlier = fleet.pipelines[id.pipeline].steps[id.step].before.clone();
                while let Some(step) = earlier.pop() {
                    if let Entry::Vacant(unseen) = steps.teardowns_after.entry(StepId { step, ..id }) {
                        unseen.insert(index);
                        earlier.extend(&fleet.pipelines[id.pipeline].steps[step].before);
                    }
                }
            }
            let has_work = !standings[index].is_done() && !fleet.members[index].is_deleting();
            if has_work && fleet.pipelines[id.pipeline].is(Order::Sequential) {
                steps.turns.entry(id).or_insert(index);
            }
            *steps.failures.entry(id).or_default() +=
                usize::from(has_failed(fleet, standings, index) && !waits_for_others(fleet, standings, index));
        }
        steps
    }
}

/// A member that is being tried again has not recovered yet.
fn has_failed(fleet: &Fleet, standings: &Standings, index: usize) -> bool {
    let failed = fleet.step_of(index).and_then(|(_, step)| step.stored).map_or(&[][..], |stored| &stored.memory.failed);
    let recorded = || failed.binary_search_by_key(&fleet.members[index].name, String::as_str).is_ok();
    standings[index].failing || (!standings[index].complete && recorded())
}

pub(super) fn first(case: &Case, steps: &Steps) -> Option<Hold> {
    if case.member.is_tearing_down() {
        return suspended(case)
            .or_else(|| succession::awaited(case))
            .map(Hold::from)
            .or_else(|| dependants(case, steps));
    }
    let unreleased = || case.standing.unreleased.clone().map(|why| Hold { why, from_outside: true });
    suspended(case)
        .map(Hold::from)
        .or_else(|| needs_a_person(case))
        .or_else(unreleased)
        .or_else(|| untested_inputs(case).map(Hold::from))
        .or_else(|| edge(case))
        .or_else(|| out_of_turn(case, steps).map(Hold::from))
        .or_else(|| too_many_failures(case, steps).map(Hold::from))
        .or_else(|| foreign_output(case).map(Hold::from))
}

/// Nothing starts by itself on a state that is behind, or against what a person has decided.
pub(super) fn needs_a_person(case: &Case) -> Option<Hold> {
    let memory = &case.member.memory;
    let it = || format!("{} -n {}", case.member.name, case.pass.namespace);
    let stopped =
        memory.stopped.as_ref().filter(|it| case.standing.known().is_some_and(|goal| goal.is_like(&it.fingerprint)));
    let why = match memory.teardown {
        _ if memory.errand.is_some() => return None,
        _ if memory.unsaved_state => Why::new(
            Reason::StateNotSaved,
            format!("Its volume holds state that the backend did not take. Run: stepwell recover {}", it()),
        ),
        Some(Teardown::Done) => Why::new(
            Reason::Destroyed,
            format!("Its infrastructure was destroyed. To create it again, run: stepwell run {}", it()),
        ),
        Some(Teardown::Begun) => Why::new(
            Reason::Destroyed,
            "Its infrastructure was partly destroyed. stepwell destroy finishes that, and stepwell run creates it again.",
        ),
        None => succession::unsaved_state(case).or_else(|| Some(stopped?.why.clone()))?,
    };
    Some(Hold { why, from_outside: true })
}

/// The plan is made at once, so that a person can approve a whole teardown. Only the applies take turns.
fn dependants(case: &Case, steps: &Steps) -> Option<Hold> {
    case.member.run?;
    // On a cycle a later step can also be an earlier one, so only the edges count there.
    let of_later_step = match case.fleet.places[case.index] {
        Place::Step(id) if !case.fleet.cycles.contains_key(&case.index) => steps.teardowns_after.get(&id),
        _ => None,
    };
    let first = steps.dependants.get(&case.index).map(Vec::as_slice).or(of_later_step.map(std::slice::from_ref))?;
    let names = some_of(first.iter().map(|dependant| case.fleet.members[*dependant].name));
    let message =
        format!("It is destroyed after what depends on it: {names}. Destroy those too, or remove their edges.");
    Some(Hold { why: Why::new(Reason::WaitingForDependants, message), from_outside: true })
}

pub(super) fn suspended(case: &Case) -> Option<Why> {
    let member = case.member;
    let project = member.project_name().unwrap_or_default();
    let who = if member.workspace.spec.suspend {
        "It".to_owned()
    } else if member.project.is_some_and(|project| project.spec.suspend) {
        format!("Project {project}")
    } else if case.step().is_some_and(|(pipeline, _)| pipeline.rollout.spec.suspend) {
        format!("Rollout {project}")
    } else {
        return None;
    };
    Some(Why::new(Reason::Suspended, format!("{who} is suspended. Set suspend to false there to go on.")))
}

/// A change outside Git goes through the earlier steps first, like a commit.
fn untested_inputs(case: &Case) -> Option<Why> {
    let Place::Step(id) = case.fleet.places[case.index] else { return None };
    let (pipeline, step) = case.step().filter(|(_, step)| !step.before.is_empty())?;
    let (now, last) = (&case.standing.admitted, case.member.memory.admitted.as_ref());
    let inputs = &case.inputs[id.pipeline];
    let held = step.stored.map(|stored| &stored.memory.earlier_inputs);
    if last != Some(now) && held != Some(&inputs.earlier[id.step]) {
        let (name, before) = (&step.spec.name, pipeline.names_before(id.step));
        let message = format!(
            "Its inputs have changed. It runs once step {name} holds a release that {before} has completed with the \
             present inputs."
        );
        return Some(Why::new(Reason::WaitingForEarlierStep, message));
    }
    let reconfigured = last.is_none_or(|last| last.configuration != now.configuration);
    (reconfigured && !inputs.is_quiet(case.pass)).then(|| {
        Why::new(
            Reason::WaitingForQuiet,
            "The Project's manifests have just changed. It waits 5 s for the rest to arrive.",
        )
    })
}

fn edge(case: &Case) -> Option<Hold> {
    let Case { fleet, index, .. } = *case;
    fleet.upstreams[index].iter().find_map(|&(name, up)| {
        let (up, upstream) = up.map(|up| (up, &fleet.members[up]))?;
        let release = |member| fleet.step_of(member).and_then(|(_, step)| step.release());
        let what = if fleet.move_together(index, up) {
            // With other credentials it has another poll, which may not have seen this commit yet.
            let commit = |member: usize| case.standings[member].known().map(|goal| &goal.commit);
            let lags = fleet.places[index] == Place::Free
                && upstream.source == case.member.source
                && commit(up) != commit(index);
            (!case.standings[up].settled || release(up) < release(index) || lags).then_some("to be up to date")
        } else if upstream.memory.applied_revision.is_none() {
            Some("to be applied for the first time")
        } else {
            upstream.is_applying().then_some("to finish its apply")
        }?;
        let why = Why::new(Reason::WaitingForDependency, format!("It waits for Workspace {name} {what}."));
        Some(Hold { why, from_outside: fleet.places[up] != fleet.places[index] })
    })
}

fn out_of_turn(case: &Case, steps: &Steps) -> Option<Why> {
    let Place::Step(id) = case.fleet.places[case.index] else { return None };
    steps.turns.get(&id).filter(|first| **first != case.index)?;
    // It does not name the member ahead, or every turn would rewrite the status of all that wait.
    Some(Why::new(Reason::Queued, "The Rollout is Sequential, and it is another member's turn."))
}

/// A member that cannot retry before others have run must not keep those from running.
fn waits_for_others(fleet: &Fleet, standings: &Standings, member: usize) -> bool {
    fleet.step_of(member).is_some_and(|(pipeline, _)| pipeline.is(Order::Sequential))
        || fleet.awaited_by(member).any(|up| !standings[up].settled)
}

fn too_many_failures(case: &Case, steps: &Steps) -> Option<Why> {
    let Place::Step(id) = case.fleet.places[case.index] else { return None };
    let (_, step) = case.step()?;
    let most = usize::try_from(step.spec.max_failures?).ok()?;
    // Those that failed go on retrying, and a plan that has been made may still be applied.
    let starts_anew = case.member.run.is_none() && !has_failed(case.fleet, case.standings, case.index);
    (starts_anew && steps.failures[&id] >= most).then(|| {
        let message =
            format!("Step {} has reached its maxFailures of {most}. Fix the members that failed.", step.spec.name);
        Why::new(Reason::TooManyFailures, message)
    })
}

fn foreign_output(case: &Case) -> Option<Why> {
    // A renamed Workspace takes up what it published under its old name.
    let is_free = |publisher: &str| publisher == case.member.name || case.fleet.find(publisher).is_none();
    let ours = |role: &Role| matches!(role, Role::Published(publisher) if is_free(publisher));
    let foreign = |(kind, name): &(_, &str)| case.pass.snapshot.object(*kind, name).is_some_and(|it| !ours(&it.role));
    let (kind, name) = case.member.published().find(foreign)?;
    let message = format!(
        "{kind:?} {name} exists and does not hold this Workspace's outputs, so Stepwell leaves it alone. Choose \
         another name in outputs, or delete it."
    );
    Some(Why::new(Reason::OutputConflict, message))
}

pub(super) fn refused(case: &Case) -> Option<Why> {
    let (cause, at) = case.pass.snapshot.refused_runs.get(case.member.name)?;
    let message = format!("The API server refuses its Run: {cause}. It starts once that is fixed.");
    (!case.pass.has_lasted(*at, SignedDuration::from_secs(30))).then(|| Why::new(Reason::PodCannotStart, message))
}
