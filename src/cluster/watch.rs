//! The watches that feed the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Client, Resource, ResourceExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, error, warn};

use super::kinds::*;
use super::stored::StoredWorkspace;
use super::{Cache, NOT_FOUND, raw};
use crate::api::{Guardrail, Project, Provider, Request, Rollout, Run, VariableSet, names};

const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A namespace with this label belongs to the operator of that shard, and to no other.
const SHARD_LABEL: &str = "stepwell.dev/shard";

/// Starts every watch, and returns once each kind has been listed. If `only` names namespaces, nothing is asked of any
/// other but the platform's, so the operator needs no rights there.
pub async fn watch_all(client: &Client, cache: &Rc<Cache>, shard: Option<&str>, only: &[String], deadline: Duration) {
    let mut served = shard.map_or(format!("!{SHARD_LABEL}"), |shard| format!("{SHARD_LABEL}={shard}"));
    let (mut namespaces, mut of_exceptions) = (BTreeSet::from([String::new()]), BTreeSet::from([String::new()]));
    if !only.is_empty() {
        cache.confined.set(true);
        namespaces = only.iter().chain([&cache.world().platform_namespace]).cloned().collect();
        of_exceptions = cache.world().exception_namespaces.iter().cloned().collect();
        served += &format!(",kubernetes.io/metadata.name in ({})", Vec::from_iter(namespaces.clone()).join(","));
    }
    let ours = Some(names::WORKSPACE_UID_LABEL);
    let watches = |scope| Watches { client, cache, scope, deadline };
    let mut listed = vec![
        watches("").start::<NamespaceMeta>(Some(&served), Need::Always),
        watches("").start::<Provider>(None, Need::Always),
        watches("").start::<Guardrail>(None, Need::ForGates),
        watches("").start::<ValidatingPolicy>(None, Need::ForGates),
    ];
    let mut of_teams = Vec::new();
    for watches in namespaces.iter().map(|namespace| watches(namespace)) {
        let kinds = [
            watches.start::<StoredWorkspace>(None, Need::Always),
            watches.start::<Project>(None, Need::Always),
            watches.start::<Rollout>(None, Need::Always),
            watches.start::<VariableSet>(None, Need::Always),
            watches.start::<Run>(None, Need::Always),
            watches.start::<Request>(None, Need::Always),
            watches.start::<Pod>(ours, Need::Always),
            watches.start::<VolumeMeta>(Some(names::WORKSPACE_LABEL), Need::Always),
            watches.start::<SecretMeta>(None, Need::Always),
            watches.start::<ConfigMapMeta>(None, Need::Always),
            watches.start::<NamespacedValidatingPolicy>(None, Need::ForGates),
        ];
        if watches.scope.is_empty() || watches.scope == cache.world().platform_namespace {
            listed.extend(kinds);
            continue;
        }
        // A team can take the operator's rights in its own namespace away, and that must stop no other team.
        let (cache, namespace) = (cache.clone(), watches.scope.to_owned());
        cache.edit(|world| world.unlisted.insert(namespace.clone()));
        of_teams.push(tokio::task::spawn_local(async move {
            join_all(kinds).await;
            cache.edit(|world| world.unlisted.remove(&namespace));
            cache.wake(&namespace);
        }));
    }
    listed.extend(of_exceptions.iter().map(|it| watches(it).start::<PolicyException>(None, Need::ForGates)));
    _ = tokio::join!(join_all(listed), timeout(deadline, join_all(of_teams)));
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Always,
    /// The kind may not be installed. While it cannot be read, gates stay shut and all else goes on.
    ForGates,
}

struct Watches<'a> {
    client: &'a Client,
    cache: &'a Rc<Cache>,
    /// A namespace, or nothing for the whole cluster.
    scope: &'a str,
    deadline: Duration,
}

impl Watches<'_> {
    fn start<K: Cached>(&self, labels: Option<&str>, need: Need) -> oneshot::Receiver<()> {
        let (listed, receiver) = oneshot::channel();
        let config = watcher::Config { label_selector: labels.map(String::from), ..watcher::Config::default() };
        // The watcher takes a watch that the server has not ended by this time for dead, and resumes it.
        let config = config.page_size(200).timeout((self.deadline * 2).as_secs() as u32);
        let (client, cache, scope) = (self.client.clone(), self.cache.clone(), self.scope.to_owned());
        tokio::task::spawn_local(follow::<K>(client, config, cache, scope, need, self.deadline, listed));
        receiver
    }
}

async fn follow<K: Cached>(
    client: Client,
    config: watcher::Config,
    cache: Rc<Cache>,
    scope: String,
    need: Need,
    deadline: Duration,
    listed: oneshot::Sender<()>,
) {
    let watch = || raw::watch::<K>(&client, &scope, &config);
    let kind = K::kind(&());
    let key = (scope.clone(), kind.to_string());
    let (mut listed, mut unparsed) = (Some(listed), BTreeMap::new());
    let (mut pause, mut failed_at) = (Duration::ZERO, Instant::now());
    let (mut events, mut listing) = (watch(), true);
    let mut settle = |fault: Option<String>| {
        let changed = cache.edit(|world| match fault {
            Some(fault) => world.unreadable_policies.insert(key.clone(), fault).is_none(),
            None => world.unreadable_policies.remove(&key).is_some(),
        });
        if changed {
            cache.wake_all();
        }
        listed.take().map(|listed| listed.send(()));
    };
    loop {
        // The watcher sets no deadline for a list's pages.
        let Ok(Some(event)) = timeout(if listing { deadline } else { Duration::MAX }, events.next()).await else {
            warn!(%kind, scope, "a list got no answer, and starts again");
            (events, listing) = (watch(), true);
            continue;
        };
        // A rule that cannot be parsed, as after a downgrade, must not count as no rule.
        if let (Ok(Event::InitApply(object) | Event::Apply(object) | Event::Delete(object)), Need::ForGates) =
            (&event, need)
        {
            let name = (object.meta().namespace.clone(), object.name_any());
            match (&object.0, &event) {
                (Ok(_), _) | (_, Ok(Event::Delete(_))) => unparsed.remove(&name),
                (Err(invalid), _) => unparsed.insert(name.clone(), format!("{} cannot be read: {invalid}", name.1)),
            };
            if !listing {
                settle(unparsed.values().next().cloned());
            }
        }
        match event {
            Ok(Event::Init) => {
                unparsed.clear();
                listing = true;
                cache.begin_list::<K>(&scope);
            }
            Ok(Event::InitApply(object)) => cache.put_guarded(object, Cache::put),
            Ok(Event::InitDone) => {
                cache.end_list::<K>(&scope);
                listing = false;
                settle(unparsed.values().next().cloned());
            }
            Ok(Event::Apply(object)) => cache.put_guarded(object, |cache, object| cache.watched(object, false)),
            Ok(Event::Delete(DeserializeGuard(Ok(object)))) => cache.watched(object, true),
            Ok(Event::Delete(DeserializeGuard(Err(invalid)))) => {
                let (namespace, name) = (invalid.metadata.namespace, invalid.metadata.name);
                cache.remove::<K>(&namespace.unwrap_or_default(), &name.unwrap_or_default());
            }
            Err(fault) => {
                match (&fault, need) {
                    (watcher::Error::InitialListFailed(kube::Error::Api(status)), Need::ForGates)
                        if status.code == NOT_FOUND =>
                    {
                        debug!(%kind, "this kind is not installed");
                        cache.end_list::<K>(&scope);
                        settle(None);
                    }
                    (watcher::Error::InitialListFailed(kube::Error::Api(status)), Need::ForGates)
                        if status.is_forbidden() =>
                    {
                        warn!(%kind, scope, %fault, "policies cannot be read, so gates stay shut");
                        settle(Some(status.message.clone()));
                    }
                    // The watcher would ask for the same watch for ever. A list says how things stand.
                    (watcher::Error::WatchStartFailed(kube::Error::Api(status)), _)
                        if matches!(status.code, 403 | 404 | 410) =>
                    {
                        warn!(%kind, scope, %fault, "a watch was refused, so the kind is listed again");
                        (events, listing) = (watch(), true);
                    }
                    _ => warn!(%kind, scope, %fault, "a watch failed, and starts again"),
                }
                // A list that succeeds proves nothing: a server that expires every watch would be listed without end.
                let last = if failed_at.elapsed() > LONGEST_PAUSE * 3 { Duration::ZERO } else { pause };
                (pause, failed_at) = ((last * 2).clamp(Duration::from_millis(250), LONGEST_PAUSE), Instant::now());
                sleep(pause).await;
            }
        }
    }
}

impl Cache {
    fn put_guarded<K: Cached>(&self, object: DeserializeGuard<K>, put: impl FnOnce(&Self, K)) {
        match object.0 {
            Ok(object) => put(self, object),
            Err(invalid) => {
                let (namespace, name) = (&invalid.metadata.namespace, &invalid.metadata.name);
                error!(kind = %K::kind(&()), namespace, name, %invalid, "an object cannot be read");
            }
        }
    }
}
