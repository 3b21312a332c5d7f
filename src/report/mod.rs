//! The messages between the operator and a runner pod.
//!
//! The operator mounts a [`Job`] and a token at [`JOB_FOLDER`]. The runner answers once, by patching its record: a
//! ConfigMap that takes the [`Report`], the log and the readable plan together with the label that says so.

mod mounts;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use flate2::Compression;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use mounts::{Mounted, Mounts, mounts_of};

use crate::api::{
    Checkov, Commit, Cost, Digest, Inputs, Lock, Origin, Outputs, Pattern, PlanSummary, PolicyResult, Purpose,
    RunOptions, Stage, StateIdentity, Why,
};

/// Where the Workspace's volume is mounted.
pub const VOLUME_FOLDER: &str = "/stepwell/volume";
/// The volume's folder that is also mounted at `/tmp`, since an apply may read what its plan wrote there.
pub const TMP_ON_VOLUME: &str = "tmp";
/// Where the engine's home and temporary files are. It goes with the pod.
pub const SCRATCH_FOLDER: &str = "/stepwell/scratch";
/// Where credentials are written, in memory.
pub const PRIVATE_FOLDER: &str = "/stepwell/private";
/// Where the three files below are mounted.
pub const JOB_FOLDER: &str = "/stepwell/job";
/// The [`Job`], as gzipped JSON.
pub const JOB_FILE: &str = "job.json.gz";
/// The token with which the runner reads its inputs and reports.
pub const TOKEN_FILE: &str = "token";
/// The API server's certificate authority.
pub const CA_FILE: &str = "ca.crt";

/// An apply's runner puts this on its record before all else. The operator can then no longer call the apply off.
pub const BEGUN_ANNOTATION: &str = "stepwell.dev/begun";
/// The record's key for the [`Report`], as JSON, in `data`.
pub const REPORT_KEY: &str = "report.json";
/// The record's key for the redacted log, gzipped, in `binaryData`.
pub const LOG_KEY: &str = "log.gz";
/// The record's key for the redacted readable plan, gzipped, in `binaryData`.
pub const PLAN_KEY: &str = "plan.txt.gz";

/// How long an interrupted engine is given to save its state.
pub const GRACE_SECONDS: u64 = 1800;

/// One stage of one Run. A Secret or ConfigMap in the platform's namespace is named `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub namespace: String,
    pub run: String,
    pub stage: Stage,
    /// Unlock and Recover come as an apply with no plan before it, and take their inputs at whatever version they have.
    pub purpose: Purpose,
    pub options: RunOptions,
    pub timeout_seconds: u64,
    pub commit: Commit,
    pub inputs: Inputs,
    /// The variables that the Workspace itself names. Those of a set may be meant for other modules.
    #[serde(default)]
    pub own_variables: BTreeSet<String>,
    /// For an apply, the digest that the saved plan must have.
    pub plan_digest: Option<Digest>,
    /// The Secret that `source.secretRef` names. It serves the repository whatever its `repoURL` says.
    pub source_secret: Option<String>,
    /// The namespace's labelled repository Secrets. Each serves only the URLs below its `repoURL`.
    pub repository_secrets: Vec<String>,
    /// The Secret that keeps this Workspace's outputs. Only runners read or write what is in it.
    pub outputs_secret: String,
    /// That Secret of each Workspace whose outputs this one uses.
    pub upstream_secrets: BTreeMap<String, String>,
    /// Whether the objects in `inputs.publish` exist and may be written.
    pub publish: bool,
    /// Whether the plan will never be applied, so that its file need not be kept.
    pub check_only: bool,
    /// Whether an earlier Run has set up the backend. A Preview must not be the one that does.
    #[serde(default)]
    pub has_state: bool,
    pub policies: Vec<Value>,
    pub exceptions: Vec<Value>,
    pub platform: Platform,
    #[serde(default)]
    pub provided: Provided,
    #[serde(default)]
    pub rules: Rules,
    /// With a Provider, the platform's Secret that lists the credentials which were found in this Workspace's state.
    #[serde(default)]
    pub exposed_secret: Option<String>,
    #[serde(default)]
    pub mounts: Mounts,
}

/// What a Provider gives to one stage. It is read afresh each time, and wins over the Workspace's own environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provided {
    /// A Secret, each key of which is an environment variable.
    pub secret: Option<String>,
    pub env: BTreeMap<String, String>,
}

/// What the Workspace's Guardrails ask of the runner. Each entry is under its Guardrail's name, and all must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    pub allowed_sources: BTreeMap<String, Vec<Pattern>>,
    pub allowed_providers: BTreeMap<String, Vec<Pattern>>,
    pub blocked_variables: BTreeMap<String, Vec<String>>,
    /// Each gives one verdict, named by [`Checkov::verdict_name`].
    pub checkov: BTreeMap<String, Checkov>,
    pub pricing: Option<Pricing>,
}

/// How to reach Infracost's prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pricing {
    /// A Secret, each key of which is an environment variable for Infracost alone.
    pub secret: Option<String>,
    pub currency: String,
}

/// What the platform team sets for every Workspace: the chart's `platform` values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Platform {
    /// A network mirror's HTTPS URL, or a folder in the image. Providers then come from nowhere else.
    pub provider_mirror: Option<String>,
    /// A URL in place of `https://releases.hashicorp.com/terraform`, with the same layout below it.
    pub terraform_mirror: Option<String>,
    /// A URL in place of `https://github.com/opentofu/opentofu/releases/download`, with the same layout below it.
    pub opentofu_mirror: Option<String>,
    /// Armoured OpenPGP keys that may sign engine releases, beside the makers' own.
    pub signing_keys: Option<String>,
    /// A proxy for HTTP and HTTPS.
    pub proxy: Option<String>,
    /// The hosts that are reached without it, as in `NO_PROXY`.
    pub no_proxy: Option<String>,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Option<String>,
}

/// How a stage ended. It holds no secret value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub failure: Option<Why>,
    /// The reference whose key was missing, with [`Reason::KeyMissing`](crate::api::Reason::KeyMissing).
    pub missing: Option<Origin>,
    /// The lock in the way, with [`Reason::StateLocked`](crate::api::Reason::StateLocked), if the backend names it.
    pub lock: Option<Lock>,
    /// Whether the engine, or a provider, ended with no chance to save what it had done. For an unlock, whether the
    /// lock's holder may have.
    pub killed: bool,
    pub plan: Option<PlanSummary>,
    /// One for each of the job's policies and Checkov scans. Judging them is the operator's part, so they never make a `failure`.
    pub verdicts: Vec<PolicyResult>,
    pub cost: Option<Cost>,
    /// As it was when the stage ended, if the runner got far enough to know.
    pub state: Option<StateIdentity>,
    /// After an apply, and after an empty plan that no policy blocks.
    pub outputs: Option<Outputs>,
    /// After a plan: what it took from outside the commit, which is remote modules, providers and mounted ConfigMaps.
    pub dependencies: Option<Digest>,
}

pub fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

pub fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes)?;
    Ok(bytes)
}
