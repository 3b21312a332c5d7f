//! The Workspace's say in the backend, and which backend `init` ended up with.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde_json::Value;

use super::environment::Environment;
use super::location::Settings;
use super::text::quote;
use crate::api::{Backend, Reason, StateIdentity, Why};

/// Override files are merged in the order of their names, so this one wins over the repository's own.
pub const OVERRIDE_FILE: &str = "~stepwell_override.tf";

/// The arguments that a backend takes as a block. Any other object is an attribute.
const BLOCKS: &[(&str, &str)] = &[("oss", "assume_role"), ("cos", "assume_role"), ("", "exec"), ("", "workspaces")];

/// Writes the override into `module`, and the partial configuration into `private`, whose file is returned.
pub fn configure(
    backend: &Backend,
    declared: Option<&str>,
    module: &Path,
    private: &Path,
) -> io::Result<Option<PathBuf>> {
    if let Some(kind) = &backend.kind {
        fs::write(module.join(OVERRIDE_FILE), format!("terraform {{\n  backend {} {{}}\n}}\n", quote(kind)))?;
    }
    if backend.config.is_empty() {
        return Ok(None);
    }
    let kind = backend.kind.as_deref().or(declared).unwrap_or_default();
    let argument = |(name, value): (&String, &Value)| match value {
        Value::Object(fields) if BLOCKS.contains(&(kind, name)) || BLOCKS.contains(&("", name)) => {
            let arguments = fields.iter().map(|(name, value)| format!("  {name} = {}\n", literal(value)));
            format!("{name} {{\n{}}}\n", arguments.collect::<String>())
        }
        _ => format!("{name} = {}\n", literal(value)),
    };
    // Not JSON, whose strings one engine takes for templates and the other does not.
    let file = private.join("backend.hcl");
    fs::write(&file, backend.config.iter().map(argument).collect::<String>())?;
    Ok(Some(file))
}

/// Whether `init` leaves a backend of this type as it is, even where it finds no state. The others write an empty one,
/// or make a schema or a workspace for it.
pub fn is_only_read_by_init(kind: &str, workspace: Option<&str>) -> bool {
    matches!(kind, "http" | "s3" | "consul") && workspace.is_none_or(|name| name == "default")
}

/// A backend that keeps its state in one file.
pub fn local(file: &Path) -> Backend {
    let config = [("path".into(), file.to_string_lossy().into())].into();
    Backend { kind: Some("local".into()), config, ..Backend::default() }
}

/// Refuses names that would not stay names in HCL.
pub fn check(backend: &Backend) -> Result<(), Why> {
    let blocks = backend.config.iter().filter(|(name, _)| BLOCKS.iter().any(|(_, block)| block == name));
    let nested = blocks.filter_map(|(_, value)| value.as_object()).flat_map(|fields| fields.keys());
    match backend.config.keys().chain(nested).find(|name| hcl::Identifier::new(name.as_str()).is_err()) {
        Some(name) => {
            let message = format!("{name:?} cannot be a backend's argument. Correct it in terraform.backend.config.");
            Err(Why::new(Reason::InvalidSpec, message))
        }
        None => Ok(()),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("{} = {}", quote(key), literal(value))).collect();
            format!("{{ {} }}", fields.join(", "))
        }
        plain => plain.to_string(),
    }
}

/// The backend as `init` recorded it: the module's block and the partial configuration together.
#[derive(Deserialize)]
pub struct Initialised {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    config: Value,
}

impl Initialised {
    /// Refuses a backend that would not outlive the pod.
    pub fn read(module: &Path) -> Result<Self, Why> {
        #[derive(Deserialize)]
        struct Record {
            backend: Initialised,
        }
        let record = fs::read(module.join(".terraform/terraform.tfstate")).unwrap_or_default();
        let backend = serde_json::from_slice::<Record>(&record).ok().map(|record| record.backend);
        let found = match backend {
            Some(backend) if !matches!(&*backend.kind, "local" | "inmem") => return Ok(backend),
            Some(backend) => format!("the {} backend", backend.kind),
            None => "no backend".to_owned(),
        };
        let advice = "Add a remote backend block, or set terraform.backend.type to one such as s3, pg or kubernetes.";
        Err(Why::new(Reason::NoBackend, format!("The module has {found}, so its state would be lost. {advice}")))
    }

    /// Refuses a backend that takes no lock. The engines would apply without a word.
    pub fn require_lock(&self, environment: &Environment) -> Result<(), Why> {
        let Some(setting) = self.lacks_lock(environment) else { return Ok(()) };
        let message = format!(
            "The plan has changes, but this {} backend takes no lock, so another writer could overwrite the state. Set \
             {setting} in the backend. If nothing else ever writes that state, set terraform.backend.allowUnlocked, \
             or a Provider's backend.allowUnlocked.",
            self.kind
        );
        Err(Why::new(Reason::NoLock, message))
    }

    /// The setting that would make it lock the state.
    fn lacks_lock(&self, environment: &Environment) -> Option<&'static str> {
        let has = |name: &str| self.config[name] == true || self.config[name].as_str().is_some_and(|it| !it.is_empty());
        let is_set = |name: &str| environment.get(OsStr::new(name)).is_some_and(|it| !it.is_empty());
        match &*self.kind {
            "s3" if !has("use_lockfile") && !has("dynamodb_table") => Some("use_lockfile = true"),
            "http" if !has("lock_address") && !is_set("TF_HTTP_LOCK_ADDRESS") => {
                Some("lock_address and unlock_address")
            }
            "oss" if !has("tablestore_table") => Some("tablestore_endpoint and tablestore_table"),
            "consul" if self.config["lock"] == false => Some("lock = true"),
            _ => None,
        }
    }

    /// Where the state lies for a pod in `namespace`. The lineage is left for the caller.
    pub fn identity(&self, environment: &Environment, namespace: &str, module: &Path) -> StateIdentity {
        let settings = Settings { config: &self.config, environment, namespace, module };
        StateIdentity { backend: self.kind.clone(), location: settings.location(&self.kind), lineage: None }
    }
}

/// What keeps `plan` from starting a run on the backend's servers, which would get the code and the variables. The
/// engines refuse any parallelism but 10 there, before they upload anything. `remote` refuses to save a plan anyway.
///
/// `TF_FORCE_LOCAL_BACKEND` would plan here instead, but silently without the server's variables and policies.
pub fn flag_against_remote_plan(kind: &str) -> Option<String> {
    (kind == "cloud").then(|| "-parallelism=9".into())
}

/// Fails if a plan's output says that it ran on the backend's servers all the same.
pub fn refuse_remote_plan(output: &[u8]) -> Result<(), Why> {
    if output.starts_with(b"Running plan in ") { Err(runs_remotely()) } else { Ok(()) }
}

pub(super) fn runs_remotely() -> Why {
    let message = "The cloud or remote backend runs this workspace on its own servers, so there is no saved plan to \
                   check and apply. Set its execution mode there to Local, or set terraform.backend.type.";
    Why::new(Reason::NoBackend, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn s3_locks_by_a_file_or_by_a_table() {
        let locks = |config| Initialised { kind: "s3".into(), config }.lacks_lock(&Environment::new()).is_none();
        assert!(
            locks(json!({"use_lockfile": true})) && locks(json!({"use_lockfile": null, "dynamodb_table": "locks"}))
        );
        assert!(
            !locks(json!({"use_lockfile": false, "dynamodb_table": null})) && !locks(json!({"dynamodb_table": ""}))
        );
    }
}
