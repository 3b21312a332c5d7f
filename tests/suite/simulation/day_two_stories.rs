//! Windows, teardowns, cancels, one-off Runs, repairs and Guardrails, one story each.

use stepwell::api::{Action, Reason, Stage, Workspace};
use stepwell::decide::{Pod, PodState};

use super::api::Kind;
use super::errands::Errand;
use super::events::Event;
use super::fleet::{Edge, Fleet, Manifest, Member};
use super::git::Flaw;
use super::platform::Rail;
use super::scheduler::{Simulation, Until};
use super::stories::{EVERY_FOLDER, NOTHING, fleet};

impl Simulation {
    /// Pushes a commit, and returns the pod whose engine has begun to apply it.
    pub fn until_applying(&mut self) -> String {
        self.cluster().push(EVERY_FOLDER, Flaw::None);
        self.interleave(Until::EngineRuns(Stage::Apply), 0);
        self.settle(false);
        self.cluster().nodes.processes.iter().find(|(_, process)| process.has_engine()).unwrap().0.clone()
    }

    pub fn standing<const N: usize>(&self) -> [bool; N] {
        assert_eq!(self.cluster().broken, None);
        std::array::from_fn(|member| self.cluster().state(member).stands)
    }
}

#[test]
fn a_cancel_interrupts_the_apply_and_nothing_follows_until_someone_asks() {
    let mut story = Simulation::at_rest(fleet(&[0, 1]));
    story.until_applying();

    story.cluster().order(Errand::Cancel(true), 0);
    story.settle(false);
    story.wait(0);
    story.wait(48 * 3600);
    assert_eq!((story.reason(0), story.planned(0), story.planned(1)), (Reason::Cancelled, vec![1], vec![]));
    assert_eq!(story.cluster().state(0).holds, None);
    assert_eq!(story.cluster().api.objects.volumes.len(), 2);

    story.after(|cluster| cluster.order(Errand::Run, 0));
    assert_eq!(story.began(Stage::Apply), [(0, 1), (0, 1), (1, 1)]);
}

#[test]
fn a_cancel_drops_a_plan_that_waits_unless_it_names_another_run() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::Deletes));

    story.after(|cluster| cluster.order(Errand::CancelLate, 0));
    assert_eq!(story.reason(0), Reason::ApprovalNeeded);

    story.after(|cluster| cluster.order(Errand::Cancel(false), 0));
    assert_eq!((story.reason(0), story.applied(0)), (Reason::Cancelled, vec![]));
    assert!(story.cluster().api.objects.volumes.is_empty(), "the plan file stays");
}

#[test]
fn a_run_that_is_asked_for_after_a_cancel_plans_again_when_its_plan_is_discarded() {
    let rail = Some(Rail { step: None, approvals: None, requires_policy: false });
    let mut story = Simulation::at_rest(Fleet { rail, ..fleet(&[0]) });
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::Deletes));
    story.after(|cluster| cluster.order(Errand::Cancel(true), 0));
    assert_eq!(story.reason(0), Reason::Cancelled);

    story.after(|cluster| cluster.order(Errand::Run, 0));
    story.after(|cluster| cluster.toggle_guardrail());
    assert_eq!((story.reason(0), story.planned(0)), (Reason::ApprovalNeeded, vec![1, 1, 1]));

    story.after(|cluster| cluster.approve_all());
    assert_eq!(story.applied(0), [1]);
}

#[test]
fn a_partial_run_completes_no_step_and_a_full_plan_follows_it() {
    for errand in [Errand::Target, Errand::IdleTarget, Errand::Refresh] {
        let mut fleet = fleet(&[0, 1]);
        fleet.members[0].auto_apply = false;
        let mut story = Simulation::at_rest(fleet);
        story.push(EVERY_FOLDER);

        story.after(|cluster| cluster.order(errand, 0));
        if matches!(errand, Errand::Target) {
            story.after(|cluster| cluster.approve_all());
        }
        assert_eq!((story.planned(0), story.planned(1)), (vec![1, 1, 1], vec![]), "{errand:?}");

        story.after(|cluster| cluster.approve_all());
        assert_eq!(story.applied(1), [1], "{errand:?}");
    }
}

#[test]
fn a_twin_does_not_apply_to_a_state_that_an_empty_plan_claims_at_the_same_moment() {
    let mut fleet = fleet(&[0]);
    fleet.members.push(Member { step: None, folder: 1, auto_apply: true, ..Member::default() });
    let mut story = Simulation::new(fleet.clone());
    fleet.manifests().into_iter().for_each(|manifest| story.cluster().apply(manifest));
    story.cluster().order(Errand::IdleTarget, 0);
    story.settle(false);
    assert_eq!(story.cluster().pods().len(), 2);

    // Both plans end before the operator hears of either.
    story.run_pods();
    story.settle(true);

    assert_eq!(story.began(Stage::Apply), [(0, 0)]);
    assert_eq!((story.reason(0), story.reason(1)), (Reason::Applied, Reason::StateShared));
}

#[test]
fn a_deleted_fleet_is_destroyed_backwards_and_only_as_far_as_it_is_approved() {
    let mut fleet = fleet(&[0, 0, 1]);
    fleet.members[1].edge = Some(Edge { to: 0, output: true });
    fleet.members.iter_mut().for_each(|member| member.destroys = true);
    let mut story = Simulation::at_rest(fleet);
    let approve = |story: &mut Simulation, member| story.after(|it| it.answer(member, Action::Approve, 0, false));

    story.after(|cluster| (0..3).for_each(|member| cluster.delete(Manifest::Workspace(member))));
    approve(&mut story, 0);
    approve(&mut story, 1);
    assert_eq!((story.standing(), story.reason(1)), ([true; 3], Reason::WaitingForDependants));

    approve(&mut story, 2);
    assert_eq!(story.standing(), [false; 3]);
    assert!(story.cluster().api.objects.workspaces.is_empty());
}

#[test]
fn a_teardown_of_what_only_a_targeted_plan_has_seen_passes_over_a_commit_that_cannot_plan() {
    let mut fleet = fleet(&[0]);
    fleet.members[0].auto_apply = false;
    let mut story = Simulation::new(fleet.clone());
    story.after(|cluster| fleet.manifests().into_iter().for_each(|manifest| cluster.apply(manifest)));
    story.after(|cluster| cluster.order(Errand::IdleTarget, 0));
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::FailsToPlan));
    assert_eq!(story.reason(0), Reason::PlanFailed);

    story.after(|cluster| cluster.order(Errand::Destroy, 0));

    assert_eq!((story.reason(0), story.standing()), (Reason::Destroyed, [false]));
}

#[test]
fn a_teardown_whose_input_is_missing_waits_until_it_is_orphaned() {
    let mut fleet = fleet(&[0]);
    fleet.members[0].destroys = true;
    let mut story = Simulation::at_rest(fleet);

    story.after(|cluster| [Manifest::Secret, Manifest::Workspace(0)].map(|manifest| cluster.delete(manifest)));
    assert_eq!(story.reason(0), Reason::ReferenceMissing);

    story.after(|cluster| cluster.orphan(0));
    assert_eq!(story.standing(), [true]);
    assert!(story.cluster().api.objects.workspaces.is_empty());
}

#[test]
fn a_finalizer_that_was_taken_off_comes_back_and_a_deletion_still_destroys() {
    let mut fleet = fleet(&[0]);
    fleet.members[0].destroys = true;
    let mut story = Simulation::at_rest(fleet.clone());

    story.after(|cluster| cluster.set_finalizers(&fleet.name(0), None));
    story.after(|cluster| cluster.delete(Manifest::Workspace(0)));
    story.after(|cluster| cluster.approve_all());

    assert_eq!(story.standing(), [false]);
}

#[test]
fn a_leader_that_has_not_heard_of_a_deleted_workspace_does_not_skip_its_teardown() {
    let mut fleet = Fleet { two_leaders: true, ..fleet(&[0]) };
    fleet.members[0].destroys = true;
    let mut story = Simulation::new(fleet.clone());
    story.undergo(Event::Lag(0, Workspace::INDEX));
    story.undergo(Event::Pause(0));
    fleet.manifests().into_iter().for_each(|manifest| story.cluster().apply(manifest));
    story.interleave(Until::Moves(1000), 0);

    story.cluster().delete(Manifest::Workspace(0));
    story.undergo(Event::Pause(1));
    story.interleave(Until::Moves(200), 0);
    story.settle(true);
    assert_eq!((story.standing(), story.reason(0)), ([true], Reason::ApprovalNeeded));

    story.after(|cluster| cluster.approve_all());
    assert_eq!(story.standing(), [false]);
}

#[test]
fn what_was_destroyed_stays_so_and_blocks_its_step_until_someone_runs_it() {
    let mut story = Simulation::at_rest(fleet(&[0, 1]));
    story.after(|cluster| cluster.order(Errand::Destroy, 0));
    story.after(|cluster| cluster.approve_all());

    story.push(EVERY_FOLDER);
    assert_eq!((story.reason(0), story.standing(), story.planned(1)), (Reason::Destroyed, [false, true], vec![]));

    story.after(|cluster| cluster.order(Errand::Run, 0));
    assert_eq!(story.began(Stage::Apply), [(0, 1), (1, 1)]);
}

#[test]
fn a_killed_apply_needs_its_lock_freed_by_id_and_then_an_approval() {
    let mut story = Simulation::at_rest(Fleet { keeps_locks: true, ..fleet(&[0]) });
    let pod = story.until_applying();
    story.after(|cluster| cluster.lose_pod(&pod));
    story.wait(60);

    story.after(|cluster| cluster.order(Errand::Unlock(false), 0));
    assert_eq!(story.reason(0), Reason::StateLocked);

    story.after(|cluster| cluster.order(Errand::Unlock(true), 0));
    assert_eq!((story.reason(0), story.applied(0)), (Reason::ApprovalNeeded, vec![1]));
}

#[test]
fn a_second_pod_of_an_apply_that_is_stopped_at_once_does_not_hide_that_the_first_was_killed() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    let name = story.until_applying();

    story.after(|cluster| {
        let (run, job) = (cluster.current_run(0).unwrap().clone(), cluster.nodes.processes[&name].job.clone());
        let pod = Pod { state: PodState::Starting, ..cluster.pods()[&name].clone() };
        cluster.lose_pod(&name);
        // As a second leader would, that was about to make the first.
        cluster.schedule(&run, &job);
        cluster.api.put::<Pod>(&name, pod);
        cluster.move_pod(&name);
        cluster.delete_pod(&name);
    });
    story.wait(60);

    assert_eq!((story.reason(0), story.applied(0)), (Reason::ApprovalNeeded, vec![1]));
}

#[test]
fn an_unsaved_state_stops_even_new_commits_until_it_is_recovered() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    let pod = story.until_applying();
    story.after(|cluster| cluster.nodes.processes.get_mut(&pod).unwrap().is_refused = true);

    story.push(EVERY_FOLDER);
    story.wait(3600);
    assert_eq!((story.reason(0), story.planned(0)), (Reason::StateNotSaved, vec![1]));

    story.after(|cluster| cluster.order(Errand::Recover, 0));
    assert_eq!(story.applied(0), [1, 2]);
}

#[test]
fn a_recovery_whose_runs_were_deleted_is_refused_with_advice_that_works() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    let pod = story.until_applying();
    story.after(|cluster| cluster.nodes.processes.get_mut(&pod).unwrap().is_refused = true);
    let runs: Vec<_> = story.cluster().api.objects.runs.keys().cloned().collect();
    story.after(|cluster| runs.iter().for_each(|run| cluster.delete_run(run)));

    story.after(|cluster| cluster.order(Errand::Recover, 0));
    let answer = story.cluster().api.objects.requests.values().next_back().unwrap().status.clone().unwrap().why;
    assert!(answer.reason == Reason::Refused && answer.message.contains("stepwell run"), "{answer:?}");

    story.after(|cluster| cluster.order(Errand::Run, 0));
    story.after(|cluster| cluster.order(Errand::Recover, 0));
    assert_eq!((story.reason(0), story.applied(0)), (Reason::Applied, vec![1]));
}

#[test]
fn a_plan_waits_for_its_window_and_is_applied_when_that_opens() {
    let mut fleet = fleet(&[0]);
    fleet.steps[0].has_window = true;
    let mut story = Simulation::at_rest(fleet);
    story.wait(50);

    story.push(EVERY_FOLDER);
    story.wait(59);
    assert_eq!((story.reason(0), story.applied(0)), (Reason::OutsideWindow, NOTHING.into()));

    story.wait(1);
    assert_eq!((story.planned(0), story.applied(0)), (vec![1], vec![1]));
}

#[test]
fn a_deletion_spares_an_apply_whose_pod_seems_not_to_have_started() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    story.undergo(Event::Lag(0, Pod::INDEX));
    story.cluster().push(EVERY_FOLDER, Flaw::None);
    story.interleave(Until::EngineRuns(Stage::Apply), 0);
    story.undergo(Event::SlowEngines);

    story.cluster().delete(Manifest::Workspace(0));
    story.interleave(Until::Moves(200), 0);
    story.settle(true);

    assert_eq!(story.applied(0), [1]);
    assert!(story.cluster().state(0).holds.is_some() && story.cluster().workspace(0).is_none());
}

#[test]
fn an_apply_whose_run_is_deleted_keeps_its_volume_though_the_run_before_was_rejected() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::Deletes));
    story.after(|cluster| cluster.answer(0, Action::Reject, 0, false));
    story.until_applying();

    story.undergo(Event::LoseRun(0));
    story.settle(false);

    assert_eq!(story.applied(0), [2]);
    assert_eq!(story.cluster().api.objects.volumes.len(), 1);
}

#[test]
fn a_paused_leader_that_makes_the_pod_of_a_cancelled_apply_applies_nothing() {
    let mut story = Simulation::at_rest(Fleet { two_leaders: true, ..fleet(&[0]) });
    story.undergo(Event::Pause(1));
    story.cluster().push(EVERY_FOLDER, Flaw::None);
    story.interleave(Until::ApplyIsBeingMade, 0);

    story.undergo(Event::Pause(0));
    story.cluster().order(Errand::Cancel(true), 0);
    // The other leader must hear of the cancel before it thinks of making the pod itself.
    story.hear_all(1);
    story.interleave(Until::Moves(200), 0);
    assert_eq!(story.reason(0), Reason::Cancelled);

    let pods = story.cluster().witness.pods;
    story.undergo(Event::Pause(1));
    while !story.leaders[0].tasks.is_empty() {
        story.leaders[0].advance(0);
    }
    story.wait(120);
    assert_eq!(story.applied(0), NOTHING);
    assert_eq!(story.cluster().witness.pods, pods + 1);
}

#[test]
fn a_guardrail_does_not_call_off_an_apply_that_began_before_its_kubelet_said_so() {
    let rail = Some(Rail { step: None, approvals: Some(1), requires_policy: false });
    let mut story = Simulation::at_rest(Fleet { rail, ..fleet(&[0]) });
    story.after(|cluster| cluster.toggle_guardrail());
    story.undergo(Event::SlowKubelets);
    story.cluster().push(EVERY_FOLDER, Flaw::None);
    story.interleave(Until::EngineRuns(Stage::Apply), 0);
    story.undergo(Event::SlowEngines);

    story.cluster().toggle_guardrail();
    story.interleave(Until::Moves(200), 0);
    assert!(story.cluster().reached.contains("an apply has begun before its kubelet says so"));

    story.settle(true);
    assert_eq!((story.reason(0), story.planned(0), story.applied(0)), (Reason::Applied, vec![1], vec![1]));
}

#[test]
fn a_guardrail_that_arrives_while_a_plan_waits_adds_its_policy_and_its_approvals() {
    let rail = Some(Rail { step: None, approvals: Some(2), requires_policy: true });
    let mut story = Simulation::at_rest(Fleet { rail, ..fleet(&[0]) });
    story.after(|cluster| cluster.toggle_guardrail());
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::Deletes));

    story.after(|cluster| cluster.toggle_guardrail());
    story.after(|cluster| cluster.answer(0, Action::Approve, 0, false));
    assert_eq!((story.planned(0), story.applied(0)), (vec![1, 1], vec![]));

    story.after(|cluster| cluster.answer(0, Action::Approve, 1, false));
    assert_eq!(story.applied(0), [1]);
}
