//! All that the operator knows. Any of it may be stale.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Limits, Shares};
use crate::api::*;
use crate::report::Report;

#[derive(Clone, Default)]
pub struct World {
    pub namespaces: BTreeMap<String, Snapshot>,
    /// ValidatingPolicy objects.
    pub policies: BTreeMap<String, Policy>,
    /// Why a kind of rule cannot be listed, by its watch's namespace, if it has one, and kind. Gates stay shut meanwhile.
    pub unreadable_policies: BTreeMap<(String, String), String>,
    /// The namespaces that a confined operator has not yet been able to list. Nothing is decided there.
    pub unlisted: BTreeSet<String>,
    /// The namespaces whose exceptions count.
    pub exception_namespaces: Vec<String>,
    /// The namespaces that this operator serves.
    pub served: BTreeMap<String, NamespaceFacts>,
    pub remotes: HashMap<Remote, RemoteFacts>,
    /// The digest of the operator's own settings, so that mending them retries what failed.
    pub platform: Digest,
    /// Where Providers' credentials are kept, and their pods run.
    pub platform_namespace: String,
    pub providers: BTreeMap<String, Box<Provider>>,
    pub guardrails: BTreeMap<String, Box<Guardrail>>,
    pub limits: Limits,
    pub shares: Shares,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceFacts {
    pub terminating: bool,
    pub labels: Labels,
}

/// One namespace, with what was made for it in the platform's under [`names::away`].
#[derive(Clone, Default)]
pub struct Snapshot {
    pub workspaces: BTreeMap<String, Box<Workspace>>,
    /// Why a Workspace cannot be parsed, by its name. `workspaces` holds its metadata and `projectRef`.
    pub unreadable: BTreeMap<String, String>,
    pub projects: BTreeMap<String, Box<Project>>,
    pub rollouts: BTreeMap<String, Box<Rollout>>,
    pub variable_sets: BTreeMap<String, Box<VariableSet>>,
    pub runs: BTreeMap<String, Box<Run>>,
    pub requests: BTreeMap<String, Box<Request>>,
    pub policies: BTreeMap<String, Policy>,
    pub exceptions: BTreeMap<String, Policy>,
    pub pods: BTreeMap<String, Pod>,
    pub secrets: BTreeMap<String, Object>,
    pub config_maps: BTreeMap<String, Object>,
    pub volumes: BTreeMap<String, Object>,

    // A cache cannot show that something is absent or over. The rest was read live, because an effect asked for it.
    /// How each stage ended, by its pod's name.
    pub endings: BTreeMap<String, Ending>,
    /// What keeps each pod from starting, by its name.
    pub obstacles: BTreeMap<String, Obstacle>,
    /// Runs that a Workspace names and that do not exist.
    pub missing_runs: BTreeSet<String>,
    /// Why and when a Run could not be created, by its Workspace's name.
    pub refused_runs: BTreeMap<String, (String, Timestamp)>,

    // What forges have said, by the Project's name.
    /// The open pull requests that may be planned. A Project has no entry until its forge has answered.
    pub pull_requests: BTreeMap<String, Vec<PullRequest>>,
    /// What is wrong with a Project's forge, webhook or receivers. It holds up no Run.
    pub integration_faults: BTreeMap<String, Why>,

    /// The digests of large values, by those of their abridged forms. They save time, and change no answer.
    pub digests: HashMap<Digest, Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PullRequest {
    /// As in a [`SourceKey`].
    pub repository: String,
    pub number: u64,
    /// The branch that it would be merged into. It bears on the members that follow that branch.
    pub branch: String,
    pub head: Commit,
    /// Where it left that branch. It affects the members whose files differ between this commit and its head.
    pub merge_base: Commit,
}

/// A Kyverno policy or exception.
#[derive(Clone, PartialEq)]
pub struct Policy {
    pub labels: Labels,
    pub digest: Digest,
    pub object: Value,
}

/// The metadata of a Secret, a ConfigMap or a claim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// See [`Origin::version_of`].
    pub version: String,
    pub role: Role,
}

impl Object {
    pub fn uid(&self) -> &str {
        self.version.split('/').next().unwrap_or_default()
    }

    pub fn own(&self) -> Option<&Own> {
        match &self.role {
            Role::Own(own) => Some(own),
            _ => None,
        }
    }

    pub fn own_or_kept(&self) -> Option<&Own> {
        match &self.role {
            Role::Own(own) | Role::Kept(own) => Some(own),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Other,
    RepositoryCredential,
    /// It holds the published outputs of the Workspace with this name.
    Published(String),
    Own(Box<Own>),
    /// A claim that may hold the only copy of a state. It has lost its Workspace's UID, so that no clean-up takes it.
    Kept(Box<Own>),
}

/// What the labels say of an object that Stepwell made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Own {
    pub workspace: String,
    pub workspace_uid: String,
    pub run: Option<(String, Stage)>,
    pub reported: bool,
    pub created: Timestamp,
    pub terminating: bool,
}

impl Own {
    pub(super) fn is_preview(&self) -> bool {
        self.run.as_ref().is_some_and(|(run, _)| names::is_preview(run))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub own: Own,
    pub node: Option<String>,
    pub state: PodState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    Starting,
    /// The kubelet has said why it cannot start.
    Stuck(String),
    Running,
    Ended(Why),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Reported(Box<Report>),
    /// The pod ended or vanished with no report.
    Silent(Why),
    /// The pod was removed before it started.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    /// Nothing, if a look found no fault.
    pub message: Option<String>,
    /// The cluster is full, or is adding a node or moving a disk, so it should pass by itself.
    pub passes: bool,
    pub at: Timestamp,
}

/// A repository and a way to reach it. Workspaces that share one share a poll.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Remote {
    pub url: String,
    /// The namespace that holds its credentials, if there are any.
    pub namespace: Option<String>,
    pub source_secret: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RemoteFacts {
    pub heads: HashMap<String, Result<Commit, Why>>,
    /// When the poll that found those began.
    pub polled_at: Timestamp,
    pub footprints: HashMap<Commit, HashMap<Scope, Result<Footprint, Why>>>,
}

/// What a namespace needs to know of one [`Remote`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub interval: SignedDuration,
    pub secrets: SecretVersions,
    /// The revisions to follow, and the scopes to work out as soon as one moves.
    pub revisions: BTreeMap<String, BTreeSet<Scope>>,
    /// The commits that members are at.
    pub commits: BTreeMap<Commit, BTreeSet<Scope>>,
}

/// Of the Secrets that may hold a remote's credentials.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretVersions {
    /// The digest of the labelled ones' names and versions. Listing them for each remote would square their number.
    pub labelled: Digest,
    /// The one that the source names, if it exists.
    pub named: Option<String>,
}

impl Needs {
    pub fn merge(&mut self, other: &Self) {
        self.interval = self.interval.min(other.interval);
        other.revisions.iter().for_each(|(revision, scopes)| add(&mut self.revisions, revision.clone(), scopes));
        other.commits.iter().for_each(|(commit, scopes)| add(&mut self.commits, commit.clone(), scopes));
    }

    pub(super) fn add(&mut self, revision: &str, commit: Option<&Commit>, scope: &Scope) {
        add(&mut self.revisions, revision.into(), [scope]);
        commit.into_iter().for_each(|commit| add(&mut self.commits, commit.clone(), [scope]));
    }
}

fn add<'a, K: Ord>(all: &mut BTreeMap<K, BTreeSet<Scope>>, key: K, scopes: impl IntoIterator<Item = &'a Scope>) {
    all.entry(key).or_default().extend(scopes.into_iter().cloned());
}

/// A namespace's labelled repository Secrets.
#[derive(Default)]
pub(super) struct RepositorySecrets<'a> {
    /// Their names and versions.
    pub all: Vec<(&'a str, &'a str)>,
    pub digest: Digest,
}

impl Snapshot {
    /// Drops what was read live and is no longer asked about.
    pub fn forget_stale_facts(&mut self) {
        if !(self.endings.is_empty() && self.obstacles.is_empty()) {
            let pods = self.runs.iter().filter_map(|(name, run)| Some(names::pod(name, run.phase().stage()?)));
            let pods: BTreeSet<_> = pods.collect();
            self.endings.retain(|pod, _| pods.contains(pod));
            self.obstacles.retain(|pod, _| pods.contains(pod));
        }
        if !self.missing_runs.is_empty() {
            let current = self.workspaces.values().filter_map(|it| it.status.as_ref()?.memory.current_run.as_ref());
            let current: BTreeSet<_> = current.collect();
            self.missing_runs.retain(|run| !self.runs.contains_key(run) && current.contains(run));
        }
        self.refused_runs.retain(|workspace, _| self.workspaces.contains_key(workspace));
        self.pull_requests.retain(|project, _| self.projects.contains_key(project));
        self.integration_faults.retain(|project, _| self.projects.contains_key(project));
    }

    pub fn is_empty(&self) -> bool {
        !self.is_in_use()
            && self.secrets.len() + self.config_maps.len() + self.policies.len() + self.exceptions.len() == 0
    }

    /// Whether anything here is Stepwell's concern.
    pub fn is_in_use(&self) -> bool {
        let kinds = [self.workspaces.len(), self.projects.len(), self.rollouts.len(), self.variable_sets.len()];
        let leftovers = [self.runs.len(), self.requests.len(), self.pods.len(), self.volumes.len()];
        kinds.into_iter().chain(leftovers).any(|count| count > 0)
    }

    /// The claims of this very Workspace that no longer carry its UID.
    pub fn kept_claims_of(&self, workspace: &str, uid: &str) -> Vec<String> {
        let kept = self.volumes.iter().filter(|(_, claim)| matches!(claim.role, Role::Kept(_)));
        kept.map(|(key, _)| key).filter(|key| names::is_volume_of(key, workspace, uid)).cloned().collect()
    }

    /// The pod of that name, here or in the platform's namespace.
    pub(super) fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name).or_else(|| self.pods.get(&names::away(name)))
    }

    pub(super) fn has_report(&self, run: &str, stage: Stage) -> bool {
        self.config_maps.get(&names::record(run, stage)).and_then(Object::own).is_some_and(|own| own.reported)
    }

    /// Whether the pod may still run an engine. The runner reports only once its engine has exited.
    pub(super) fn is_live(&self, pod: &Pod) -> bool {
        let reported = pod.own.run.as_ref().is_some_and(|(run, stage)| self.has_report(run, *stage));
        !reported && !matches!(pod.state, PodState::Ended(_))
    }

    pub(super) fn repository_secrets(&self) -> RepositorySecrets<'_> {
        let labelled = self.secrets.iter().filter(|(_, secret)| secret.role == Role::RepositoryCredential);
        let all: Vec<_> = labelled.map(|(name, secret)| (name.as_str(), secret.version.as_str())).collect();
        RepositorySecrets { digest: if all.is_empty() { Digest::default() } else { Digest::of(&all) }, all }
    }

    pub(super) fn object(&self, kind: OriginKind, name: &str) -> Option<&Object> {
        match kind {
            OriginKind::Secret => self.secrets.get(name),
            OriginKind::ConfigMap => self.config_maps.get(name),
            OriginKind::Output => None,
        }
    }
}
