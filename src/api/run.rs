//! Run: one plan and at most one apply, with frozen inputs.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::variable_set::any_value;
use super::*;

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "stepwell.dev", version = "v1alpha1", kind = "Run", namespaced, status = "RunStatus")]
#[kube(shortname = "swrun", category = "stepwell", derive = "PartialEq")]
#[kube(doc = "One plan and at most one apply, with frozen inputs. Only the operator writes Runs.")]
#[kube(printcolumn(name = "Workspace", type_ = "string", json_path = ".spec.workspace"))]
#[kube(printcolumn(name = "Purpose", type_ = "string", json_path = ".spec.purpose"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".spec.fingerprint.commit"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    /// The Workspace's name.
    pub workspace: String,
    /// The Workspace's UID.
    #[serde(rename = "workspaceUID")]
    pub workspace_uid: String,
    /// Its place among that Workspace's Runs. A Preview has none, and says 0.
    pub number: u64,
    pub purpose: Purpose,
    /// Its plan is never applied, so the runner does not keep the plan file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: RunOptions,
    /// Who asked for it, if anyone did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: Option<Signature>,
    pub fingerprint: Fingerprint,
    /// The digest of its pod settings, credentials and policies.
    pub circumstances: Digest,
    /// The Rollout's release, if it runs in one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<u64>,
    pub inputs: Inputs,
    /// The policies that judge the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policies: Vec<PolicyVersion>,
    /// The exceptions to them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exceptions: Vec<PolicyVersion>,
    /// The Guardrails that check the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guardrails: Vec<PolicyVersion>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<Site>,
    /// For a Preview, the number of its pull request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_request: Option<u64>,
    /// The settings of its pods.
    #[schemars(schema_with = "any_value")]
    pub pods: Pods,
}

impl RunSpec {
    /// What the operator knows one of its pods, volumes or jobs by.
    pub fn placed(&self, name: String) -> String {
        if self.provider.is_some() { names::away(&name) } else { name }
    }

    /// What it runs, for a sentence.
    pub fn code(&self) -> String {
        self.inputs.package.or_commit(&self.fingerprint.commit)
    }

    pub fn short_code(&self) -> String {
        self.code().trim_start_matches("commit ").into()
    }
}

/// The Provider that it runs with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Site {
    /// The Provider's name.
    pub name: String,
    /// The platform's namespace, where the Run's pods and volume are.
    pub namespace: String,
}

/// Change follows a new commit or input, Drift is a scheduled check, and Preview plans a pull request. People ask for
/// the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    Change,
    Drift,
    Requested,
    Destroy,
    Unlock,
    Recover,
    Preview,
}

impl Purpose {
    /// Whether it mends the state and touches no infrastructure. Such a Run has no plan, and one pod, which runs as an
    /// apply does.
    pub fn is_repair(self) -> bool {
        matches!(self, Self::Unlock | Self::Recover)
    }

    /// Whether its plan is made only to see what it says, so that it yields to all other work.
    pub fn only_looks(self) -> bool {
        matches!(self, Self::Drift | Self::Preview)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyVersion {
    /// Its name, after its namespace if it has one.
    pub name: String,
    /// The digest of its spec.
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Plan,
    Apply,
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
        })
    }
}

/// Where the Run stands. Discarded means that its plan was never tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunPhase {
    Planning,
    Planned,
    Applying,
    Succeeded,
    Failed,
    Discarded,
}

impl RunPhase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Discarded)
    }

    /// The stage whose pod runs in this phase.
    pub fn stage(self) -> Option<Stage> {
        match self {
            Self::Planning => Some(Stage::Plan),
            Self::Applying => Some(Stage::Apply),
            _ => None,
        }
    }
}

impl Run {
    pub fn phase(&self) -> RunPhase {
        let first = if self.spec.purpose.is_repair() { RunPhase::Applying } else { RunPhase::Planning };
        self.status.as_ref().map_or(first, |status| status.phase)
    }
}

/// Where it stands, and the record of its plan and its apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    pub phase: RunPhase,
    #[serde(flatten)]
    pub why: Why,
    #[serde(flatten)]
    pub record: RunRecord,
    /// Ready, Reconciling and Stalled.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunRecord {
    /// The stage whose pod is known to have been created. That pod is never created again.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub launched: Option<Stage>,
    /// The node that made the plan.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// When the plan was ready.
    #[serde(skip_serializing_if = "is_default")]
    pub planned_at: Option<Time>,
    /// When it passed the gates.
    #[serde(skip_serializing_if = "is_default")]
    pub apply_started_at: Option<Time>,
    /// When the Run ended.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub plan: Option<PlanSummary>,
    /// Each policy's verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub verdicts: Vec<PolicyResult>,
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<Cost>,
    /// The digest of the remote modules, providers and mounted ConfigMaps that the plan was made with.
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Option<Digest>,
    /// Who approved the plan.
    #[serde(skip_serializing_if = "is_default")]
    pub approvals: Vec<Signature>,
    /// When a change of settings freed the plan from the approval that it waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub waived_at: Option<Time>,
    /// Who rejected it.
    #[serde(skip_serializing_if = "is_default")]
    pub rejection: Option<Signature>,
    /// Whether the apply ended with no chance to save its state. For an unlock, whether the lock's holder may have.
    #[serde(skip_serializing_if = "is_default")]
    pub killed: bool,
    /// Who cancelled the Run.
    #[serde(skip_serializing_if = "is_default")]
    pub cancellation: Option<Signature>,
    #[serde(skip_serializing_if = "is_default")]
    pub lock: Option<Lock>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<StateIdentity>,
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Option<Outputs>,
    /// A key that the runner did not find.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: Option<Origin>,
}

/// What the plan would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanSummary {
    /// The digest of the saved plan file. An approval names it.
    pub digest: Digest,
    /// The digest of the readable plan.
    pub text_digest: Digest,
    /// Whether applying it would change anything, be it only an output.
    pub has_changes: bool,
    pub counts: Counts,
    /// The first 50 changes, deletions and replacements first.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
}

/// How many changes there are of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    pub create: u32,
    pub update: u32,
    pub replace: u32,
    pub delete: u32,
    pub import: u32,
    pub r#move: u32,
    pub forget: u32,
    pub outputs: u32,
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts = [
            (self.delete, "to delete"),
            (self.replace, "to replace"),
            (self.create, "to create"),
            (self.update, "to update"),
            (self.import, "to import"),
            (self.r#move, "to move"),
            (self.forget, "to forget"),
            (self.outputs, if self.outputs == 1 { "output to change" } else { "outputs to change" }),
        ];
        let parts: Vec<_> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        if parts.is_empty() { out.write_str("no changes") } else { out.write_str(&parts.join(", ")) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The resource's address.
    pub address: String,
    pub action: ChangeAction,
    /// For an update or a replacement, the first 10 attributes whose known values change, such as `spec.0.replicas`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: Vec<String>,
}

/// What happens to the resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeAction {
    Delete,
    Replace,
    Forget,
    Update,
    Create,
    Import,
    Move,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyResult {
    /// The policy's name, after its namespace if it has one.
    pub policy: String,
    pub verdict: Verdict,
    /// Whether it stops the apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: bool,
    /// What it said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

/// What the policy made of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Skip,
    Error,
}

/// A person's decision, as the API server vouched for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signature {
    /// The user.
    pub by: String,
    /// Their groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// What they said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: String,
    /// When.
    pub at: Time,
    /// The UID of their Request.
    pub request: String,
}

/// Which state the engine used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StateIdentity {
    /// The backend's type.
    pub backend: String,
    /// The digest of where the state lies, without credentials.
    pub location: Digest,
    /// The state's lineage. Absent while there is no state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lineage: Option<String>,
}

/// The outputs that the Run left.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Outputs {
    /// A keyed digest of each one's value.
    pub digests: BTreeMap<String, Digest>,
    /// The UIDs of the objects that they were written to.
    pub written_to: Vec<String>,
}
