//! What each member would do next, before steps and limits have their say.

use super::claims::Claims;
use super::fleet::{Fleet, Pipeline, PipelineStep};
use super::goal::{Goal, Standing, Standings};
use super::holds::{self, Hold, Steps, refused};
use super::member::Member;
use super::policies::Selected;
use super::promotion::Inputs;
use super::run::{self, Progress};
use super::{Effect, Pass, drift, errands, gates};
use crate::api::*;

/// One member, with all that bears on it.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub pass: &'a Pass<'a>,
    pub fleet: &'a Fleet<'a>,
    pub standings: &'a Standings<'a>,
    pub inputs: &'a [Inputs],
    pub index: usize,
    pub member: &'a Member<'a>,
    pub standing: &'a Standing<'a>,
}

impl<'a> Case<'a> {
    pub fn new(pass: &'a Pass, fleet: &'a Fleet, standings: &'a Standings, inputs: &'a [Inputs], index: usize) -> Self {
        Self { pass, fleet, standings, inputs, index, member: &fleet.members[index], standing: &standings[index] }
    }

    pub fn step(&self) -> Option<(&'a Pipeline<'a>, &'a PipelineStep<'a>)> {
        self.fleet.step_of(self.index)
    }

    pub fn policies(&self) -> Result<Selected<'a>, Why> {
        self.member.policies.clone()
    }

    /// The digest of what cannot change a plan, but can make a Run fail.
    pub fn circumstances(&self) -> Digest {
        const MANY: usize = 16;
        let Self { pass, member, .. } = *self;
        let (pods, url, platform) = (&member.settings.pods, &member.remote.url, &pass.world.platform);
        let version = |name: &str| pass.snapshot.secrets.get(name).map_or("", |secret| &secret.version);
        let named = member.remote.source_secret.as_deref().map(|name| (name, version(name)));
        let selected = member.policies.as_ref().ok();
        // Otherwise each decision would hash every policy and credential once for each member that has failed.
        let abridged = (member.repository_secrets.len() + selected.map_or(0, Selected::count) >= MANY).then(|| {
            Digest::of(&(pods, url, member.repository_secrets_digest, named, selected.map(Selected::digest), platform))
        });
        let own = pass.digest(abridged, || {
            let credentials: Vec<_> = member.repository_secrets.iter().copied().chain(named).collect();
            Digest::of(&(pods, url, credentials, selected.map(Selected::versions), platform))
        });
        member.oversight.rails.iter().fold(own, |all, rail| Digest::of(&(all, &rail.digest, &rail.spec.cost)))
    }
}

#[derive(Default)]
pub(super) struct Course {
    /// Where its Run has got to. It is large, and most members have none.
    pub run: Option<Box<Progress>>,
    /// The pod that it wants now.
    pub intent: Option<Intent>,
    /// Why it has work to do and wants no pod.
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Apply,
    Plan(Purpose),
}

impl Course {
    pub fn has_pod(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.phase.stage().is_some())
    }

    /// Whether its pod cannot start until someone acts.
    pub fn is_stuck(&self) -> bool {
        self.has_pod() && self.run.as_ref().is_some_and(|run| run.why.reason == Reason::PodCannotStart)
    }

    /// Whether its Run ends in this pass. The member learns of that in the next.
    pub fn is_ending(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.phase.is_over())
    }

    pub fn defer(&mut self, why: Why) {
        if self.intent.take().is_some() {
            self.hold = Some(Hold { why, from_outside: false });
        }
    }
}

pub(super) fn of_all(pass: &Pass, fleet: &Fleet, standings: &Standings, inputs: &[Inputs]) -> Vec<Course> {
    let steps = Steps::gather(fleet, standings);
    let claims = Claims::new(pass, fleet);
    (0..fleet.members.len())
        .map(|index| of(&Case::new(pass, fleet, standings, inputs, index), &steps, &claims))
        .collect()
}

fn of(case: &Case, steps: &Steps, claims: &Claims) -> Course {
    let Case { pass, member, standing, .. } = *case;
    let why_not_yet = || match &standing.goal {
        Goal::Known(_) => holds::first(case, steps),
        Goal::Reading => Some(Why::new(Reason::ReadingGit, "Stepwell is reading the repository.").into()),
        // What it took from Workspaces that were destroyed with it is gone too, which is no news.
        Goal::Blocked(_) if member.memory.teardown == Some(Teardown::Done) && member.errand().is_none() => {
            holds::needs_a_person(case)
        }
        Goal::Blocked(why) => {
            Some(Hold { why: why.clone(), from_outside: why.is_fault() || standing.unreleased.is_some() })
        }
    };
    let wanting = |intent, hold: Option<Hold>| Course { run: None, intent: hold.is_none().then_some(intent), hold };

    if let Some(run) = member.run {
        let mut progress = run::follow(case, run);
        let course =
            (progress.phase == RunPhase::Planned).then(|| gates::judge(case, run, &mut progress, claims, why_not_yet));
        let course = course.filter(|_| !progress.phase.is_over()).map(|hold| wanting(Intent::Apply, hold));
        return Course { run: Some(Box::new(progress)), ..course.unwrap_or_default() };
    }
    if let Some(unseen) = &member.memory.current_run {
        pass.push(Effect::FindRun(unseen.clone()));
        return Course::default();
    }
    let purpose = match member.errand() {
        _ if member.is_leaving() => return Course::default(),
        // A repair changes no infrastructure, and is needed most when all else is held up.
        Some(repair) if repair.is_repair() => {
            return wanting(
                Intent::Plan(repair),
                member.oversight.denial.clone().or_else(|| stray_pod(case)).or_else(|| refused(case)).map(Hold::from),
            );
        }
        _ if member.is_tearing_down() => Purpose::Destroy,
        Some(purpose) => purpose,
        None if !standing.complete => Purpose::Change,
        None if drift::is_due(pass, member) => Purpose::Drift,
        None => return Course::default(),
    };
    let hold = backing_off(case).map(Hold::from).or_else(why_not_yet);
    wanting(
        Intent::Plan(purpose),
        hold.or_else(|| case.policies().err().or_else(|| stray_pod(case)).or_else(|| refused(case)).map(Hold::from)),
    )
}

fn backing_off(case: &Case) -> Option<Why> {
    let failure = case.member.memory.failure.as_ref().filter(|_| case.standing.failing)?;
    if let Some(errand) = &case.member.memory.errand {
        // Whoever asks for a Run does not wait out an earlier one's failure, even if a plan of theirs was discarded.
        let failed = case.member.runs.iter().rfind(|run| run.metadata.name.as_ref() == Some(&failure.run))?;
        failed.spec.requested.as_ref().filter(|signature| **signature == errand.signature)?;
    }
    let mended = !errands::was_meant(failure) && failure.circumstances != case.circumstances();
    let due = mended || failure.retry_at.as_ref().is_some_and(|retry| case.pass.reached(retry.0));
    (!due).then(|| failure.why.clone())
}

fn stray_pod(case: &Case) -> Option<Why> {
    let pod = case.fleet.live_pods.get(case.member.name)?;
    Some(Why::new(Reason::Queued, format!("It waits for pod {pod}, of an earlier Run, to end.")))
}
