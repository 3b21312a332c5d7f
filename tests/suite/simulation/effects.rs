//! What `src/cluster` does for each [`Effect`], request by request. At every `await` anything else may happen first,
//! and the leader may crash.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;

use jiff::SignedDuration;
use kube::ResourceExt;
use stepwell::api::*;
use stepwell::decide::*;

use super::api::{ConfigMap, Kind, Secret, Volume};
use super::cluster::Cluster;

#[derive(Clone)]
pub struct Client {
    pub cluster: Rc<RefCell<Cluster>>,
    pub leader: usize,
}

/// The effect failed, and the reconciler tries again after a pause.
pub struct Again;

/// A stage's ConfigMap, as it was read.
struct Record {
    version: u64,
    has_begun: bool,
    ending: Option<Ending>,
}

impl Client {
    pub async fn perform(self, effect: Effect) -> Result<(), Again> {
        match effect {
            Effect::Workspace(write) => _ = self.write::<Workspace, _>(write, |it| &mut it.status).await,
            Effect::Project(write) => _ = self.write::<Project, _>(write, |it| &mut it.status).await,
            Effect::Rollout(write) => _ = self.write::<Rollout, _>(write, |it| &mut it.status).await,
            Effect::VariableSet(write) => _ = self.write::<VariableSet, _>(write, |it| &mut it.status).await,
            Effect::Run(write) => _ = self.write::<Run, _>(write, |it| &mut it.status).await,
            Effect::Request(write) => _ = self.write::<Request, _>(write, |it| &mut it.status).await,
            Effect::Start(write, run) => _ = self.start(write, run).await,
            Effect::Hold { workspace, version } => _ = self.hold(&workspace, version).await,
            Effect::Create(run) => self.ensure::<Run>(&run.name_any(), |_| run).await,
            Effect::BeginApply(write, grounds) => self.begin_apply(write, grounds).await,
            Effect::Launch(launch) => self.launch(*launch).await,
            Effect::Collect(stage) => _ = self.collect(&stage, false).await,
            Effect::Inspect(stage) => self.inspect(stage).await,
            Effect::Withdraw(stage) => _ = self.collect(&stage, true).await,
            Effect::Reap(stage) => self.reap(stage).await,
            Effect::FindRun(name) => self.find_run(name).await,
            Effect::Delete(Leftover::Volume, name) => self.delete_idle_volume(&name).await,
            Effect::Delete(kind, name) => self.delete(kind, &name).await,
            Effect::Purge { workspace, uid, keep_volume, is_orphan } => {
                return self.purge(&workspace, &uid, keep_volume, is_orphan).await;
            }
        }
        Ok(())
    }

    async fn request<T>(&self, serve: impl FnOnce(&mut Cluster) -> T) -> T {
        let mut sent = false;
        std::future::poll_fn(|_| if std::mem::replace(&mut sent, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
        serve(&mut self.cluster.borrow_mut())
    }

    /// A request about one object, whose answer goes into the cache.
    async fn about<K: Kind, T>(&self, name: &str, serve: impl FnOnce(&mut Cluster) -> T) -> T {
        self.request(|cluster| {
            let answer = serve(cluster);
            cluster.caches[self.leader].learn::<K>(&cluster.api, name);
            answer
        })
        .await
    }

    async fn look<K: Kind, T>(&self, name: &str, at: impl FnOnce(&K::View) -> T) -> Option<T> {
        self.about::<K, _>(name, |cluster| cluster.api.get::<K>(name).map(at)).await
    }

    async fn read<K: Kind>(&self, name: &str) -> Option<K::View> {
        self.look::<K, _>(name, Clone::clone).await
    }

    /// The object's new version, unless it had moved on from `version`.
    async fn swap<K: Kind>(&self, name: &str, version: u64, change: impl FnOnce(&mut Cluster)) -> Option<u64> {
        self.about::<K, _>(name, |cluster| {
            let is_current = cluster.api.version_of::<K>(name) == Some(version);
            cluster.reach("a write loses its race", !is_current);
            is_current.then(|| change(cluster)).map(|()| cluster.api.version_of::<K>(name).unwrap_or_default())
        })
        .await
    }

    async fn write<K: Kind, S: PartialEq>(
        &self,
        write: Write<S>,
        place: fn(&mut K::View) -> &mut Option<S>,
    ) -> Option<u64> {
        let Write { name, version, status, .. } = write;
        let change = |cluster: &mut Cluster| cluster.api.set::<K, _>(&name, place, Some(*status));
        self.swap::<K>(&name, version.parse().unwrap(), change).await
    }

    async fn ensure<K: Kind>(&self, name: &str, make: impl FnOnce(&mut Cluster) -> K::View) {
        self.about::<K, _>(name, |cluster| {
            if cluster.api.get::<K>(name).is_none() {
                let object = make(cluster);
                cluster.api.put::<K>(name, object);
            }
        })
        .await
    }

    fn note<T>(&self, change: impl FnOnce(&mut Snapshot) -> T) {
        let cache = &mut self.cluster.borrow_mut().caches[self.leader];
        change(cache.objects());
        cache.changed = true;
    }

    async fn start(&self, write: Write<WorkspaceStatus>, run: Box<Run>) -> Option<()> {
        let version = self.hold(&write.name, write.version).await?;
        self.write::<Workspace, _>(Write { version, ..write }, |it| &mut it.status).await?;
        self.ensure::<Run>(&run.name_any(), |_| run).await;
        Some(())
    }

    async fn hold(&self, name: &str, version: String) -> Option<String> {
        let is_held = {
            let cache = &mut self.cluster.borrow_mut().caches[self.leader];
            let known = &cache.objects().workspaces.get(name)?.metadata;
            (known.resource_version.as_ref() == Some(&version)).then_some(known.finalizers.is_some())?
        };
        if is_held {
            return Some(version);
        }
        let hold = |cluster: &mut Cluster| cluster.set_finalizers(name, Some(vec![names::FINALIZER.into()]));
        Some(self.swap::<Workspace>(name, version.parse().unwrap(), hold).await?.to_string())
    }

    async fn begin_apply(&self, write: Write<RunStatus>, grounds: Grounds) {
        let workspace = self.read::<Workspace>(&grounds.workspace).await;
        let (mut project, mut rollout) = (None, None);
        if let Some((name, ..)) = &grounds.project {
            project = self.read::<Project>(name).await;
            if grounds.step.is_some() {
                rollout = self.read::<Rollout>(name).await;
            }
        }
        let hold = grounds.hold(workspace.as_deref(), project.as_deref(), rollout.as_deref());
        self.cluster.borrow_mut().reach("a live read stops an apply", !hold);
        if hold {
            self.write::<Run, _>(write, |it| &mut it.status).await;
        }
    }

    async fn launch(&self, Launch { run, job, prepared, .. }: Launch) {
        let is_preview = job.purpose == Purpose::Preview;
        let is_same = self.look::<Run, _>(&job.run, |it| it.metadata.resource_version == run.metadata.resource_version);
        let is_same = is_same.await == Some(true);
        let current =
            self.look::<Workspace, _>(&run.spec.workspace, |it| it.status.as_ref()?.memory.current_run.clone());
        let is_current = current.await.flatten() == run.metadata.name;
        if !is_same || !(is_current || is_preview) {
            return;
        }
        let own = |cluster: &Cluster, of_stage: bool| Own {
            workspace: run.spec.workspace.clone(),
            workspace_uid: run.spec.workspace_uid.clone(),
            run: of_stage.then(|| (job.run.clone(), job.stage)),
            created: cluster.now,
            ..Own::default()
        };
        let object = |own| Object { role: Role::Own(Box::new(own)), ..Object::default() };
        let (pod, record) = (names::pod(&job.run, job.stage), names::record(&job.run, job.stage));
        if !prepared && !is_preview {
            self.ensure::<Secret>(&job.outputs_secret, |cluster| object(own(cluster, false))).await;
            self.ensure::<Volume>(&names::volume(&run.spec), |cluster| object(own(cluster, false))).await;
        }
        self.ensure::<ConfigMap>(&record, |cluster| object(own(cluster, true))).await;
        self.ensure::<Secret>(&record, |cluster| object(own(cluster, true))).await;
        self.ensure::<Pod>(&pod, |cluster| {
            cluster.schedule(&run, &job);
            Pod { own: own(cluster, true), node: Some("node".into()), state: PodState::Starting }
        })
        .await;
        self.note(|snapshot| snapshot.obstacles.remove(&pod));
    }

    async fn record(&self, name: &str) -> Option<Record> {
        self.request(|cluster| {
            let version = cluster.api.version_of::<ConfigMap>(name)?;
            cluster.caches[self.leader].learn::<ConfigMap>(&cluster.api, name);
            let ending = cluster.nodes.reports.get(name).map(|report| Ending::Reported(Box::new(report.clone())));
            Some(Record { version, has_begun: cluster.nodes.begun.contains(name), ending })
        })
        .await
    }

    async fn collect(&self, stage: &StageRef, withdraws: bool) -> bool {
        let ending = match self.record(&stage.record()).await {
            Some(Record { ending: Some(ending), .. }) => Some(ending),
            record => self.end_unreported(stage, record, withdraws).await,
        };
        ending.map(|ending| self.note(|snapshot| snapshot.endings.insert(stage.pod(), ending))).is_some()
    }

    async fn end_unreported(&self, stage: &StageRef, record: Option<Record>, withdraws: bool) -> Option<Ending> {
        let (name, record_name) = (stage.pod(), stage.record());
        let has_begun = record.as_ref().is_some_and(|record| record.has_begun);
        let (pod, version) = self.read_pod(&name).await.unzip();
        let state = pod.as_ref().map(|pod| &pod.state);
        let is_unseen = has_begun && state == Some(&PodState::Starting);
        self.cluster
            .borrow_mut()
            .reach("a stuck pod is withdrawn", withdraws && matches!(state, Some(PodState::Stuck(_))));
        self.cluster.borrow_mut().reach("an apply has begun before its kubelet says so", is_unseen);
        let ending = Ending::unreported(stage, pod.as_ref(), has_begun, withdraws)?;
        if stage.stage == Stage::Apply {
            let version = record.map(|record| record.version);
            return self.request(|it| it.close(&record_name, version, ending.report())).await.then_some(ending);
        }
        if let Some(version) = version.filter(|_| ending == Ending::Withdrawn)
            && !self.delete_unchanged(&name, version).await
        {
            self.read_pod(&name).await;
            return None;
        }
        self.record(&record_name).await.and_then(|record| record.ending).or(Some(ending))
    }

    async fn inspect(&self, stage: StageRef) {
        if self.read::<Pod>(&stage.pod()).await.is_some() {
            let at = self.cluster.borrow().now;
            self.note(|snapshot| snapshot.obstacles.insert(stage.pod(), Obstacle { message: None, passes: false, at }));
        }
    }

    async fn read_pod(&self, name: &str) -> Option<(Pod, u64)> {
        let find = |it: &mut Cluster| Some((it.pods().get(name)?.clone(), it.api.version_of::<Pod>(name)?));
        self.about::<Pod, _>(name, find).await
    }

    async fn reap(&self, stage: StageRef) {
        let (name, is_over) = (stage.pod(), self.look::<Run, _>(&stage.run, |run| run.phase().is_over()).await);
        if is_over == Some(false) {
            return;
        }
        match self.read_pod(&name).await {
            None => self.delete(Leftover::Secret, &stage.record()).await,
            Some(pod) => _ = self.delete_unless_applying(&name, stage.stage, pod, is_over.is_some()).await,
        }
    }

    async fn delete_unless_applying(&self, name: &str, stage: Stage, pod: (Pod, u64), is_over: bool) -> bool {
        let (Pod { state, .. }, version) = pod;
        if stage == Stage::Plan || matches!(state, PodState::Ended(_)) {
            self.delete(Leftover::Pod, name).await;
            return true;
        }
        if state == PodState::Starting && !is_over {
            self.request(|cluster| cluster.pass(SignedDuration::from_secs(4))).await;
        }
        state != PodState::Running && self.delete_unchanged(name, version).await
    }

    /// Its answer does not go into the cache.
    async fn delete_unchanged(&self, pod: &str, version: u64) -> bool {
        self.request(|cluster| {
            let is_unchanged = cluster.api.version_of::<Pod>(pod) == Some(version);
            if is_unchanged {
                cluster.see_deletion(pod);
                cluster.delete_pod(pod);
            }
            is_unchanged
        })
        .await
    }

    async fn find_run(&self, name: String) {
        if self.look::<Run, _>(&name, |_| ()).await.is_none() {
            self.cluster.borrow_mut().reach("a Workspace names a Run that does not exist", true);
            self.note(|snapshot| snapshot.missing_runs.insert(name));
        }
    }

    async fn delete_idle_volume(&self, name: &str) {
        let owner =
            self.cluster.borrow().api.get::<Volume>(name).and_then(|it| Some(it.own_or_kept()?.workspace.clone()));
        let is_idle = |it: &Workspace| {
            names::is_volume_of(name, &it.name_any(), &it.uid().unwrap())
                && it.status.as_ref().is_some_and(|it| !it.memory.needs_volume())
        };
        if let Some(owner) = owner
            && self.read::<Workspace>(&owner).await.is_none_or(|it| !is_idle(&it))
        {
            return;
        }
        self.delete(Leftover::Volume, name).await;
    }

    async fn delete(&self, kind: Leftover, name: &str) {
        let delete = |cluster: &mut Cluster| {
            cluster.see_deletion(name);
            match kind {
                Leftover::Pod => cluster.delete_pod(name),
                Leftover::Secret => cluster.api.remove::<Secret>(name),
                Leftover::Volume => cluster.delete_volume(name),
                Leftover::Run => cluster.delete_run(name),
                Leftover::Request => cluster.api.remove::<Request>(name),
            }
        };
        match kind {
            Leftover::Pod => self.about::<Pod, _>(name, delete).await,
            Leftover::Secret => self.about::<Secret, _>(name, delete).await,
            Leftover::Volume => self.about::<Volume, _>(name, delete).await,
            Leftover::Run => self.about::<Run, _>(name, delete).await,
            Leftover::Request => self.about::<Request, _>(name, delete).await,
        }
    }

    async fn list<K: Kind>(&self, picks: impl Fn(&K::View) -> bool) -> Vec<(String, K::View)> {
        self.request(|cluster| {
            let picked = K::all(&cluster.api).iter().filter(|(_, object)| picks(object));
            picked.map(|(name, object)| (name.clone(), object.clone())).collect()
        })
        .await
    }

    async fn purge(&self, name: &str, uid: &str, keep_volume: bool, is_orphan: bool) -> Result<(), Again> {
        let live = self.request(|cluster| cluster.api.get::<Workspace>(name).map(|it| it.metadata.clone())).await;
        let live = live.filter(|live| live.uid.as_deref() == Some(uid));
        if live.as_ref().is_some_and(|live| is_orphan || live.deletion_timestamp.is_none()) {
            self.read::<Workspace>(name).await;
            return Ok(());
        }
        let runs = self.list::<Run>(|run| run.spec.workspace_uid == uid).await;
        for (run, _) in runs.iter().filter(|(_, run)| run.phase() == RunPhase::Applying) {
            self.look::<Run, _>(run, |_| ()).await;
            if !self.collect(&StageRef { run: run.clone(), stage: Stage::Apply }, true).await {
                return Err(Again);
            }
        }
        for (name, Pod { own, .. }) in self.list::<Pod>(|pod| pod.own.workspace_uid == uid).await {
            if let Some(pod) = self.read_pod(&name).await
                && !self.delete_unless_applying(&name, own.run.unwrap().1, pod, false).await
            {
                return Err(Again);
            }
        }
        let is_its = |object: &Object| object.own().is_some_and(|own| own.workspace_uid == uid);
        let mut claims: Vec<_> = self.list::<Volume>(is_its).await.into_iter().map(|(name, _)| name).collect();
        if live.is_some() && !keep_volume {
            claims.extend(self.cluster.borrow_mut().caches[self.leader].objects().kept_claims_of(name, uid));
        }
        for name in claims {
            match keep_volume {
                true => self.about::<Volume, _>(&name, |cluster| cluster.keep_volume(&name)).await,
                false => self.delete(Leftover::Volume, &name).await,
            }
        }
        for (name, _) in self.list::<Secret>(is_its).await {
            self.delete(Leftover::Secret, &name).await;
        }
        for (name, _) in runs {
            self.delete(Leftover::Run, &name).await;
        }
        if let Some(version) = live.and_then(|live| live.resource_version) {
            self.swap::<Workspace>(name, version.parse().unwrap(), |cluster| {
                cluster.see_release(name, uid);
                cluster.set_finalizers(name, None);
            })
            .await;
        }
        Ok(())
    }
}
