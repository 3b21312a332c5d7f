//! What a pod may use and its team may not read: a Provider's Secret, the platform's Git logins and the pod's tokens.
//!
//! A state outlives a credential's rotation, and carries an apply's credentials to plans that were given others. So
//! those that turn up in a plan or a state are remembered on the volume, which tells its pods nothing that they could
//! not read from the state. With a Provider they are also listed in a Secret of the platform's, since a rejection deletes
//! the volume and a Preview has none.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Pod;
use super::api::{Kind, Object, Objects};
use super::mounted::SecretFiles;
use super::outputs::MOST_BYTES;
use super::session::secrets_in;
use super::volume::Volume;
use crate::api::{Purpose, Reason, Why};
use crate::plan::{Output, Secrets};
use crate::report::{Job, pack, unpack};
use crate::terraform::variables::{Content, Given};

/// A module that keeps a pod's token in its state brings a new one with every Run.
const MOST_REMEMBERED: usize = 200;
const LIST_KEY: &str = "exposed.json.gz";
const MOUNTED: &str = "a file of a Secret that the Provider mounts";

#[derive(Default)]
pub struct Credentials {
    given: Vec<Given>,
    /// The files of the Secrets that a Provider mounts.
    mounted: SecretFiles,
}

impl Credentials {
    /// The pod's tokens, what a Provider mounts, and what earlier Runs left in the state.
    pub fn of_pod(job: &Job, pod: &Pod, volume: &Volume, files: &SecretFiles) -> Self {
        // With a Provider, only the platform sets volumes.
        let mounted = if job.exposed_secret.is_some() { files.clone() } else { SecretFiles::default() };
        let mut all = Self { given: Vec::new(), mounted };
        let of_clouds = pod.environment.iter().filter(|(name, _)| name.to_string_lossy().ends_with("_TOKEN_FILE"));
        for file in pod.tokens.iter().cloned().chain(of_clouds.map(|(_, path)| PathBuf::from(path))) {
            all.add(format!("the token in {}", file.display()), fs::read_to_string(file).unwrap_or_default());
        }
        all.recall(job, volume.exposed());
        all
    }

    pub fn recall(&mut self, job: &Job, exposed: Vec<Given>) {
        // The platform says that a value is no secret by moving it out of the Secret.
        let public = json!([job.provided.env, job.inputs.providers]).to_string();
        self.extend(exposed.into_iter().filter(|old| !public.contains(&json!(old.value.text()).to_string())));
    }

    pub fn add(&mut self, source: String, text: String) {
        self.given.push(nameless(source, text));
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = Given>) {
        self.given.extend(more);
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = secrets_in(&self.given);
        secrets.extend(&self.mounted.telling());
        secrets
    }

    /// Whether any is from a Provider's Secret.
    pub fn has_provided(&self) -> bool {
        self.given.iter().any(|given| !given.name.is_empty())
    }

    /// Remembers those that a plan or a state holds, and says whether there are any.
    pub fn remember_those_in(
        &self,
        json: &[u8],
        volume: &Volume,
        job: &Job,
        objects: &dyn Objects,
    ) -> Result<bool, Why> {
        let text = String::from_utf8_lossy(json);
        let is_in_it = |secrets: Secrets| secrets.unmistakable().redact(&text) != text;
        if !is_in_it(self.secrets()) {
            return Ok(false);
        }
        let (mut exposed, listed) = (volume.exposed(), listed(job, objects)?);
        let files = self.mounted.held_by(json).into_texts().into_iter().map(|text| nameless(MOUNTED.into(), text));
        let held = self.given.iter().filter(|given| is_in_it(secrets_in([*given]))).cloned().chain(files);
        for found in listed.iter().cloned().chain(held) {
            exposed.retain(|known| known.value.text() != found.value.text());
            exposed.push(found);
        }
        let latest = &exposed[exposed.len().saturating_sub(MOST_REMEMBERED)..];
        volume.write_exposed(latest)?;
        if job.purpose != Purpose::Preview && json!(latest) != json!(listed) {
            list(job, objects, latest)?;
        }
        Ok(true)
    }

    /// Marking such an output sensitive would not do, since a team reads its sensitive outputs too.
    pub fn refuse_in(&self, outputs: &BTreeMap<String, Output>) -> Result<(), Why> {
        let all = self.secrets();
        let Some((name, output)) = outputs.iter().find(|(_, output)| all.are_in(&output.value())) else {
            return Ok(());
        };
        let held = self.given.iter().find(|given| secrets_in([*given]).are_in(&output.value()));
        let source = held.map_or(MOUNTED, |given| &given.source);
        let advice = match held.is_some_and(|given| !given.name.is_empty()) {
            true => "Take it out of the output. If it is no secret, move it from that Secret to the Provider's env.",
            false => "Take it out of the output.",
        };
        Err(Why::new(
            Reason::OutputConflict,
            format!("Output {name} holds {source}, which teams may not read. {advice}"),
        ))
    }
}

fn nameless(source: String, text: String) -> Given {
    Given { name: String::new(), value: Content::Text(text), source, secret: true }
}

/// What the job's Secret for exposed credentials holds.
pub fn listed(job: &Job, objects: &dyn Objects) -> Result<Vec<Given>, Why> {
    let Some(name) = &job.exposed_secret else { return Ok(Vec::new()) };
    let read = |secret: Object| serde_json::from_slice::<Vec<Given>>(&unpack(&secret.data.get(LIST_KEY)?.0).ok()?).ok();
    Ok(Object::read(objects, Kind::Secret, name)?.and_then(read).unwrap_or_default())
}

/// The oldest give way if they do not all fit.
fn list(job: &Job, objects: &dyn Objects, exposed: &[Given]) -> Result<(), Why> {
    let Some(name) = &job.exposed_secret else { return Ok(()) };
    let mut lists = (0..exposed.len()).map(|first| pack(json!(exposed[first..]).to_string().as_bytes()));
    let packed = lists.find(|packed| packed.len() <= MOST_BYTES).map(|packed| BASE64_STANDARD.encode(packed));
    objects.patch(Kind::Secret, name, &json!({"data": {LIST_KEY: packed}}))?;
    Ok(())
}
