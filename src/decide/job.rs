//! What one stage's runner is told. Credentials and rules are not frozen in the Run, so each pod gets today's.

use kube::ResourceExt;

use super::Launch;
use super::course::Case;
use crate::api::*;
use crate::report::{Job, Platform, mounts_of};

pub(super) fn launch(case: &Case, run: &Run, stage: Stage, accessible: bool) -> Launch {
    let Case { pass, fleet, member, .. } = *case;
    let (spec, planning) = (&run.spec, stage == Stage::Plan);
    let (checks_out, is_preview) = (planning || spec.purpose.is_repair(), spec.purpose == Purpose::Preview);
    let origins = spec.inputs.variables.iter().chain(&spec.inputs.env).filter_map(|input| input.from.as_ref());
    let upstreams = origins.filter(|it| it.kind == OriginKind::Output).filter_map(|origin| fleet.find(&origin.name));
    let upstreams = upstreams.map(|up| &fleet.members[up]).map(|up| (up.name.to_owned(), names::own(&up.stem())));
    let [policies, exceptions] = case.policies().ok().filter(|_| planning).unwrap_or_default().objects();
    let platform_namespace = &pass.world.platform_namespace;
    let repository_secrets = member.repository_secrets.iter().filter(|_| checks_out).map(|(name, _)| {
        if member.borrows_git_credentials { format!("{platform_namespace}/{name}") } else { (*name).to_owned() }
    });
    let outputs_secret = names::own(&member.stem());
    let exposed_secret = (spec.provider.as_ref())
        .map(|_| format!("{platform_namespace}/{}", names::in_platform(&outputs_secret, pass.namespace)));
    let prepared = accessible
        && !is_preview
        && spec.provider.is_none()
        && member.memory.failure.is_none()
        && pass.snapshot.secrets.contains_key(&outputs_secret);
    let job = Job {
        namespace: pass.namespace.to_owned(),
        run: run.name_any(),
        stage,
        purpose: spec.purpose,
        options: spec.options.clone(),
        timeout_seconds: spec.pods.timeout_seconds(stage),
        commit: spec.fingerprint.commit.clone(),
        inputs: spec.inputs.clone(),
        own_variables: member.workspace.spec.own.variables.iter().map(|variable| variable.name.clone()).collect(),
        plan_digest: run.status.as_ref().and_then(|status| status.record.plan.as_ref()).map(|plan| plan.digest.clone()),
        source_secret: member.remote.source_secret.clone().filter(|_| checks_out),
        repository_secrets: repository_secrets.collect(),
        outputs_secret,
        upstream_secrets: upstreams.collect(),
        // An empty Secret would let an application start without its values, so none is made while a first plan waits.
        publish: !is_preview && (!checks_out || (planning && member.memory.applied_revision.is_some())),
        check_only: spec.check_only,
        has_state: member.memory.state.is_some(),
        policies,
        exceptions,
        platform: Platform::default(),
        provided: member.oversight.provided(pass, stage),
        rules: member.oversight.rails.rules(stage, platform_namespace),
        exposed_secret,
        mounts: mounts_of(&spec.pods),
    };
    Launch { run: run.clone(), job, prepared }
}
