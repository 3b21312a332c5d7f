//! One Workspace with its volume, repository and backend, and the operator's part played by the test.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use stepwell::api::*;
use stepwell::report::*;
use stepwell::runner::{self, ApiError, Kind, Objects, Pod};

use crate::servers::git::{GitServer, Repo};
use crate::servers::state::StateServer;

#[derive(Default)]
pub struct Memory(Mutex<BTreeMap<(Kind, String), Value>>);

impl Objects for Memory {
    fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>, ApiError> {
        Ok(self.0.lock().unwrap().get(&(kind, name.into())).cloned())
    }

    fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value, ApiError> {
        let mut objects = self.0.lock().unwrap();
        let gone = || ApiError { verb: "write", kind, name: name.into(), cause: "it is gone".into() };
        let object = objects.get_mut(&(kind, name.into())).ok_or_else(gone)?;
        json_patch::merge(object, patch);
        let version = object["metadata"]["resourceVersion"].as_str().unwrap().to_owned() + "1";
        object["metadata"]["resourceVersion"] = version.into();
        Ok(object.clone())
    }
}

impl Memory {
    /// Makes an object unless it exists, and sets `data` in it. Returns its version as an Origin has it.
    pub fn put(&self, kind: Kind, name: &str, data: &[(&str, &str)]) -> String {
        let metadata = json!({"uid": format!("{kind:?}-{name}"), "resourceVersion": "1", "labels": {names::PUBLISHER_LABEL: "app"}});
        self.0.lock().unwrap().entry((kind, name.into())).or_insert(json!({"metadata": metadata}));
        for (key, text) in data {
            let text = if kind == Kind::Secret { BASE64_STANDARD.encode(text) } else { text.to_string() };
            self.patch(kind, name, &json!({"data": {*key: text}})).unwrap();
        }
        self.version(kind, name)
    }

    pub fn version(&self, kind: Kind, name: &str) -> String {
        Origin::version_of(&serde_json::from_value(self.get(kind, name).unwrap().unwrap()["metadata"].take()).unwrap())
    }

    /// An object's data, decoded.
    pub fn data(&self, kind: Kind, name: &str) -> Value {
        let mut data = self.get(kind, name).unwrap().unwrap()["data"].take();
        for value in
            data.as_object_mut().into_iter().flat_map(|data| data.values_mut()).filter(|_| kind == Kind::Secret)
        {
            *value = String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap().into();
        }
        data
    }
}

pub struct Fixture {
    pub job: Job,
    pub pod: Pod,
    pub objects: Arc<Memory>,
    pub state: StateServer,
    pub git: GitServer,
    pub repo: Repo,
    pub folder: tempfile::TempDir,
    runs: u32,
}

/// What a stage left in its record.
#[derive(Debug)]
pub struct Answer {
    pub report: Report,
    pub log: String,
    pub text: String,
    pub stdout: String,
}

pub fn tools() -> PathBuf {
    std::env::var_os("STEPWELL_TOOLS").expect("STEPWELL_TOOLS is not set; run make test").into()
}

impl Fixture {
    pub fn new(engine: Engine) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let (git, state) = (GitServer::start("127.0.0.1"), StateServer::start("127.0.0.1"));
        let repo = git.repo("infra");
        let (name, version, program) = match engine {
            Engine::OpenTofu => ("opentofu", "1.11.5", "tofu"),
            Engine::Terraform => ("terraform", "1.15.5", "terraform"),
        };
        let script = format!(
            "#!/bin/sh\necho $1 >>{}/starts\nexec {}/bin/{program} \"$@\"\n",
            root.display(),
            tools().display()
        );
        fs::write(root.join("script"), script).unwrap();
        // Another test's fork could hold a file that this process wrote open, and it could then not be run.
        let installed = root.join(format!("engines/{name}/{version}/{program}"));
        assert!(Command::new("install").arg("-D").arg(root.join("script")).arg(installed).status().unwrap().success());
        fs::create_dir(root.join("volume")).unwrap();

        let environment = [("PATH", std::env::var("PATH").unwrap()), ("AWS_EC2_METADATA_DISABLED", "true".into())];
        let pod = Pod {
            volume: root.join("volume"),
            private: PathBuf::new(),
            scratch: PathBuf::new(),
            engines: root.join("engines"),
            program: env!("CARGO_BIN_EXE_stepwell-runner").into(),
            environment: environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            tokens: Vec::new(),
            terminating: Arc::new(AtomicBool::new(false)),
            volume_patience: Duration::from_secs(60),
            lock_patience: Duration::ZERO,
            grace: Duration::from_secs(120),
        };
        let backend = serde_json::from_value(json!({"type": "http", "config": state.config("app")})).unwrap();
        let job = Job {
            provided: Default::default(),
            rules: Default::default(),
            exposed_secret: None,
            own_variables: Default::default(),
            mounts: Default::default(),
            namespace: "team".into(),
            run: String::new(),
            stage: Stage::Plan,
            purpose: stepwell::api::Purpose::Change,
            options: Default::default(),
            timeout_seconds: 300,
            commit: Commit::parse(&"0".repeat(40)).unwrap(),
            inputs: Inputs {
                repo_url: repo.url(),
                path: "app".into(),
                engine,
                version: version.into(),
                backend,
                ..Inputs::default()
            },
            plan_digest: None,
            source_secret: None,
            repository_secrets: Vec::new(),
            outputs_secret: "app.stepwell".into(),
            upstream_secrets: BTreeMap::new(),
            publish: false,
            check_only: false,
            has_state: false,
            policies: Vec::new(),
            exceptions: Vec::new(),
            // An empty mirror, so that no engine turns to a public registry.
            platform: Platform {
                provider_mirror: Some(root.join("engines").display().to_string()),
                ..Platform::default()
            },
        };
        Self { job, pod, objects: Arc::default(), state, git, repo, folder, runs: 0 }
    }

    pub fn is_tofu(&self) -> bool {
        self.job.inputs.engine == Engine::OpenTofu
    }

    pub fn push(&mut self, files: &[(&str, &str)]) {
        self.job.commit = self.repo.push(files);
    }

    pub fn module(&mut self, text: &str) {
        self.push(&[("app/main.tf", text)]);
    }

    pub fn backend(&mut self, backend: Value) {
        self.job.inputs.backend = serde_json::from_value(backend).unwrap();
    }

    pub fn variable(&mut self, input: Input) {
        self.job.inputs.variables.retain(|other| other.name != input.name);
        self.job.inputs.variables.push(input);
    }

    pub fn env(&mut self, input: Input) {
        self.job.inputs.env.retain(|other| other.name != input.name);
        self.job.inputs.env.push(input);
    }

    /// An input that is read from an object of its own.
    pub fn stored(&self, kind: Kind, name: &str, text: &str) -> Input {
        let version = self.objects.put(kind, name, &[("key", text)]);
        let kind = if kind == Kind::Secret { OriginKind::Secret } else { OriginKind::ConfigMap };
        Input {
            name: name.into(),
            value: Value::Null,
            from: Some(Origin { kind, name: name.into(), key: "key".into(), version }),
        }
    }

    pub fn secret_variable(&mut self, name: &str, text: &str) {
        self.variable(self.stored(Kind::Secret, name, text));
    }

    pub fn secret_env(&mut self, name: &str, text: &str) {
        self.env(self.stored(Kind::Secret, name, text));
    }

    /// Lays a volume out afresh, as the kubelet does for each pod. Returns its folder.
    pub fn mount(&mut self, name: &str, kind: Mounted, files: &[(&str, &str)]) -> PathBuf {
        let (folder, dated) = (self.folder.path().join(name), format!("..{}", self.runs));
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(folder.join(&dated)).unwrap();
        symlink(&dated, folder.join("..data")).unwrap();
        for (key, text) in files {
            fs::write(folder.join(&dated).join(key), text).unwrap();
            symlink(format!("..data/{key}"), folder.join(key)).unwrap();
        }
        self.job.mounts.insert(folder.clone(), kind);
        folder
    }

    /// Plans a new Run, and makes the job that Run's apply.
    pub fn plan(&mut self) -> Answer {
        self.runs += 1;
        (self.job.run, self.job.stage) = (format!("app-{}", self.runs), Stage::Plan);
        let answer = self.serve(&self.job);
        self.job.plan_digest = answer.report.plan.as_ref().map(|plan| plan.digest.clone());
        self.job.stage = Stage::Apply;
        answer
    }

    pub fn apply(&self) -> Answer {
        self.serve(&self.job)
    }

    #[track_caller]
    pub fn deploy(&mut self) -> Answer {
        assert!(self.plan().ok().summary().has_changes);
        self.apply().ok()
    }

    /// Runs one pod, with an empty record.
    pub fn serve(&self, job: &Job) -> Answer {
        let record = names::record(&job.run, job.stage);
        self.objects.0.lock().unwrap().remove(&(Kind::ConfigMap, record.clone()));
        self.objects.put(Kind::ConfigMap, &record, &[]);
        self.objects.put(Kind::Secret, &job.outputs_secret, &[]);
        self.serve_again(job)
    }

    /// Runs one pod, with its record as it is.
    pub fn serve_again(&self, job: &Job) -> Answer {
        let objects = &self.objects;
        let (private, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let pod = Pod { private: private.path().into(), scratch: scratch.path().into(), ..self.pod.clone() };
        let mut stdout = Vec::new();
        runner::serve(job, &pod, objects.clone(), &mut stdout).unwrap();
        let record = objects.get(Kind::ConfigMap, &names::record(&job.run, job.stage)).unwrap().unwrap();
        assert_eq!(record["metadata"]["labels"][names::REPORTED_LABEL], "true");
        let unpacked = |key| match record["binaryData"][key].as_str() {
            Some(text) => String::from_utf8(unpack(&BASE64_STANDARD.decode(text).unwrap()).unwrap()).unwrap(),
            None => String::new(),
        };
        let report = serde_json::from_str(record["data"][REPORT_KEY].as_str().unwrap()).unwrap();
        Answer { report, log: unpacked(LOG_KEY), text: unpacked(PLAN_KEY), stdout: String::from_utf8(stdout).unwrap() }
    }

    /// The engine's commands since the last call.
    pub fn take_starts(&self) -> String {
        let path = self.folder.path().join("starts");
        let starts = fs::read_to_string(&path).unwrap_or_default();
        fs::write(path, "").unwrap();
        starts.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn keeps_a_plan(&self) -> bool {
        self.pod.volume.join("saved").exists()
    }

    /// Runs the engine in `folder` as a person would.
    #[track_caller]
    pub fn by_hand(&self, folder: &Path, arguments: &[&str]) -> String {
        let mut command = Command::new(tools().join("bin").join(if self.is_tofu() { "tofu" } else { "terraform" }));
        command
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .envs(&self.pod.environment)
            .env("CHECKPOINT_DISABLE", "1");
        let output = command.env("HOME", self.folder.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

pub fn literal(name: &str, value: Value) -> Input {
    Input { name: name.into(), value, from: None }
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.report.failure, None, "{}", self.log);
        self
    }

    /// Checks the reason, and that the message is one line that holds each of `words`.
    #[track_caller]
    pub fn fails(self, reason: Reason, words: &[&str]) -> Self {
        let why = self.report.failure.as_ref().unwrap_or_else(|| panic!("it succeeded:\n{}", self.log));
        assert_eq!(why.reason, reason, "{why}\n{}", self.log);
        assert!(
            words.iter().all(|word| why.message.contains(word)) && !why.message.contains('\n'),
            "{why}\n{}",
            self.log
        );
        self
    }

    #[track_caller]
    pub fn hides(self, secrets: &[&str]) -> Self {
        let shown = format!("{}\n{}\n{}\n{}", self.log, self.stdout, self.text, json!(self.report));
        secrets.iter().for_each(|secret| assert!(!shown.contains(secret), "{secret} shows in:\n{shown}"));
        self
    }

    pub fn summary(&self) -> &PlanSummary {
        self.report.plan.as_ref().unwrap()
    }

    pub fn state(&self) -> &StateIdentity {
        self.report.state.as_ref().unwrap()
    }

    pub fn digests(&self) -> &BTreeMap<String, Digest> {
        &self.report.outputs.as_ref().unwrap().digests
    }
}
