//! The names and labels of the objects that Stepwell makes. Names are derived, so making one twice is harmless.

use super::{Digest, Labels, RunSpec, Stage};

pub const WORKSPACE_LABEL: &str = "stepwell.dev/workspace";
pub const WORKSPACE_UID_LABEL: &str = "stepwell.dev/workspace-uid";
pub const RUN_LABEL: &str = "stepwell.dev/run";
pub const STAGE_LABEL: &str = "stepwell.dev/stage";
/// The runner sets this on its record together with the report.
pub const REPORTED_LABEL: &str = "stepwell.dev/reported";
/// Marks a Secret or ConfigMap of published outputs. The value is the Workspace's name.
pub const PUBLISHER_LABEL: &str = "stepwell.dev/outputs-of";
/// On all that is made for a Run with a Provider. Only a runner in the platform's namespace may write such a record.
pub const PROVIDER_LABEL: &str = "stepwell.dev/provider";
/// The team's namespace, on what is made for it in the platform's.
pub const NAMESPACE_LABEL: &str = "stepwell.dev/namespace";
pub const SECRET_TYPE_LABEL: &str = "stepwell.dev/secret-type";
pub const REPOSITORY_SECRET: &str = "repository";
pub const FINALIZER: &str = "stepwell.dev/clean-up";

/// Ends the name of every Secret, ConfigMap, account and claim of Stepwell's own. Manifests cannot refer to such names.
pub const OWN_SUFFIX: &str = ".stepwell";

/// Marks an object as made for a Run's Workspace.
pub fn labels(run: &RunSpec) -> Labels {
    [(WORKSPACE_LABEL.into(), run.workspace.clone()), (WORKSPACE_UID_LABEL.into(), run.workspace_uid.clone())].into()
}

/// The label selector for all that was made for one Workspace.
pub fn of_workspace(uid: &str) -> String {
    format!("{WORKSPACE_UID_LABEL}={uid}")
}

/// Begins the name of all that belongs to one Workspace. A recreated Workspace gets another.
pub fn stem(workspace: &str, uid: &str) -> String {
    // Leaves room for the Run's number and the stage within a label value.
    let kept = workspace.get(..41).unwrap_or(workspace).trim_end_matches(['-', '.']).replace('.', "-");
    // Long names can be alike after the cut, so they need more of the hash to stay apart.
    let length = if workspace.len() > 41 { 8 } else { 5 };
    format!("{kept}-{}", Digest::of_bytes(uid.as_bytes()).prefix(length))
}

pub fn run(stem: &str, number: u64) -> String {
    format!("{stem}-{number}")
}

/// `digest` covers all that the plan is made of, so a change gives another Run.
pub fn preview(stem: &str, digest: &Digest) -> String {
    format!("{stem}-p{}", digest.prefix(7))
}

pub fn is_preview(run: &str) -> bool {
    run.rsplit('-').next().is_some_and(|last| last.starts_with('p'))
}

pub fn pod(run: &str, stage: Stage) -> String {
    format!("{run}-{stage}")
}

/// The ConfigMap that takes a stage's report and log, and the Secret that holds its job and token.
pub fn record(run: &str, stage: Stage) -> String {
    format!("{run}-{stage}{OWN_SUFFIX}")
}

/// A Workspace's reporting account, its role and binding, and the Secret that keeps its outputs.
pub fn own(stem: &str) -> String {
    format!("{stem}{OWN_SUFFIX}")
}

/// The claim that a Run works on. Few volumes can change their class or size, so another class or size is another claim.
pub fn volume(run: &RunSpec) -> String {
    let shape = Digest::of(&(&run.pods.storage_class_name, run.pods.volume_size()));
    format!("{}-{}{OWN_SUFFIX}", stem(&run.workspace, &run.workspace_uid), shape.prefix(4))
}

/// Whether a snapshot's claim is this Workspace's, and not an earlier namesake's. The name tells where no label does.
pub fn is_volume_of(key: &str, workspace: &str, uid: &str) -> bool {
    key.strip_prefix(AWAY).unwrap_or(key).starts_with(&format!("{}-", stem(workspace, uid)))
}

/// No object's name holds a colon, so nothing that a team makes can pass for what is in the platform's namespace.
const AWAY: &str = "platform:";

/// What a team's snapshot calls an object that was made for it in the platform's namespace.
pub fn away(name: &str) -> String {
    format!("{AWAY}{}", name.strip_suffix(OWN_SUFFIX).unwrap_or(name))
}

/// That object's own name. It holds the team's namespace, since two teams can come to the same stem.
pub fn in_platform(name: &str, team: &str) -> String {
    format!("{}.{team}{OWN_SUFFIX}", name.strip_suffix(OWN_SUFFIX).unwrap_or(name))
}

/// From [`away`] to [`in_platform`].
pub fn from_away(key: &str, team: &str) -> Option<String> {
    Some(in_platform(key.strip_prefix(AWAY)?, team))
}

/// From [`in_platform`] to the team and [`away`].
pub fn to_away(name: &str) -> Option<(&str, String)> {
    let (name, team) = name.strip_suffix(OWN_SUFFIX)?.split_once('.')?;
    Some((team, away(name)))
}
