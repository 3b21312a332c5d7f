//! Which Provider a member runs with, and what its team may still choose.

use serde_json::Value;

use super::Pass;
use super::guardrails::Rails;
use crate::api::*;
use crate::variables::Declared;

#[derive(Clone, Copy)]
pub(super) struct Lent<'a> {
    pub name: &'a str,
    pub spec: &'a ProviderSpec,
}

/// What patterns see as the revision of a pull request. No `targetRevision` can hold a tilde.
pub(super) const PULL_REQUESTS: &str = "~pull-requests";

fn denied(message: String) -> Why {
    Why::new(Reason::ProviderDenied, message)
}

/// The name of the Provider that a member is to run with. Once it has a state, that never changes: the state is in that
/// Provider's backend, and a teardown runs a commit that was allowed only under that Provider's rules.
pub(super) fn choose(
    pass: &Pass,
    settings: &Settings,
    declared: &Declared,
    memory: &Memory,
) -> Result<Option<String>, Why> {
    let named = settings.provider_ref.as_ref().map(|reference| reference.name.to_string());
    if memory.state.is_some() || memory.unsaved_state {
        let Some(named) = named.filter(|named| Some(named) != memory.provider.as_ref()) else {
            return Ok(memory.provider.clone());
        };
        let so_far = memory.provider.as_ref().map_or("without a Provider".into(), |it| format!("with Provider {it}"));
        return Err(denied(format!(
            "It has a state that was made {so_far}, so it cannot move to Provider {named}. Undo that, or have the state \
             moved, then delete the Workspace and create it again."
        )));
    }
    if named.is_some() {
        return Ok(named);
    }
    // One that it has begun with and that is gone for now blocks it. Otherwise it would run alone, and for good.
    if let Some((name, Err(why))) = memory.provider.as_ref().map(|name| (name, Lent::find(pass, name))) {
        let message = format!(
            "It began with Provider {name}, which no longer serves it. Name another in providerRef, or delete the \
             Workspace and create it again."
        );
        return Err(Why::new(why.reason, message));
    }
    let serves = |name: &String, spec: &ProviderSpec| {
        spec.default
            && (memory.runs == 0 || memory.provider.as_ref() == Some(name))
            && spec.namespace_selector.matches(pass.labels)
            && own_identity(settings, declared, spec).is_none()
    };
    match pass
        .world
        .providers
        .iter()
        .filter(|(name, it)| serves(name, &it.spec))
        .map(|(name, _)| name)
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(None),
        [name] => Ok(Some(name.clone())),
        ref several => Err(denied(format!("Providers {} are all default here. Set providerRef.", some_of(several)))),
    }
}

/// What a team sets that says who it runs as, or where its state is.
fn own_identity(settings: &Settings, declared: &Declared, provider: &ProviderSpec) -> Option<String> {
    let is_allowed = |name: &str| name.starts_with("TF_VAR_") || provider.allowed_env.iter().any(|it| it == name);
    let has_account = [Stage::Plan, Stage::Apply].into_iter().any(|stage| settings.pods.account(stage).is_some());
    let env = declared.env.names().find(|name| !is_allowed(name)).map(|name| format!("{name} in env"));
    env.or(has_account.then(|| "serviceAccountName".into())).or(settings
        .terraform
        .backend
        .as_ref()
        .map(|_| "terraform.backend".into()))
}

impl<'a> Lent<'a> {
    pub fn find(pass: &Pass<'a>, name: &str) -> Result<Self, Why> {
        let Some((name, provider)) = pass.world.providers.get_key_value(name) else {
            let message = format!("Provider {name} does not exist. Correct providerRef, or ask the platform team.");
            return Err(Why::new(Reason::ProviderMissing, message));
        };
        match provider.spec.namespace_selector.matches(pass.labels) {
            true => Ok(Self { name, spec: &provider.spec }),
            false => Err(denied(format!("Provider {name} does not serve namespace {}.", pass.namespace))),
        }
    }

    /// Refuses the team's settings that could reach the credentials or another's state, and puts the Provider's in.
    pub fn impose(self, pass: &Pass, workspace: &str, settings: &mut Settings, declared: &Declared) -> Result<(), Why> {
        self.check_secrecy()?;
        let theirs = &settings.pods;
        let timed =
            |stage: &StageSettings| StageSettings { timeout_seconds: stage.timeout_seconds, ..Default::default() };
        // Listed by what is harmless, so that a field which is added later is refused.
        let harmless = Pods { plan: timed(&theirs.plan), apply: timed(&theirs.apply), ..Pods::default() };
        let refused = own_identity(settings, declared, self.spec)
            .or(settings.terraform.workspace.as_ref().map(|_| "terraform.workspace".into()))
            .or_else(|| (*theirs != harmless).then(|| differences(theirs, &harmless)));
        if let Some(setting) = refused {
            let message = format!(
                "With Provider {}, a team cannot set {setting}. Remove that here, in the Project and in VariableSets.",
                self.name
            );
            return Err(Why::new(Reason::SettingDenied, message));
        }
        settings.pods = self.spec.pods.inherit(&harmless);
        // A module's own backend is one for all teams, so only the CLI's workspace can keep their states apart.
        let lent = self.spec.backend.as_ref().filter(|it| it.kind.is_some() || !it.config.is_empty());
        settings.terraform.workspace = lent.is_none().then(|| format!("{}_{workspace}", pass.namespace));
        settings.terraform.backend = match lent {
            Some(backend) => Some(self.backend_of(backend, pass.namespace, workspace)?),
            None => self.spec.backend.clone(),
        };
        Ok(())
    }

    /// Its backend and its provider blocks are frozen into each Run, which the team can read.
    fn check_secrecy(self) -> Result<(), Why> {
        let mut given = self.spec.backend.iter().flat_map(|backend| &backend.config).chain(&self.spec.providers);
        let Some(argument) = given.find_map(|(name, value)| credential_in(name, value)) else { return Ok(()) };
        Err(denied(format!(
            "Provider {} has a credential in {argument}, where teams could read it. The platform team must move it to \
             the Secret in secretRef, as an environment variable.",
            self.name
        )))
    }

    fn backend_of(self, backend: &Backend, namespace: &str, workspace: &str) -> Result<Backend, Why> {
        // Namespaces hold none of these three, so no two Workspaces get one key. With a dash, a-b/c would be a/b-c.
        let is_key = |text: &str| {
            let rest = text.split_once("{namespace}").map_or("", |(_, rest)| rest);
            rest.starts_with(['/', '_', '.']) && rest.contains("{name}")
        };
        if !backend.config.values().filter_map(Value::as_str).any(is_key) {
            return Err(denied(format!(
                "The backend of Provider {} would not keep states apart. The platform team must put \
                 {{namespace}}/{{name}} in one of its values, with /, _ or . between them.",
                self.name
            )));
        }
        let mut backend = backend.clone();
        for value in backend.config.values_mut() {
            if let Value::String(text) = value {
                *text = text.replace("{namespace}", namespace).replace("{name}", workspace);
            }
        }
        Ok(backend)
    }

    /// Module code runs with the credentials, so it must be code that the platform vouches for.
    pub fn check_source(self, rails: &Rails, source: &Source, revision: &str) -> Result<(), Why> {
        let (name, (address, _)) = (self.name, source.locate());
        let patterns = rails.covering(&address, revision);
        if patterns.is_empty() {
            return Err(denied(format!(
                "Provider {name} runs only code that a Guardrail's allowedSources lists, and none lists {address} here."
            )));
        }
        if source.package.config_map.as_ref().is_some_and(|files| files.namespace.is_none()) {
            let message =
                format!("Provider {name} runs no ConfigMap that the team can write. Use one of the platform's.");
            return Err(Why::new(Reason::SourceDenied, message));
        }
        // Forges serve the commits of forks and pull requests under the repository's own URL.
        let is_branch_or_tag = Commit::parse(revision).is_none()
            && revision != PULL_REQUESTS
            && revision.strip_prefix("refs/").is_none_or(|it| it.starts_with("heads/") || it.starts_with("tags/"));
        // A wildcard that was meant for tags would take those too.
        let names_it = |pattern: &&Pattern| {
            pattern.0.split_once("?ref=").is_some_and(|(_, named)| named == revision || named.starts_with("refs/"))
        };
        if source.is_git() && !is_branch_or_tag && !patterns.iter().any(names_it) {
            let message = format!(
                "Anyone may have written {revision}, so Provider {name} does not run it. Name a branch or a tag, or ask \
                 the platform team to allow it with ?ref={revision}."
            );
            return Err(Why::new(Reason::SourceDenied, message));
        }
        Ok(())
    }
}

fn differences(one: &Pods, other: &Pods) -> String {
    let (one, other) = (serde_json::json!(one), serde_json::json!(other));
    // Of a stage's settings, only these are left to differ.
    let name = |field: &String| {
        if field == "plan" || field == "apply" { format!("{field}.annotations") } else { field.clone() }
    };
    some_of(one.as_object().into_iter().flatten().filter(|(field, value)| other[field] != **value).map(|it| name(it.0)))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::super::guardrails::Rail;
    use super::*;

    fn runs(allowed: &str, revision: &str) -> bool {
        let guardrail =
            json!({"namespaceSelector": {}, "allowedSources": [format!("https://example.com/db?ref={allowed}")]});
        let (guardrail, provider) =
            (from_value(guardrail).unwrap(), from_value(json!({"namespaceSelector": {}})).unwrap());
        let rails = [Rail { name: "strict", spec: &guardrail, digest: Digest::default() }];
        let source = Source { repo_url: "https://example.com/db".into(), ..Source::default() };
        let rails = Rails::select(&rails, &Labels::new(), None);
        Lent { name: "aws", spec: &provider }.check_source(&rails, &source, revision).is_ok()
    }

    #[test]
    fn what_a_stranger_may_have_written_runs_only_under_a_pattern_that_names_it() {
        for revision in ["0123456789abcdef0123456789abcdef01234567", "refs/pull/7/head", PULL_REQUESTS] {
            assert!(runs(revision, revision) && !runs("*", revision), "{revision}");
        }
        assert!(runs("*", "main") && runs("refs/changes/*", "refs/changes/7"));
    }
}
