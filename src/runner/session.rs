//! What a plan and an apply share: the log, the deadline, the engine, and the report as it grows.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::api::Objects;
use super::credentials::Credentials;
use super::inputs::{self, Values};
use super::log::Log;
use super::mounted::SecretFiles;
use super::record::Record;
use super::volume::{Volume, fault};
use super::{Pod, apply, package, plan, repair};
use crate::api::{Purpose, Reason, Stage, Why};
use crate::git::{Access, Git};
use crate::plan::Secrets;
use crate::report::Job;
use crate::terraform::environment::{Environment, Setup, steers_the_runner};
use crate::terraform::process::{self, Ended, Stop, Stopped, TICK};
use crate::terraform::state::{State, take_document};
use crate::terraform::text::{begins_conclusion, progress};
use crate::terraform::variables::{Content, Given};
use crate::terraform::{Cli, Step, diagnostics, install};

pub struct Session<'a> {
    pub job: &'a Job,
    pub pod: &'a Pod,
    pub objects: Arc<dyn Objects>,
    pub log: Log<'a>,
    pub stop: Stop,
    pub record: Record,
    pub credentials: Credentials,
    pub mounted: SecretFiles,
    /// The backend's type, once it is known.
    pub backend: Option<String>,
}

/// Work on another thread, which is abandoned if the stage must stop.
pub struct Background<T> {
    result: Receiver<Result<T, Why>>,
    stop: Stop,
    timeout_seconds: u64,
}

impl<T> Background<T> {
    pub fn join(self) -> Result<T, Why> {
        loop {
            match self.result.recv_timeout(TICK) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => {
                    self.stop.check().map_err(|cause| stopped(cause, self.timeout_seconds))?
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Why::new(Reason::RunnerFailed, "The runner crashed. The pod's log says where."));
                }
            }
        }
    }
}

fn stopped(cause: Stopped, timeout_seconds: u64) -> Why {
    match cause {
        Stopped::OnRequest => {
            Why::new(Reason::Interrupted, "The pod was told to stop. A new plan shows what is left to do.")
        }
        Stopped::AtDeadline => {
            let advice = "See what it waited for in `stepwell logs`, or raise timeoutSeconds.";
            Why::new(Reason::TimedOut, format!("The pod was stopped at its limit of {timeout_seconds} s. {advice}"))
        }
    }
}

/// What is read and fetched while the stage does other things.
pub struct Pending {
    values: Background<Result<Values, inputs::Unread>>,
    program: Background<PathBuf>,
}

impl<'a> Session<'a> {
    pub fn new(job: &'a Job, pod: &'a Pod, objects: Arc<dyn Objects>, stdout: &'a mut dyn Write) -> Self {
        let timeout = Duration::from_secs(job.timeout_seconds.min(u32::MAX.into()));
        let stop = Stop { requested: pod.terminating.clone(), deadline: Instant::now() + timeout, grace: pod.grace };
        let (record, credentials) = Default::default();
        let (mut log, mounted) = (Log::new(stdout), SecretFiles::read(&job.mounts));
        log.secrets = mounted.masked();
        Self { job, pod, objects, log, stop, record, credentials, mounted, backend: None }
    }

    /// Does the stage. The volume is free again when this returns.
    pub fn perform(mut self) -> Record {
        let volume = Volume::hold(&self.pod.volume, self.pod.volume_patience, &self.stop);
        let outcome = volume.and_then(|volume| match (volume, self.job.stage) {
            (None, _) => self.check_stop(),
            (_, Stage::Apply) if self.job.purpose == Purpose::Preview => {
                Err(Why::new(Reason::Refused, "A pull request's plan is never applied. Merge the request."))
            }
            (Some(volume), _) if self.job.purpose.is_repair() => repair::perform(&mut self, volume),
            (Some(volume), Stage::Plan) => plan::perform(&mut self, &volume),
            (Some(volume), Stage::Apply) => apply::perform(&mut self, &volume),
        });
        let withheld = self.credentials.secrets().unmistakable();
        if let Some(lock) = &mut self.record.report.lock {
            (lock.id, lock.who) = (withheld.redact(&lock.id).into(), withheld.redact(&lock.who).into());
        }
        if let Err(why) = outcome {
            let why = Why::new(why.reason, withheld.redact(&why.message));
            self.log.write(format!("\n{}: {why}", why.reason).as_bytes());
            self.record.report.failure = Some(why);
        }
        Record { log: self.log.into_text(), ..self.record }
    }

    pub fn check_stop(&self) -> Result<(), Why> {
        self.stop.check().map_err(|cause| stopped(cause, self.job.timeout_seconds))
    }

    pub fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Why> + Send + 'static,
    ) -> Background<T> {
        let (sender, result) = mpsc::channel();
        thread::spawn(move || sender.send(work()).ok());
        Background { result, stop: self.stop.clone(), timeout_seconds: self.job.timeout_seconds }
    }

    /// Starts to read the inputs and to find the engine.
    pub fn begin(&mut self, volume: &Volume) -> Pending {
        self.credentials = Credentials::of_pod(self.job, self.pod, volume, &self.mounted);
        let (job, objects) = (self.job.clone(), self.objects.clone());
        let values = self.in_background(move || Ok(inputs::read(&job, &*objects)));
        let (engine, version, platform) =
            (self.job.inputs.engine, self.job.inputs.version.clone(), self.job.platform.clone());
        let (image, cache) = (self.pod.engines.clone(), volume.engine_cache());
        let program = self.in_background(move || install::locate(engine, &version, &image, &cache, &platform));
        Pending { values, program }
    }

    pub fn finish(&mut self, pending: Pending) -> Result<(Values, PathBuf), Why> {
        // Joined first, so that no download still writes to the volume once it is let go.
        let program = pending.program.join();
        let values = pending.values.join()?.map_err(|unread| {
            self.record.report.missing = unread.missing.map(|origin| *origin);
            unread.why
        })?;
        self.credentials.recall(self.job, values.exposed.clone());
        self.credentials.extend(values.credentials.iter().cloned());
        self.log.secrets.extend(&self.credentials.secrets());
        Ok((values, program?))
    }

    /// Runs `work` with the job's Git credentials, and returns the environment in which the engine has them too.
    pub fn with_git(&mut self, work: impl AsyncFnOnce(&Git, &Access) -> Result<(), Why>) -> Result<Environment, Why> {
        let (job, objects) = (self.job.clone(), self.objects.clone());
        let (access, withheld) = self.in_background(move || inputs::access(&job, &*objects)).join()?;
        withheld.into_iter().for_each(|value| self.credentials.add("a Git credential of the platform".into(), value));
        let git = Git::new(&self.pod.program);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(fault(&self.pod.program))?;
        let environment = runtime.block_on(async {
            let working = async {
                work(&git, &access).await?;
                git.cli_environment(inputs::repository(self.job), &access, &self.pod.private).await
            };
            tokio::pin!(working);
            loop {
                match tokio::time::timeout(TICK, &mut working).await {
                    Ok(result) => return result,
                    Err(_) => self.check_stop()?,
                }
            }
        });
        let proxy = self.job.platform.proxy.clone().filter(|proxy| proxy.contains('@'));
        proxy.iter().for_each(|it| self.credentials.add("the login of the platform's proxy".into(), it.clone()));
        access
            .secret_values()
            .into_iter()
            .chain(git.secret_values())
            .chain(proxy)
            .for_each(|value| self.log.secrets.add(&value));
        Ok(environment?.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Points `cli` at the job's folder of the checkout, and at its variables.
    pub fn enter(&self, volume: &Volume, cli: &mut Cli) -> Result<(), Why> {
        let inputs = &self.job.inputs;
        let folder = inside(&volume.checkout(), &inputs.path).filter(|folder| folder.is_dir());
        cli.folder = folder.ok_or_else(|| self.not_found("folder", &inputs.path, "source.path"))?;
        let tfvars = inputs.tfvars_path.iter().map(|path| {
            // The name as it is given tells the engine the file's syntax, even if it is a link.
            let file =
                inside(&volume.checkout(), path).filter(|file| file.is_file()).map(|_| volume.checkout().join(path));
            file.ok_or_else(|| {
                self.not_found("file", path, "terraform.tfvarsPath, which starts at the repository's root")
            })
        });
        cli.variable_files = tfvars.chain([Ok(volume.variables_file())]).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The engine with its environment, and with no module until [`Session::enter`].
    pub fn cli(&self, volume: &Volume, program: PathBuf, env: &[Given], git: Environment) -> Result<Cli, Why> {
        let (inputs, pod) = (&self.job.inputs, self.pod);
        let mut environment = pod.environment.clone();
        environment.retain(|name, _| name == "PATH" || !steers_the_runner(&name.to_string_lossy()));
        let home = pod.scratch.join("home");
        fs::create_dir_all(&home).map_err(fault(&home))?;
        environment.extend([("HOME".into(), home.into()), ("TMPDIR".into(), pod.scratch.clone().into())]);
        environment.extend(git);
        environment.extend(env.iter().map(|given| (given.name.clone().into(), given.value.text().into())));
        let (workspace, provider_cache) = (inputs.workspace.as_deref(), &volume.provider_cache());
        fs::create_dir_all(provider_cache).map_err(fault(provider_cache))?;
        let setup = Setup { platform: &self.job.platform, workspace, provider_cache, private: &pod.private };
        setup.impose(&mut environment).map_err(fault(&pod.private))?;
        let (engine, version, plan_file) = (inputs.engine, inputs.version.clone(), volume.plan_file());
        Ok(Cli {
            engine,
            version,
            program,
            folder: PathBuf::new(),
            environment,
            variable_files: Vec::new(),
            plan_file,
            plan_flags: Vec::new(),
            lock_timeout: (self.job.purpose != Purpose::Preview).then_some(pod.lock_patience),
        })
    }

    pub fn not_found(&self, what: &str, path: &str, field: &str) -> Why {
        let place = match package::name(self.job) {
            Some(package) => format!("The {package} has no {what} at {path:?}"),
            None => format!("Commit {} has no {what} at {path:?} inside the repository", self.job.commit.short()),
        };
        Why::new(Reason::PathNotFound, format!("{place}. Correct {field}."))
    }

    /// What the code is called in the log.
    pub fn code(&self) -> String {
        package::name(self.job).unwrap_or_else(|| format!("commit {}", self.job.commit))
    }

    /// Runs one step, and logs its progress. The rest of its output is held back for [`Session::conclude`], since it
    /// may hold a value that only the plan or the state shows to be sensitive.
    pub fn run(&mut self, volume: &Volume, cli: &Cli, step: Step) -> Result<Ended, Why> {
        self.check_stop()?;
        let mut holding = step.prints_data();
        let shown = |bytes: &[u8]| {
            if !holding {
                let line = String::from_utf8_lossy(bytes);
                let shown = match step {
                    Step::Plan if line.trim().is_empty() => Some(""),
                    Step::Plan => progress(&line),
                    _ => Some(&*line).filter(|line| !begins_conclusion(line)),
                };
                holding = shown.map(|shown| self.log.write(shown.as_bytes())).is_none();
            }
            !holding
        };
        let mut command = cli.command(step);
        let ended = volume.lock().and_then(|lock| process::run(command.stdin(lock), &self.stop, step.keeps(), shown));
        ended.map_err(|error| {
            let advice = "Check that the image has this engine for the node's processor.";
            Why::new(Reason::EngineUnavailable, format!("Cannot run {}: {error}. {advice}", cli.program.display()))
        })
    }

    /// Logs what a step held back, and judges it. Returns that part of its standard output, redacted.
    pub fn conclude(&mut self, step: Step, ended: &mut Ended) -> Result<String, Why> {
        if step == Step::Apply {
            process::shorten(&mut ended.stdout, process::LOG_END);
        }
        process::shorten(&mut ended.stderr, process::LOG_END);
        let text = if step.prints_data() { String::new() } else { self.log.write(&ended.stdout) };
        let errors = self.log.write(&ended.stderr);
        let name = step.name();
        let was_killed = ended.code.is_none() || (ended.out_of_memory && !step.succeeded(ended.code));
        self.record.report.killed |= step == Step::Apply && was_killed;
        if ended.overflowed {
            let (what, most) = (if step == Step::Pull { "state" } else { "plan" }, process::MOST_BYTES >> 20);
            let message =
                format!("The {what} is over the limit of {most} MiB, as {name} prints it. Split the Workspace.");
            Err(Why::new(Reason::TooLarge, message))
        } else if step.succeeded(ended.code) {
            Ok(text)
        } else if ended.out_of_memory {
            let message =
                format!("{name} was killed for lack of memory. Raise the memory limit in the pod's resources.");
            Err(Why::new(Reason::OutOfMemory, message))
        } else if let Some(cause) = ended.stopped {
            Err(stopped(cause, self.job.timeout_seconds))
        } else {
            let why = diagnostics::explain(step, &errors, self.backend.as_deref());
            if why.reason == Reason::StateLocked {
                // Not redacted: a short secret that happens to be part of an ID or a pod's name would spoil it.
                self.record.report.lock = diagnostics::lock_in(&ended.stderr, self.backend.as_deref());
            }
            Err(why)
        }
    }

    /// The state as the backend has it now.
    pub fn pull(&mut self, volume: &Volume, cli: &Cli) -> Result<State, Why> {
        State::read(&self.pull_json(volume, cli)?).ok_or_else(unreadable_state)
    }

    /// The same as JSON, which is empty while there is no state.
    pub fn pull_json(&mut self, volume: &Volume, cli: &Cli) -> Result<Vec<u8>, Why> {
        let mut ended = self.run(volume, cli, Step::Pull)?;
        self.conclude(Step::Pull, &mut ended)?;
        take_document(ended.stdout).ok_or_else(unreadable_state)
    }
}

pub fn unreadable_state() -> Why {
    Why::new(Reason::RunnerFailed, "state pull printed no state that Stepwell can read. Try another engine version.")
}

/// The secrets among `env`.
pub fn secrets_in<'a>(env: impl IntoIterator<Item = &'a Given>) -> Secrets {
    let mut secrets = Secrets::default();
    for given in env.into_iter().filter(|given| given.secret) {
        secrets.add(&given.value.text());
        if let (Content::Text(text), "TF_ENCRYPTION") = (&given.value, &*given.name) {
            // Its key could be quoted without the rest of its line.
            text.split('"').skip(1).step_by(2).filter(|quoted| quoted.len() >= 16).for_each(|key| secrets.add(key));
        }
    }
    secrets
}

/// The real path of `path` below `root`, unless a link leads it out.
fn inside(root: &Path, path: &str) -> Option<PathBuf> {
    root.join(path).canonicalize().ok().filter(|real| real.starts_with(root))
}
