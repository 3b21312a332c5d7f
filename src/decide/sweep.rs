//! Removes what has served. Nothing here touches a live apply, whatever the caches say.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;
use kube::ResourceExt;

use super::fleet::Fleet;
use super::member::Member;
use super::run::{self, Progress};
use super::{Effect, Leftover, Object, Own, Pass, PodState, StageRef};
use crate::api::*;

/// An object whose Run is unknown may be newer than the cache of Runs.
const LAG: SignedDuration = SignedDuration::from_secs(60);
/// Kept apart, so that hourly checks and retries never push out the record of who applied what.
const APPLIES_KEPT: usize = 10;
const OTHER_RUNS_KEPT: usize = 3;

pub(super) fn sweep(pass: &Pass, fleet: &Fleet) {
    let applying = stages(pass);
    for member in &fleet.members {
        let held = member.workspace.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER);
        let stored_run = member.workspace.status.as_ref().and_then(|status| status.memory.current_run.as_ref());
        // Uninstalling takes the finalizers off. Without one, a deletion would orphan what it is meant to destroy.
        if !held && !member.is_deleting() && member.memory.runs > 0 {
            let version = member.workspace.resource_version().unwrap_or_default();
            pass.push(Effect::Hold { workspace: member.name.to_owned(), version });
        }
        if !member.is_leaving() {
            tidy_runs(pass, member);
        } else if held && stored_run.is_none() && member.memory.current_run.is_none() && !applying.contains(member.uid)
        {
            let (workspace, uid) = (member.name.to_owned(), member.uid.to_owned());
            pass.push(Effect::Purge { workspace, uid, keep_volume: member.memory.unsaved_state, is_orphan: false });
        }
    }
    volumes(pass, fleet);
    orphans(pass, fleet, &applying);
}

/// Removes the pods and Secrets of stages that are past. Returns the UIDs of the Workspaces that may be applying.
fn stages<'a>(pass: &Pass<'a>) -> HashSet<&'a str> {
    let snapshot = pass.snapshot;
    let stage_is_past = |own: &Own| {
        own.run.as_ref().is_some_and(|(run, stage)| match snapshot.runs.get(run).map(|run| run.phase()) {
            Some(phase) => phase.is_over() || (*stage == Stage::Plan && phase != RunPhase::Planning),
            None => pass.has_lasted(own.created, LAG),
        })
    };
    let has_ended = |run: &str| {
        snapshot.has_report(run, Stage::Apply)
            || snapshot.pod(&names::pod(run, Stage::Apply)).is_some_and(|pod| !snapshot.is_live(pod))
    };
    // A stalled watch can hide a Run, a pod's start, or a pod that a second leader made after its Run had ended.
    let remove = |kind, name: &String, own: &Own| match &own.run {
        Some((run, stage)) if !snapshot.runs.contains_key(run) || (*stage == Stage::Apply && !has_ended(run)) => {
            pass.push(Effect::Reap(StageRef { run: run.clone(), stage: *stage }))
        }
        _ => pass.push(Effect::Delete(kind, name.clone())),
    };
    let mut applying = HashSet::new();
    for (name, pod) in &snapshot.pods {
        let may_apply = snapshot.is_live(pod) && matches!(pod.own.run, Some((_, Stage::Apply)));
        if !pod.own.terminating && stage_is_past(&pod.own) && !(may_apply && pod.state == PodState::Running) {
            remove(Leftover::Pod, name, &pod.own);
        } else if may_apply {
            applying.insert(pod.own.workspace_uid.as_str());
        }
    }
    // Deleting a job's Secret revokes its token, which a pod that is being stopped still needs for its report.
    for (name, own) in snapshot.secrets.iter().filter_map(|(name, secret)| Some((name, secret.own()?))) {
        // Wherever the two are, the pod is known by the Secret's name without its suffix.
        let pod = snapshot.pods.get(name.strip_suffix(names::OWN_SUFFIX).unwrap_or(name));
        if !own.terminating && !pod.is_some_and(|pod| snapshot.is_live(pod)) && stage_is_past(own) {
            remove(Leftover::Secret, name, own);
        }
    }
    applying
}

fn volumes(pass: &Pass, fleet: &Fleet) {
    let snapshot = pass.snapshot;
    let starts = OnceCell::<HashSet<_>>::new();
    let is_starting = |workspace: &str| {
        let started = |it: &Effect| if let Effect::Start(write, _) = it { Some(write.name.clone()) } else { None };
        starts.get_or_init(|| pass.decided.borrow().effects.iter().filter_map(started).collect()).contains(workspace)
    };
    for (name, own) in snapshot.volumes.iter().filter_map(|(name, volume)| Some((name, volume.own_or_kept()?))) {
        // An uninstall has taken its label off, so it would outlive its Workspace. The next Run makes another.
        let is_kept = own.workspace_uid.is_empty();
        let is_its = |it: &&Member| match is_kept {
            true => !it.memory.unsaved_state && names::is_volume_of(name, it.name, it.uid),
            false => it.uid == own.workspace_uid,
        };
        let member = fleet.find(&own.workspace).map(|index| &fleet.members[index]).filter(is_its);
        // A later Run may have been deleted by hand, with its engine at work or its state unsaved.
        let idle = member.filter(|it| it.memory.current_run.is_none() && !fleet.live_pods.contains_key(it.name));
        let last = idle.and_then(|it| it.runs.last().filter(|run| run.spec.number == it.memory.runs));
        // No pod follows a rejection or a cancel, and the plan file holds secrets. All else on the volume is a cache.
        let has_served = |run: &&Run| match &run.status {
            Some(status) if status.phase == RunPhase::Succeeded => {
                is_kept || run.spec.placed(names::volume(&run.spec)) != *name
            }
            // Only a plan that was made, and never tried, shows that no unsaved state is there.
            Some(RunStatus { why, record, .. }) if why.reason == Reason::Cancelled => {
                // A runner that reports no dependencies kept its list of a Provider's exposed keys only there.
                let is_listed = run.spec.provider.is_none() || record.dependencies.is_some();
                record.plan.is_some() && record.apply_started_at.is_none() && is_listed
            }
            Some(status) => status.why.reason == Reason::Rejected,
            None => false,
        };
        let is_stored =
            |member: &Member| member.workspace.status.as_ref().is_some_and(|it| it.memory == *member.memory);
        if !own.terminating
            && last.is_some_and(has_served)
            && member.is_some_and(is_stored)
            && !is_starting(&own.workspace)
        {
            pass.push(Effect::Delete(Leftover::Volume, name.clone()));
        }
    }
}

/// What a Workspace leaves behind when its finalizer is taken off by hand.
fn orphans(pass: &Pass, fleet: &Fleet, applying: &HashSet<&str>) {
    let snapshot = pass.snapshot;
    let objects = snapshot.volumes.values().chain(snapshot.secrets.values()).filter_map(Object::own);
    let objects = objects.filter(|own| !own.terminating).map(|own| (&own.workspace, &own.workspace_uid));
    let runs = snapshot.runs.values().filter(|run| run.metadata.deletion_timestamp.is_none());
    let uids = OnceCell::<HashSet<_>>::new();
    let is_orphan = |(name, uid): &(&String, &String)| {
        snapshot.workspaces.get(*name).and_then(|it| it.metadata.uid.as_ref()) != Some(uid)
            && !uids.get_or_init(|| fleet.members.iter().map(|it| it.uid).collect()).contains(uid.as_str())
            && !applying.contains(uid.as_str())
    };
    let owners = objects.chain(runs.map(|run| (&run.spec.workspace, &run.spec.workspace_uid)));
    let unsaved = OnceCell::<HashSet<_>>::new();
    for (workspace, uid) in owners.filter(is_orphan).collect::<BTreeSet<_>>() {
        let is_unsaved = |run: &&Run| run.status.as_ref().is_some_and(|it| it.why.reason == Reason::StateNotSaved);
        let runs = snapshot.runs.values().map(Box::as_ref).filter(is_unsaved);
        let keep_volume = unsaved.get_or_init(|| runs.map(|run| &run.spec.workspace_uid).collect()).contains(uid);
        pass.push(Effect::Purge { workspace: workspace.clone(), uid: uid.clone(), keep_volume, is_orphan: true });
    }
}

fn tidy_runs(pass: &Pass, member: &Member) {
    let stored = member.workspace.status.as_ref().map(|status| &status.memory);
    let is_current =
        |run: &Run| [stored, Some(&*member.memory)].into_iter().flatten().any(|it| it.current_run == run.metadata.name);
    let counted = stored.map_or(0, |stored| stored.runs);
    let (mut applies, mut others) = (0, 0);
    for run in member.runs.iter().rev().filter(|run| run.spec.number <= counted && !is_current(run)) {
        if !run.phase().is_over() {
            // A leader that was paused between naming this Run and creating it.
            let mut progress = Progress::of(run);
            progress.end(RunPhase::Discarded, Why::new(Reason::Superseded, "The Workspace has moved on."), pass.now);
            run::write(pass, run, progress, None);
            continue;
        }
        let has_applied = run.status.as_ref().is_some_and(|status| status.record.apply_started_at.is_some());
        let (seen, kept) = match has_applied || run.spec.purpose.is_repair() {
            true => (&mut applies, APPLIES_KEPT),
            false => (&mut others, OTHER_RUNS_KEPT),
        };
        *seen += 1;
        if *seen > kept && run.metadata.deletion_timestamp.is_none() {
            pass.push(Effect::Delete(Leftover::Run, run.name_any()));
        }
    }
}
