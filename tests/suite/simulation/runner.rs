//! Kubelets, and the runner in each pod.

use std::collections::{BTreeMap, BTreeSet};

use stepwell::api::*;
use stepwell::decide::{Object, Own, Pod, PodState, Role};
use stepwell::report::{Job, Report};

use super::api::{ConfigMap, Secret, Volume};
use super::cluster::Cluster;
use super::engine::{Disk, Plan, State, failure};
use super::fleet::Fleet;

#[derive(Default)]
pub struct Nodes {
    /// By the pod's name.
    pub processes: BTreeMap<String, Process>,
    /// By the record's name.
    pub reports: BTreeMap<String, Report>,
    /// The records that an apply's runner has marked.
    pub begun: BTreeSet<String>,
    /// A container that starts shows as running only once time has passed.
    pub slow_kubelets: bool,
    /// Whether any pod has been unable to start.
    pub has_been_stuck: bool,
    pub states: BTreeMap<usize, State>,
    pub disks: BTreeMap<String, Disk>,
    /// By the name of the Secret that keeps it.
    pub outputs: BTreeMap<String, Digest>,
}

pub struct Process {
    pub job: Job,
    pub member: usize,
    pub uid: String,
    /// Its Run's place among the Workspace's Runs.
    pub number: u64,
    pub volume: String,
    pub progress: Progress,
    /// Its engine fails, whatever the code says.
    pub doomed: bool,
    /// The backend does not take the state that its apply ends with.
    pub is_refused: bool,
    /// Its record had the mark of an earlier pod.
    pub was_begun: bool,
    /// When the Request was made that its Run is for.
    pub ordered_at: Option<u64>,
}

pub enum Progress {
    Scheduled,
    Started,
    /// It has marked its record, as an apply does first.
    Marked,
    /// It holds the volume's lock.
    Engine(Box<Plan>),
    Reporting(Box<Report>),
    Exiting,
    Exited,
}

impl Process {
    pub fn is_live(&self) -> bool {
        !matches!(self.progress, Progress::Exiting | Progress::Exited)
    }

    /// A repair has no plan before it, so with two leaders it can be a stray pod, as a plan can.
    pub fn applies(&self, two_leaders: bool) -> bool {
        self.job.stage == Stage::Apply && self.has_engine() && !(two_leaders && self.job.purpose.is_repair())
    }

    pub fn is_preview(&self) -> bool {
        self.job.purpose == Purpose::Preview
    }

    pub fn has_engine(&self) -> bool {
        matches!(self.progress, Progress::Engine(_))
    }
}

impl Cluster {
    pub fn schedule(&mut self, run: &Run, job: &Job) {
        let process = Process {
            job: job.clone(),
            member: Fleet::index(&run.spec.workspace),
            uid: run.spec.workspace_uid.clone(),
            number: run.spec.number,
            // A preview works in a folder that goes with its pod.
            volume: if job.purpose == Purpose::Preview { job.run.clone() } else { names::volume(&run.spec) },
            progress: Progress::Scheduled,
            doomed: false,
            is_refused: false,
            was_begun: false,
            ordered_at: run.spec.requested.as_ref().map(|it| it.request.parse().unwrap()),
        };
        self.see_pod(run, &process);
        self.nodes.processes.insert(names::pod(&job.run, job.stage), process);
    }

    /// It vanishes with its node, and reports nothing.
    pub fn lose_pod(&mut self, name: &str) {
        let process = self.nodes.processes.remove(name).unwrap();
        self.reach("a pod vanishes with its engine running", process.has_engine());
        self.api.remove::<Pod>(name);
        if process.has_engine() {
            self.see_kill(&process);
            if self.fleet.keeps_locks && !process.is_preview() {
                self.lock(process.member, name);
            }
        }
    }

    /// The kubelets say which containers run.
    pub fn show_starts(&mut self) {
        for (name, process) in &self.nodes.processes {
            if !matches!(process.progress, Progress::Scheduled)
                && self.api.objects.pods[name].state == PodState::Starting
            {
                self.api.set::<Pod, _>(name, |pod| &mut pod.state, PodState::Running);
            }
        }
    }

    /// The operator writes a report into a record, if that has this version, or is absent as it was.
    pub fn close(&mut self, record: &str, version: Option<u64>, report: Report) -> bool {
        let is_unchanged = self.api.version_of::<ConfigMap>(record) == version;
        if is_unchanged {
            let new = || Object { role: Role::Own(Box::default()), ..Object::default() };
            self.api.put::<ConfigMap>(record, self.api.get::<ConfigMap>(record).cloned().unwrap_or_else(new));
            self.nodes.reports.insert(record.to_owned(), report);
        }
        is_unchanged
    }

    pub fn delete_volume(&mut self, name: &str) {
        self.api.remove::<Volume>(name);
        self.nodes.disks.remove(name);
    }

    pub fn keep_volume(&mut self, name: &str) {
        self.reach("a volume outlives its Workspace", true);
        self.api.edit::<Volume>(name, |volume| {
            if let Some(own) = volume.own().cloned() {
                volume.role = Role::Kept(Box::new(Own { workspace_uid: String::new(), ..own }));
            }
        });
    }

    pub fn can_move(&self, name: &str) -> bool {
        let (process, pod) = (&self.nodes.processes[name], &self.pods()[name]);
        let holds_the_lock = |other: &Process| other.has_engine() && other.volume == process.volume;
        pod.own.terminating
            || match process.progress {
                Progress::Scheduled => {
                    let has_volume = process.is_preview() || self.api.get::<Volume>(&process.volume).is_some();
                    pod.state == PodState::Starting && has_volume && self.has_token(&process.job)
                }
                Progress::Started if process.job.stage == Stage::Apply => true,
                Progress::Started | Progress::Marked => !self.nodes.processes.values().any(holds_the_lock),
                Progress::Exited => false,
                _ => true,
            }
    }

    fn has_token(&self, job: &Job) -> bool {
        self.api.get::<Secret>(&names::record(&job.run, job.stage)).is_some()
    }

    pub fn move_pod(&mut self, name: &str) {
        let mut process = self.nodes.processes.remove(name).unwrap();
        let (terminating, record) =
            (self.pods()[name].own.terminating, names::record(&process.job.run, process.job.stage));
        let has_record = self.api.get::<ConfigMap>(&record).is_some() && self.has_token(&process.job);
        let may_report = has_record && !self.nodes.reports.contains_key(&record);
        process.progress = match std::mem::replace(&mut process.progress, Progress::Exited) {
            Progress::Scheduled | Progress::Exited if terminating => return self.api.remove::<Pod>(name),
            Progress::Scheduled => {
                if !self.nodes.slow_kubelets {
                    self.api.set::<Pod, _>(name, |pod| &mut pod.state, PodState::Running);
                }
                Progress::Started
            }
            Progress::Started | Progress::Reporting(_) if !may_report => {
                let is_late = has_record && process.job.stage == Stage::Apply && !self.nodes.begun.contains(&record);
                self.reach("a pod finds its apply called off", is_late);
                Progress::Exiting
            }
            Progress::Started if process.job.stage == Stage::Apply => {
                self.api.touch::<ConfigMap>(&record);
                process.was_begun = !self.nodes.begun.insert(record);
                Progress::Marked
            }
            Progress::Started | Progress::Marked if terminating => {
                Progress::Reporting(failure(Reason::Interrupted).into())
            }
            Progress::Started | Progress::Marked => match self.begin(&process) {
                Ok(plan) => Progress::Engine(plan.into()),
                Err(Reason::StateLocked) => {
                    let lock = self.state(process.member).lock.clone();
                    Progress::Reporting(Report { lock, ..failure(Reason::StateLocked) }.into())
                }
                Err(reason @ Reason::Interrupted) => {
                    Progress::Reporting(Report { killed: true, ..failure(reason) }.into())
                }
                Err(reason) => Progress::Reporting(failure(reason).into()),
            },
            Progress::Engine(plan) => Progress::Reporting(Box::new(match process.job.stage {
                _ if terminating => failure(Reason::Interrupted),
                _ if process.job.purpose.is_repair() => self.finish_repair(&process),
                Stage::Plan => self.finish_plan(&process, *plan),
                Stage::Apply => self.finish_apply(&process, *plan),
            })),
            Progress::Reporting(mut report) => {
                report.killed |= process.was_begun && report.failure.is_some();
                self.log(|| format!("{name} reports {:?}", report.failure.as_ref().map(|why| why.reason)));
                self.see_report(&process, &report);
                self.nodes.reports.insert(record.clone(), *report);
                self.api.edit::<ConfigMap>(&record, |record| {
                    if let Role::Own(own) = &mut record.role {
                        own.reported = true;
                    }
                });
                Progress::Exiting
            }
            Progress::Exiting | Progress::Exited => {
                let ended = PodState::Ended(Why::new(Reason::PodLost, "The pod ended with no report."));
                self.api.set::<Pod, _>(name, |pod| &mut pod.state, ended);
                Progress::Exited
            }
        };
        self.nodes.processes.insert(name.to_owned(), process);
    }
}
