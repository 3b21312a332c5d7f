//! Reads the values that a job only names.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::Value;

use super::api::{Kind, Object, Objects};
use super::credentials;
use super::outputs::Stored;
use crate::api::{Input, Origin, OriginKind, Package, Reason, Stage, Why};
use crate::git::{Access, Credential};
use crate::report::Job;
use crate::terraform::environment::steers_the_runner;
use crate::terraform::text::without_mark;
use crate::terraform::variables::{Content, Given};

/// Linux starts no program with a longer entry in its environment.
const LONGEST_ENTRY: usize = 128 * 1024 - 2;

#[derive(Default)]
pub struct Values {
    pub variables: Vec<Given>,
    /// The later entry wins, and the Provider's come last.
    pub env: Vec<Given>,
    /// Those of them that are from the Provider's Secret.
    pub credentials: Vec<Given>,
    /// The credentials that earlier Runs with a Provider found in the state.
    pub exposed: Vec<Given>,
}

/// Why a value could not be had.
pub struct Unread {
    pub why: Why,
    pub missing: Option<Box<Origin>>,
}

impl<T: Into<Why>> From<T> for Unread {
    fn from(why: T) -> Self {
        Self { why: why.into(), missing: None }
    }
}

/// An apply reads only the environment, and takes whatever version it finds: credentials rotate. A repair reads
/// the variables too, since `init` may need them.
pub fn read(job: &Job, objects: &dyn Objects) -> Result<Values, Unread> {
    if let Some(input) = job.inputs.env.iter().find(|input| steers_the_runner(&input.name)) {
        let advice = "Remove it, and use terraform.workspace, terraform.backend or variables.";
        return Err(invalid(format!("{} cannot be set in env, since it steers the runner. {advice}", input.name)));
    }
    let mut reader = Reader { job, objects, read: BTreeMap::new(), upstream: BTreeMap::new() };
    let mut values = Values::default();
    if job.stage == Stage::Plan || job.purpose.is_repair() {
        values.variables = job.inputs.variables.iter().map(|input| reader.value(input)).collect::<Result<_, _>>()?;
    }
    values.env = job.inputs.env.iter().map(|input| reader.value(input)).collect::<Result<_, _>>()?;
    if let Some(name) = &job.provided.secret {
        values.credentials = environment_in(objects, name, "the Provider", Reason::ProviderMissing)?;
    }
    values.exposed = credentials::listed(job, objects)?;
    let open = job.provided.env.iter().map(|(name, text)| {
        let (value, source) = (Content::Text(text.clone()), "the Provider's env".into());
        Given { name: name.clone(), value, source, secret: false }
    });
    values.env.extend(open.chain(values.credentials.iter().cloned()));
    values.env.iter().try_for_each(check_entry)?;
    Ok(values)
}

/// Each key of a Secret that `user` names, as an environment variable.
pub fn environment_in(objects: &dyn Objects, name: &str, user: &str, reason: Reason) -> Result<Vec<Given>, Why> {
    let secret = Object::read(objects, Kind::Secret, name)?.ok_or_else(|| {
        Why::new(reason, format!("Secret {name}, which {user} names, does not exist. Ask the platform team for it."))
    })?;
    let entries = secret.data.into_iter().map(|(key, bytes)| {
        let source = format!("key {key} of Secret {name}");
        let not_text = |_| Why::new(reason, format!("The {source} is not text. Save it as UTF-8."));
        let text = without_mark(str::from_utf8(&bytes.0).map_err(not_text)?).replace("\r\n", "\n");
        // An editor or `echo` ends a single line, and a key of several lines may need its last break.
        let line = text.trim_end_matches(['\r', '\n']);
        let value = Content::Text(if line.contains('\n') { &text } else { line }.to_owned());
        Ok(Given { name: key, value, source, secret: true })
    });
    entries.map(|given| given.and_then(|given| check_entry(&given).map(|()| given))).collect()
}

fn check_entry(Given { name, value, source, .. }: &Given) -> Result<(), Why> {
    let text = value.text();
    let advice = if steers_the_runner(name) {
        "It steers the runner, so remove it."
    } else if name.is_empty()
        || name.contains(['=', '\0'])
        || text.contains('\0')
        || name.len() + text.len() > LONGEST_ENTRY
    {
        "Give it text of under 128 KiB with no NUL byte, or mount it as a volume."
    } else {
        return Ok(());
    };
    Err(Why::new(Reason::InvalidVariable, format!("The environment cannot hold {name:?} from {source}. {advice}")))
}

/// The repository that `source.secretRef` serves. A package has none, so it gets one that no module can be in.
pub fn repository(job: &Job) -> &str {
    if job.inputs.package == Package::default() { &job.inputs.repo_url } else { "https://package.invalid/none" }
}

/// The job's Git credentials, and the values in those of them that are the platform's.
pub fn access(job: &Job, objects: &dyn Objects) -> Result<(Access, Vec<String>), Why> {
    let data = |name: &str| Object::read(objects, Kind::Secret, name).map(|secret| secret.map(|secret| secret.data));
    let source = job.source_secret.as_deref().map(|name| data(name).map(|data| (name, data))).transpose()?;
    let mut labelled = Vec::new();
    for name in &job.repository_secrets {
        labelled.extend(data(name)?.map(|data| (name.clone(), data)));
    }
    let of_platform = labelled.iter().filter(|(name, _)| name.contains('/'));
    let of_platform = of_platform.filter_map(|(name, data)| Credential::from_secret(name, data).ok());
    let withheld = of_platform.flat_map(|credential| credential.secret_values()).collect();
    Ok((Access::from_secrets(repository(job), source, labelled, job.platform.clone())?, withheld))
}

struct Reader<'a> {
    job: &'a Job,
    objects: &'a dyn Objects,
    read: BTreeMap<(Kind, &'a str), Object>,
    upstream: BTreeMap<&'a str, Stored>,
}

impl<'a> Reader<'a> {
    fn value(&mut self, input: &'a Input) -> Result<Given, Unread> {
        let (value, secret) = match (&input.from, &input.value) {
            (None, Value::String(text)) => (Content::Text(text.clone()), false),
            (None, value) => (Content::Json(value.to_string()), false),
            (Some(origin), _) => match origin.kind {
                OriginKind::Secret => (self.key(Kind::Secret, origin, &input.name)?, true),
                OriginKind::ConfigMap => (self.key(Kind::ConfigMap, origin, &input.name)?, false),
                OriginKind::Output => self.output(origin, &input.name)?,
            },
        };
        let source = input.from.as_ref().map_or("its value".to_owned(), Origin::to_string);
        Ok(Given { name: input.name.clone(), value, source, secret })
    }

    fn key(&mut self, kind: Kind, origin: &'a Origin, user: &str) -> Result<Content, Unread> {
        let name = &origin.name;
        let object = match self.read.entry((kind, name)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Object::read(self.objects, kind, name)?.ok_or_else(|| {
                let message = format!("{kind:?} {name}, which {user} is read from, does not exist. Create it.");
                Why::new(Reason::ReferenceMissing, message)
            })?),
        };
        check_version(self.job, origin, &Origin::version_of(&object.metadata))?;
        let bytes = object.data.get(&origin.key).ok_or_else(|| missing(origin, user))?;
        let not_text = |_| invalid(format!("{user} needs text, and {origin} is not UTF-8. Store it in base64."));
        String::from_utf8(bytes.0.clone()).map(Content::Text).map_err(not_text)
    }

    fn output(&mut self, origin: &'a Origin, user: &str) -> Result<(Content, bool), Unread> {
        let stored = match self.upstream.entry(&origin.name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let name = self.job.upstream_secrets.get(&origin.name);
                let secret = name.map(|name| Object::read(self.objects, Kind::Secret, name)).transpose()?.flatten();
                place.insert(secret.as_ref().and_then(Stored::read).ok_or_else(|| {
                    let message =
                        format!("{user} is read from {origin}, whose outputs are gone. Run that Workspace again.");
                    Why::new(Reason::ReferenceMissing, message)
                })?)
            }
        };
        let output = stored.outputs.get(&origin.key).ok_or_else(|| missing(origin, user))?;
        check_version(self.job, origin, stored.digest(&origin.key, output).as_str())?;
        Ok((Content::Json(output.json()), output.sensitive))
    }
}

fn check_version(job: &Job, origin: &Origin, found: &str) -> Result<(), Why> {
    if job.stage == Stage::Plan && found != origin.version {
        let message = format!("The {origin} changed after this Run began. It needs a new plan.");
        return Err(Why::new(Reason::InputsChanged, message));
    }
    Ok(())
}

fn missing(origin: &Origin, user: &str) -> Unread {
    let message = format!("There is no {origin}, which {user} is read from. Add it, or correct the reference.");
    Unread { why: Why::new(Reason::KeyMissing, message), missing: Some(Box::new(origin.clone())) }
}

fn invalid(message: String) -> Unread {
    Why::new(Reason::InvalidVariable, message).into()
}
