//! The Kubernetes objects that one stage of a Run needs. None has an owner but the record, because foreground
//! deletion would end a live apply. With a Provider, the pod and all that it mounts are in the platform's namespace.

mod access;
mod pod;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use kube::Resource;
use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use pod::Image;

use crate::api::{Labels, Purpose, Run, names};
use crate::report::{self, Job};

pub struct Objects<'a> {
    pub run: &'a Run,
    pub job: &'a Job,
    pub platform_namespace: &'a str,
}

impl Objects<'_> {
    pub fn is_preview(&self) -> bool {
        self.job.purpose == Purpose::Preview
    }

    fn stem(&self) -> String {
        names::stem(&self.run.spec.workspace, &self.run.spec.workspace_uid)
    }

    fn record_name(&self) -> String {
        names::record(&self.job.run, self.job.stage)
    }

    /// In the team's namespace.
    fn of_workspace(&self, name: String) -> ObjectMeta {
        let mut labels = names::labels(&self.run.spec);
        labels.extend(self.run.spec.provider.as_ref().map(|site| (names::PROVIDER_LABEL.into(), site.name.clone())));
        self.metadata(name, labels)
    }

    fn of_stage(&self, name: String) -> ObjectMeta {
        let mut metadata = self.of_workspace(name);
        let labels = [(names::RUN_LABEL, self.job.run.clone()), (names::STAGE_LABEL, self.job.stage.to_string())];
        metadata.labels.get_or_insert_default().extend(labels.map(|(key, value)| (key.into(), value)));
        metadata
    }

    fn metadata(&self, name: String, labels: Labels) -> ObjectMeta {
        let namespace = Some(self.job.namespace.clone());
        ObjectMeta { name: Some(name), namespace, labels: Some(labels), ..ObjectMeta::default() }
    }

    fn in_platform(&self, mut metadata: ObjectMeta) -> ObjectMeta {
        let team = &self.job.namespace;
        metadata.labels.get_or_insert_default().insert(names::NAMESPACE_LABEL.into(), team.clone());
        let name = metadata.name.map(|name| names::in_platform(&name, team));
        ObjectMeta { name, namespace: Some(self.platform_namespace.into()), ..metadata }
    }

    /// Wherever the pod runs.
    fn beside_pod(&self, metadata: ObjectMeta) -> ObjectMeta {
        if self.run.spec.provider.is_some() { self.in_platform(metadata) } else { metadata }
    }

    fn volume_metadata(&self) -> ObjectMeta {
        self.beside_pod(self.of_workspace(names::volume(&self.run.spec)))
    }

    fn job_metadata(&self) -> ObjectMeta {
        self.beside_pod(self.of_stage(self.record_name()))
    }

    pub fn volume(&self) -> PersistentVolumeClaim {
        let pods = &self.run.spec.pods;
        typed(json!({
            "metadata": self.volume_metadata(),
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": pods.storage_class_name,
                "resources": {"requests": {"storage": pods.volume_size()}},
            },
        }))
    }

    /// Empty: the runner may patch it, and may create nothing.
    pub fn record(&self) -> ConfigMap {
        let owner_references = self.run.owner_ref(&()).map(|owner| vec![owner]);
        ConfigMap {
            metadata: ObjectMeta { owner_references, ..self.of_stage(self.record_name()) },
            ..ConfigMap::default()
        }
    }

    /// The token joins it once it exists, since the token is bound to it.
    pub fn job_secret(&self) -> Secret {
        let job = report::pack(&serde_json::to_vec(self.job).expect("a job has only string keys"));
        let data = [(report::JOB_FILE.to_owned(), k8s_openapi::ByteString(job))];
        Secret { metadata: self.job_metadata(), data: Some(data.into()), ..Secret::default() }
    }

    pub fn outputs_secret(&self) -> Secret {
        Secret { metadata: self.of_workspace(names::own(&self.stem())), ..Secret::default() }
    }

    /// See [`Job::exposed_secret`].
    pub fn exposed_secret(&self) -> Option<Secret> {
        let metadata = || self.in_platform(self.outputs_secret().metadata);
        self.job.exposed_secret.is_some().then(|| Secret { metadata: metadata(), ..Secret::default() })
    }

    /// Marked with the Workspace's name and not its UID, so that a recreated Workspace takes it up again.
    pub fn published(&self, name: &str) -> ObjectMeta {
        self.metadata(name.into(), [(names::PUBLISHER_LABEL.into(), self.run.spec.workspace.clone())].into())
    }
}

/// Nested objects read far better as JSON than as structs of options.
fn typed<K: DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).expect("every part was a typed value already")
}
