//! Whether a commit has arrived, is on its way, or never will.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::api::*;
use crate::view::{Chain, Overview, Remedy, Row, Subject};

pub enum Verdict {
    /// It is there, as this commit or as part of it.
    Reached(Commit),
    /// `is_stuck` if only a change or a retry can get it further.
    Waiting {
        is_stuck: bool,
        why: String,
        remedy: Option<Remedy>,
    },
    Lost(String),
}

/// A Rollout forgets the releases that no step needs, so this remembers what it has seen.
pub struct Quest<'a> {
    revision: &'a str,
    began: Timestamp,
    /// Whether Git is asked about every commit. Otherwise each later release is taken to contain ours, as a
    /// [guess](Self::guess) that Git must confirm before it counts.
    pub asks_git: bool,
    /// What Git said of each commit.
    pub heirs: HashMap<Commit, bool>,
    /// For a Workspace outside a Rollout, its Runs, oldest first.
    pub runs: Vec<Run>,
    /// The commit by which ours is known to have arrived, even if the steps have since moved on.
    pub on_record: Option<Commit>,
    /// For each source that has been at the commit, the first release that said so.
    firsts: HashMap<SourceKey, u64>,
    /// The sources that each step runs. In the step of a Workspace that was asked for, only that one's.
    sources: HashMap<String, HashSet<SourceKey>>,
    is_withdrawn: bool,
    /// The newest release when the wait began.
    newest_at_start: Option<u64>,
}

impl<'a> Quest<'a> {
    pub fn new(revision: &'a str, asks_git: bool, began: Timestamp) -> Self {
        let (heirs, runs, on_record, firsts, sources, newest_at_start) = Default::default();
        Self {
            revision,
            began,
            asks_git,
            heirs,
            runs,
            on_record,
            firsts,
            sources,
            is_withdrawn: false,
            newest_at_start,
        }
    }

    fn is(&self, commit: &Commit) -> bool {
        commit.as_str().starts_with(self.revision)
    }

    fn is_within(&self, commit: &Commit) -> bool {
        self.is(commit) || self.heirs.get(commit) == Some(&true)
    }

    /// The commits to ask Git about, newest first, since fetching one brings those before it.
    pub fn unknown_commits(&self, overview: &Overview, namespace: &str, subject: Subject) -> Vec<Commit> {
        let row = row_of(overview, namespace, subject);
        let releases = rollout_of(overview, namespace, subject).into_iter().flat_map(|status| &status.releases);
        let of_releases = releases.rev().flat_map(|release| &release.sources).map(|pin| &pin.commit);
        let of_runs = self.runs.iter().rev().map(|run| &run.spec.fingerprint.commit);
        let mut seen = HashSet::new();
        let all = of_releases.chain(of_runs).chain(row.and_then(|row| row.good_for));
        all.filter(|it| !self.is(it) && !self.heirs.contains_key(*it) && seen.insert(*it)).cloned().collect()
    }

    /// The commit about which a verdict has guessed, and whether it was taken to contain ours.
    pub fn guess(
        &self,
        verdict: &Verdict,
        overview: &Overview,
        namespace: &str,
        subject: Subject,
    ) -> Option<(Commit, bool)> {
        if let Verdict::Reached(commit) = verdict {
            return (!self.is_within(commit)).then(|| (commit.clone(), true));
        }
        let is_seen = !self.firsts.is_empty() || self.runs.iter().any(|run| self.is(&run.spec.fingerprint.commit));
        let newest = match rollout_of(overview, namespace, subject) {
            Some(status) => &status.releases.last()?.sources.iter().max_by_key(|pin| pin.seen.0)?.commit,
            None => row_of(overview, namespace, subject)?.good_for?,
        };
        (!is_seen).then(|| (newest.clone(), false))
    }

    pub fn judge(&mut self, overview: &Overview, namespace: &str, subject: Subject) -> Verdict {
        self.on_record = None;
        let row = row_of(overview, namespace, subject);
        let Some(status) = rollout_of(overview, namespace, subject) else {
            return match row.filter(|row| row.step.is_none()) {
                Some(row) => self.alone(overview, row),
                None => waiting(Chain::of(overview, namespace, subject), false),
            };
        };
        self.learn(status);
        self.sources = sources(overview, status, row);
        let steps = status.steps.iter().filter(|step| match (subject, row.and_then(|row| row.step)) {
            (Subject::Step { name, .. }, _) | (_, Some((_, name))) => step.name == name,
            _ => true,
        });
        let arrival = |step| self.arrival(status, step).or_else(|| self.early_arrival(overview, row?));
        let arrivals: Vec<_> = steps.map(|step| (step, arrival(step))).collect();
        let Some((step, _)) = arrivals.iter().find(|(_, commit)| commit.is_none()) else {
            let certain = |(step, commit): &(&StepStatus, Option<&Commit>)| {
                commit.filter(|it| self.is_within(it)).cloned().or_else(|| self.completion(status, step))
            };
            // Steps that run side by side can hold different commits, and a guess must not hide behind a certainty.
            let guessed = arrivals.iter().find(|it| certain(it).is_none());
            self.on_record = arrivals.last().and_then(certain).filter(|_| guessed.is_none());
            let reached = guessed.or(arrivals.last()).and_then(|(_, commit)| commit.cloned());
            return reached.map_or_else(|| waiting(Chain::of(overview, namespace, subject), false), Verdict::Reached);
        };
        if let Some(why) = self.loss(status, step) {
            return Verdict::Lost(why);
        }

        let start = match subject {
            Subject::Rollout { name } => Subject::Step { project: name, name: &step.name },
            other => other,
        };
        let chain = Chain::of(overview, namespace, start);
        if !status.releases.iter().any(|release| self.carrier(release, step).is_some()) {
            if let Some(source) = self.firsts.keys().filter(|source| !self.counts(source, step)).min() {
                let why =
                    format!("{} is on {}, but {start} follows another ref.", &self.revision[..7], source.revision);
                return Verdict::Waiting { is_stuck: false, why, remedy: None };
            }
            return self.unseen(chain);
        }
        let at_root = match chain.root().subject {
            Subject::Workspace { name } => overview.workspace(namespace, name).and_then(|row| overview.step_of(&row)),
            _ => None,
        };
        // A failure at an earlier release ends when the step moves on, and one at a later release is not in the way.
        let is_about_it = at_root
            .filter(|(_, of, _)| std::ptr::eq(*of, status))
            .is_none_or(|(_, _, step)| self.held(status, step).is_some() && self.arrival(status, step).is_none());
        waiting(chain, is_about_it)
    }

    fn learn(&mut self, status: &RolloutStatus) {
        self.newest_at_start.get_or_insert(status.releases.last().map_or(0, |release| release.number));
        let pins = status.releases.iter().flat_map(|release| release.sources.iter().map(move |pin| (release, pin)));
        let ours: Vec<_> = pins.filter(|(_, pin)| self.is(&pin.commit)).collect();
        for (release, pin) in &ours {
            self.firsts.entry(pin.source.clone()).or_insert(release.number);
        }
        if !ours.is_empty() {
            self.is_withdrawn = ours.iter().all(|(release, _)| release.withdrawn);
        }
    }

    /// A step that runs only other refs of a repository completes a release without getting that ref's commit.
    fn counts(&self, source: &SourceKey, step: &StepStatus) -> bool {
        let is_elsewhere = |other: &SourceKey| other.repository != source.repository;
        self.sources.get(&step.name).is_some_and(|runs| runs.contains(source) || runs.iter().all(is_elsewhere))
    }

    /// The commit by which a release brings ours to a step.
    fn carrier<'r>(&self, release: &'r Release, step: &StepStatus) -> Option<&'r Commit> {
        let trusts_order = !self.asks_git && !self.is_withdrawn;
        let is_later = |pin: &Pin| self.firsts.get(&pin.source).is_some_and(|first| release.number > *first);
        let mut pins = release.sources.iter().filter(|pin| self.counts(&pin.source, step));
        pins.find(|pin| self.is_within(&pin.commit) || (trusts_order && is_later(pin))).map(|pin| &pin.commit)
    }

    fn held<'r>(&self, status: &'r RolloutStatus, step: &StepStatus) -> Option<&'r Commit> {
        self.carrier(status.release(step.memory.release?)?, step)
    }

    /// Every member has it. A soak need not be over, since that is when a job would test it.
    fn arrival<'r>(&self, status: &'r RolloutStatus, step: &StepStatus) -> Option<&'r Commit> {
        // What was completed above the release that it holds has been rolled back.
        let completed = step.memory.history.iter().filter(|it| Some(it.release) <= step.memory.release);
        let mut carriers = completed.filter_map(|it| self.carrier(status.release(it.release)?, step));
        let held = self.held(status, step)?;
        let is_complete = step.members > 0 && step.complete == step.members && step.memory.failed.is_empty();
        if is_complete { Some(held) } else { carriers.rfind(|_| !step.memory.rolled_back) }
    }

    /// The commit of a release that it has completed, and that certainly has ours.
    fn completion(&self, status: &RolloutStatus, step: &StepStatus) -> Option<Commit> {
        let mut carriers = step.memory.history.iter().filter_map(|it| self.carrier(status.release(it.release)?, step));
        carriers.rfind(|commit| self.is_within(commit) && !step.memory.rolled_back).cloned()
    }

    /// One member has it before the rest of its step.
    fn early_arrival<'r>(&self, overview: &'r Overview, row: Row<'r>) -> Option<&'r Commit> {
        let (_, status, step) = overview.step_of(&row)?;
        let held = self.held(status, step).filter(|_| row.phase() == Phase::Applied)?;
        // A member that skips the commit still says Applied, and so, for a moment, does one that is about to plan it.
        // Once the step counts as many complete as say Applied, none is of the second sort.
        let is_peer = |it: &&Row| (it.project, it.step, it.phase()) == (row.project, row.step, Phase::Applied);
        let has_skipped = || overview.rows().iter().filter(is_peer).count() as u64 == step.complete;
        (row.status()?.memory.applied_revision.as_ref() == Some(held) || has_skipped()).then_some(held)
    }

    fn loss(&self, status: &RolloutStatus, step: &StepStatus) -> Option<String> {
        let short = &self.revision[..7];
        // A step does not go back to a release that it has passed.
        let ahead = status.releases.iter().filter(|it| it.withdrawn || Some(it.number) >= step.memory.release);
        let carriers: Vec<_> = ahead.filter(|release| self.carrier(release, step).is_some()).collect();
        if self.held(status, step).is_some() || carriers.iter().any(|release| !release.withdrawn) {
            return None;
        }
        let was_coming = self.firsts.keys().any(|source| self.counts(source, step));
        if (self.is_withdrawn && was_coming) || !carriers.is_empty() {
            return Some(format!("the release with {short} was withdrawn by a rollback"));
        }
        let newest = status.releases.last()?;
        // With several sources, the one that moved may not be this commit's.
        let [pin] = &newest.sources[..] else { return None };
        let has_overtaken = Some(newest.number) > self.newest_at_start && pin.seen.0 > self.began;
        let (revision, now) = (&pin.source.revision, pin.commit.short());
        match self.asks_git {
            true if self.heirs.get(&pin.commit) == Some(&false) && (has_overtaken || was_coming) => {
                Some(format!("{revision} has moved to {now}, which does not contain {short}"))
            }
            false if has_overtaken => Some(format!(
                "{revision} has moved to {now}, and Stepwell never saw it at {short}. If two pushes came between two \
                 polls, --repository finds that out"
            )),
            _ => None,
        }
    }

    fn alone(&self, overview: &Overview, row: Row) -> Verdict {
        let commit = |run: &Run| run.spec.fingerprint.commit.clone();
        let first = self.runs.iter().position(|run| self.is(&commit(run))).filter(|_| !self.asks_git);
        let carries = |it: &Commit| {
            self.is_within(it) || first.is_some_and(|first| self.runs[first..].iter().any(|run| commit(run) == *it))
        };
        let chain = Chain::of(overview, row.namespace, Subject::Workspace { name: row.name });
        let memory = row.status().map(|status| &status.memory);
        let applied = memory.and_then(|memory| memory.applied_revision.as_ref());
        let observed = row.status().and_then(|status| status.observed_revision.as_ref());
        if let Some(reached) = observed.into_iter().chain(applied).find(|it| carries(it)) {
            return Verdict::Reached(reached.clone());
        }
        // Its Run came to nothing, and the commit after it needed none, as a revert does.
        let knows_of_run = first.zip(memory).is_some_and(|(first, it)| it.runs >= self.runs[first].spec.number);
        if let Some(later) = observed.filter(|_| knows_of_run && row.phase() == Phase::Applied) {
            return Verdict::Reached(later.clone());
        }
        let failed = memory.and_then(|memory| memory.failure.as_ref()).map(|failure| &failure.fingerprint.commit);
        match self.runs.iter().any(|run| carries(&commit(run))) {
            true => waiting(chain, failed.is_some_and(carries)),
            false if row.phase() == Phase::Pending => waiting(chain, false),
            false => self.unseen(chain),
        }
    }

    fn unseen(&self, chain: Chain) -> Verdict {
        if needs_no_commit(chain.root().why.reason) {
            return waiting(chain, false);
        }
        let hint = if self.asks_git { "" } else { " If a later commit has overtaken it, --repository finds that out." };
        let why = format!("Stepwell has not seen {} yet.{hint}", &self.revision[..7]);
        Verdict::Waiting { is_stuck: false, why, remedy: None }
    }
}

fn sources(overview: &Overview, status: &RolloutStatus, asked: Option<Row>) -> HashMap<String, HashSet<SourceKey>> {
    let mut sources: HashMap<String, HashSet<SourceKey>> = HashMap::new();
    for row in overview.rows() {
        let is_beside = asked.is_some_and(|asked| asked.step == row.step && asked.name != row.name);
        if let Some((_, _, step)) = overview.step_of(&row).filter(|it| std::ptr::eq(it.1, status) && !is_beside) {
            sources.entry(step.name.clone()).or_default().insert(SourceKey::of(&row.workspace.spec.source));
        }
    }
    sources
}

fn row_of<'a>(overview: &'a Overview, namespace: &str, subject: Subject) -> Option<Row<'a>> {
    let Subject::Workspace { name } = subject else { return None };
    overview.workspace(namespace, name)
}

fn rollout_of<'a>(overview: &'a Overview, namespace: &str, subject: Subject) -> Option<&'a RolloutStatus> {
    match subject {
        Subject::Workspace { name } => Some(overview.step_of(&overview.workspace(namespace, name)?)?.1),
        Subject::Step { project: name, .. } | Subject::Rollout { name } | Subject::Project { name } => {
            overview.rollout(namespace, name)?.status.as_ref()
        }
    }
}

/// `is_about_it` says whether a failed Run at the root would be one of this commit.
fn waiting(chain: Chain, is_about_it: bool) -> Verdict {
    let root = chain.root();
    let reason = root.why.reason;
    let is_stuck = needs_no_commit(reason) || (is_about_it && root.why.is_fault() && !passes(reason));
    Verdict::Waiting { is_stuck, why: format!("{}: {}", root.subject, root.cause()), remedy: chain.remedy }
}

/// Faults of the manifests and of access to Git, which stop every commit alike.
fn needs_no_commit(reason: Reason) -> bool {
    use Reason::*;
    [InvalidSpec, ProjectMissing, RolloutMissing, NotInAnyStep, InSeveralSteps, EmptyStep, DependencyCycle]
        .into_iter()
        .chain([
            DependencyMissing,
            VariableSetMissing,
            ReferenceMissing,
            InvalidWindow,
            ProviderMissing,
            ProviderDenied,
        ])
        .chain([GitAuthFailed, GitUntrustedHost, GitCredentialInvalid, RepositoryNotFound])
        .any(|listed| listed == reason)
}

/// Faults of the surroundings, which a retry usually gets past.
fn passes(reason: Reason) -> bool {
    use Reason::*;
    [GitUnreachable, CheckoutFailed, DownloadFailed, EngineUnavailable, BackendUnreachable, StateLocked]
        .into_iter()
        .chain([PodCannotStart, PodLost, Interrupted, PlanLost, PlanStale, InputsChanged])
        .any(|listed| listed == reason)
}
