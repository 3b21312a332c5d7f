//! Starting a stage's pod, and finding out why it does not start.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use serde_json::json;

use super::kinds::{self, Cached, SecretMeta};
use super::stored::StoredWorkspace;
use super::{CONFLICT, Error, Kind, Namespace};
use crate::api::{OriginKind, Purpose, Run, Stage, names};
use crate::decide::{Launch, Obstacle, StageRef};
use crate::manifest::Objects;
use crate::report;

impl Namespace {
    pub(super) async fn launch(&self, Launch { run, mut job, prepared }: Launch) -> Result<(), Error> {
        let (live, workspace) =
            tokio::try_join!(self.read::<Run>(&job.run), self.read::<StoredWorkspace>(&run.spec.workspace))?;
        let current = workspace.and_then(|stored| stored.workspace.status?.memory.current_run);
        let is_current = |live: &Run| current == live.metadata.name || live.spec.purpose == Purpose::Preview;
        let Some(run) = live.filter(|live| live.resource_version() == run.resource_version() && is_current(live))
        else {
            return Ok(());
        };
        job.platform = self.platform.clone();
        let pod = names::pod(&job.run, job.stage);
        let platform_namespace = &self.cache.world().platform_namespace.clone();
        let made = self.make(&Objects { run: &run, job: &job, platform_namespace }, prepared).await;
        let refusal = match &made {
            Err(Error::Refused(status)) if !matches!(status.code, CONFLICT | 429 | 500..) => {
                Some(status.message.clone())
            }
            Err(Error::Unexpected(message)) => Some(message.clone()),
            Err(_) => return made,
            Ok(()) => None,
        };
        self.obstruct(pod, refusal);
        made
    }

    fn obstruct(&self, pod: String, message: Option<String>) {
        let obstacle =
            message.map(|message| Obstacle { message: Some(message), passes: false, at: jiff::Timestamp::now() });
        self.cache.note(&self.name, |snapshot| match obstacle {
            Some(obstacle) => drop(snapshot.obstacles.insert(pod, obstacle)),
            None => drop(snapshot.obstacles.remove(&pod)),
        });
    }

    async fn make(&self, objects: &Objects<'_>, prepared: bool) -> Result<(), Error> {
        let grant = async |(role, binding): (Role, RoleBinding)| {
            let apply = PatchParams::apply("stepwell").force();
            self.api_of::<Role>(&role.metadata).patch(&role.name_any(), &apply, &Patch::Apply(&role)).await?;
            // Only the binding in the team's namespace is there from the first Run on.
            if !prepared || binding.namespace().as_ref() != Some(&self.name) || self.name == objects.platform_namespace
            {
                self.create(&binding).await?;
            }
            Ok::<_, Error>(())
        };
        let lasting = async {
            if !prepared && !objects.is_preview() {
                tokio::try_join!(self.ensure(objects.volume()), self.ensure(objects.outputs_secret()))?;
                if let Some(secret) = objects.exposed_secret() {
                    self.ensure(secret).await?;
                }
            }
            Ok(())
        };
        tokio::try_join!(
            try_join_all(objects.grants().into_iter().map(grant)),
            lasting,
            self.ensure(objects.record()),
            self.publish(objects),
            self.hand_over(objects, prepared)
        )?;
        let pod = objects.pod(&self.image, self.scanner_image.as_ref());
        match self.create(&pod).await? {
            Some(pod) => self.cache.learn(pod),
            None => drop(self.read_in::<Pod>(&pod.namespace().unwrap_or_default(), &pod.name_any()).await?),
        }
        Ok(())
    }

    /// Creates the object unless it exists, and never reads what is in it.
    async fn ensure<K: Kind>(&self, object: K) -> Result<ObjectMeta, Error>
    where
        PartialObjectMeta<K>: Kind + Cached,
    {
        if let Some(created) = self.create(&object).await? {
            self.cache.learn(created.meta().clone().into_response_partial::<K>());
            return Ok(created.meta().clone());
        }
        let found =
            self.read_in::<PartialObjectMeta<K>>(&object.namespace().unwrap_or_default(), &object.name_any()).await?;
        found
            .map(|found| found.metadata)
            .ok_or_else(|| Error::Unexpected(format!("{} is being deleted", object.name_any())))
    }

    async fn publish(&self, objects: &Objects<'_>) -> Result<(), Error> {
        for (kind, name) in objects.job.inputs.publish.objects().filter(|_| objects.job.publish) {
            let (metadata, workspace) = (objects.published(name), &objects.run.spec.workspace);
            let is_ours = match kind {
                OriginKind::Secret => self.take_up(Secret { metadata, ..Secret::default() }, workspace).await?,
                _ => self.take_up(ConfigMap { metadata, ..ConfigMap::default() }, workspace).await?,
            };
            if !is_ours {
                return Err(Error::Unexpected(format!(
                    "{kind:?} {name} exists and does not hold this Workspace's outputs"
                )));
            }
        }
        Ok(())
    }

    /// Creates the object, or takes over one whose publisher is gone. Whether it is then this Workspace's.
    async fn take_up<K: Kind>(&self, object: K, workspace: &str) -> Result<bool, Error>
    where
        PartialObjectMeta<K>: Kind + Cached,
    {
        let (name, found) = (object.name_any(), self.ensure(object).await?);
        let Some(publisher) = kinds::label(&found, names::PUBLISHER_LABEL) else { return Ok(false) };
        if publisher == workspace || self.read::<StoredWorkspace>(publisher).await?.is_some() {
            return Ok(publisher == workspace);
        }
        let metadata =
            json!({"resourceVersion": found.resource_version, "labels": {names::PUBLISHER_LABEL: workspace}});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.cache.learn(self.api::<PartialObjectMeta<K>>().patch(&name, &PatchParams::default(), &patch).await?);
        Ok(true)
    }

    /// Puts the job and a token into the stage's Secret.
    async fn hand_over(&self, objects: &Objects<'_>, prepared: bool) -> Result<(), Error> {
        let account = objects.account();
        if !prepared {
            self.create(&account).await?;
        }
        let secret = self.ensure(objects.job_secret()).await?;
        let request = objects.token_request(secret.uid.as_deref().unwrap_or_default());
        let accounts = self.api_of::<ServiceAccount>(&account.metadata);
        let answer = accounts.create_token_request(&account.name_any(), &PostParams::default(), &request).await?;
        let mut patch = json!({"stringData": {report::TOKEN_FILE: answer.status.map(|status| status.token)}});
        // An earlier try may have left a job that names other credentials than the role now grants.
        if !prepared {
            patch["data"] = json!(objects.job_secret().data);
        }
        let patch = Patch::Merge(patch);
        let name = secret.name.as_deref().unwrap_or_default();
        self.api_of::<SecretMeta>(&secret).patch(name, &PatchParams::default(), &patch).await?;
        match objects.job.stage {
            Stage::Plan => Ok(()),
            Stage::Apply => self.shield(secret).await,
        }
    }

    /// A volume that cannot be made or mounted shows only in Events, and so does a node that is on its way.
    pub(super) async fn inspect(&self, stage: &StageRef) -> Result<(), Error> {
        let name = stage.pod();
        let Some(pod) = self.pod_of(stage).await? else { return Ok(()) };
        let events =
            self.events(&pod.metadata, &format!("involvedObject.uid={}", pod.uid().unwrap_or_default())).await?;
        let spec = pod.spec.unwrap_or_default();
        let message = if spec.node_name.is_some() {
            last_warning(&events)
        } else {
            let conditions = pod.status.and_then(|status| status.conditions).unwrap_or_default();
            let unscheduled = conditions.into_iter().find(|it| it.type_ == "PodScheduled").and_then(|it| it.message);
            let claim = spec.volumes.into_iter().flatten().find_map(|volume| volume.persistent_volume_claim);
            let claim = claim.map(|claim| claim.claim_name).unwrap_or_default();
            let of_claim = format!("involvedObject.kind=PersistentVolumeClaim,involvedObject.name={claim}");
            let unbound = last_warning(&self.events(&pod.metadata, &of_claim).await?);
            // What follows "preemption:" repeats the rest.
            let unscheduled = unscheduled.map(|it| it.split(" preemption:").next().unwrap_or_default().to_owned());
            [unscheduled, unbound].into_iter().flatten().reduce(|one, other| format!("{one} Its volume: {other}"))
        };
        let node_is_coming = spec.node_name.is_none()
            && events.iter().any(|event| matches!(event.reason.as_deref(), Some("TriggeredScaleUp" | "Nominated")));
        let says = |words: &str| message.as_ref().is_some_and(|message| message.contains(words));
        let passes = node_is_coming
            || ["Insufficient ", "Too many pods", "Multi-Attach"].into_iter().any(says)
            || (says("unbound immediate") && !says("Its volume:"));
        let obstacle = Obstacle { message, passes, at: jiff::Timestamp::now() };
        self.cache.note(&self.name, |snapshot| drop(snapshot.obstacles.insert(name, obstacle)));
        Ok(())
    }

    async fn events(&self, beside: &ObjectMeta, fields: &str) -> Result<Vec<Event>, Error> {
        Ok(self.api_of::<Event>(beside).list(&ListParams::default().fields(fields)).await?.items)
    }
}

/// The pod's own condition says whether it is still unscheduled.
fn last_warning(events: &[Event]) -> Option<String> {
    let counts =
        |it: &&Event| it.type_.as_deref() == Some("Warning") && it.reason.as_deref() != Some("FailedScheduling");
    events.iter().filter(counts).max_by_key(|event| &event.last_timestamp)?.message.clone()
}
