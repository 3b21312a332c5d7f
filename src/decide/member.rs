//! One Workspace, with all that it inherits.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Serialize;
use serde_json::Value;

use super::amended::Amended;
use super::oversight::Oversight;
use super::policies::{Selected, Selections};
use super::{Pass, Remote, errands, memory};
use crate::api::*;
use crate::variables::{Declared, Merged};

/// What members have in common, so that it is worked out once for them all.
#[derive(Default)]
pub(super) struct Common<'a> {
    sets: Merged<'a>,
    policies: Selections<'a>,
}

pub(super) struct Member<'a> {
    pub workspace: &'a Workspace,
    pub name: &'a str,
    pub uid: &'a str,
    pub project: Option<&'a Project>,
    pub settings: Amended<'a, Settings>,
    pub declared: Declared<'a>,
    pub oversight: Oversight<'a>,
    pub policies: Result<Selected<'a>, Why>,
    pub source: SourceKey,
    pub remote: Remote,
    /// The labelled Secrets that may hold its Git credentials, with their versions.
    pub repository_secrets: &'a [(&'a str, &'a str)],
    pub repository_secrets_digest: &'a Digest,
    /// Those are the platform's, so that a team needs none for the platform's modules.
    pub borrows_git_credentials: bool,
    pub scope: Scope,
    /// Its Runs, oldest first.
    pub runs: Vec<&'a Run>,
    pub previews: Vec<&'a Run>,
    /// The one under way.
    pub run: Option<&'a Run>,
    /// Its stored memory, brought up to date with that Run's stored status.
    pub memory: Amended<'a, Memory>,
    destroys_when_deleted: bool,
}

impl<'a> Member<'a> {
    pub fn new(
        pass: &'a Pass<'a>,
        name: &'a str,
        workspace: &'a Workspace,
        runs: Vec<&'a Run>,
        common: &mut Common<'a>,
    ) -> Self {
        let (snapshot, spec) = (pass.snapshot, &workspace.spec);
        let project =
            spec.project_ref.as_ref().and_then(|reference| snapshot.projects.get(&*reference.name)).map(Box::as_ref);
        let mut settings = match project.map(|it| &it.spec.defaults).filter(|defaults| !is_default(*defaults)) {
            Some(defaults) => Amended::Own(Box::new(spec.settings.inherit(defaults))),
            None => Amended::Stored(&spec.settings),
        };
        let find_set = |name: &str| snapshot.variable_sets.get(name).map(|set| &set.spec);
        let source_secret = spec.source.secret_ref.as_ref().map(|reference| reference.name.to_string());
        let clean = |paths: &[RepoPath]| paths.iter().map(RepoPath::clean).collect();
        let (previews, runs): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.spec.purpose == Purpose::Preview);
        let (memory, run) = memory::recall(pass, workspace, &settings, &runs);
        let mut declared = common.sets.inherit(project.map(|project| &project.spec), spec, find_set);
        let oversight = Oversight::impose(pass, workspace, &mut settings, &mut declared, &memory);
        let borrows_git_credentials = oversight.provider.is_some() && source_secret.is_none();
        let (home, repository_secrets) = match borrows_git_credentials {
            true => (&*pass.world.platform_namespace, &pass.platform_repository_secrets),
            false => (pass.namespace, &pass.repository_secrets),
        };
        let mut member = Self {
            workspace,
            name,
            uid: workspace.metadata.uid.as_deref().unwrap_or_default(),
            project,
            declared,
            policies: common.policies.select(pass, workspace, project, &oversight.rails),
            oversight,
            repository_secrets: &repository_secrets.all,
            repository_secrets_digest: &repository_secrets.digest,
            borrows_git_credentials,
            previews,
            source: SourceKey::of(&spec.source),
            remote: Remote {
                url: spec.source.locate().0.into(),
                namespace: (!repository_secrets.all.is_empty() || source_secret.is_some()).then(|| home.to_owned()),
                source_secret,
            },
            scope: Scope {
                path: spec.source.path.clean(),
                tfvars_path: settings.terraform.tfvars_path.as_ref().map(RepoPath::clean),
                extra_paths: clean(&spec.source.extra_paths),
                ignore_paths: clean(&spec.source.ignore_paths),
            },
            settings,
            runs,
            run,
            memory,
            // No pod can start in a namespace that is being deleted.
            destroys_when_deleted: spec.deletion_policy == DeletionPolicy::Destroy && !pass.terminating,
        };
        errands::take(pass, &mut member);
        member.oversight.denial = member.oversight.denial.take().or_else(|| member.check_earlier_code(pass).err());
        member
    }

    /// A repair runs the last Run's code, and a teardown the last that was applied. The platform must still allow that.
    fn check_earlier_code(&self, pass: &Pass) -> Result<(), Why> {
        let is_repair = self.errand().is_some_and(Purpose::is_repair);
        // With another Provider or platform namespace, a Run would also start on a volume without the unsaved state.
        let last = self.runs.last().filter(|_| is_repair || self.memory.unsaved_state);
        if last.is_some_and(|last| last.spec.provider != self.oversight.site(pass)) {
            let message = "Its state needs a repair with the last Run's Provider, and that or the chart's \
                           platformNamespace has changed. Change it back.";
            return Err(Why::new(Reason::SettingDenied, message));
        }
        let commit = self
            .is_tearing_down()
            .then(|| self.last_applied())
            .flatten()
            .filter(|_| self.workspace.spec.source.is_git());
        let is_it = |run: &&&Run| {
            is_repair || (Some(&run.spec.fingerprint.commit) == commit && run.spec.purpose != Purpose::Destroy)
        };
        let Some(earlier) = self.runs.iter().rfind(is_it).map(|run| &run.spec) else { return Ok(()) };
        let advice = match self.is_deleting() {
            true => "ask the platform team to allow it until the teardown has ended",
            false => "run an allowed revision first",
        };
        let checked = self.oversight.rails.check_source(&earlier.inputs.repo_url, &earlier.inputs.revision);
        checked.map_err(|why| Why::new(why.reason, format!("{why} That is what an earlier Run used, so {advice}.")))
    }

    /// Whether its infrastructure is to be destroyed. A Workspace that never claimed a state has none.
    pub fn is_tearing_down(&self) -> bool {
        if !self.is_deleting() {
            return self.errand() == Some(Purpose::Destroy);
        }
        self.destroys_when_deleted && self.memory.state.is_some() && self.memory.teardown != Some(Teardown::Done)
    }

    /// Whether it is being deleted, with nothing left to do first.
    pub fn is_leaving(&self) -> bool {
        self.is_deleting() && !self.is_tearing_down()
    }

    pub fn errand(&self) -> Option<Purpose> {
        self.memory.errand.as_ref().map(|errand| errand.purpose)
    }

    /// The commit whose code knows all that the state may hold. The newest may have dropped the module altogether.
    pub fn last_applied(&self) -> Option<&Commit> {
        let applied = |run: &&&Run| run.status.as_ref().is_some_and(|status| status.record.apply_started_at.is_some());
        let failed_apply = self.runs.iter().rfind(applied).filter(|_| self.memory.completed.is_none());
        // After nothing but empty partial plans, code that has been seen to plan is the best there is.
        let planned = |run: &&&Run| run.status.as_ref().is_some_and(|status| status.record.plan.is_some());
        failed_apply
            .map(|run| &run.spec.fingerprint.commit)
            .or(self.memory.applied_revision.as_ref())
            .or_else(|| self.runs.iter().rfind(planned).or(self.runs.last()).map(|run| &run.spec.fingerprint.commit))
    }

    pub fn stem(&self) -> String {
        names::stem(self.name, self.uid)
    }

    pub fn project_name(&self) -> Option<&'a str> {
        self.workspace.spec.project_ref.as_ref().map(|reference| &*reference.name)
    }

    pub fn is_deleting(&self) -> bool {
        self.workspace.metadata.deletion_timestamp.is_some()
    }

    pub fn is_applying(&self) -> bool {
        self.run.is_some_and(|run| run.phase() == RunPhase::Applying)
    }

    /// The settings for its next Run's pods.
    pub fn pods(&self) -> Pods {
        let mut pods = self.settings.pods.clone();
        // Another class or size means another volume, and the only copy of the state is on this one.
        if let Some(last) = self.runs.last().filter(|_| self.memory.unsaved_state) {
            pods.storage_class_name.clone_from(&last.spec.pods.storage_class_name);
            pods.pvc_size.clone_from(&last.spec.pods.pvc_size);
        }
        pods
    }

    pub fn poll_interval(&self) -> SignedDuration {
        self.workspace.spec.source.poll_interval.map_or(SignedDuration::from_secs(30), Period::get)
    }

    /// The objects that its outputs are published to.
    pub fn published(&self) -> impl Iterator<Item = (OriginKind, &'a str)> {
        self.workspace.spec.outputs.objects()
    }

    /// The digest of all that can change a plan, apart from the commit and other Workspaces' outputs. Where a pod runs
    /// and how large it is cannot, so resizing a fleet replans nothing. Who it runs as can.
    pub fn configuration(&self, pass: &Pass) -> Result<Digest, Why> {
        #[derive(Serialize)]
        struct Configuration<'a> {
            repository: &'a str,
            scope: &'a Scope,
            terraform: &'a Terraform,
            declared: Option<&'a Declared<'a>>,
            versions: Vec<&'a str>,
            publish: &'a Publication,
            accounts: [Option<&'a Name>; 2],
            image: &'a Option<String>,
            volumes: (&'a Option<Vec<Volume>>, &'a Option<Vec<VolumeMount>>),
            #[serde(skip_serializing_if = "Option::is_none")]
            package: Option<(&'a Package, Option<&'a str>)>,
            #[serde(skip_serializing_if = "Option::is_none")]
            provider: Option<(&'a str, &'a BTreeMap<String, Value>, &'a [FixedEnv])>,
        }

        if let Some(cause) = pass.snapshot.unreadable.get(self.name) {
            let message = format!("The operator cannot read its spec: {cause}. Correct it, or upgrade the operator.");
            return Err(Why::new(Reason::InvalidSpec, message));
        }
        self.oversight.denial.clone().map_or(Ok(()), Err)?;
        self.check()?;
        let mut versions = Vec::new();
        for (variable, link) in self.declared.links().filter(|(_, link)| link.kind != OriginKind::Output) {
            let missing = || {
                let (kind, name) = (link.kind, link.name);
                let message =
                    format!("{kind:?} {name} does not exist, and {variable} takes its value from it. Create it.");
                Why::new(Reason::ReferenceMissing, message)
            };
            versions.push(pass.snapshot.object(link.kind, link.name).ok_or_else(missing)?.version.as_str());
        }
        let (pods, source) = (&self.settings.pods, &self.workspace.spec.source);
        let mut configuration = Configuration {
            repository: &self.source.repository,
            scope: &self.scope,
            terraform: &self.settings.terraform,
            declared: None,
            versions,
            publish: &self.workspace.spec.outputs,
            accounts: [Stage::Plan, Stage::Apply].map(|stage| pods.account(stage)),
            image: &pods.image,
            volumes: (&pods.volumes, &pods.volume_mounts),
            package: Some((&source.package, self.package_version(pass)?)).filter(|_| !source.is_git()),
            provider: self.oversight.provider.map(|it| (it.name, &it.spec.providers, self.oversight.env())),
        };
        // Otherwise each decision would hash a large set once for every member that uses it.
        let short = self.declared.abridged().map(|declared| Digest::of(&(&configuration, declared)));
        configuration.declared = Some(&self.declared);
        Ok(pass.digest(short, || Digest::of(&configuration)))
    }

    /// The version of the ConfigMap that holds its code, if one does.
    pub fn package_version<'p>(&self, pass: &Pass<'p>) -> Result<Option<&'p str>, Why> {
        let Some(files) = &self.workspace.spec.source.package.config_map else { return Ok(None) };
        let home = pass.world.namespaces.get(files.namespace.as_deref().unwrap_or(pass.namespace));
        let found = home.and_then(|home| home.config_maps.get(&*files.name)).ok_or_else(|| {
            let message =
                format!("ConfigMap {}, which source.configMap names, does not exist. Create it.", files.path());
            Why::new(Reason::ReferenceMissing, message)
        })?;
        Ok(Some(&found.version))
    }

    /// What admission cannot check, because it depends on the Project or on other objects.
    fn check(&self) -> Result<(), Why> {
        let invalid = |message: String| Err(Why::new(Reason::InvalidSpec, message));
        if self.settings.terraform.version.is_none() {
            return invalid(
                "No engine version is set. Set terraform.version here or in the Project's defaults.".into(),
            );
        }
        if let Some(set) = self.declared.missing_set {
            return Err(super::variable_set::missing(set));
        }
        let mut config = self.settings.terraform.backend.iter().flat_map(|backend| &backend.config);
        if let Some(argument) = config.find_map(|(name, value)| credential_in(name, value)) {
            return invalid(format!(
                "terraform.backend.config has a credential in {argument}, which whoever reads a Run would see. Give it \
                 through env, from a Secret."
            ));
        }
        let volumes = self.settings.pods.volumes.as_deref().unwrap_or_default();
        if let Some(own) = volumes.iter().flat_map(Volume::objects).find(|name| name.ends_with(names::OWN_SUFFIX)) {
            return invalid(format!(
                "{own} is one of Stepwell's own objects, and cannot be mounted. Remove that volume."
            ));
        }
        let mut mounts = self.settings.pods.volume_mounts.iter().flatten();
        match mounts.find(|mount| volumes.iter().all(|volume| volume.name != mount.name)) {
            Some(mount) => {
                invalid(format!("volumeMounts names {}, which is not in volumes. Add it there.", mount.name))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::super::course::Case;
    use super::super::fleet::Fleet;
    use super::super::{Object, Policy, Role, World, goal};
    use super::*;

    /// The digests of two members that share a large set, and what the decision hands on to the next.
    fn configurations(world: &mut World, shared: &str, own: &str) -> Vec<Digest> {
        let variables: Vec<_> = (0..20).map(|it| json!({"name": format!("v{it}"), "value": shared})).collect();
        let workspace = |own: &str| {
            json!({"metadata": {}, "spec": {
                "source": {"repoURL": "https://example.com/infra", "targetRevision": "main"},
                "terraform": {"version": "1.11.5"},
                "variableSetRef": [{"name": "all"}],
                "variables": [{"name": "v7", "value": own}],
            }})
        };
        let snapshot = world.namespaces.entry("shop".into()).or_default();
        snapshot.variable_sets =
            from_value(json!({"all": {"metadata": {}, "spec": {"variables": variables}}})).unwrap();
        snapshot.workspaces = from_value(json!({"a": workspace("a"), "b": workspace(own)})).unwrap();
        let pass = Pass::new(world, "shop", jiff::Timestamp::UNIX_EPOCH).unwrap();
        let digests = Fleet::gather(&pass).members.iter().map(|it| it.configuration(&pass).unwrap()).collect();
        let known = pass.decided.take().digests;
        assert_eq!(known.len(), 2);
        world.namespaces.get_mut("shop").unwrap().digests = known;
        digests
    }

    /// Of a member with many Git credentials and policies, of which one each has the version given.
    fn circumstances(world: &mut World, credential: &str, policy: &str) -> Digest {
        let source = json!({"repoURL": "https://example.com/infra", "targetRevision": "main"});
        let workspace = json!({"metadata": {}, "spec": {"source": source, "validation": {"policySelector": {}}}});
        let snapshot = world.namespaces.entry("shop".into()).or_default();
        snapshot.workspaces = from_value(json!({"a": workspace})).unwrap();
        for index in 0..10 {
            let [version, policy] = if index == 7 { [credential, policy] } else { [""; 2] };
            let secret = Object { version: version.into(), role: Role::RepositoryCredential };
            snapshot.secrets.insert(index.to_string(), secret);
            let policy = Policy { labels: Labels::new(), digest: Digest::of(&policy), object: Value::Null };
            snapshot.policies.insert(index.to_string(), policy);
        }
        let pass = Pass::new(world, "shop", jiff::Timestamp::UNIX_EPOCH).unwrap();
        let digest = {
            let fleet = Fleet::gather(&pass);
            let standings = goal::of_all(&pass, &fleet);
            Case::new(&pass, &fleet, &standings, &[], 0).circumstances()
        };
        let known = pass.decided.take().digests;
        assert_eq!(known.len(), 1);
        world.namespaces.get_mut("shop").unwrap().digests = known;
        digest
    }

    #[test]
    fn one_mended_credential_or_policy_among_many_is_a_new_circumstance() {
        let (mut world, mut seen) = (World::default(), std::collections::HashSet::new());
        for (credential, policy) in [("1", "1"), ("1", "1"), ("2", "1"), ("2", "2")] {
            let digest = circumstances(&mut world, credential, policy);
            assert_eq!(digest, circumstances(&mut World::default(), credential, policy));
            seen.insert(digest);
        }
        assert_eq!(seen.len(), 3);
    }

    #[test]
    fn the_digests_that_a_decision_hands_on_change_no_answer() {
        let (mut world, mut seen) = (World::default(), std::collections::HashSet::new());
        for (shared, own) in [("one", "b"), ("one", "b"), ("two", "b"), ("two", "c")] {
            let digests = configurations(&mut world, shared, own);
            assert_eq!(digests, configurations(&mut World::default(), shared, own));
            seen.extend(digests);
        }
        assert_eq!(seen.len(), 5);
    }
}
