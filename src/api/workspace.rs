//! Workspace: one root module, one state, one volume.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{SHORT_NAME, rules, unseen};
use super::*;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "stepwell.dev", version = "v1alpha1", kind = "Workspace", namespaced, status = "WorkspaceStatus")]
#[kube(shortname = "swws", category = "stepwell", derive = "PartialEq")]
#[kube(doc = "One Terraform root module with one state, planned and applied on its own volume.")]
#[kube(validation = kube::core::Rule::new(SHORT_NAME.0).message(SHORT_NAME.1))]
#[kube(validation = kube::core::Rule::new("!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name != self.metadata.name)")
    .message("a Workspace cannot depend on itself: remove its own name").field_path(".spec.dependsOn"))]
#[kube(printcolumn(name = "Project", type_ = "string", json_path = ".spec.projectRef.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[kube(printcolumn(name = "Drifted", type_ = "string", json_path = ".status.conditions[?(@.type=='Drifted')].status"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.appliedRevision"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "has(self.projectRef) || (has(self.terraform) && has(self.terraform.version))",
    "set terraform.version, or join a Project whose defaults set it",
)])))]
pub struct WorkspaceSpec {
    /// The Project that it belongs to. Without one it runs alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project_ref: Option<Reference>,
    pub source: Source,
    /// Workspaces that run before it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 500))]
    pub depends_on: Vec<Reference>,
    /// VariableSets to use. Later ones win, and these win over the Project's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub variable_set_ref: Vec<Reference>,
    #[serde(flatten)]
    pub own: VariableSetSpec,
    /// The policies that every plan must pass, in place of the Project's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validation: Validation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Publication,
    /// Start no plan or apply. A running one finishes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    #[serde(flatten)]
    pub settings: Settings,
}

/// What deleting the Workspace does to its infrastructure. Orphan, the default, leaves it. Destroy plans its
/// destruction and waits for approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Orphan,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Planning,
    Planned,
    Applying,
    Applied,
    Failed,
    ValidationFailed,
    Deleting,
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// Where it stands, and what it remembers of its Runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = unseen(serde_json::json!({"phase": "Pending"}))))]
pub struct WorkspaceStatus {
    /// Where it stands.
    pub phase: Phase,
    #[serde(flatten)]
    pub why: Why,
    /// What else a reader should know, such as that no earlier step runs its source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Outside a Rollout, the newest commit that it is good for. Inside one, its step's commit says that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_revision: Option<Commit>,
    #[serde(flatten)]
    pub memory: Memory,
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready, Reconciling, Stalled and Drifted.
    pub conditions: Vec<Condition>,
}

/// What a Workspace remembers of its Runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// The commit of its last good Run.
    #[serde(skip_serializing_if = "is_default")]
    pub applied_revision: Option<Commit>,
    /// The Run under way.
    #[serde(skip_serializing_if = "is_default")]
    pub current_run: Option<String>,
    /// How many Runs it has started.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: u64,
    /// What the infrastructure is known to match. Starting an apply clears it.
    #[serde(skip_serializing_if = "is_default")]
    pub completed: Option<Fingerprint>,
    /// The digest of the remote modules, providers and mounted ConfigMaps of its last good Run.
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Option<Digest>,
    /// The UIDs of the objects that the last good Run wrote its outputs to.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs_written_to: Vec<String>,
    /// The inputs from outside Git that its last Run was allowed to use.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted: Option<Admitted>,
    /// Why the last Run failed, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// Its volume holds state that the backend did not take. The volume is kept until a plan succeeds on it.
    #[serde(skip_serializing_if = "is_default")]
    pub unsaved_state: bool,
    /// An apply was killed before it could save its state, so the next plan needs approval.
    #[serde(skip_serializing_if = "is_default")]
    pub apply_was_killed: bool,
    /// What a person rejected or cancelled. Only a person starts it again, whatever else runs meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped: Option<Stopped>,
    /// The lock that stopped its last Run.
    #[serde(skip_serializing_if = "is_default")]
    pub lock: Option<Lock>,
    /// The Run that a person has asked for, until it has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub errand: Option<Errand>,
    /// The UIDs of the last 10 Requests that it took.
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Vec<String>,
    /// How far a destruction has got. Nothing is created again until someone asks for a Run.
    #[serde(skip_serializing_if = "is_default")]
    pub teardown: Option<Teardown>,
    /// What the last plan's policies objected to, the blocking ones first, 20 at most.
    #[serde(skip_serializing_if = "is_default")]
    pub policy_violations: Vec<PolicyResult>,
    /// How many policies objected.
    #[serde(skip_serializing_if = "is_default")]
    pub policy_violation_count: u64,
    /// What the last plan would cost, if a Guardrail asks for that.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<Cost>,
    /// The Provider of its last Run. Once it has a state, it keeps that one.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    /// With a Provider, and until its first good Run: how many others had its code and variables when it was made.
    #[serde(skip_serializing_if = "is_default")]
    pub twins: u64,
    /// The state that it manages.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<Claim>,
    /// A keyed digest of each output's value.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, Digest>,
    /// What drift checks have found.
    #[serde(skip_serializing_if = "is_default")]
    pub drift: DriftMemory,
}

impl Memory {
    /// Whether its volume holds more than caches.
    pub fn needs_volume(&self) -> bool {
        self.current_run.is_some() || self.unsaved_state
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Teardown {
    Begun,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stopped {
    #[serde(flatten)]
    pub why: Why,
    pub fingerprint: Fingerprint,
}

/// All that decides a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fingerprint {
    /// The commit.
    pub commit: Commit,
    /// The digest of the files that count at that commit.
    pub files: Digest,
    /// The digest of everything from outside Git.
    pub inputs: Digest,
}

impl Fingerprint {
    /// Whether the two give the same plan.
    pub fn is_like(&self, other: &Self) -> bool {
        self.inputs == other.inputs && (self.commit == other.commit || self.files == other.files)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Admitted {
    /// The digest of the manifests, Secrets and ConfigMaps.
    pub configuration: Digest,
    /// The digest of those and of the outputs from outside its step.
    pub outside: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The Run that failed.
    pub run: String,
    #[serde(flatten)]
    pub why: Why,
    /// What it ran. Once that changes, the next Run starts at once.
    pub fingerprint: Fingerprint,
    /// The digest of its pod settings, credentials and policies. A change to them also starts the next Run.
    pub circumstances: Digest,
    /// How many such Runs have failed in a row.
    pub attempts: u32,
    /// When it is tried again unchanged. Absent if that cannot help.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(flatten)]
    pub identity: StateIdentity,
    /// Since when. Of two Workspaces on one state, the earlier keeps it.
    pub since: MicroTime,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DriftMemory {
    /// When a plan last compared the code with the infrastructure.
    #[serde(skip_serializing_if = "is_default")]
    pub checked_at: Option<Time>,
    /// What the last check found, if it found drift or failed.
    #[serde(skip_serializing_if = "is_default")]
    pub finding: Option<Why>,
    /// How often each attribute has been corrected of late.
    #[serde(skip_serializing_if = "is_default")]
    pub corrections: BTreeMap<String, u32>,
}
