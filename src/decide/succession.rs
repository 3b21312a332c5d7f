//! What one Workspace leaves to another that takes its place, under a new name or under the same.

use super::course::Case;
use super::member::Member;
use super::{Pass, Role};
use crate::api::*;

/// Why a plan may create what an earlier Workspace has created, if so.
pub(super) fn doubt(case: &Case, counts: Counts) -> Option<String> {
    // The lineage cannot tell that a state is new, since most backends write an empty one during `init`.
    let is_first = case.member.memory.applied_revision.is_none() && counts.create > 0;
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
