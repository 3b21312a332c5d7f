//! A Run while it plans or applies: getting that stage's pod started, stopped or withdrawn, and learning how it ended.

use jiff::SignedDuration;
use kube::ResourceExt;

use super::course::Case;
use super::run::{Progress, outdated, policies_changed, working};
use super::{Effect, Ending, Leftover, Pod, PodState, StageRef};
use super::{errands, gates, holds, job};
use crate::api::*;

/// Scheduling and binding a new volume take a moment, and complain meanwhile.
const PATIENCE: SignedDuration = SignedDuration::from_secs(4);
/// Long enough for an autoscaler to add a node.
const ROOM_IS_OVERDUE: SignedDuration = SignedDuration::from_mins(10);
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn follow(case: &Case, run: &Run, stage: Stage, progress: &mut Progress) {
    let (pass, this) = (case.pass, StageRef { run: run.name_any(), stage });
    let name = this.pod();
    let pod = pass.snapshot.pods.get(&run.spec.placed(name.clone()));
    if pod.is_some() {
        (progress.record.launched, progress.why) = (Some(stage), working(&run.spec, stage));
    }
    let it = UnderWay { case, run, stage, this, name, pod };
    if let Some(ending) = pass.snapshot.endings.get(&it.name) {
        it.conclude(progress, ending);
        it.explain(progress);
    } else if let Some(why) = it.out_of_sight(&progress.record) {
        progress.why = why;
    } else if it.seems_over(&progress.record) {
        pass.push(Effect::Collect(it.this));
    } else if let Some(cancellation) = &progress.record.cancellation {
        let message = format!("{} cancelled the Run, and its engine is stopping.", cancellation.by);
        progress.why = Why::new(progress.why.reason, message);
        it.stop();
    } else if let Some(why) = it.obsolete() {
        progress.end(RunPhase::Discarded, why, pass.now);
    } else if pod.is_none_or(|pod| pod.state != PodState::Running) {
        it.start(progress);
    }
}

struct UnderWay<'a> {
    case: &'a Case<'a>,
    run: &'a Run,
    stage: Stage,
    this: StageRef,
    /// Its pod's.
    name: String,
    pod: Option<&'a Pod>,
}

impl UnderWay<'_> {
    /// An apply in an earlier platform namespace would pass for lost, and the next Run would start beside its engine.
    fn out_of_sight(&self, record: &RunRecord) -> Option<Why> {
        let Self { case: Case { pass, member, .. }, run, stage, name, .. } = self;
        let site = run.spec.provider.as_ref().filter(|site| site.namespace != pass.world.platform_namespace)?;
        let may_run = *stage == Stage::Apply && !pass.snapshot.has_report(&self.this.run, *stage);
        let message = format!(
            "Pod {name} runs in namespace {}, and the chart's platformNamespace has changed. Change it back until this \
             Run has ended. To give up the result of a pod that has ended, run: stepwell cancel {} -n {}",
            site.namespace, member.name, pass.namespace
        );
        (may_run && record.cancellation.is_none()).then(|| Why::new(Reason::SettingDenied, message))
    }

    fn seems_over(&self, record: &RunRecord) -> bool {
        let snapshot = self.case.pass.snapshot;
        match self.pod {
            Some(pod) => !snapshot.is_live(pod),
            None => record.launched == Some(self.stage) || snapshot.has_report(&self.this.run, self.stage),
        }
    }

    /// Deleting the pod is the one signal. It waits for the cancellation to be stored.
    fn stop(self) {
        let Self { case, run, this, name, pod, .. } = self;
        match pod.filter(|pod| pod.state == PodState::Running) {
            _ if run.status.as_ref().is_none_or(|stored| stored.record.cancellation.is_none()) => {}
            Some(pod) if pod.own.terminating => {}
            Some(_) => case.pass.push(Effect::Delete(Leftover::Pod, run.spec.placed(name))),
            None => case.pass.push(Effect::Withdraw(this)),
        }
    }

    /// A real change lets its plan finish, since an interrupted plan can leave a lock. A check yields.
    fn obsolete(&self) -> Option<Why> {
        let Self { case, run, stage, pod, .. } = *self;
        let yields = pod.is_none() || run.spec.purpose == Purpose::Drift || case.member.is_leaving();
        let why = || outdated(case, run).or_else(|| policies_changed(case, run).filter(|_| pod.is_none()));
        (stage == Stage::Plan && yields).then(why).flatten()
    }

    /// Sees to a pod that does not run yet, as far as the kubelet has said.
    fn start(self, progress: &mut Progress) {
        let Self { case, run, stage, pod, .. } = self;
        let obstacle = self.obstacle();
        let is_delayed = pod.is_none() || obstacle.is_some();
        if let Some(why) = &obstacle {
            progress.why = why.clone();
        }
        // A check is not worth a slot that real changes may need.
        let gives_up = |why: &Why| stage == Stage::Plan && run.spec.purpose == Purpose::Drift && why.is_fault();
        match obstacle {
            _ if gates::have_closed(case, run, stage, &progress.record, is_delayed) => {
                case.pass.push(Effect::Withdraw(self.this))
            }
            Some(why) if gives_up(&why) => progress.end(RunPhase::Failed, why, case.pass.now),
            Some(_) if !self.is_worth_the_wait() => case.pass.push(Effect::Withdraw(self.this)),
            _ => self.launch(),
        }
    }

    fn is_worth_the_wait(&self) -> bool {
        let Self { case, run, pod, .. } = *self;
        let is_stuck = pod.is_some_and(|pod| matches!(pod.state, PodState::Stuck(_)));
        run.spec.pods == case.member.pods()
            && !(is_stuck && run.spec.circumstances != case.circumstances())
            && outdated(case, run).is_none()
            && (run.spec.purpose.is_repair() || holds::suspended(case).is_none())
    }

    /// Makes the pod, or makes again what it cannot start without.
    fn launch(&self) {
        let Self { case, run, stage, pod, .. } = *self;
        let (pass, snapshot, spec) = (case.pass, case.pass.snapshot, &run.spec);
        let has_volume =
            spec.purpose == Purpose::Preview || snapshot.volumes.contains_key(&spec.placed(names::volume(spec)));
        let has_job = || snapshot.secrets.contains_key(&spec.placed(self.this.record()));
        let is_starting = |pod: &Pod| pod.state == PodState::Starting && pass.has_lasted(pod.own.created, PATIENCE);
        if pod.is_none_or(|pod| !(has_volume && has_job()) && is_starting(pod)) {
            let accessible = has_volume && !snapshot.obstacles.contains_key(&self.name);
            pass.push(Effect::Launch(Box::new(job::launch(case, run, stage, accessible))));
        }
    }

    /// What keeps the pod from being created or from starting.
    fn obstacle(&self) -> Option<Why> {
        let (pass, name) = (self.case.pass, &self.name);
        let known = pass.snapshot.obstacles.get(name);
        let cause = match self.pod.map(|pod| (&pod.state, pod.own.created)) {
            Some((PodState::Stuck(cause), _)) => cause,
            Some((PodState::Starting, created)) if pass.has_lasted(created, PATIENCE) => {
                if known.is_none_or(|known| pass.has_lasted(known.at, LOOK_AGAIN)) {
                    pass.push(Effect::Inspect(self.this.clone()));
                }
                let cause = known?.message.as_ref()?;
                if known?.passes && !pass.has_lasted(created, ROOM_IS_OVERDUE) {
                    return Some(Why::new(Reason::Queued, format!("Pod {name} waits for the cluster: {cause}")));
                }
                cause
            }
            Some(_) => return None,
            None => known?.message.as_ref()?,
        };
        let cause = cause.trim_end_matches('.');
        Some(Why::new(
            Reason::PodCannotStart,
            format!("Pod {name} cannot start: {cause}. It starts once that is fixed."),
        ))
    }

    fn conclude(&self, progress: &mut Progress, ending: &Ending) {
        let (spec, stage, now) = (&self.run.spec, self.stage, self.case.pass.now);
        let (report, record) = (ending.report(), &mut progress.record);
        if let Some(pod) = self.pod.filter(|_| stage == Stage::Plan) {
            record.node.clone_from(&pod.node);
        }
        if let Some(why) = report.failure.as_ref().filter(|why| why.reason == Reason::Superseded) {
            return progress.end(RunPhase::Discarded, Why::new(why.reason, why.message.clone()), now);
        }
        record.state = report.state.or(record.state.take());
        (record.outputs, record.missing, record.lock) = (report.outputs, report.missing, report.lock);
        record.killed = stage == Stage::Apply && report.killed;
        if stage == Stage::Plan {
            (record.plan, record.verdicts, record.cost) = (report.plan, report.verdicts, report.cost);
            record.dependencies = report.dependencies;
        }
        let (phase, reason, message) = match (report.failure, record.plan.as_ref().filter(|_| record.state.is_some())) {
            (Some(why), _) => (RunPhase::Failed, why.reason, why.message),
            (None, _) if spec.purpose == Purpose::Unlock => {
                let id = spec.options.lock_id.as_deref().unwrap_or_default();
                (RunPhase::Succeeded, Reason::Unlocked, format!("Lock {id} is free."))
            }
            (None, _) if spec.purpose == Purpose::Recover => {
                (RunPhase::Succeeded, Reason::Recovered, "The backend now holds the state.".into())
            }
            (None, Some(_)) if stage == Stage::Plan => return progress.finish_plan(now),
            (None, Some(plan)) => {
                let what = if spec.purpose == Purpose::Destroy { "the destruction of " } else { "" };
                (RunPhase::Succeeded, Reason::Applied, format!("Applied {what}{} ({}).", spec.code(), plan.counts))
            }
            (None, None) => {
                let message =
                    "The runner reported neither a plan nor a failure. Use an image of the operator's version.";
                (RunPhase::Failed, Reason::RunnerFailed, message.into())
            }
        };
        progress.end(phase, Why::new(reason, message), now);
    }

    /// Adds to a stage's ending what only the operator knows.
    fn explain(&self, progress: &mut Progress) {
        let Case { pass, member, .. } = *self.case;
        // An apply that finished first, or failed in a way that matters more, is reported as it ended.
        let was_stopped =
            self.stage == Stage::Plan || matches!(progress.why.reason, Reason::Interrupted | Reason::Superseded);
        if let Some(why) = errands::cancelled(self.run, &progress.record).filter(|_| was_stopped) {
            progress.end(RunPhase::Failed, why, pass.now);
        } else if progress.why.reason == Reason::StateNotSaved {
            // The runner does not know its Workspace's name.
            let command = format!("recover {} -n {}", member.name, pass.namespace);
            progress.why = Why::new(progress.why.reason, progress.why.message.replace("recover WORKSPACE", &command));
        } else if let Some(lock) = &progress.record.lock {
            progress.why = errands::explain_lock(pass, member, lock, &progress.why);
        }
    }
}
