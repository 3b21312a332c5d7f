//! Rules of `decide` that the simulation's model has no part for: Providers, Guardrails' limits, pull requests,
//! published outputs and what `init` resolves.
//!
//! Every write is stored at once, every commit changes every Workspace's files, and every pod ends as it is launched.

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stepwell::api::*;
use stepwell::decide::{
    self, Effect, Ending, Leftover, Object, Own, Pod, PodState, Policy, PullRequest, Role, Snapshot, World,
};
use stepwell::report::{Job, Report};

use crate::world::actor::assert_says;

const TEAM: &str = "team";
/// The name and UID of a Secret of published outputs.
const PUBLISHED: &str = "db";
const REPOSITORY: &str = "https://git.example.com/infra.git";

#[derive(Default)]
struct Desk {
    world: World,
    now: Timestamp,
    /// Of every pod so far.
    jobs: Vec<Job>,
    /// Why pods fail, while they do.
    trouble: Option<Reason>,
    /// What `init` resolves.
    dependencies: Option<Digest>,
    /// Whether plans find nothing to do.
    is_in_step: bool,
    /// Whether an apply's pod goes on running.
    is_slow: bool,
}

fn object<K: DeserializeOwned>(name: &str, spec: Value) -> K {
    let metadata = json!({"name": name, "uid": name, "generation": 1, "creationTimestamp": "1970-01-01T00:00:00Z"});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn commit(digit: &str) -> Commit {
    Commit::parse(&digit.repeat(40)).unwrap()
}

impl Desk {
    fn team(&mut self) -> &mut Snapshot {
        self.world.served.entry(TEAM.into()).or_default();
        self.world.namespaces.entry(TEAM.into()).or_default()
    }

    /// The Workspace `app`. `changes` is a merge patch to its spec.
    fn workspace(&mut self, changes: Value) {
        let source = json!({"repoURL": REPOSITORY, "targetRevision": "main"});
        let mut spec = json!({"source": source, "terraform": {"version": "1.15.5"}, "autoApply": true});
        json_patch::merge(&mut spec, &changes);
        self.team().workspaces.insert("app".into(), object("app", spec));
    }

    fn app(&mut self) -> &mut Workspace {
        self.team().workspaces.get_mut("app").unwrap()
    }

    fn guardrail(&mut self, spec: Value) {
        self.world.guardrails.insert("baseline".into(), object("baseline", spec));
    }

    /// A Project that plans pull requests, with `app` on `revision`, and a request against the branch `trunk`.
    fn with_pull_request(revision: &str) -> Self {
        let mut desk = Self::default();
        let forge = json!({"type": "GitHub", "secretRef": {"name": "forge"}, "pullRequests": true});
        desk.team().projects.insert("shop".into(), object("shop", json!({"rollout": "None", "forge": forge})));
        desk.workspace(json!({"projectRef": {"name": "shop"}, "source": {"targetRevision": revision}}));
        let (repository, branch) = (repository_of(REPOSITORY), "trunk".into());
        let request = PullRequest { repository, number: 1, branch, head: commit("b"), merge_base: commit("a") };
        desk.team().pull_requests.insert("shop".into(), vec![request]);
        desk
    }

    /// `app` under a Provider whose pods run in the namespace `platform`.
    fn with_provider() -> Self {
        let mut desk = Self::default();
        desk.world.platform_namespace = "platform".into();
        desk.world.providers.insert("cloud".into(), object("cloud", json!({"namespaceSelector": {}})));
        desk.guardrail(json!({"allowedSources": [REPOSITORY]}));
        desk.workspace(json!({"providerRef": {"name": "cloud"}}));
        desk
    }

    fn count(&self, purpose: Purpose) -> usize {
        self.jobs.iter().filter(|job| job.purpose == purpose).count()
    }

    fn published_by(&mut self, workspace: &str) {
        let secret = Object { version: format!("{PUBLISHED}/1"), role: Role::Published(workspace.into()) };
        self.team().secrets.insert(PUBLISHED.into(), secret);
    }

    fn applies(&self) -> usize {
        self.jobs.iter().filter(|job| job.stage == Stage::Apply).count()
    }

    fn why(&mut self) -> Why {
        self.app().status.clone().unwrap().why
    }

    fn approve(&mut self) {
        let run = self.app().status.clone().unwrap().memory.current_run.unwrap();
        let target = json!({"kind": "Workspace", "name": "app", "uid": "app"});
        let spec = json!({"action": "Approve", "by": "sre", "target": target, "run": run, "digest": Digest::of(&run)});
        self.team().requests.insert(run.clone(), object(&run, spec));
        self.after(0);
    }

    /// Lets time pass, and decides until there is nothing more to do.
    fn after(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
        for _ in 0..50 {
            let (decided, known) = (decide::decide(&self.world, TEAM, self.now), self.world.remotes.clone());
            for (remote, needs) in &decided.needs {
                let (facts, head) = (self.world.remotes.entry(remote.clone()).or_default(), commit("a"));
                facts.heads.extend(needs.revisions.keys().map(|revision| (revision.clone(), Ok(head.clone()))));
                for (commit, scopes) in needs.commits.iter().chain(needs.revisions.values().map(|it| (&head, it))) {
                    let files = Footprint { digest: Digest::of(commit), whole_repository: None };
                    let measured = scopes.iter().map(|scope| (scope.clone(), Ok(files.clone())));
                    facts.footprints.entry(commit.clone()).or_default().extend(measured);
                }
            }
            if decided.effects.is_empty() && self.world.remotes == known {
                return;
            }
            decided.effects.into_iter().for_each(|effect| self.perform(effect));
            self.team().forget_stale_facts();
        }
        panic!("it never comes to rest");
    }

    fn perform(&mut self, effect: Effect) {
        let team = self.world.namespaces.get_mut(TEAM).unwrap();
        match effect {
            Effect::Workspace(write) => team.workspaces.get_mut(&write.name).unwrap().status = Some(*write.status),
            Effect::Project(write) => team.projects.get_mut(&write.name).unwrap().status = Some(*write.status),
            Effect::Request(write) => team.requests.get_mut(&write.name).unwrap().status = Some(*write.status),
            Effect::Run(write) | Effect::BeginApply(write, _) => {
                team.runs.get_mut(&write.name).unwrap().status = Some(*write.status);
            }
            Effect::Start(write, run) => {
                self.app().metadata.finalizers = Some(vec![names::FINALIZER.into()]);
                self.perform(Effect::Workspace(write));
                self.perform(Effect::Create(run));
            }
            Effect::Create(mut run) => {
                run.metadata.creation_timestamp = Some(self.now.into());
                team.runs.insert(run.metadata.name.clone().unwrap(), run);
            }
            Effect::Launch(launch) if self.is_slow && launch.job.stage == Stage::Apply => {
                let name = launch.run.spec.placed(names::pod(&launch.job.run, Stage::Apply));
                team.pods.insert(name, Pod { own: Own::default(), node: None, state: PodState::Running });
            }
            Effect::Launch(launch) => {
                let (digest, lineage) = (Digest::of(&launch.job.run), Some("lineage".into()));
                let (text_digest, counts) = (digest.clone(), Counts { create: 1, ..Counts::default() });
                let has_changes = !self.is_in_step;
                let report = match self.trouble {
                    Some(reason) => Report { failure: Some(Why::new(reason, "It failed.")), ..Report::default() },
                    None => Report {
                        plan: Some(PlanSummary { digest, text_digest, has_changes, counts, changes: Vec::new() }),
                        state: Some(StateIdentity { backend: "s3".into(), location: Digest::of(&"app"), lineage }),
                        cost: Some(Cost { currency: "USD".into(), monthly: 1.0, change: 1.0 }),
                        outputs: Some(Outputs { written_to: vec![PUBLISHED.into()], ..Outputs::default() }),
                        dependencies: self.dependencies.clone().filter(|_| launch.job.stage == Stage::Plan),
                        ..Report::default()
                    },
                };
                team.endings.insert(names::pod(&launch.job.run, launch.job.stage), Ending::Reported(report.into()));
                self.jobs.push(launch.job);
            }
            Effect::Delete(Leftover::Run, name) => drop(team.runs.remove(&name)),
            other => panic!("no story needs {}", other.key()),
        }
    }
}

#[test]
fn under_a_provider_with_no_backend_each_workspace_gets_a_cli_workspace_of_its_own() {
    let keyed = json!({"type": "s3", "config": {"key": "{namespace}/{name}"}});
    let unlocked = json!({"allowUnlocked": true});
    for (backend, expected) in [(Value::Null, Some("team_app")), (unlocked, Some("team_app")), (keyed, None)] {
        let mut desk = Desk::default();
        let provider = object("cloud", json!({"namespaceSelector": {}, "backend": backend}));
        desk.world.providers.insert("cloud".into(), provider);
        desk.guardrail(json!({"allowedSources": [REPOSITORY]}));
        desk.workspace(json!({"providerRef": {"name": "cloud"}}));

        desk.after(0);

        assert_eq!(Vec::from_iter(desk.jobs.iter().map(|job| job.inputs.workspace.as_deref())), [expected; 2]);
    }
}

#[test]
fn a_credential_in_a_providers_own_fields_reaches_no_run() {
    let backend =
        json!({"type": "pg", "config": {"schema_name": "{namespace}_{name}", "conn_str": "postgres://a:canary@db"}});
    for (argument, mut spec) in [
        ("conn_str", json!({"backend": backend})),
        ("secret_key", json!({"providers": {"aws": {"secret_key": "canary"}}})),
    ] {
        let mut desk = Desk::default();
        spec["namespaceSelector"] = json!({});
        desk.world.providers.insert("cloud".into(), object("cloud", spec));
        desk.guardrail(json!({"allowedSources": [REPOSITORY]}));
        desk.workspace(json!({"providerRef": {"name": "cloud"}}));

        desk.after(0);

        let why = desk.app().status.clone().unwrap().why;
        assert_eq!((why.reason, desk.team().runs.len()), (Reason::ProviderDenied, 0), "{why}");
        assert_says(&why.message, &[argument, "secretRef"]);
        assert!(!why.message.contains("canary"));
    }
}

#[test]
fn a_credential_in_a_workspaces_backend_reaches_no_run() {
    let mut desk = Desk::default();
    desk.workspace(json!({"terraform": {"backend": {"config": {"conn_str": "postgres://a:canary@db"}}}}));

    desk.after(0);

    let why = desk.app().status.clone().unwrap().why;
    assert_eq!((why.reason, desk.team().runs.len()), (Reason::InvalidSpec, 0), "{why}");
    assert_says(&why.message, &["conn_str", "through env"]);
    assert!(!why.message.contains("canary"));
}

#[test]
fn an_exception_counts_only_where_its_labels_say() {
    let policy = |labels: Value, object: Value| Policy {
        labels: serde_json::from_value(labels).unwrap(),
        digest: Digest::of(&object),
        object,
    };
    let (api, named) = ("policies.kyverno.io/v1", json!({"kind": "ValidatingPolicy", "name": "rule"}));
    let rule = json!({"apiVersion": api, "kind": "ValidatingPolicy", "metadata": {"name": "rule"}, "spec": {}});
    let excuse = json!({"apiVersion": api, "kind": "PolicyException", "spec": {"policyRefs": [named]}});
    for (namespace, workspace, count) in [(TEAM, "app", 1), ("other", "app", 0), (TEAM, "other", 0)] {
        let mut desk = Desk::default();
        let labels = json!({names::NAMESPACE_LABEL: namespace, names::WORKSPACE_LABEL: workspace});
        desk.world.policies.insert("rule".into(), policy(json!({}), rule.clone()));
        desk.world.exception_namespaces.extend(["platform".to_owned()]);
        let platform = desk.world.namespaces.entry("platform".into()).or_default();
        platform.exceptions.insert("excuse".into(), policy(labels, excuse.clone()));
        desk.workspace(json!({"validation": {"policySelector": {}}}));

        desk.after(0);

        assert_eq!(desk.jobs[0].exceptions.len(), count, "{namespace}/{workspace}");
    }
}

#[test]
fn a_teardown_waits_while_the_code_that_was_applied_is_no_longer_allowed() {
    let mut desk = Desk::default();
    desk.workspace(json!({"source": {"targetRevision": "v1"}, "deletionPolicy": "Destroy"}));
    desk.after(0);

    desk.guardrail(json!({"allowedSources": [format!("{REPOSITORY}?ref=v2")]}));
    desk.app().spec.source.target_revision = "v2".into();
    desk.app().metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
    desk.after(1);

    let why = desk.app().status.clone().unwrap().why;
    assert_eq!((why.reason, desk.count(Purpose::Destroy)), (Reason::SourceDenied, 0), "{why}");
    assert_says(&why.message, &["an earlier Run"]);
    desk.guardrail(json!({"allowedSources": [format!("{REPOSITORY}?ref=v*")]}));
    desk.after(1);
    assert_eq!(desk.count(Purpose::Destroy), 1);
}

#[test]
fn targets_cannot_split_a_monthly_budget() {
    for (cost, is_refused) in [(json!({"maxMonthly": 500}), true), (json!({}), false)] {
        let mut desk = Desk::default();
        desk.guardrail(json!({"cost": cost}));
        desk.workspace(json!({}));
        desk.after(0);

        let target = json!({"kind": "Workspace", "name": "app", "uid": "app"});
        let spec = json!({"action": "Run", "by": "developer", "target": target, "options": {"targets": ["a.b"]}});
        desk.team().requests.insert("part".into(), object("part", spec));
        desk.after(1);

        let why = desk.team().requests["part"].status.clone().unwrap().why;
        assert_eq!(why.message.contains("limits its monthly cost"), is_refused, "{why}");
        assert_eq!(desk.jobs.iter().all(|job| job.options.targets.is_empty()), is_refused);
    }
}

#[test]
fn a_request_is_planned_for_members_on_its_branch_or_on_head() {
    for (revision, plans) in [("trunk", 1), ("refs/heads/trunk", 1), ("HEAD", 1), ("release", 0)] {
        let mut desk = Desk::with_pull_request(revision);
        desk.after(0);
        assert_eq!(desk.count(Purpose::Preview), plans, "{revision}");
    }
}

#[test]
fn a_preview_is_tried_again_after_a_pause_unless_its_own_code_failed() {
    for (reason, plans) in [(Reason::BackendUnreachable, 2), (Reason::PlanFailed, 1)] {
        let mut desk = Desk::with_pull_request("trunk");
        desk.trouble = Some(reason);
        desk.after(0);
        desk.trouble = None;

        desk.after(4);
        assert_eq!(desk.count(Purpose::Preview), 1, "{reason}");
        desk.after(2);
        desk.after(60);
        assert_eq!(desk.count(Purpose::Preview), plans, "{reason}");
    }
}

#[test]
fn drift_is_corrected_unasked_only_with_the_modules_and_providers_of_the_last_good_run() {
    let mut desk = Desk::default();
    desk.workspace(json!({}));
    desk.after(0);
    let check = |desk: &mut Desk, version: &str| {
        desk.dependencies = Some(Digest::of(&version));
        desk.after(100);
        (desk.why().reason, desk.applies())
    };
    // The first Run's runner did not say what it had resolved.
    assert_eq!(check(&mut desk, "5.0"), (Reason::Applied, 2));
    assert_eq!(check(&mut desk, "5.0"), (Reason::Applied, 3));

    assert_eq!(check(&mut desk, "5.1"), (Reason::ApprovalNeeded, 3));
    assert_says(&desk.why().message, &["correction of drift", "Pin each module's version"]);
    desk.approve();
    assert_eq!((desk.why().reason, desk.applies()), (Reason::Applied, 4));

    // A version that changes nothing is taken up.
    desk.is_in_step = true;
    assert_eq!(check(&mut desk, "5.2"), (Reason::Applied, 4));
    desk.is_in_step = false;
    assert_eq!(check(&mut desk, "5.2"), (Reason::Applied, 5));

    desk.dependencies = Some(Digest::of(&"5.3"));
    desk.app().spec.source.path = serde_json::from_value(json!("moved")).unwrap();
    desk.after(0);
    assert_eq!((desk.why().reason, desk.applies()), (Reason::Applied, 6));
}

#[test]
fn a_first_plan_that_creates_waits_if_it_takes_over_the_outputs_of_another_name() {
    for (publisher, reason, applies) in [("app", Reason::Applied, 1), ("old", Reason::ApprovalNeeded, 0)] {
        let mut desk = Desk::default();
        desk.published_by(publisher);
        desk.workspace(json!({"outputs": {"secretName": PUBLISHED}}));

        desk.after(0);

        assert_eq!((desk.why().reason, desk.applies()), (reason, applies));
        assert_eq!(desk.why().message.contains("Secret db over from Workspace old"), applies == 0);
    }
}

#[test]
fn under_a_provider_a_first_plan_waits_if_a_twin_has_gone_since_the_workspace_was_made() {
    let definition = json!(<Workspace as kube::CustomResourceExt>::crd());
    let unseen = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["default"];
    let unseen: WorkspaceStatus = serde_json::from_value(unseen.clone()).unwrap();
    for (size, is_pruned, applies) in [("small", true, 0), ("small", false, 1), ("large", true, 1)] {
        let sized = |size| json!({"providerRef": {"name": "cloud"}, "variables": [{"name": "size", "value": size}]});
        let mut desk = Desk::with_provider();
        desk.workspace(sized("small"));
        let mut old = desk.app().clone();
        (old.metadata.name, old.metadata.uid, old.spec.suspend) = (Some("old".into()), Some("old".into()), true);
        let mut applied = unseen.clone();
        (applied.observed_generation, applied.memory.applied_revision) = (1, Some(commit("a")));
        old.status = Some(applied);
        desk.team().workspaces.insert("old".into(), Box::new(old));
        desk.workspace(sized(size));
        (desk.app().spec.suspend, desk.app().status) = (true, Some(unseen.clone()));
        desk.after(0);

        desk.team().workspaces.retain(|name, _| !is_pruned || name == "app");
        desk.app().spec.suspend = false;
        desk.after(0);

        assert_eq!(desk.applies(), applies, "{size} {is_pruned}: {}", desk.why());
        assert_eq!(desk.why().message.contains("After a rename"), applies == 0);
    }
}

#[test]
fn a_state_of_anothers_lineage_at_another_address_needs_approval_until_it_is_applied_once() {
    let mut desk = Desk::default();
    desk.workspace(json!({}));
    desk.after(0);
    let mut first = desk.app().clone();
    first.status.as_mut().unwrap().memory.state.as_mut().unwrap().identity.location = Digest::of(&"alias");
    let mut desk = Desk { is_in_step: true, ..Desk::default() };
    desk.world.namespaces.entry("other".into()).or_default().workspaces.insert("first".into(), first.into());
    desk.workspace(json!({}));

    // Nobody has approved an empty plan, so it settles nothing.
    desk.after(1);
    desk.is_in_step = false;
    desk.after(100);
    assert_eq!((desk.why().reason, desk.applies()), (Reason::ApprovalNeeded, 0));
    assert_says(&desk.why().message, &["a Workspace in another namespace", "same lineage"]);

    desk.approve();
    desk.after(100);
    assert_eq!((desk.why().reason, desk.applies()), (Reason::Applied, 2));
}

#[test]
fn a_teardown_waits_while_the_same_module_waits_for_its_published_outputs() {
    for (path, reason) in [(None, Reason::StateShared), (Some("another"), Reason::ApprovalNeeded)] {
        let mut desk = Desk::default();
        desk.published_by("app");
        desk.workspace(json!({"outputs": {"secretName": PUBLISHED}, "deletionPolicy": "Destroy"}));
        desk.after(0);
        let mut spec = json!(desk.app().spec);
        json_patch::merge(&mut spec, &json!({"source": {"path": path}}));

        desk.team().workspaces.insert("new".into(), object("new", spec));
        desk.app().metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
        desk.after(1);

        assert_eq!(desk.why().reason, reason, "{}", desk.why());
    }
}

#[test]
fn an_apply_is_not_taken_for_lost_when_the_platforms_namespace_changes() {
    let mut desk = Desk { is_slow: true, ..Desk::with_provider() };
    desk.after(0);

    let pods = std::mem::take(&mut desk.team().pods);
    desk.world.platform_namespace = "moved".into();
    desk.after(60);
    assert_eq!((desk.why().reason, desk.team().runs.len()), (Reason::SettingDenied, 1));
    desk.app().metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
    desk.after(1);
    assert_says(&desk.why().message, &["namespace platform,", "Change it back"]);
    desk.app().metadata.deletion_timestamp = None;

    desk.team().pods = pods;
    desk.world.platform_namespace = "platform".into();
    desk.after(0);
    assert_eq!(desk.why().reason, Reason::Applying);
}

#[test]
fn no_run_leaves_an_unsaved_state_behind_in_the_platforms_old_namespace() {
    let mut desk = Desk { trouble: Some(Reason::StateNotSaved), ..Desk::with_provider() };
    desk.after(0);

    (desk.trouble, desk.world.platform_namespace) = (None, "moved".into());
    let target = json!({"kind": "Workspace", "name": "app", "uid": "app"});
    desk.team().requests.insert("run".into(), object("run", json!({"action": "Run", "by": "sre", "target": target})));
    desk.after(1);

    assert_eq!((desk.why().reason, desk.jobs.len()), (Reason::SettingDenied, 1));
}

#[test]
fn a_plan_that_waits_in_the_platforms_old_namespace_is_made_again() {
    let mut desk = Desk::with_provider();
    desk.app().spec.settings.auto_apply = Some(false);
    desk.after(0);

    desk.world.platform_namespace = "moved".into();
    desk.after(1);
    desk.approve();

    assert_eq!((desk.why().reason, desk.jobs.len(), desk.applies()), (Reason::Applied, 3, 1));
}
