//! The account that a runner reports as. It is apart from the pod's own identity, and reaches named objects only.

use std::collections::BTreeSet;

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde_json::json;

use super::{Objects, typed};
use crate::api::{ConfigMapSource, OriginKind, names};
use crate::report::GRACE_SECONDS;

/// How long a pod may wait to start and still find its token good.
const START_SECONDS: u64 = 86_400;

impl Objects<'_> {
    /// A role is replaced for each pod, so pods that can overlap have accounts of their own. So have a Provider's two
    /// stages: a plan's token is good for a moment longer, and must never reach the credentials for applies.
    pub fn account(&self) -> ServiceAccount {
        let lane = match (self.is_preview(), &self.run.spec.provider) {
            (true, _) => "-preview".into(),
            (false, Some(_)) => format!("-{}", self.job.stage),
            (false, None) => String::new(),
        };
        let metadata = self.beside_pod(self.of_workspace(names::own(&format!("{}{lane}", self.stem()))));
        ServiceAccount { metadata, automount_service_account_token: Some(false), ..ServiceAccount::default() }
    }

    /// What the account may do in the team's namespace, and in the platform's if it needs anything there.
    ///
    /// Never `create`: with that on Secrets, even by name, a runner could mint any account's token.
    pub fn grants(&self) -> Vec<(Role, RoleBinding)> {
        let (job, record) = (self.job, self.record_name());
        let origins = || job.inputs.variables.iter().chain(&job.inputs.env).filter_map(|input| input.from.as_ref());
        let read = |kind| origins().filter(move |origin| origin.kind == kind).map(|origin| origin.name.as_str());
        let published =
            |kind| job.inputs.publish.objects().filter(move |it| job.publish && it.0 == kind).map(|it| it.1);
        let pricing = job.rules.pricing.iter().flat_map(|pricing| &pricing.secret);
        let credentials =
            job.source_secret.iter().chain(&job.repository_secrets).chain(&job.provided.secret).chain(pricing);
        let secrets =
            read(OriginKind::Secret).chain(credentials.chain(job.upstream_secrets.values()).map(String::as_str));
        let code = job.inputs.package.config_map.as_ref().map(ConfigMapSource::path);
        let exposed = job.exposed_secret.as_deref();
        let kept = [&*job.outputs_secret].into_iter().chain(exposed).filter(|_| !self.is_preview());
        let grants: [(&str, &[&str], BTreeSet<&str>); 4] = [
            ("secrets", &["get"], secrets.chain(exposed).collect()),
            ("configmaps", &["get"], read(OriginKind::ConfigMap).chain(code.as_deref()).collect()),
            ("secrets", &["get", "patch"], published(OriginKind::Secret).chain(kept).collect()),
            ("configmaps", &["get", "patch"], published(OriginKind::ConfigMap).chain([&*record]).collect()),
        ];

        let account = self.account().metadata;
        let name = account.name.clone().unwrap_or_default();
        // A team can get a token for an account in its namespace, so that one never shares a role with a Provider's.
        let of_platform = match self.run.spec.provider {
            Some(_) => account.clone(),
            None => self.in_platform(self.of_workspace(name.replace(names::OWN_SUFFIX, "-team"))),
        };
        let mut all = Vec::new();
        let is_one = self.run.spec.provider.is_some() && self.platform_namespace == job.namespace;
        for (metadata, is_platform) in [(self.of_workspace(name.clone()), false), (of_platform, true)] {
            let here = |name: &&str| match name.split_once('/') {
                Some((namespace, name)) => {
                    (is_platform && namespace == self.platform_namespace).then(|| name.to_owned())
                }
                None => (is_platform == is_one).then(|| (*name).to_owned()),
            };
            // A rule with no names would grant every object of its kind.
            let rules: Vec<_> = (grants.iter().map(|(kind, verbs, names)| (kind, verbs, names.iter().filter_map(here).collect::<Vec<_>>())))
                .filter(|(.., names)| !names.is_empty())
                .map(|(kind, verbs, names)| json!({"apiGroups": [""], "resources": [kind], "verbs": verbs, "resourceNames": names}))
                .collect();
            // An empty role takes back what a Provider's earlier settings granted.
            if !rules.is_empty() || (is_platform && self.run.spec.provider.is_some()) {
                let binding = json!({
                    "metadata": metadata,
                    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": metadata.name},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": account.namespace}],
                });
                all.push((typed(json!({"metadata": metadata, "rules": rules})), typed(binding)));
            }
        }
        all
    }

    /// Deleting the job's Secret revokes the token.
    pub fn token_request(&self, secret_uid: &str) -> TokenRequest {
        typed(json!({"spec": {
            "audiences": [],
            "expirationSeconds": START_SECONDS + self.job.timeout_seconds + GRACE_SECONDS,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": self.job_metadata().name, "uid": secret_uid},
        }}))
    }
}
