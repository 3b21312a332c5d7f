//! The chain of waits from a Workspace or a step to its root. The operator has said why each waits; this only follows
//! what it names.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::overview::UNSEEN;
use super::{Overview, Row};
use crate::api::*;
use crate::graph::steps_before;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind")]
pub enum Subject<'a> {
    Workspace { name: &'a str },
    Step { project: &'a str, name: &'a str },
    Rollout { name: &'a str },
    Project { name: &'a str },
}

#[derive(Debug, Serialize)]
pub struct Wait<'a> {
    #[serde(flatten)]
    pub subject: Subject<'a>,
    #[serde(flatten)]
    pub why: Why,
}

/// What a person can do about the root.
#[derive(Debug, Serialize)]
pub struct Remedy {
    /// Such as "To approve it".
    pub purpose: &'static str,
    pub command: String,
}

#[derive(Debug, Serialize)]
pub struct Chain<'a> {
    /// Each waits for the next. The first is what was asked about, and the last is the root.
    pub waits: Vec<Wait<'a>>,
    pub remedy: Option<Remedy>,
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Workspace { name } => write!(out, "Workspace {name}"),
            Self::Step { project, name } => write!(out, "Step {name} of {project}"),
            Self::Rollout { name } => write!(out, "Rollout {name}"),
            Self::Project { name } => write!(out, "Project {name}"),
        }
    }
}

impl Wait<'_> {
    /// The message without the command that it ends in, for where the remedy is shown apart.
    pub fn cause(&self) -> &str {
        without_command(&self.why.message)
    }
}

pub fn without_command(message: &str) -> &str {
    message.split(" Run: stepwell ").next().unwrap_or_default()
}

impl<'a> Chain<'a> {
    pub fn of(overview: &'a Overview, namespace: &'a str, start: Subject<'a>) -> Self {
        let mut walk = Walk { overview, namespace, seen: HashSet::new() };
        let (mut waits, mut next) = (Vec::new(), Some(start));
        while let Some(subject) = next.filter(|subject| walk.seen.insert(*subject)) {
            let (why, cause) = walk.ask(subject, subject == start).unwrap_or_else(|| (UNSEEN.clone(), None));
            waits.push(Wait { subject, why });
            next = cause;
        }
        Self { remedy: walk.remedy(&waits), waits }
    }

    pub fn root(&self) -> &Wait<'a> {
        &self.waits[self.waits.len() - 1]
    }
}

struct Walk<'a> {
    overview: &'a Overview,
    namespace: &'a str,
    seen: HashSet<Subject<'a>>,
}

impl<'a> Walk<'a> {
    /// Why it waits, and for what.
    fn ask(&self, subject: Subject<'a>, is_start: bool) -> Option<(Why, Option<Subject<'a>>)> {
        match subject {
            Subject::Workspace { name } => self.workspace(self.row(name)?, is_start),
            Subject::Step { project, name } => self.step(project, name),
            Subject::Rollout { name } if !self.overview.rollout(self.namespace, name)?.spec.suspend => {
                let status = self.overview.rollout(self.namespace, name)?.status.as_ref()?;
                let names_it = |step: &&StepStatus| status.why.message == format!("Step {}: {}", step.name, step.why);
                let step = status.steps.iter().find(names_it).map(|it| Subject::Step { project: name, name: &it.name });
                let why = step.map(|_| Why::new(status.why.reason, "A step has yet to complete the newest release."));
                Some((why.unwrap_or_else(|| status.why.clone()), step))
            }
            _ => Some((Why::new(Reason::Suspended, "It is suspended."), None)),
        }
    }

    fn row(&self, name: &str) -> Option<Row<'a>> {
        self.overview.workspace(self.namespace, name)
    }

    /// The Workspace whose name comes right after `lead` in a message.
    fn named(&self, message: &str, lead: &str) -> Option<Subject<'a>> {
        let word = message.split_once(lead)?.1.split(' ').next()?;
        self.row(word.trim_end_matches(['.', ','])).map(|row| Subject::Workspace { name: row.name })
    }

    fn workspace(&self, row: Row<'a>, is_start: bool) -> Option<(Why, Option<Subject<'a>>)> {
        let why = &row.status()?.why;
        let own_step = row.project.zip(row.step).map(|(project, (_, name))| Subject::Step { project, name });
        let next = match why.reason {
            Reason::WaitingForDependency => self.named(&why.message, "Workspace "),
            Reason::WaitingForDependants => self.named(&why.message, ": "),
            Reason::WaitingForEarlierStep | Reason::WaitingForPromotion | Reason::TooManyFailures => own_step,
            Reason::Queued if self.is_sequential(&row) => own_step,
            Reason::Suspended => self.suspender(&row),
            Reason::Applied if is_start => {
                // It has nothing to do, yet a newer release may be on its way.
                let Some((_, status, step)) = self.overview.step_of(&row) else { return Some((why.clone(), None)) };
                match status.releases.last().filter(|newest| Some(newest.number) > step.memory.release) {
                    Some(newest) => {
                        let message = format!("{why} Release {} has yet to reach it.", newest.number);
                        return Some((Why::new(why.reason, message), own_step));
                    }
                    None => None,
                }
            }
            // One that is applied holds others up only while something behind it is not.
            Reason::Applied => self.unsettled_behind(row),
            _ => None,
        };
        Some((why.clone(), next))
    }

    fn is_sequential(&self, row: &Row) -> bool {
        self.overview.step_of(row).is_some_and(|(rollout, ..)| rollout.spec.strategy.order == Order::Sequential)
    }

    /// What suspends a Workspace from above, if it is not suspended itself.
    fn suspender(&self, row: &Row<'a>) -> Option<Subject<'a>> {
        let name = row.project.filter(|_| !row.workspace.spec.suspend)?;
        let by_rollout = self.overview.rollout(self.namespace, name).is_some_and(|rollout| rollout.spec.suspend);
        Some(if by_rollout { Subject::Rollout { name } } else { Subject::Project { name } })
    }

    fn unsettled_behind(&self, row: Row<'a>) -> Option<Subject<'a>> {
        let (mut open, mut seen) = (vec![row], HashSet::new());
        let mut upstreams_of = self.overview.upstreams(self.namespace);
        while let Some(row) = open.pop() {
            if row.phase() != Phase::Applied {
                return Some(Subject::Workspace { name: row.name });
            }
            let upstreams = upstreams_of(&row).into_keys().filter(|name| seen.insert(*name));
            open.extend(upstreams.filter_map(|name| self.row(name)).filter(|it| it.project == row.project));
        }
        None
    }

    fn step(&self, project: &'a str, name: &'a str) -> Option<(Why, Option<Subject<'a>>)> {
        let rollout = self.overview.rollout(self.namespace, project)?;
        let status = rollout.status.as_ref()?;
        let step = status.step(name)?;
        if rollout.spec.suspend && step.why.reason != Reason::Complete {
            let why = Why::new(Reason::Suspended, "It stays at its release while its Rollout is suspended.");
            return Some((why, Some(Subject::Rollout { name: project })));
        }

        let is_member = |row: &Row| row.project == Some(project) && row.step.is_some_and(|(_, step)| step == name);
        let is_new = |row: &Row<'a>| !self.seen.contains(&Subject::Workspace { name: row.name });
        // A step's message begins with the member that most needs attention, unless its members just run.
        let slowest = match step.why.reason {
            Reason::Progressing => {
                let mut rows = self.overview.members(self.namespace, project).into_iter();
                rows.find(|row| is_member(row) && matches!(row.phase(), Phase::Planning | Phase::Applying))
            }
            _ => step.why.message.split(' ').next().and_then(|word| self.row(word)).filter(is_member),
        };
        let is_for_steps = matches!(step.why.reason, Reason::WaitingForEarlierStep | Reason::WaitingForPromotion);
        if let Some(member) = slowest.filter(is_new).filter(|_| !is_for_steps) {
            let release = step.memory.release.map(|number| format!(" at release {number}")).unwrap_or_default();
            let message = format!("{} of {} members are complete{release}.", step.complete, step.members);
            return Some((Why::new(step.why.reason, message), Some(Subject::Workspace { name: member.name })));
        }
        if !is_for_steps || (step.why.reason == Reason::WaitingForPromotion && step.available.is_some()) {
            return Some((step.why.clone(), None));
        }
        let strategy = &rollout.spec.strategy;
        let index = strategy.steps.iter().position(|step| step.name == name)?;
        let before = steps_before(strategy).swap_remove(index);
        let mut before = before.into_iter().filter_map(|index| status.step(&strategy.steps[index].name));
        let behind = before.find(|step| step.why.reason != Reason::Complete);
        Some((step.why.clone(), behind.map(|step| Subject::Step { project, name: &step.name })))
    }

    fn remedy(&self, waits: &[Wait<'a>]) -> Option<Remedy> {
        let root = waits.last()?;
        let remedy = |purpose, command: String| {
            Some(Remedy { purpose, command: format!("stepwell {command} -n {}", self.namespace) })
        };
        let promote = |project: &str, step: &str| format!("promote {project} --step {}", shell_word(step));
        match (root.subject, root.why.reason) {
            (Subject::Workspace { name }, reason) => {
                let memory = &self.row(name)?.status()?.memory;
                match (reason, &memory.lock) {
                    (Reason::ApprovalNeeded, _) => remedy("To read and approve the plan", format!("approve {name}")),
                    (Reason::Suspended, _) => remedy("To go on", format!("resume workspace {name}")),
                    (Reason::StateNotSaved, _) if memory.unsaved_state => {
                        remedy("To save the state", format!("recover {name}"))
                    }
                    (Reason::StateLocked, Some(lock)) => {
                        remedy("If the lock's holder is gone", format!("unlock {name} {}", shell_word(&lock.id)))
                    }
                    (Reason::Rejected | Reason::Cancelled | Reason::Destroyed, _) => {
                        remedy("To plan it again", format!("run {name}"))
                    }
                    (Reason::Planning | Reason::Applying, _) => remedy("To follow it", format!("logs -f {name}")),
                    (Reason::PolicyViolated | Reason::OverBudget | Reason::OutsideWindow, _) => {
                        remedy("To read the plan", format!("show {name}"))
                    }
                    _ => {
                        let failure = memory.failure.as_ref().filter(|failure| failure.why.reason == reason)?;
                        remedy("To read the log", format!("logs {name} --run {}", failure.run))
                    }
                }
            }
            (Subject::Rollout { name }, Reason::Suspended) => remedy("To go on", format!("resume rollout {name}")),
            (Subject::Project { name }, _) => remedy("To go on", format!("resume project {name}")),
            (Subject::Step { project, name }, Reason::WaitingForPromotion | Reason::RolledBack) => {
                let step = self.overview.rollout(self.namespace, project)?.status.as_ref()?.step(name)?;
                let can_move = step.available.is_some() || step.memory.rolled_back;
                remedy("To let it move", promote(project, name)).filter(|_| can_move)
            }
            (Subject::Step { .. }, Reason::Soaking) => match waits.iter().nth_back(1)?.subject {
                Subject::Step { project, name } => {
                    remedy("To cut the soak short", format!("{} --force --reason WHY", promote(project, name)))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// A step's name and a lock's ID can be any text, and people paste commands with them into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:".contains(it));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
