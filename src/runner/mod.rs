//! The program in a plan or apply pod: it does one [`Job`] and answers with one [`Report`](crate::report::Report).
//!
//! The stages know the cluster only as [`Objects`] and the pod only as a [`Pod`], so they also run outside one.

mod allowed;
mod api;
mod apply;
mod archive;
mod credentials;
mod dependencies;
mod download;
mod inputs;
mod log;
mod mounted;
mod outputs;
mod package;
mod plan;
mod prepare;
mod publish;
mod record;
mod repair;
mod scanners;
mod session;
mod undeclared;
mod volume;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, anyhow};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

pub use api::{ApiError, ApiServer, Kind, Objects};
pub use outputs::kept as kept_outputs;

use crate::api::{Stage, names};
use crate::git;
use crate::report::{
    BEGUN_ANNOTATION, GRACE_SECONDS, JOB_FILE, JOB_FOLDER, Job, REPORT_KEY, TOKEN_FILE, VOLUME_FOLDER, unpack,
};
use crate::terraform::environment::Environment;
use session::Session;

/// What a pod gives its runner.
#[derive(Clone)]
pub struct Pod {
    /// The Workspace's volume.
    pub volume: PathBuf,
    /// In memory, for credentials.
    pub private: PathBuf,
    /// On disk, and gone with the pod.
    pub scratch: PathBuf,
    /// The engines in the image.
    pub engines: PathBuf,
    /// `stepwell-runner` itself, which Git runs as a child.
    pub program: PathBuf,
    /// Holds the cloud identity, so the engine inherits it.
    pub environment: Environment,
    /// The files with its own tokens, which a module could read.
    pub tokens: Vec<PathBuf>,
    /// Set by SIGTERM.
    pub terminating: Arc<AtomicBool>,
    /// How long to wait for an earlier pod to leave the volume.
    pub volume_patience: Duration,
    /// How long to wait for a locked state.
    pub lock_patience: Duration,
    /// How long an interrupted engine is given.
    pub grace: Duration,
}

pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|argument| argument == git::CHILD_ARGUMENT) {
        return git::serve_child();
    }
    let Err(error) = serve_in_pod() else { return ExitCode::SUCCESS };
    eprintln!("{error:#}");
    // The operator reads this from the pod's status.
    fs::File::options().write(true).open("/dev/termination-log").and_then(|mut log| write!(log, "{error:#}")).ok();
    ExitCode::FAILURE
}

fn serve_in_pod() -> anyhow::Result<()> {
    let terminating = watch_for_termination().context("cannot handle signals")?;
    let folder = Path::new(JOB_FOLDER);
    let job = fs::read(folder.join(JOB_FILE)).and_then(|packed| unpack(&packed));
    let job = job.with_context(|| format!("no job in {JOB_FOLDER}: this program runs in the operator's pods"))?;
    let job: Job = serde_json::from_slice(&job).context("the job is not for this version of the runner")?;
    let variable = |name| env::var(name).with_context(|| format!("{name} is not set"));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let api = ApiServer::new(&format!("https://{host}:{port}"), folder, &job.namespace)?;
    let pod = Pod {
        volume: VOLUME_FOLDER.into(),
        private: crate::report::PRIVATE_FOLDER.into(),
        scratch: crate::report::SCRATCH_FOLDER.into(),
        engines: "/opt/stepwell/engines".into(),
        program: env::current_exe()?,
        environment: env::vars_os().collect(),
        tokens: vec![folder.join(TOKEN_FILE), "/var/run/secrets/kubernetes.io/serviceaccount/token".into()],
        terminating,
        volume_patience: Duration::from_secs(120),
        // Terraform's pg backend locks a whole database while another Workspace's state is first written.
        lock_patience: Duration::from_secs(30),
        grace: Duration::from_secs(GRACE_SECONDS),
    };
    serve(&job, &pod, Arc::new(api), &mut std::io::stdout())
}

/// Does the job unless it is done, and reports. An error means that no report could be made.
pub fn serve(job: &Job, pod: &Pod, objects: Arc<dyn Objects>, stdout: &mut dyn Write) -> anyhow::Result<()> {
    let name = names::record(&job.run, job.stage);
    let session = Session::new(job, pod, objects.clone(), stdout);
    let reading = session.in_background({
        let (objects, name, stage) = (objects.clone(), name.clone(), job.stage);
        // Each pod's mark differs, so that each changes the record's version.
        let mark = json!({"metadata": {"annotations": {BEGUN_ANNOTATION: jiff::Timestamp::now()}}});
        move || {
            let Some(found) = objects.get(Kind::ConfigMap, &name)? else { return Ok(None) };
            let was_begun = found["metadata"]["annotations"][BEGUN_ANNOTATION].is_string();
            let record = if stage == Stage::Apply { objects.patch(Kind::ConfigMap, &name, &mark)? } else { found };
            Ok(Some((record, was_begun)))
        }
    });
    let (record, was_begun) =
        reading.join()?.ok_or_else(|| anyhow!("ConfigMap {name}, which takes the report, is gone"))?;
    if record["data"][REPORT_KEY].is_string() {
        return Ok(());
    }
    let mut result = session.perform();
    // An earlier pod of this name has vanished, and this report must not hide that its engine may have been at work.
    result.report.killed |= was_begun && result.report.failure.is_some();
    let patch = result.into_patch();
    objects.patch(Kind::ConfigMap, &name, &patch).map(drop).context("the work is over, but cannot be reported")
}

fn watch_for_termination() -> std::io::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { signal(SignalKind::terminate()) })?;
    let terminating = Arc::new(AtomicBool::new(false));
    let flag = terminating.clone();
    thread::spawn(move || flag.store(runtime.block_on(signals.recv()).is_some(), Ordering::Relaxed));
    Ok(terminating)
}
