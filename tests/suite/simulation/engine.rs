//! What the runner's engine does to its volume and to the state backend.

use serde_json::{Value, from_value, json};
use stepwell::api::*;
use stepwell::report::{Job, Report};

use super::api::Secret;
use super::cluster::Cluster;
use super::git::{Files, Flaw, Git};
use super::runner::Process;
use super::witness::Holding;

/// A target in which no commit changes anything.
pub const IDLE_TARGET: &str = "terraform_data.idle";

#[derive(Default)]
pub struct Disk {
    plan: Option<Plan>,
    tried: Option<String>,
    /// What the backend did not take. Its serial is the backend's at the time.
    pub unsaved: Option<State>,
}

#[derive(Clone, Default)]
pub struct State {
    /// Nothing while it is half applied or has drifted.
    pub holds: Option<Infrastructure>,
    /// Whether there is anything to destroy.
    pub stands: bool,
    pub lock: Option<Lock>,
    pub lineage: Option<u64>,
    pub serial: u64,
}

/// What a module makes of its files and variables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Infrastructure {
    pub files: Files,
    pub shared: usize,
    pub password: usize,
    pub own: usize,
    pub upstream: Option<Digest>,
}

impl Infrastructure {
    /// Only some changes show in it.
    pub fn output(&self) -> Digest {
        Digest::from_hash(&[(self.files.written_by / 2) as u8, self.own as u8])
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub run: String,
    pub digest: Digest,
    pub commit: usize,
    pub wanted: Infrastructure,
    pub from: State,
}

pub fn failure(reason: Reason) -> Report {
    Report { failure: Some(Why::new(reason, format!("The runner says {reason}."))), ..Report::default() }
}

impl Cluster {
    pub fn state(&mut self, member: usize) -> &mut State {
        self.nodes.states.entry(self.fleet.state_of(member)).or_default()
    }

    /// Only a lock whose holder is gone, or is no runner, is modelled.
    pub fn lock(&mut self, member: usize, host: &str) {
        let lock = Lock { id: format!("lock-{}", self.api.version), who: format!("stepwell@{host}"), created: None };
        self.state(member).lock.get_or_insert(lock);
    }

    pub fn begin(&mut self, process: &Process) -> Result<Plan, Reason> {
        let (job, state) = (&process.job, self.state(process.member).clone());
        let disk = self.nodes.disks.entry(process.volume.clone()).or_default();
        if job.purpose.is_repair() {
            self.log(|| format!("{} begins to {:?}", job.run, job.purpose));
            return Ok(Plan::default());
        }
        if disk.unsaved.is_some() {
            return Err(Reason::StateNotSaved);
        }
        if job.stage == Stage::Plan {
            disk.plan = None;
            state.lock.as_ref().map_or(Ok(()), |_| Err(Reason::StateLocked))?;
            let (commit, wanted) = (Git::number(&job.commit), self.read_inputs(job)?);
            self.witness.plans_begun += 1;
            let digest = Digest::from_hash(&self.witness.plans_begun.to_be_bytes());
            let plan = Plan { run: job.run.clone(), digest, commit, wanted, from: state };
            self.see_engine(process, &plan);
            return Ok(plan);
        }
        let plan = disk.plan.take_if(|plan| plan.run == job.run);
        if disk.tried.as_ref() == Some(&job.run) {
            return Err(Reason::Interrupted);
        }
        let plan = plan.filter(|plan| Some(&plan.digest) == job.plan_digest.as_ref()).ok_or(Reason::PlanLost)?;
        disk.tried = Some(job.run.clone());
        state.lock.as_ref().map_or(Ok(()), |_| Err(Reason::StateLocked))?;
        if (state.serial, state.lineage) != (plan.from.serial, plan.from.lineage) {
            return Err(Reason::PlanStale);
        }
        self.see_engine(process, &plan);
        self.see_apply(process, &plan);
        let lineage = state.lineage.or(Some(self.api.version));
        *self.state(process.member) =
            State { holds: None, stands: true, lock: None, lineage, serial: state.serial + 1 };
        Ok(plan)
    }

    fn read_inputs(&self, job: &Job) -> Result<Infrastructure, Reason> {
        let files = self.git.files(Git::number(&job.commit), job.inputs.path.parse().unwrap());
        let mut wanted = Infrastructure { files, ..Infrastructure::default() };
        for Input { name, value, from, .. } in &job.inputs.variables {
            match from {
                None if name == "own" => wanted.own = value.as_u64().unwrap() as usize,
                None => wanted.shared = value.as_u64().unwrap() as usize,
                Some(origin) if origin.kind == OriginKind::Secret => {
                    let secret = self.api.get::<Secret>(&origin.name);
                    secret.filter(|secret| secret.version == origin.version).ok_or(Reason::InputsChanged)?;
                    wanted.password = self.people.password;
                }
                Some(origin) => {
                    let output = job.upstream_secrets.get(&origin.name).and_then(|it| self.nodes.outputs.get(it));
                    let output = output.filter(|output| output.as_str() == origin.version);
                    wanted.upstream = Some(output.ok_or(Reason::InputsChanged)?.clone());
                }
            }
        }
        Ok(wanted)
    }

    pub fn finish_plan(&mut self, process: &Process, plan: Plan) -> Report {
        let flaw = plan.wanted.files.flaw;
        if process.doomed || flaw == Flaw::FailsToPlan {
            return failure(Reason::PlanFailed);
        }
        let options = &process.job.options;
        let has_changes = match process.job.purpose {
            Purpose::Destroy => plan.from.stands,
            _ if options.refresh_only => plan.from.stands && plan.from.holds.is_none(),
            _ if options.targets.iter().any(|target| target.0 == IDLE_TARGET) => false,
            _ => plan.from.holds.as_ref() != Some(&plan.wanted),
        };
        let counts = Counts { delete: (flaw == Flaw::Deletes).into(), ..Counts::default() };
        let judge = |policy: &Value| match policy["rule"].as_str().unwrap() {
            "Mute" => None,
            "Broken" => Some("error"),
            "Strict" if flaw == Flaw::BreaksPolicy => Some("fail"),
            _ => Some("pass"),
        };
        let policies = || process.job.policies.iter();
        let result =
            |it: &Value| judge(it).map(|is| json!({"policy": it["name"], "verdict": is, "blocks": is != "pass"}));
        let mut report = Report {
            plan: Some(PlanSummary { digest: plan.digest.clone(), has_changes, counts, ..PlanSummary::default() }),
            verdicts: policies().filter_map(result).map(|result| from_value(result).unwrap()).collect(),
            state: Some(self.identity(process)),
            ..Report::default()
        };
        self.see_plan(process, &plan, policies().filter(|it| judge(it) == Some("pass")).cloned().collect());
        // The real runner keeps no plan that a policy blocks. This one does, so that the operator's gate stands alone.
        if has_changes {
            self.nodes.disks.entry(process.volume.clone()).or_default().plan = Some(plan);
        } else if !process.is_preview() && !report.verdicts.iter().any(|result| result.blocks) {
            self.conclude(process, &plan, &mut report);
        }
        report
    }

    pub fn finish_apply(&mut self, process: &Process, plan: Plan) -> Report {
        let mut report = Report { state: Some(self.identity(process)), ..Report::default() };
        let destroys = process.job.purpose == Purpose::Destroy;
        let holds = Some(plan.wanted.clone()).filter(|_| !destroys && !process.job.options.is_partial());
        let done = State { holds, stands: !destroys, ..self.state(process.member).clone() };
        if process.is_refused {
            self.nodes.disks.entry(process.volume.clone()).or_default().unsaved = Some(done);
            report.failure = failure(Reason::StateNotSaved).failure;
        } else if process.doomed || plan.wanted.files.flaw == Flaw::FailsToApply && !destroys {
            self.reach("an apply fails halfway", true);
            report.failure = failure(Reason::ApplyFailed).failure;
        } else {
            *self.state(process.member) = done;
            self.conclude(process, &plan, &mut report);
        }
        report
    }

    pub fn finish_repair(&mut self, process: &Process) -> Report {
        let (state, job) = (self.state(process.member).clone(), &process.job);
        let unsaved = &mut self.nodes.disks.entry(process.volume.clone()).or_default().unsaved;
        let is_next = |kept: &mut State| (kept.serial, kept.lineage) == (state.serial, state.lineage);
        let mended = match (job.purpose, &state.lock) {
            _ if process.doomed => Err(Reason::InitFailed),
            (Purpose::Unlock, Some(lock)) if job.options.lock_id.as_ref() != Some(&lock.id) => {
                Err(Reason::UnlockFailed)
            }
            (Purpose::Unlock, _) => Ok(State { lock: None, ..state.clone() }),
            (_, Some(_)) => Err(Reason::StateLocked),
            (_, None) => {
                let pushed = |kept| State { lock: None, serial: state.serial + 1, ..kept };
                unsaved.take_if(is_next).map(pushed).ok_or(Reason::RecoveryRefused)
            }
        };
        match mended {
            Ok(mended) => {
                self.reach("a lock is freed", state.lock.is_some());
                self.reach("a state is recovered", job.purpose == Purpose::Recover);
                *self.state(process.member) = mended;
                Report { killed: state.lock.is_some_and(|lock| !lock.who.ends_with("-plan")), ..Report::default() }
            }
            Err(reason) => Report { lock: state.lock, ..failure(reason) },
        }
    }

    fn conclude(&mut self, process: &Process, plan: &Plan, report: &mut Report) {
        let (job, name) = (&process.job, &process.job.outputs_secret);
        self.see_success(process);
        if job.purpose == Purpose::Destroy {
            self.nodes.outputs.remove(name);
        } else if !job.options.is_partial() {
            self.witness.held[process.member].push(Holding { what: plan.wanted.clone(), since: self.now, until: None });
            self.nodes.outputs.insert(name.clone(), plan.wanted.output());
        }
        let Some(secret) = self.api.get::<Secret>(name) else { return *report = failure(Reason::RunnerFailed) };
        let digests = self.nodes.outputs.get(name).map(|output| ("id".into(), output.clone()));
        report.outputs =
            Some(Outputs { digests: digests.into_iter().collect(), written_to: vec![secret.uid().into()] });
    }

    fn identity(&mut self, process: &Process) -> StateIdentity {
        let location = Digest::from_hash(&[self.fleet.state_of(process.member) as u8]);
        let lineage = self.state(process.member).lineage.map(|lineage| lineage.to_string());
        StateIdentity { backend: "http".into(), location, lineage }
    }
}
