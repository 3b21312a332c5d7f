//! What stands between a plan and its apply. Every gate is asked again in the pass that opens the last of them.

use std::cell::RefCell;
use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::claims::Claims;
use super::course::Case;
use super::holds::{self, Hold};
use super::run::{self, Progress};
use super::{Pass, approvals, drift, policies, succession};
use crate::api::*;
use crate::schedule::{self, Closed};

/// Ends the Run if its plan is not to be applied. Otherwise says what it still waits for, if anything.
pub(super) fn judge(
    case: &Case,
    run: &Run,
    progress: &mut Progress,
    claims: &Claims,
    why_not_yet: impl Fn() -> Option<Hold>,
) -> Option<Hold> {
    let plan = progress.record.plan.clone().unwrap_or_default();
    if let Some((phase, why)) = ending(case, run, &plan, &mut progress.record, claims) {
        progress.end(phase, why, case.pass.now);
        return None;
    }
    let lacking = approvals::lacking(case, run, &progress.record, Some(claims));
    let just_waived = approvals::just_waived(case, run, &mut progress.record, lacking.is_some());
    // Nobody should be asked to approve what the platform would not run, or to destroy what was only renamed.
    let denial = case.member.oversight.denial.clone();
    let first = denial.or_else(|| holds::suspended(case)).or_else(|| succession::awaited(case)).or(lacking);
    let last = || just_waived.or_else(|| outside_window(case, &progress.record)).map(Hold::from);
    first.map(Hold::from).or_else(why_not_yet).or_else(last)
}

/// Whether a stage whose pod has not started may no longer run. The platform has its say again before every pod,
/// whatever it said when the Run began. The team's own gates are asked again only of an apply that `is_delayed`.
pub(super) fn have_closed(case: &Case, run: &Run, stage: Stage, record: &RunRecord, is_delayed: bool) -> bool {
    let (oversight, applies) = (&case.member.oversight, stage == Stage::Apply);
    if oversight.denial.is_some() || oversight.site(case.pass) != run.spec.provider {
        return true;
    }
    let has_rails = !run.spec.guardrails.is_empty() || oversight.rails.iter().next().is_some();
    let is_late = applies && is_delayed;
    let is_rejudged = || (has_rails || is_late) && run::policies_changed(case, run).is_some();
    let objection = || approvals::lacking(case, run, record, None).or_else(|| oversight.rails.objection(record));
    let is_past_its_time = || case.pass.reached(expiry(case, record)) || outside_window(case, record).is_some();
    !run.spec.purpose.is_repair()
        && (is_rejudged() || (has_rails && applies && objection().is_some()) || (is_late && is_past_its_time()))
}

fn expiry(case: &Case, record: &RunRecord) -> Timestamp {
    let age = case.member.settings.plan_expiry.map_or(SignedDuration::from_hours(24), Period::get);
    super::after(record.planned_at.as_ref().map_or(case.pass.now, |planned| planned.0), age)
}

fn ending(
    case: &Case,
    run: &Run,
    plan: &PlanSummary,
    record: &mut RunRecord,
    claims: &Claims,
) -> Option<(RunPhase, Why)> {
    let failed = |why| (RunPhase::Failed, why);
    let discarded = |why| (RunPhase::Discarded, why);
    let is_check = run.spec.purpose == Purpose::Drift;
    let objection = policies::objection(case, run, record);
    if let Some(why) = run::policies_changed(case, run) {
        return Some(discarded(why));
    }
    if let Some(why) = record.state.as_ref().and_then(|state| claims.rival(case, state)) {
        return Some(failed(why));
    }
    let lineage = |state: Option<&StateIdentity>| state.and_then(|state| state.lineage.clone());
    let known = lineage(case.member.memory.state.as_ref().map(|claim| &claim.identity));
    if run.spec.purpose == Purpose::Destroy
        && !plan.has_changes
        && known.is_some()
        && known != lineage(record.state.as_ref())
    {
        let message = "The backend no longer holds the state that this Workspace applied, so what it created cannot be \
                       destroyed. Restore that state, or the backend's settings.";
        return Some(failed(Why::new(Reason::StateLost, message)));
    }
    if !plan.has_changes && (is_check || objection.is_none()) {
        let mut message = format!("{} needs no changes.", run.spec.code());
        message[..1].make_ascii_uppercase();
        return Some((RunPhase::Succeeded, Why::new(Reason::NoChanges, message)));
    }
    let expired = case.pass.reached(expiry(case, record));
    // Its file is on a volume in the old namespace, where no pod starts any more.
    let oversight = &case.member.oversight;
    let has_moved = oversight.denial.is_none() && oversight.site(case.pass) != run.spec.provider;
    run::outdated(case, run)
        .or_else(|| has_moved.then(|| Why::new(Reason::Superseded, "The platform's namespace has changed.")))
        .map(discarded)
        .or_else(|| is_check.then(|| drift::left_alone(case.member, run, plan)).flatten().map(discarded))
        .or_else(|| objection.map(failed))
        .or_else(|| {
            expired.then(|| discarded(Why::new(Reason::Expired, "The plan waited for longer than planExpiry.")))
        })
        .or_else(|| approvals::hear(case, run, plan, record).map(failed))
}

fn outside_window(case: &Case, record: &RunRecord) -> Option<Why> {
    let step = case.step().map(|(_, step)| step);
    if step.and_then(|step| step.stored).is_some_and(|stored| stored.memory.forced) {
        return None;
    }
    let message = match case.pass.windows.closed_until(case.member.project?, step.map(|it| it.spec), case.pass.now) {
        Err(cause) => return Some(Why::new(Reason::InvalidWindow, cause)),
        Ok(closed) => match closed?.opens {
            Some(opens) if case.pass.reached(opens) => return None,
            Some(opens) if opens >= expiry(case, record) => format!(
                "The window opens at {opens}. This plan expires before that, so a later one is applied then, and needs \
                 its own approvals. Raise planExpiry to keep this one."
            ),
            Some(opens) => format!("The plan is ready, and is applied when the window opens at {opens}."),
            None => "The plan is ready, but the windows never allow an apply. Change them.".into(),
        },
    };
    Some(Why::new(Reason::OutsideWindow, message))
}

/// What is wrong with these windows, if anything. A schedule is slow to read, so later decisions skip the sound ones.
pub(super) fn window_fault(pass: &Pass, windows: &[Window]) -> Option<Why> {
    let fault = || schedule::check(windows).err().map(|cause| Why::new(Reason::InvalidWindow, cause));
    let key = windows.iter().any(|window| window.schedule.is_some()).then(|| Digest::of(&windows));
    let verdict = pass.digest(key, || fault().map(|why| Digest::of(&why)).unwrap_or_default());
    (verdict != Digest::default()).then(fault).flatten()
}

type Opening = Result<Option<Closed>, String>;

/// What the windows say, by Project and step. A whole step's plans can wait for one, and a schedule is slow to read.
#[derive(Default)]
pub(super) struct Windows(RefCell<HashMap<(String, Option<String>), Opening>>);

impl Windows {
    fn closed_until(&self, project: &Project, step: Option<&Step>, now: Timestamp) -> Opening {
        let lists = [&project.spec.windows[..], step.map(|step| &step.windows[..]).unwrap_or_default()];
        let key = (project.name_any(), step.map(|step| step.name.clone()));
        self.0.borrow_mut().entry(key).or_insert_with(|| schedule::closed_until(&lists, now)).clone()
    }
}
