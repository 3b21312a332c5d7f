//! How a stage ended.
//!
//! No apply begins after its Run has ended, however late a paused leader creates its pod. A runner first marks its
//! record as begun, and does nothing if that holds a report. The operator writes a report there, over the version that
//! it has read, before it ends an apply that made none. Only one of the two can come first.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Patch, PatchParams};
use kube::core::{ObjectMeta, PartialObjectMetaExt};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tracing::warn;

use super::{CONFLICT, Error, NOT_FOUND, Namespace, kinds, unless};
use crate::api::{Reason, Run, Stage, Why, names};
use crate::decide::{Ending, StageRef};
use crate::report::{BEGUN_ANNOTATION, REPORT_KEY, Report};

impl Namespace {
    /// Notes how the stage ended, if it has. If it `withdraws`, one that has not begun ends now.
    pub(super) async fn collect(&self, stage: &StageRef, withdraws: bool) -> Result<Option<Ending>, Error> {
        let record = self.record(stage).await?;
        let ending = match report_in(record.as_ref()) {
            None => self.end_unreported(stage, record, withdraws).await?,
            reported => reported,
        };
        if let Some(ending) = &ending {
            self.cache.note(&self.name, |snapshot| drop(snapshot.endings.insert(stage.pod(), ending.clone())));
        }
        Ok(ending)
    }

    async fn end_unreported(
        &self,
        stage: &StageRef,
        record: Option<ConfigMap>,
        withdraws: bool,
    ) -> Result<Option<Ending>, Error> {
        let has_begun = record.as_ref().is_some_and(|record| record.annotations().contains_key(BEGUN_ANNOTATION));
        let pod = self.pod_of(stage).await?;
        let seen = pod.clone().map(kinds::pod);
        let Some(ending) = Ending::unreported(stage, seen.as_ref(), has_begun, withdraws) else { return Ok(None) };
        if stage.stage == Stage::Apply {
            let can_begin =
                seen.is_some_and(|pod| ending == Ending::Withdrawn || pod.node.is_none()) && record.is_some();
            return match self.close_record(stage, record, &ending.report()).await {
                // A full quota, or a namespace that is going, must not keep a Run from ending. It refuses late pods too.
                Err(Error::Refused(status)) if !can_begin && matches!(status.code, 400 | 403 | 404 | 422) => {
                    warn!(said = status.message, "an apply that has ended was not closed to late pods");
                    Ok(Some(ending))
                }
                closed => Ok(closed?.then_some(ending)),
            };
        }
        if let Some(pod) = pod.filter(|_| ending == Ending::Withdrawn)
            && !self.delete_unchanged(&pod.metadata).await?
        {
            return self.pod_of(stage).await.map(|_| None);
        }
        // The runner may have reported since the first read.
        Ok(report_in(self.record(stage).await?.as_ref()).or(Some(ending)))
    }

    /// Writes the report into the record, unless that has changed since it was read.
    async fn close_record(&self, stage: &StageRef, record: Option<ConfigMap>, report: &Report) -> Result<bool, Error> {
        let data = BTreeMap::from([(REPORT_KEY.to_owned(), json!(report).to_string())]);
        if let Some(record) = record {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": record.resource_version()}, "data": data}));
            let answer = self.api::<ConfigMap>().patch(&stage.record(), &PatchParams::default(), &patch).await;
            return Ok(unless(&[CONFLICT, NOT_FOUND], answer)?.is_some());
        }
        let (labels, owner) = self.run_of(stage, |run| (names::labels(&run.spec), run.owner_ref(&())))?;
        let (name, labels, owner_references) = (Some(stage.record()), Some(labels), owner.map(|owner| vec![owner]));
        let metadata = ObjectMeta { name, labels, owner_references, ..ObjectMeta::default() };
        Ok(self.create(&ConfigMap { metadata, data: Some(data), ..ConfigMap::default() }).await?.is_some())
    }

    async fn record(&self, stage: &StageRef) -> Result<Option<ConfigMap>, Error> {
        let record = unless(&[NOT_FOUND], self.api::<ConfigMap>().get(&stage.record()).await)?;
        if let Some(record) = &record {
            self.cache.learn(record.metadata.clone().into_response_partial::<ConfigMap>());
        }
        Ok(record)
    }

    /// A stage's pod as it is now, wherever its Run runs.
    pub(super) async fn pod_of(&self, stage: &StageRef) -> Result<Option<Pod>, Error> {
        self.read(&self.run_of(stage, |run| run.spec.placed(stage.pod()))?).await
    }

    fn run_of<T>(&self, stage: &StageRef, look: impl FnOnce(&Run) -> T) -> Result<T, Error> {
        let found = self.cache.world().namespaces.get(&self.name).and_then(|it| Some(look(it.runs.get(&stage.run)?)));
        found.ok_or_else(|| Error::Unexpected(format!("Run {} is gone", stage.run)))
    }
}

fn report_in(record: Option<&ConfigMap>) -> Option<Ending> {
    Some(match serde_json::from_str::<Report>(record?.data.as_ref()?.get(REPORT_KEY)?) {
        Ok(report) => Ending::Reported(Box::new(report)),
        Err(_) => {
            let message = "The runner's report cannot be read. Use an image of the operator's version.";
            Ending::Silent(Why::new(Reason::RunnerFailed, message))
        }
    })
}
