//! A Workspace that comes after another one, or after someone else's engine.

use stepwell::api::{Action, Reason};

use super::errands::Errand;
use super::fleet::{Manifest, Member};
use super::git::Flaw;
use super::scheduler::Simulation;
use super::stories::{EVERY_FOLDER, fleet};

impl Simulation {
    /// One member, whose backend has refused the state of commit 1. Also gives its volume's name.
    fn with_unsaved_state() -> (Self, String) {
        let mut story = Self::at_rest(fleet(&[0]));
        let pod = story.until_applying();
        story.after(|cluster| cluster.nodes.processes.get_mut(&pod).unwrap().is_refused = true);
        let volume = story.cluster().api.objects.volumes.keys().next().unwrap().clone();
        (story, volume)
    }

    fn message(&self, member: usize) -> String {
        self.cluster().workspace(member).unwrap().status.as_ref().unwrap().why.message.clone()
    }
}

#[test]
fn an_unsaved_state_holds_a_namesake_until_its_volume_is_deleted() {
    let (mut story, volume) = Simulation::with_unsaved_state();
    story.after(|cluster| cluster.delete(Manifest::Workspace(0)));
    assert!(story.cluster().workspace(0).is_none());

    story.after(|cluster| cluster.apply(Manifest::Workspace(0)));
    story.wait(3600);
    assert_eq!((story.reason(0), story.planned(0)), (Reason::StateNotSaved, vec![1]));
    assert!(story.message(0).ends_with(&format!("kubectl delete pvc {volume} -n team")), "{}", story.message(0));

    story.after(|cluster| cluster.order(Errand::Run, 0));
    assert_eq!((story.reason(0), story.applied(0)), (Reason::ApprovalNeeded, vec![1]));

    story.after(|cluster| cluster.delete_volume(&volume));
    story.wait(6);
    assert_eq!((story.reason(0), story.applied(0)), (Reason::Applied, vec![1, 1]));
}

#[test]
fn a_volume_that_an_uninstall_has_kept_is_recovered_from_and_only_then_removed() {
    let (mut story, volume) = Simulation::with_unsaved_state();
    story.after(|cluster| cluster.keep_volume(&volume));
    story.after(|cluster| cluster.order(Errand::Unlock(false), 0));
    assert!(story.message(0).contains("stepwell recover"), "{}", story.message(0));

    story.after(|cluster| cluster.order(Errand::Recover, 0));

    assert_eq!((story.reason(0), story.applied(0)), (Reason::Applied, vec![1]));
    assert!(story.cluster().api.objects.volumes.values().all(|it| it.own().is_some()));
}

#[test]
fn a_volume_that_an_uninstall_has_kept_for_nothing_goes_with_its_workspace() {
    let mut story = Simulation::at_rest(fleet(&[0]));
    story.after(|cluster| cluster.push(EVERY_FOLDER, Flaw::FailsToApply));
    let volume = story.cluster().api.objects.volumes.keys().next().unwrap().clone();
    story.after(|cluster| cluster.keep_volume(&volume));

    story.after(|cluster| cluster.delete(Manifest::Workspace(0)));

    assert!(story.cluster().api.objects.volumes.is_empty());
}

#[test]
fn the_plan_after_an_unlock_waits_unless_the_lock_was_a_plans() {
    for (holder, reason) in [("laptop", Reason::ApprovalNeeded), ("other-plan", Reason::Applied)] {
        let mut story = Simulation::at_rest(fleet(&[0]));
        story.cluster().lock(0, holder);
        story.push(EVERY_FOLDER);
        assert_eq!(story.reason(0), Reason::StateLocked);

        story.after(|cluster| cluster.order(Errand::Unlock(true), 0));

        assert_eq!(story.reason(0), reason, "{holder}");
    }
}

#[test]
fn a_teardown_is_not_offered_while_another_workspace_waits_for_the_state() {
    let mut fleet = fleet(&[0]);
    fleet.members[0].destroys = true;
    fleet.members.push(Member { step: None, auto_apply: true, ..Member::default() });
    let mut story = Simulation::new(fleet.clone());
    let first = fleet.manifests().into_iter().filter(|it| *it != Manifest::Workspace(1));
    story.after(|cluster| first.for_each(|manifest| cluster.apply(manifest)));
    story.after(|cluster| cluster.delete(Manifest::Workspace(0)));
    assert_eq!(story.reason(0), Reason::ApprovalNeeded);

    story.after(|cluster| cluster.apply(Manifest::Workspace(1)));
    story.after(|cluster| cluster.answer(0, Action::Approve, 0, false));
    assert_eq!((story.reason(0), story.standing()), (Reason::StateShared, [true]));
    assert!(story.message(0).contains("twin-1") && story.message(0).contains("Orphan"), "{}", story.message(0));

    story.after(|cluster| cluster.orphan(0));
    story.wait(900);
    assert_eq!((story.reason(1), story.standing()), (Reason::Applied, [true]));
}
