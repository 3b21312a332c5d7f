//! What a Workspace may set itself or inherit from its Project. Nothing here has a schema default, because a
//! default would hide that the field was left to the Project.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::{INSIDE_REPOSITORY, at_least_a_second, rules};
use super::{Labels, Name, Period, Reference, Selector, Stage, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    #[serde(skip_serializing_if = "is_default")]
    pub terraform: Terraform,
    /// The platform's Provider, whose credentials and backend it runs with. Its pods then run in the platform's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_ref: Option<Reference>,
    /// Apply plans without approval. Off unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub auto_apply: Option<bool>,
    /// With autoApply, also apply plans that delete or replace. Off unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_deletes: Option<bool>,
    /// How long a plan may wait before it is made anew and its approvals lapse. 24h unless set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-validations" = at_least_a_second()))]
    pub plan_expiry: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Drift,
    #[serde(flatten)]
    pub pods: Pods,
}

/// The engine, and how it is run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Terraform {
    #[serde(skip_serializing_if = "is_default")]
    pub engine: Option<Engine>,
    /// The engine's exact version, such as 1.11.5.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules(&[(
        "self.matches('^[0-9]+[.][0-9]+[.][0-9]+(-[a-z0-9.]+)?$')",
        "give an exact version with three numbers and no v, such as 1.11.5",
    )])))]
    pub version: Option<String>,
    /// A variables file, from the repository's root.
    #[serde(skip_serializing_if = "is_default")]
    pub tfvars_path: Option<RepoPath>,
    /// The CLI's own workspace. It is created if it does not exist. `default` unless set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 90), extend("x-kubernetes-validations" = rules(&[(
        "self.matches('^[A-Za-z0-9_][A-Za-z0-9_.-]*$')",
        "use letters, digits, _, - and . only, and do not begin with - or .",
    )])))]
    pub workspace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub backend: Option<Backend>,
}

/// Terraform or OpenTofu. Terraform unless set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Engine {
    #[default]
    Terraform,
    OpenTofu,
}

impl fmt::Display for Engine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// Where the state is kept, if the module's own backend block does not say it all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Backend {
    /// The backend to use in place of the module's. Without it, `config` completes the module's own block.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = rules(&[
        ("self.matches('^[a-z0-9_]+$')", "give a backend's name, such as s3, pg, http or kubernetes"),
        ("self != 'local'", "local state would be lost with the pod: use a remote backend, such as s3, pg or kubernetes"),
    ])))]
    pub kind: Option<String>,
    /// The backend's arguments. They are not secret, so its credentials belong in the environment, from a Secret.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub config: BTreeMap<String, Value>,
    /// Apply even if the backend takes no lock. Set it only if nothing else ever writes this state. Off unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_unlocked: Option<bool>,
}

pub(super) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A path from the repository's root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 1024, "x-kubernetes-validations" = rules(&[INSIDE_REPOSITORY])))]
pub struct RepoPath(pub String);

impl RepoPath {
    /// The path without `./` and doubled or trailing slashes. The root is empty.
    pub fn clean(&self) -> String {
        self.0.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
    }
}

/// Scheduled checks that the real infrastructure still matches the code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Drift {
    /// The time between checks. 1h unless set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-validations" = at_least_a_second()))]
    pub interval: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Option<DriftMode>,
}

/// Correct sends a correction through the usual gates, Detect only reports, and Disabled makes no checks. Correct
/// unless set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftMode {
    #[default]
    Correct,
    Detect,
    Disabled,
}

/// The policies that every plan must pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Validation {
    /// Picks ValidatingPolicy objects, and NamespacedValidatingPolicy objects in this namespace. If it picks none,
    /// nothing is applied.
    #[serde(skip_serializing_if = "is_default")]
    pub policy_selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pods {
    /// The pods' identity. Without one they hold no token but the runner's, which reaches only this Workspace's inputs.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account_name: Option<Name>,
    /// Settings for plan pods alone.
    #[serde(skip_serializing_if = "is_default")]
    pub plan: StageSettings,
    /// Settings for apply pods alone.
    #[serde(skip_serializing_if = "is_default")]
    pub apply: StageSettings,
    /// The runner's image. It must hold stepwell-runner of the operator's version. The operator's own unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// Secrets for pulling the image.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub image_pull_secrets: Option<Vec<Reference>>,
    /// Labels for the pods.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Annotations for the pods.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: Labels,
    /// The pods' requests and limits. Requests of 100m and 768Mi, and no limits, unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Resources>,
    /// Labels that the pods' node must have.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Labels,
    /// Taints that the pods tolerate, as in a pod.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Option<Vec<core::Toleration>>,
    /// Extra volumes, as in a pod: secret, configMap, projected, emptyDir, csi or persistentVolumeClaim.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub volumes: Option<Vec<Volume>>,
    /// Where the extra volumes are mounted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub volume_mounts: Option<Vec<VolumeMount>>,
    /// The storage class of the Workspace's volume. The cluster's default unless set. After a change to it or to
    /// pvcSize, the next Run gets a new volume.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_class_name: Option<String>,
    /// The size of the Workspace's volume. 5Gi unless set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = rules(&[(
        "self.matches('^[0-9]+([.][0-9]+)?[MGT]i?$')",
        "give a size with its unit, such as 5Gi",
    )])))]
    pub pvc_size: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StageSettings {
    /// This stage's identity, in place of the shared one.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account_name: Option<Name>,
    /// Annotations for this stage's pods, over the shared ones.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: Labels,
    /// When the engine is interrupted. 3600 for a plan and 86400 for an apply unless set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 604_800))]
    pub timeout_seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// What the pod is promised, such as `cpu: 500m`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Value>,
    /// What the pod may use at most, such as `memory: 2Gi`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Value>,
}

/// `cpu: 2` and `cpu: 0.5` are as good in a pod as `cpu: "2"`, and only an untyped schema takes all three.
fn quantities(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "additionalProperties": {"x-kubernetes-preserve-unknown-fields": true}})
}

/// A volume, as in a pod. Kinds that reach the node are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// The name that a mount refers to.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<core::SecretVolumeSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map: Option<core::ConfigMapVolumeSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub projected: Option<core::ProjectedVolumeSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub empty_dir: Option<core::EmptyDirVolumeSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub csi: Option<core::CSIVolumeSource>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMount {
    /// One of `volumes`.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = rules(&[(
        "!self.startsWith('stepwell-')",
        "names that begin with stepwell- belong to Stepwell's own volumes: choose another",
    )])))]
    pub name: String,
    /// Where it appears.
    pub mount_path: String,
    /// A path inside the volume to mount in place of its root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub_path: Option<String>,
    /// Mount it read-only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: Option<bool>,
}

fn or<T: Clone>(own: &Option<T>, default: &Option<T>) -> Option<T> {
    own.as_ref().or(default.as_ref()).cloned()
}

fn over<T: Clone>(own: &BTreeMap<String, T>, default: &BTreeMap<String, T>) -> BTreeMap<String, T> {
    default.iter().chain(own).map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl Settings {
    /// These settings, with `defaults` wherever they are silent. Maps merge by key, and lists are replaced whole.
    pub fn inherit(&self, defaults: &Self) -> Self {
        Self {
            terraform: self.terraform.inherit(&defaults.terraform),
            provider_ref: or(&self.provider_ref, &defaults.provider_ref),
            auto_apply: self.auto_apply.or(defaults.auto_apply),
            allow_deletes: self.allow_deletes.or(defaults.allow_deletes),
            plan_expiry: self.plan_expiry.or(defaults.plan_expiry),
            drift: Drift {
                interval: self.drift.interval.or(defaults.drift.interval),
                mode: self.drift.mode.or(defaults.drift.mode),
            },
            pods: self.pods.inherit(&defaults.pods),
        }
    }
}

impl Terraform {
    fn inherit(&self, defaults: &Self) -> Self {
        let backend = match (&self.backend, &defaults.backend) {
            // One backend's arguments mean nothing to another.
            (Some(own), Some(default)) if own.kind.is_none() || own.kind == default.kind => Some(Backend {
                kind: default.kind.clone(),
                config: over(&own.config, &default.config),
                allow_unlocked: own.allow_unlocked.or(default.allow_unlocked),
            }),
            (own, default) => or(own, default),
        };
        Self {
            engine: self.engine.or(defaults.engine),
            version: or(&self.version, &defaults.version),
            tfvars_path: or(&self.tfvars_path, &defaults.tfvars_path),
            workspace: or(&self.workspace, &defaults.workspace),
            backend,
        }
    }
}

impl Volume {
    /// The names of the Secrets, ConfigMaps and claims that it reads.
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let projected =
            self.projected.iter().flat_map(|projected| projected.sources.iter().flatten()).flat_map(|source| {
                [source.secret.as_ref().map(|it| &it.name), source.config_map.as_ref().map(|it| &it.name)]
            });
        let direct = [
            self.secret.as_ref().and_then(|it| it.secret_name.as_ref()),
            self.config_map.as_ref().map(|it| &it.name),
            self.csi.as_ref().and_then(|it| it.node_publish_secret_ref.as_ref()).map(|it| &it.name),
            self.persistent_volume_claim.as_ref().map(|it| &it.claim_name),
        ];
        direct.into_iter().chain(projected).flatten()
    }
}

impl Pods {
    pub fn stage(&self, stage: Stage) -> &StageSettings {
        match stage {
            Stage::Plan => &self.plan,
            Stage::Apply => &self.apply,
        }
    }

    pub fn account(&self, stage: Stage) -> Option<&Name> {
        self.stage(stage).service_account_name.as_ref().or(self.service_account_name.as_ref())
    }

    pub fn timeout_seconds(&self, stage: Stage) -> u64 {
        let usual = if stage == Stage::Plan { 3600 } else { 86400 };
        self.stage(stage).timeout_seconds.map_or(usual, |seconds| seconds.unsigned_abs().into())
    }

    pub fn volume_size(&self) -> &str {
        self.pvc_size.as_deref().unwrap_or("5Gi")
    }

    pub fn inherit(&self, defaults: &Self) -> Self {
        let stage = |own: &StageSettings, default: &StageSettings| StageSettings {
            // A Workspace that names one account for itself must not run a stage as the Project's.
            service_account_name: match self.service_account_name {
                Some(_) => own.service_account_name.clone(),
                None => or(&own.service_account_name, &default.service_account_name),
            },
            annotations: over(&own.annotations, &default.annotations),
            timeout_seconds: own.timeout_seconds.or(default.timeout_seconds),
        };
        Self {
            service_account_name: or(&self.service_account_name, &defaults.service_account_name),
            plan: stage(&self.plan, &defaults.plan),
            apply: stage(&self.apply, &defaults.apply),
            image: or(&self.image, &defaults.image),
            image_pull_secrets: or(&self.image_pull_secrets, &defaults.image_pull_secrets),
            labels: over(&self.labels, &defaults.labels),
            annotations: over(&self.annotations, &defaults.annotations),
            resources: or(&self.resources, &defaults.resources),
            node_selector: over(&self.node_selector, &defaults.node_selector),
            tolerations: or(&self.tolerations, &defaults.tolerations),
            volumes: or(&self.volumes, &defaults.volumes),
            volume_mounts: or(&self.volume_mounts, &defaults.volume_mounts),
            storage_class_name: or(&self.storage_class_name, &defaults.storage_class_name),
            pvc_size: or(&self.pvc_size, &defaults.pvc_size),
        }
    }
}
