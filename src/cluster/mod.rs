//! The Kubernetes API: what the operator knows of it, and the effects that it carries out there.

mod budget;
mod cache;
mod cleanup;
mod effects;
mod endings;
mod kinds;
mod lease;
mod opening;
mod raw;
mod stages;
mod stored;
mod watch;

use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::ObjectMeta;
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cache::Cache;
pub use cleanup::keep_claim;
pub use lease::Lease;
pub use watch::watch_all;

use crate::api::names;
use crate::manifest::Image;
use crate::report::Platform;
use kinds::Cached;

/// One namespace's objects. All that it reads or writes goes into the cache at once, so that the next decision counts
/// the operator's own writes however far the watches lag.
pub struct Namespace {
    pub client: Client,
    pub cache: Rc<Cache>,
    pub name: String,
    pub image: Image,
    pub scanner_image: Option<String>,
    pub platform: Platform,
    /// How long the API server may take over one action.
    pub deadline: Duration,
}

trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server's own words, which name the object and the cause.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error(transparent)]
    Client(kube::Error),
    #[error("{0}")]
    Unexpected(String),
    #[error("the API server did not answer")]
    Silent,
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            error => Self::Client(error),
        }
    }
}

/// Turns the answers with these codes into `None`.
fn unless<T>(codes: &[u16], answer: kube::Result<T>) -> Result<Option<T>, Error> {
    match answer {
        Err(kube::Error::Api(status)) if codes.contains(&status.code) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// The client has no deadline of its own, and a connection can die without a word.
pub async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(deadline, work).await.unwrap_or(Err(Error::Silent))
}

const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

impl Namespace {
    fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// The API of the namespace that an object names.
    fn api_of<K: Kind>(&self, object: &ObjectMeta) -> Api<K> {
        Api::namespaced(self.client.clone(), object.namespace.as_deref().unwrap_or(&self.name))
    }

    /// The namespace and the name of what the snapshot keeps under `key`.
    fn locate(&self, key: &str) -> (String, String) {
        match names::from_away(key, &self.name) {
            Some(name) => (self.cache.world().platform_namespace.clone(), name),
            None => (self.name.clone(), key.into()),
        }
    }

    async fn read<K: Kind + Cached>(&self, key: &str) -> Result<Option<K>, Error> {
        let (namespace, name) = self.locate(key);
        self.read_in(&namespace, &name).await
    }

    async fn read_in<K: Kind + Cached>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error> {
        let known = self.cache.version_of::<K>(namespace, name);
        let found = unless(&[NOT_FOUND], Api::<K>::namespaced(self.client.clone(), namespace).get(name).await)?;
        match &found {
            Some(object) => self.cache.learn(object.clone()),
            // The watch may have brought a successor while the answer was on its way.
            None if self.cache.version_of::<K>(namespace, name) != known => {}
            None => self.cache.remove::<K>(namespace, name),
        }
        Ok(found)
    }

    /// `None` if it exists already. The code alone does not say so: a lost race for a quota has the same.
    async fn create<K: Kind>(&self, object: &K) -> Result<Option<K>, Error> {
        match self.api_of(object.meta()).create(&PostParams::default(), object).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    /// Whether the pod was deleted, which it is only if it is still as it was read.
    async fn delete_unchanged(&self, pod: &ObjectMeta) -> Result<bool, Error> {
        let preconditions =
            Some(Preconditions { resource_version: pod.resource_version.clone(), uid: pod.uid.clone() });
        let parameters = DeleteParams { preconditions, ..DeleteParams::default() };
        let answer = self.api_of::<Pod>(pod).delete(pod.name.as_deref().unwrap_or_default(), &parameters).await;
        Ok(unless(&[CONFLICT, NOT_FOUND], answer)?.is_some())
    }
}
