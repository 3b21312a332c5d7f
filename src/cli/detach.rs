//! `stepwell detach`

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::ObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use super::connection::{AT_ONCE, Connection};
use super::{doctor, terminal};
use crate::api::{Stage, Workspace, names};
use crate::cluster::keep_claim;

const PAGE: u32 = 500;

/// As little of a Workspace as is needed, so that one of any version can be read.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Workspace)]
struct Held {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Remembered,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Remembered {
    unsaved_state: bool,
}

#[derive(clap::Args)]
pub struct Options {
    /// The operator's Lease, in the namespace, to delete as well
    #[arg(long, value_name = "NAME")]
    lease: Option<String>,
}

pub async fn run(connection: &Connection, options: Options) -> Result<()> {
    let client = &connection.client;
    // A tool that applies the chart's hooks with the rest runs this beside a live operator.
    if let Some(operator) = doctor::operators(client).await?.first() {
        let namespace = operator.namespace().unwrap_or_default();
        bail!("the operator is still installed in namespace {namespace}, so nothing was done: run helm uninstall");
    }
    let (workspaces, mut page) = (Api::<Held>::all(client.clone()), ListParams::default().limit(PAGE));
    let (mut freed, mut failure) = (0, None);
    // An apply that outlives the operator may yet fail to save its state, and nothing would record that.
    let applies = ListParams::default().labels(&format!("{}={}", names::STAGE_LABEL, Stage::Apply));
    for pod in Api::<Pod>::all(client.clone()).list_metadata(&applies).await? {
        if let Some(uid) = pod.labels().get(names::WORKSPACE_UID_LABEL) {
            failure = keep_claims(client, uid).await.err().or(failure);
        }
    }
    // With no definition there is no Workspace.
    while let Some(list) = unless_gone(workspaces.list(&page).await)? {
        let held = list.items.into_iter().filter(|it| it.finalizers().iter().any(|it| it == names::FINALIZER));
        let mut answers = stream::iter(held).map(|it| free(client, it)).buffer_unordered(AT_ONCE);
        // One that is refused must not hold up the rest.
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(()) => freed += 1,
                Err(error) => failure = Some(error),
            }
        }
        let Some(next) = list.metadata.continue_.filter(|it| !it.is_empty()) else { break };
        page = page.continue_token(&next);
    }
    if let Some(lease) = options.lease {
        unless_gone(connection.api::<Lease>().delete(&lease, &DeleteParams::default()).await)?;
    }
    terminal::print(&format!("Workspaces freed of Stepwell's finalizer: {freed}\n"))?;
    failure.map_or(Ok(()), |error| Err(error.into()))
}

/// It fails if the Workspace has changed since it was listed, rather than drop another's new finalizer.
async fn free(client: &Client, workspace: Held) -> kube::Result<()> {
    if workspace.status.unsaved_state {
        keep_claims(client, &workspace.uid().unwrap_or_default()).await?;
    }
    let others: Vec<_> = workspace.finalizers().iter().filter(|it| *it != names::FINALIZER).collect();
    let patch = json!({"metadata": {"resourceVersion": workspace.resource_version(), "finalizers": others}});
    let api = Api::<Held>::namespaced(client.clone(), &workspace.namespace().unwrap_or_default());
    unless_gone(api.patch(&workspace.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await).map(drop)
}

/// A Workspace with a Provider has its claims in the platform's namespace.
async fn keep_claims(client: &Client, uid: &str) -> kube::Result<()> {
    let labelled = ListParams::default().labels(&names::of_workspace(uid));
    for claim in Api::<PersistentVolumeClaim>::all(client.clone()).list_metadata(&labelled).await? {
        unless_gone(keep_claim(client, &claim.namespace().unwrap_or_default(), &claim.name_any()).await)?;
    }
    Ok(())
}

fn unless_gone<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some),
    }
}
