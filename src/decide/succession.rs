//! What one Workspace leaves to another that takes its place, under a new name or under the same.

use std::collections::{HashMap, HashSet};

use super::course::Case;
use super::fleet::Fleet;
use super::member::Member;
use super::{Pass, Role};
use crate::api::*;

pub(super) fn heirs(pass: &Pass, fleet: &Fleet) -> HashMap<usize, usize> {
    let members = || fleet.members.iter().enumerate();
    let is_doomed = |member: &Member| member.is_deleting() && member.is_tearing_down();
    let doomed = members().filter(|(_, member)| is_doomed(member));
    let states: HashMap<_, _> =
        doomed.filter_map(|(index, it)| Some((&it.memory.state.as_ref()?.identity.location, index))).collect();
    if states.is_empty() {
        return HashMap::new();
    }
    let heirs = members().filter(|(_, member)| !member.is_deleting()).filter_map(|(index, heir)| {
        let state = heir.runs.iter().rev().find_map(|run| run.status.as_ref()?.record.state.as_ref());
        // One that waits for the published outputs cannot plan yet, so its state is unknown.
        let is_renamed = |old: &usize| {
            let old = &fleet.members[*old];
            is_doomed(old) && old.source.repository == heir.source.repository && old.scope.path == heir.scope.path
        };
        let of_outputs = || taken_over(pass, heir).filter_map(|(.., publisher)| fleet.find(publisher)).find(is_renamed);
        Some((state.and_then(|state| states.get(&state.location).copied()).or_else(of_outputs)?, index))
    });
    heirs.collect()
}

/// Why its teardown is held. The Workspace's status adds the advice to orphan it.
pub(super) fn awaited(case: &Case) -> Option<Why> {
    let heir = case.fleet.members[*case.fleet.heirs.get(&case.index)?].name;
    let message = format!(
        "Workspace {heir} waits to take its place, as after a rename, so nothing is destroyed unless that one is deleted."
    );
    Some(Why::new(Reason::StateShared, message))
}

/// The new members that one of their twins has left since they came, which is how GitOps renames. With a Provider the
/// name is part of the state's address, so they would create everything again. Notes the twins of those that came just now.
pub(super) fn renamed(members: &mut [Member]) -> HashSet<usize> {
    let is_new = |it: &Member| it.workspace.status.as_ref().is_none_or(|status| status.observed_generation < 0);
    let asks = |it: &Member| it.oversight.provider.is_some() && (is_new(it) || it.memory.twins > 0);
    let mut renamed = HashSet::new();
    if !members.iter().any(asks) {
        return renamed;
    }
    let mut twins = HashMap::<_, (u64, u64)>::new();
    for twin in members.iter().filter(|it| it.oversight.provider.is_some() && it.memory.applied_revision.is_some()) {
        let (all, staying) = twins.entry(likeness(twin)).or_default();
        *all += 1;
        *staying += u64::from(!twin.is_deleting());
    }
    for (index, member) in members.iter_mut().enumerate().filter(|(_, it)| asks(it)) {
        let (all, staying) = twins.get(&likeness(member)).copied().unwrap_or_default();
        if is_new(member) && member.memory.applied_revision.is_none() {
            member.memory.twins = all;
        }
        renamed.extend((staying < member.memory.twins).then_some(index));
    }
    renamed
}

/// The same for members that have the same code and variables.
fn likeness(member: &Member) -> Digest {
    let abridged = member.declared.abridged();
    let whole = abridged.is_none().then_some(&member.declared);
    Digest::of(&(&member.source.repository, &member.scope, abridged, whole))
}

pub(super) fn kept_claims<'a>(pass: &Pass<'a>, fleet: &Fleet) -> HashMap<usize, &'a str> {
    let kept = pass.snapshot.volumes.iter().filter_map(|(key, claim)| {
        let Role::Kept(own) = &claim.role else { return None };
        let index = fleet.find(&own.workspace)?;
        (!names::is_volume_of(key, &own.workspace, fleet.members[index].uid)).then_some((index, key.as_str()))
    });
    kept.collect()
}

/// The name and namespace of the claim that an earlier namesake has left.
fn kept_claim<'a>(case: &Case<'a>) -> Option<(String, &'a str)> {
    let (key, pass) = (*case.fleet.kept_claims.get(&case.index)?, case.pass);
    let away = names::from_away(key, pass.namespace).map(|name| (name, pass.world.platform_namespace.as_str()));
    away.or_else(|| Some((key.into(), pass.namespace)))
}

/// Why no change is planned. A drift check goes on, since no status would show that it is held.
pub(super) fn unsaved_state(case: &Case) -> Option<Why> {
    let (claim, namespace) = kept_claim(case).filter(|_| case.member.run.is_none() && !case.standing.complete)?;
    let message = format!(
        "An earlier Workspace of this name left claim {claim}, which may hold state that the backend did not take. Copy \
         errored.tfstate out of it, and import what only that has with stepwell run --import. Then run: kubectl delete \
         pvc {claim} -n {namespace}"
    );
    Some(Why::new(Reason::StateNotSaved, message))
}

/// Why a plan may create what an earlier Workspace has created, if so.
pub(super) fn doubt(case: &Case, counts: Counts) -> Option<String> {
    if let Some((claim, _)) = kept_claim(case) {
        return Some(format!("claim {claim} may hold state that an earlier Workspace of this name could not save"));
    }
    // The lineage cannot tell that a state is new, since most backends write an empty one during `init`.
    let is_first = case.member.memory.applied_revision.is_none() && counts.create > 0;
    if is_first && case.fleet.renamed.contains(&case.index) {
        let doubt = "a Workspace with the same code and variables has been deleted since this one was made, and it may \
                     create that one's resources again. After a rename, reject it and move the state";
        return Some(doubt.into());
    }
    let (kind, name, publisher) = is_first.then(|| taken_over(case.pass, case.member).next()).flatten()?;
    Some(format!(
        "it takes {kind:?} {name} over from Workspace {publisher}, and may create that one's resources again. After a \
         rename, reject it and move the state"
    ))
}

/// The objects that it is to publish to and that hold another's outputs, with that one's name.
fn taken_over<'a>(pass: &Pass<'a>, member: &Member<'a>) -> impl Iterator<Item = (OriginKind, &'a str, &'a str)> {
    let (snapshot, own_name) = (pass.snapshot, member.name);
    member.published().filter_map(move |(kind, name)| match &snapshot.object(kind, name)?.role {
        Role::Published(publisher) if publisher != own_name => Some((kind, name, publisher.as_str())),
        _ => None,
    })
}
