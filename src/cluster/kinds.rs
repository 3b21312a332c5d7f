//! The kinds that the operator watches, and the little that it keeps of each.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::core::v1 as core;
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::{CustomResource, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stored::StoredWorkspace;
use crate::api::*;
use crate::decide::{NamespaceFacts, Object, Own, Pod, PodState, Policy, Role, World, lost_pod};

pub trait Cached: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {
    type View: PartialEq;
    /// Whether a change bears on every namespace.
    const SHARED: bool = false;
    /// Whether it is kept only in the namespaces that have been opened.
    const ON_DEMAND: bool = false;
    /// Whether Stepwell makes it for teams in the platform's namespace.
    const ROAMS: bool = false;

    fn view(self) -> Self::View;
    fn shelf<'a>(world: &'a mut World, namespace: &str) -> &'a mut BTreeMap<String, Self::View>;

    /// The namespace that a change bears on.
    fn home<'a>(namespace: &'a str, _name: &'a str) -> &'a str {
        namespace
    }

    /// Why it was parsed only in part.
    fn flaw(&self) -> Option<String> {
        None
    }

    /// Records that, and says whether it is news.
    fn note_flaw(_: &mut World, _namespace: &str, _name: &str, _flaw: Option<String>) -> bool {
        false
    }
}

macro_rules! cached {
    ($($kind:ty => $shelf:ident: $view:ty = $make:expr $(, $flag:ident)*;)+) => {$(
        impl Cached for $kind {
            type View = $view;
            $(const $flag: bool = true;)*

            fn view(self) -> $view {
                $make(self)
            }

            fn shelf<'a>(world: &'a mut World, namespace: &str) -> &'a mut BTreeMap<String, $view> {
                &mut world.namespaces.entry(namespace.into()).or_default().$shelf
            }
        }
    )+};
}

pub type SecretMeta = PartialObjectMeta<core::Secret>;
pub type ConfigMapMeta = PartialObjectMeta<core::ConfigMap>;
pub type NamespaceMeta = PartialObjectMeta<core::Namespace>;
pub type VolumeMeta = PartialObjectMeta<core::PersistentVolumeClaim>;

cached! {
    Project => projects: Box<Project> = slim;
    Rollout => rollouts: Box<Rollout> = slim;
    VariableSet => variable_sets: Box<VariableSet> = slim;
    Run => runs: Box<Run> = slim;
    Request => requests: Box<Request> = slim;
    core::Pod => pods: Pod = pod, ROAMS;
    SecretMeta => secrets: Object = object, ON_DEMAND, ROAMS;
    ConfigMapMeta => config_maps: Object = object, ON_DEMAND;
    VolumeMeta => volumes: Object = volume, ROAMS;
    NamespacedValidatingPolicy => policies: Policy = policy;
    PolicyException => exceptions: Policy = policy, SHARED;
}

impl Cached for StoredWorkspace {
    type View = Box<Workspace>;

    fn view(self) -> Box<Workspace> {
        slim(self.workspace)
    }

    fn shelf<'a>(world: &'a mut World, namespace: &str) -> &'a mut BTreeMap<String, Box<Workspace>> {
        &mut world.namespaces.entry(namespace.into()).or_default().workspaces
    }

    fn flaw(&self) -> Option<String> {
        self.flaw.clone()
    }

    fn note_flaw(world: &mut World, namespace: &str, name: &str, flaw: Option<String>) -> bool {
        let flaws = &mut world.namespaces.entry(namespace.into()).or_default().unreadable;
        let known = flaws.remove(name);
        flaws.extend(flaw.map(|flaw| (name.into(), flaw)));
        known.as_ref() != flaws.get(name)
    }
}

macro_rules! cached_for_all {
    ($($kind:ty => $shelf:ident: $view:ty = $make:expr;)+) => {$(
        impl Cached for $kind {
            type View = $view;
            const SHARED: bool = true;

            fn view(self) -> $view {
                $make(self)
            }

            fn shelf<'a>(world: &'a mut World, _: &str) -> &'a mut BTreeMap<String, $view> {
                &mut world.$shelf
            }
        }
    )+};
}

cached_for_all! {
    ValidatingPolicy => policies: Policy = policy;
    Provider => providers: Box<Provider> = slim;
    Guardrail => guardrails: Box<Guardrail> = slim;
}

impl Cached for NamespaceMeta {
    type View = NamespaceFacts;

    fn view(self) -> NamespaceFacts {
        NamespaceFacts {
            terminating: self.metadata.deletion_timestamp.is_some(),
            labels: self.metadata.labels.unwrap_or_default(),
        }
    }

    fn shelf<'a>(world: &'a mut World, _: &str) -> &'a mut BTreeMap<String, NamespaceFacts> {
        &mut world.served
    }

    fn home<'a>(_: &'a str, name: &'a str) -> &'a str {
        name
    }
}

// The specs stay untyped, so that one which is wrong reaches the evaluator and blocks with its reason.

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "policies.kyverno.io", version = "v1", kind = "ValidatingPolicy", schema = "disabled")]
pub struct ValidatingPolicySpec(Value);

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "policies.kyverno.io",
    version = "v1",
    kind = "NamespacedValidatingPolicy",
    schema = "disabled",
    namespaced
)]
pub struct NamespacedValidatingPolicySpec(Value);

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "policies.kyverno.io", version = "v1", kind = "PolicyException", schema = "disabled", namespaced)]
pub struct PolicyExceptionSpec(Value);

fn slim<K: Resource>(mut object: K) -> Box<K> {
    (object.meta_mut().managed_fields, object.meta_mut().annotations) = (None, None);
    Box::new(object)
}

fn policy<K: Resource + Serialize>(object: K) -> Policy {
    let ObjectMeta { name, namespace, labels, annotations, .. } = object.meta().clone();
    let mut object = json!(object);
    // Before 1.19 Kyverno's definition lacks `expiresAt`. A client that lets it be dropped must not make an exception last.
    let applied = annotations.unwrap_or_default().remove("kubectl.kubernetes.io/last-applied-configuration");
    let applied: Value = applied.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    if let (Some(expiry), Some(spec)) = (applied["spec"].get("expiresAt"), object["spec"].as_object_mut()) {
        spec.entry("expiresAt").or_insert_with(|| expiry.clone());
    }
    object["metadata"] = json!(ObjectMeta { name, namespace, labels: labels.clone(), ..ObjectMeta::default() });
    Policy { labels: labels.unwrap_or_default(), digest: Digest::of(&object["spec"]), object }
}

/// Annotations are left behind, since `kubectl apply` copies a Secret's values into one.
fn object<K>(object: PartialObjectMeta<K>) -> Object {
    let metadata = &object.metadata;
    let role = if let Some(own) = own(metadata).filter(|_| label(metadata, names::PUBLISHER_LABEL).is_none()) {
        // A copy of one of Stepwell's objects keeps its labels, and is not Stepwell's to delete.
        let is_ours = metadata.name.as_ref().is_some_and(|name| name.ends_with(names::OWN_SUFFIX));
        if is_ours { Role::Own(Box::new(own)) } else { Role::Other }
    } else if let Some(workspace) = label(metadata, names::PUBLISHER_LABEL) {
        Role::Published(workspace.into())
    } else if label(metadata, names::SECRET_TYPE_LABEL) == Some(names::REPOSITORY_SECRET) {
        Role::RepositoryCredential
    } else {
        Role::Other
    };
    Object { version: Origin::version_of(metadata), role }
}

fn volume(mut claim: VolumeMeta) -> Object {
    let labels = claim.metadata.labels.get_or_insert_default();
    let is_kept = labels.entry(names::WORKSPACE_UID_LABEL.into()).or_default().is_empty();
    match object(claim) {
        Object { version, role: Role::Own(own) } if is_kept => Object { version, role: Role::Kept(own) },
        other => other,
    }
}

pub(super) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn own(metadata: &ObjectMeta) -> Option<Own> {
    let stage =
        label(metadata, names::STAGE_LABEL).map(|stage| if stage == "plan" { Stage::Plan } else { Stage::Apply });
    Some(Own {
        workspace: label(metadata, names::WORKSPACE_LABEL)?.into(),
        workspace_uid: label(metadata, names::WORKSPACE_UID_LABEL)?.into(),
        run: label(metadata, names::RUN_LABEL).map(String::from).zip(stage),
        reported: label(metadata, names::REPORTED_LABEL).is_some(),
        created: metadata.creation_timestamp.as_ref()?.0,
        terminating: metadata.deletion_timestamp.is_some(),
    })
}

pub(super) fn pod(pod: core::Pod) -> Pod {
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    let status = pod.status.unwrap_or_default();
    let runner = status.container_statuses.into_iter().flatten().find(|container| container.name == "runner");
    let container = runner.and_then(|runner| runner.state).unwrap_or_default();
    let waiting = container.waiting.and_then(|waiting| waiting.reason.zip(waiting.message));
    let state = match (container.terminated, status.phase.as_deref(), waiting) {
        (Some(end), ..) => PodState::Ended(match end.reason.as_deref() {
            Some("OOMKilled") => {
                Why::new(Reason::OutOfMemory, format!("Pod {name} ran out of memory. Raise resources.limits.memory."))
            }
            Some("StartError" | "ContainerCannotRun") => {
                let cause = end.message.unwrap_or_default();
                Why::new(
                    Reason::PodCannotStart,
                    format!("Pod {name} could not start: {cause}. Check its image and volumes."),
                )
            }
            _ => lost_pod(name, &status.message.or(end.message).unwrap_or(format!("exit code {}", end.exit_code))),
        }),
        (None, Some("Failed" | "Succeeded"), _) => PodState::Ended(lost_pod(name, &status.message.unwrap_or_default())),
        _ if container.running.is_some() => PodState::Running,
        // The kubelet alternates between a pull's error and its back-off, which is one fault and not a change.
        (.., Some((reason, _))) if matches!(&*reason, "ErrImagePull" | "ImagePullBackOff") => {
            let image =
                pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_deref()).unwrap_or_default();
            PodState::Stuck(format!("image {image} cannot be pulled; check its name and imagePullSecrets"))
        }
        (.., Some((reason, message))) if reason != "ContainerCreating" => {
            PodState::Stuck(format!("{reason}: {message}"))
        }
        _ => PodState::Starting,
    };
    Pod { own: own(&pod.metadata).unwrap_or_default(), node: pod.spec.and_then(|spec| spec.node_name), state }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_that_the_api_server_dropped_still_counts() {
        let expiry = |spec: Value| {
            let applied = json!({"spec": {"expiresAt": "2028-01-01T00:00:00Z"}}).to_string();
            let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
            let stored = json!({"metadata": {"name": "migration", "annotations": annotations}, "spec": spec});
            let kept = policy(serde_json::from_value::<PolicyException>(stored).unwrap());
            crate::policy::exception_expiry(&kept.object).unwrap().to_string()
        };
        assert_eq!(expiry(json!({})), "2028-01-01T00:00:00Z");
        assert_eq!(expiry(json!({"expiresAt": "2029-01-01T00:00:00Z"})), "2029-01-01T00:00:00Z");
    }
}
