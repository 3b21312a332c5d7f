//! Deleting what Stepwell made, and the finalizer that waits for that. Secrets go by name, because deleting a
//! collection returns what was in it.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::kinds::{self, Cached, SecretMeta, VolumeMeta};
use super::stored::StoredWorkspace;
use super::{Error, Kind, NOT_FOUND, Namespace, unless};
use crate::api::{Reason, Request, Run, RunPhase, Stage, Workspace, names};
use crate::decide::{Leftover, PodState, Snapshot, StageRef};

/// How long the kubelet may take to say that a container runs.
const KUBELET_LAG: Duration = Duration::from_secs(4);

/// Takes its Workspace's UID off a claim that may hold the only copy of a state. Sweeps and the manual's command for
/// removal select by that label.
pub async fn keep_claim(client: &Client, namespace: &str, name: &str) -> kube::Result<VolumeMeta> {
    let patch = Patch::Merge(json!({"metadata": {"labels": {names::WORKSPACE_UID_LABEL: null}}}));
    Api::<VolumeMeta>::namespaced(client.clone(), namespace).patch(name, &PatchParams::default(), &patch).await
}

impl Namespace {
    pub(super) async fn delete_leftover(&self, kind: Leftover, name: &str) -> Result<(), Error> {
        match kind {
            Leftover::Pod => self.delete_cached::<Pod>(name).await,
            Leftover::Secret => self.delete_cached::<SecretMeta>(name).await,
            Leftover::Volume => self.delete_idle_volume(name).await,
            Leftover::Run => self.delete_cached::<Run>(name).await,
            Leftover::Request => self.delete_cached::<Request>(name).await,
        }
    }

    /// The Run that made the volume needless may be long past, if the watches lag.
    async fn delete_idle_volume(&self, key: &str) -> Result<(), Error> {
        let owner = |it: &Snapshot| Some(it.volumes.get(key)?.own_or_kept()?.workspace.clone());
        let Some(workspace) = self.cache.world().namespaces.get(&self.name).and_then(owner) else { return Ok(()) };
        let live = self.read::<StoredWorkspace>(&workspace).await?.map(|it| it.workspace);
        let live = live.filter(|it| names::is_volume_of(key, &workspace, &it.uid().unwrap_or_default()));
        if live.and_then(|it| it.status).is_some_and(|it| !it.memory.needs_volume()) {
            self.delete_cached::<VolumeMeta>(key).await?;
        }
        Ok(())
    }

    pub(super) async fn reap(&self, stage: &StageRef) -> Result<(), Error> {
        let (pod, job) = (stage.pod(), stage.record());
        let run = self.read::<Run>(&stage.run).await?;
        let places = match &run {
            Some(run) if !run.phase().is_over() => return Ok(()),
            Some(run) => vec![(run.spec.placed(pod), run.spec.placed(job))],
            // With the Run gone, nothing says where it ran.
            None => vec![(names::away(&pod), names::away(&job)), (pod, job)],
        };
        for (pod, job) in places {
            match self.read::<Pod>(&pod).await? {
                None => self.delete_cached::<SecretMeta>(&job).await?,
                Some(found) => _ = self.delete_unless_applying(&pod, found).await?,
            }
        }
        Ok(())
    }

    /// Whether it was deleted.
    async fn delete_unless_applying(&self, key: &str, pod: Pod) -> Result<bool, Error> {
        let (metadata, pod) = (pod.metadata.clone(), kinds::pod(pod));
        if kinds::label(&metadata, names::STAGE_LABEL) != Some("apply") || matches!(pod.state, PodState::Ended(_)) {
            return self.delete_cached::<Pod>(key).await.map(|()| true);
        }
        if pod.state == PodState::Starting && pod.node.is_some() {
            tokio::time::sleep(KUBELET_LAG).await;
        }
        Ok(pod.state != PodState::Running && self.delete_unchanged(&metadata).await?)
    }

    /// What remains of the object, if it lingers.
    async fn delete<K: Kind>(&self, key: &str) -> Result<Option<K>, Error> {
        let (namespace, name) = self.locate(key);
        let api = Api::<K>::namespaced(self.client.clone(), &namespace);
        let answer = unless(&[NOT_FOUND], api.delete(&name, &DeleteParams::background()).await)?;
        Ok(answer.and_then(|answer| answer.left()).filter(|object| object.meta().deletion_timestamp.is_some()))
    }

    async fn delete_cached<K: Kind + Cached>(&self, key: &str) -> Result<(), Error> {
        let (namespace, name) = self.locate(key);
        match self.delete::<K>(key).await? {
            Some(lingering) => self.cache.learn(lingering),
            None => self.cache.remove::<K>(&namespace, &name),
        }
        Ok(())
    }

    /// The keys of what was made for a Workspace, here and in the platform's namespace. A team can put any UID in a
    /// label, so only names that hold this namespace count there.
    async fn made_for<K: Kind>(&self, uid: &str) -> Result<Vec<String>, Error> {
        let labelled = &ListParams::default().labels(&names::of_workspace(uid));
        let platform = Api::<K>::namespaced(self.client.clone(), &self.cache.world().platform_namespace);
        let here = self.api::<K>();
        let (here, away) = tokio::try_join!(here.list_metadata(labelled), platform.list_metadata(labelled))?;
        let is_ours = |it: &&PartialObjectMeta<K>| {
            !it.labels().contains_key(names::NAMESPACE_LABEL)
                && (K::kind(&()) == "Pod" || it.name_any().ends_with(names::OWN_SUFFIX))
        };
        let key = |it: &PartialObjectMeta<K>| {
            names::to_away(&it.name_any()).filter(|(team, _)| *team == self.name).map(|(_, key)| key)
        };
        Ok(here.iter().filter(is_ours).map(ResourceExt::name_any).chain(away.iter().filter_map(key)).collect())
    }

    async fn delete_all<K: Kind>(&self, uid: &str) -> Result<(), Error> {
        for key in self.made_for::<K>(uid).await? {
            self.delete::<K>(&key).await?;
        }
        Ok(())
    }

    /// Gives the Workspace its finalizer. Returns its version with that, unless it had moved on from `version`.
    pub(super) async fn hold(&self, name: &str, version: &str) -> Result<Option<String>, Error> {
        let known = self
            .cache
            .world()
            .namespaces
            .get(&self.name)
            .and_then(|it| Some(it.workspaces.get(name)?.metadata.clone()));
        let Some(known) = known.filter(|known| known.resource_version.as_deref() == Some(version)) else {
            return Ok(None);
        };
        let mut finalizers = known.finalizers.clone().unwrap_or_default();
        if finalizers.iter().any(|finalizer| finalizer == names::FINALIZER) {
            return Ok(known.resource_version);
        }
        finalizers.push(names::FINALIZER.into());
        self.set_finalizers(&known, finalizers).await
    }

    pub(super) async fn purge(
        &self,
        name: &str,
        uid: &str,
        mut keep_volume: bool,
        is_orphan: bool,
    ) -> Result<(), Error> {
        // Metadata alone, so that a Workspace which cannot be parsed is not taken for one that is gone.
        let live = unless(&[NOT_FOUND], self.api::<PartialObjectMeta<Workspace>>().get(name).await)?;
        let live = live.map(|live| live.metadata).filter(|live| live.uid.as_deref() == Some(uid));
        if live.as_ref().is_some_and(|live| is_orphan || live.deletion_timestamp.is_none()) {
            return self.read::<StoredWorkspace>(name).await.map(drop);
        }
        let labelled = ListParams::default().labels(&names::of_workspace(uid));
        let runs = Api::<DeserializeGuard<Run>>::namespaced(self.client.clone(), &self.name).list(&labelled).await?;
        let still_applies = || Err(Error::Unexpected(format!("Workspace {name} may still be applying")));
        // With its finalizer taken off by hand, it may have left an apply whose pod is yet to be made.
        for run in runs.iter().flat_map(|run| &run.0).filter(|run| run.phase() == RunPhase::Applying) {
            self.cache.learn(run.clone());
            let apply = StageRef { run: run.name_any(), stage: Stage::Apply };
            let Some(ending) = self.collect(&apply, true).await? else { return still_applies() };
            // Nothing has recorded this result, since no Workspace follows the Run.
            keep_volume |= ending.report().failure.is_some_and(|why| why.reason == Reason::StateNotSaved);
        }
        for key in self.made_for::<Pod>(uid).await? {
            if let Some(pod) = self.read::<Pod>(&key).await?
                && !self.delete_unless_applying(&key, pod).await?
            {
                return still_applies();
            }
        }
        let mut claims = self.made_for::<VolumeMeta>(uid).await?;
        // An uninstall keeps claims to be safe. Only the Workspace itself knows that one holds no state after all.
        if live.is_some() && !keep_volume {
            claims.extend(
                self.cache
                    .world()
                    .namespaces
                    .get(&self.name)
                    .map(|it| it.kept_claims_of(name, uid))
                    .unwrap_or_default(),
            );
        }
        for key in claims {
            if keep_volume {
                let (namespace, name) = self.locate(&key);
                self.cache.learn(keep_claim(&self.client, &namespace, &name).await?);
            } else {
                self.delete_cached::<VolumeMeta>(&key).await?;
            }
        }
        tokio::try_join!(
            self.delete_all::<RoleBinding>(uid),
            self.delete_all::<Role>(uid),
            self.delete_all::<ServiceAccount>(uid)
        )?;
        for key in self.made_for::<SecretMeta>(uid).await? {
            self.delete_cached::<SecretMeta>(&key).await?;
        }
        for run in runs {
            self.delete_cached::<Run>(&run.name_any()).await?;
        }
        if let Some(live) = live {
            let others = live.finalizers.iter().flatten().filter(|it| *it != names::FINALIZER).cloned().collect();
            self.set_finalizers(&live, others).await?;
            self.read::<StoredWorkspace>(name).await?;
        }
        Ok(())
    }
}
