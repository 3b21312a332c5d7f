//! Whether a plan needs approval, whose counts, and whether it has enough.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::claims::Claims;
use super::course::Case;
use super::{errands, holds, request, succession};
use crate::api::*;

/// Stored times lose their fraction of a second, so this is at least five.
const QUIET: SignedDuration = SignedDuration::from_secs(6);

/// A step's or a Guardrail's demand. Each must be met by people that it counts.
struct Quorum<'a> {
    whose: String,
    needed: usize,
    approvers: &'a Approvers,
}

fn quorums<'a>(case: &Case<'a>) -> Vec<Quorum<'a>> {
    let quorum = |kind, name: &str, needed: Option<i32>, approvers| {
        Some(Quorum { needed: usize::try_from(needed?).ok()?, whose: format!("{kind} {name}"), approvers })
    };
    let of_step = case.step().and_then(|(_, it)| quorum("step", &it.spec.name, it.spec.approvals, &it.spec.approvers));
    let rails = case.member.oversight.rails.iter();
    let of_rails = rails.filter_map(|it| quorum("Guardrail", it.name, it.spec.approvals, &it.spec.approvers));
    of_step.into_iter().chain(of_rails).collect()
}

impl Quorum<'_> {
    /// Why an approval does not count here, if it does not.
    fn discounts(&self, namespace: &str, signature: &Signature) -> Option<String> {
        let (by, whose, Approvers { groups, service_accounts }) = (&signature.by, &self.whose, self.approvers);
        match by.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':')) {
            Some(account) => {
                let names_it = |it: &String| it.split_once('/').unwrap_or((namespace, it)) == account;
                let message = format!("{by} is a service account that {whose} does not name in approvers.");
                (!service_accounts.iter().any(names_it)).then_some(message)
            }
            None if groups.is_empty() || signature.groups.iter().any(|group| groups.contains(group)) => None,
            None => Some(format!("{by} is in none of the groups that approve {whose}: {}.", some_of(groups))),
        }
    }

    fn given(&self, namespace: &str, record: &RunRecord) -> usize {
        let counted = record.approvals.iter().filter(|approval| self.discounts(namespace, approval).is_none());
        counted.map(|approval| &approval.by).collect::<BTreeSet<_>>().len()
    }
}

/// Records the approvals that have come in, and says so if the plan was rejected.
pub(super) fn hear(case: &Case, run: &Run, plan: &PlanSummary, record: &mut RunRecord) -> Option<Why> {
    let for_this_plan =
        |it: &&Request| it.spec.run == run.metadata.name && it.spec.digest.as_ref() == Some(&plan.digest);
    for request in case.pass.open_requests.about(case.member.uid).filter(for_this_plan) {
        let signature = request::signature(request);
        let earlier = record.approvals.iter().find(|approval| approval.by == signature.by);
        match (request.spec.action, earlier) {
            (Action::Reject, _) => record.rejection = record.rejection.take().or(Some(signature)),
            (Action::Approve, Some(earlier)) if earlier.request == signature.request => {}
            (Action::Approve, Some(_)) => {
                request::refuse(case.pass, request, format!("{} has already approved this plan.", signature.by));
            }
            (Action::Approve, None) => {
                let causes: Option<Vec<_>> =
                    quorums(case).iter().map(|it| it.discounts(case.pass.namespace, &signature)).collect();
                match causes.filter(|causes| !causes.is_empty()) {
                    Some(causes) => request::refuse(case.pass, request, causes.join(" ")),
                    None => record.approvals.push(signature),
                }
            }
            _ => {}
        }
    }
    let Signature { by, comment, .. } = record.rejection.as_ref()?;
    let message = format!("{by} rejected the plan: {}. {}", comment.trim_end_matches('.'), errands::way_on(run));
    Some(Why::new(Reason::Rejected, message))
}

/// Notes when a plan stops needing the approval that it waited for. One change can turn on `autoApply` and give a step
/// its `approvals`, and those arrive one after the other, so the plan then waits for the rest.
pub(super) fn just_waived(case: &Case, run: &Run, record: &mut RunRecord, is_lacking: bool) -> Option<Why> {
    let still_waits = |stored: &RunStatus| match stored.why.reason {
        Reason::ApprovalNeeded => stored.record.approvals == record.approvals,
        // A suspension hides whether it needed one, and the same change can end that too.
        Reason::Suspended => record.approvals.is_empty() && holds::suspended(case).is_none(),
        _ => false,
    };
    if is_lacking {
        record.waived_at = None;
    } else if run.status.as_ref().is_some_and(still_waits) {
        record.waived_at = Some(Time(case.pass.now));
    }
    let message = "After the last change the plan needs no approval. It waits 5 s for the rest of that change.";
    (!case.pass.has_lasted(record.waived_at.as_ref()?.0, QUIET)).then(|| Why::new(Reason::WaitingForQuiet, message))
}

/// `claims` is absent for an apply that has passed the gates, and so has claimed its state.
pub(super) fn lacking(case: &Case, run: &Run, record: &RunRecord, claims: Option<&Claims>) -> Option<Why> {
    let Case { member, pass, .. } = *case;
    let (quorums, counts) = (quorums(case), record.plan.as_ref().map(|plan| plan.counts).unwrap_or_default());
    let unmet = quorums.iter().find(|quorum| quorum.given(pass.namespace, record) < quorum.needed);
    if unmet.is_none() && !record.approvals.is_empty() {
        return None;
    }
    let known = member.memory.state.as_ref().and_then(|claim| claim.identity.lineage.as_ref());
    let found = record.state.as_ref().and_then(|state| state.lineage.as_ref());
    let dependencies = member.memory.dependencies.as_ref().zip(record.dependencies.as_ref());
    let because = if run.spec.purpose == Purpose::Destroy {
        "it destroys the Workspace's infrastructure".into()
    } else if known.is_some() && found.is_none() {
        "its state has vanished, so it would create everything again".into()
    } else if known.is_some() && known != found {
        "its state has been replaced by one of another lineage".into()
    } else if member.memory.apply_was_killed {
        "the last apply was killed, and may have created things that its state lacks".into()
    } else if let Some(doubt) = succession::doubt(case, counts).or_else(|| claims?.doubt(case, record.state.as_ref()?))
    {
        doubt
    } else if run.spec.purpose == Purpose::Drift && dependencies.is_some_and(|(last, now)| last != now) {
        "a remote module, a provider or a mounted ConfigMap has changed since its last good Run, with no commit. Pin \
         each module's version, commit .terraform.lock.hcl, and give a changed ConfigMap a new name"
            .into()
    } else if let Some(quorum) = unmet {
        format!("{} asks for that", quorum.whose)
    } else if member.settings.auto_apply != Some(true) {
        "autoApply is off".into()
    } else if counts.delete + counts.replace > 0 && member.settings.allow_deletes != Some(true) {
        "it deletes or replaces, and allowDeletes is off".into()
    } else {
        return None;
    };
    let what = if run.spec.purpose == Purpose::Drift { "The correction of drift" } else { "The plan" };
    let wants = match unmet.filter(|quorum| quorum.needed > 1) {
        Some(quorum) => format!("{} approvals and has {}", quorum.needed, quorum.given(pass.namespace, record)),
        None => "approval".into(),
    };
    let cost = record.cost.as_ref().map(|cost| format!(" It costs {cost}.")).unwrap_or_default();
    let (code, name, namespace) = (run.spec.short_code(), member.name, pass.namespace);
    let message = format!(
        "{what} for {code} ({counts}) needs {wants}, because {because}.{cost} Run: stepwell approve {name} -n {namespace}"
    );
    Some(Why::new(Reason::ApprovalNeeded, message))
}
