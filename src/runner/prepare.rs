//! What a plan and a repair both begin with: checkout, variables and `init`.

use super::inputs::Values;
use super::session::{Session, secrets_in};
use super::volume::{Volume, fault, remove};
use super::{allowed, package};
use crate::api::{Backend, Purpose, Reason, StateIdentity, Why, some_of};
use crate::plan::Secrets;
use crate::terraform::backend::{self, Initialised};
use crate::terraform::request::BLOCKS_FILE;
use crate::terraform::state::ERRORED_FILE;
use crate::terraform::variables::{self, Content, Given};
use crate::terraform::{Cli, RootModule, Step, blocks, diagnostics, providers, version};

pub struct Prepared {
    pub cli: Cli,
    pub module: RootModule,
    pub values: Values,
    /// The secrets among the variables.
    pub of_variables: Secrets,
    /// Those, and the ones in the environment and in mounted files.
    pub given: Secrets,
}

pub fn check_out(session: &mut Session, volume: &Volume) -> Result<Prepared, Why> {
    let job = session.job;
    let (inputs, checkout) = (&job.inputs, volume.checkout());
    version::check_supported(inputs)?;
    let pending = session.begin(volume);
    let mut pointers = Vec::new();
    let git = session.with_git(async |git, access| {
        if package::name(job).is_some() {
            return Ok(());
        }
        pointers =
            git.checkout(&inputs.repo_url, &job.commit, &inputs.path, &volume.git_cache(), &checkout, access).await?;
        Ok(())
    });
    if !pointers.is_empty() {
        let note = format!("These are kept in Git LFS, so reading one will fail: {}.\n", some_of(&pointers));
        session.log.write(note.as_bytes());
    }
    // What a module wrote into the last checkout may be what has filled the volume.
    if git.as_ref().is_err_and(|why| why.reason == Reason::CheckoutFailed) {
        remove(&checkout)?;
    }
    let (values, program) = session.finish(pending)?;
    let mut cli = session.cli(volume, program, &values.env, git?)?;
    let mut given = secrets_in(&values.env);
    session.log.secrets.extend(&given);
    package::check_out(session, volume, &cli)?;
    session.enter(volume, &mut cli)?;
    // The checks below must not find modules there that `init` will replace.
    remove(&cli.folder.join(".terraform"))?;
    let module = RootModule::read(&cli.folder, inputs.engine).map_err(fault(&cli.folder))?;
    if module.files == 0 {
        return Err(session.not_found(&format!("{} files", inputs.engine), &inputs.path, "source.path"));
    }

    let of_variables = write_variables(volume, &values, &module)?;
    given.extend(&of_variables);
    given.extend(&session.mounted.telling());
    session.log.secrets.extend(&of_variables);
    allowed::check_variables(&job.rules, volume, &cli)?;
    allowed::check_before_init(session, volume, &cli)?;
    Ok(Prepared { cli, module, values, of_variables, given })
}

pub fn is_variable(env: &Given) -> bool {
    env.name.starts_with("TF_VAR_")
}

/// Returns the secrets among the variables, whichever way they reach the engine.
fn write_variables(volume: &Volume, values: &Values, module: &RootModule) -> Result<Secrets, Why> {
    let mut secrets = secrets_in(values.env.iter().filter(|given| is_variable(given)));
    for given in values.env.iter().filter(|given| is_variable(given)) {
        let (name, value) = (given.name["TF_VAR_".len()..].to_owned(), Content::Text(given.value.text()));
        // Only for the secrets in it. The engine reads this value itself, and says if it is wrong.
        variables::file([&Given { name, value, source: String::new(), secret: given.secret }], module, &mut secrets)
            .ok();
    }
    volume.write_variables(&variables::file(&values.variables, module, &mut secrets)?)?;
    Ok(secrets)
}

/// Initialises the Workspace's own backend.
pub fn initialise(
    session: &mut Session,
    volume: &Volume,
    cli: &Cli,
    module: &RootModule,
) -> Result<StateIdentity, Why> {
    let job = session.job;
    init(session, volume, cli, module, job.inputs.backend.clone().unwrap_or_default())?;
    Ok(Initialised::read(&cli.folder)?.identity(&cli.environment, &job.namespace, &cli.folder))
}

/// The same for a Preview, which writes nothing there. Where `init` would, it gets an empty state, and no identity.
pub fn initialise_preview(
    session: &mut Session,
    volume: &Volume,
    cli: &Cli,
    module: &RootModule,
) -> Result<Option<StateIdentity>, Why> {
    let inputs = &session.job.inputs;
    let kind = inputs.backend.as_ref().and_then(|backend| backend.kind.as_deref()).or(module.backend.as_deref());
    let is_safe = |kind| kind == "local" || backend::is_only_read_by_init(kind, inputs.workspace.as_deref());
    if session.job.has_state || kind.map_or(!module.incomplete, is_safe) {
        return initialise(session, volume, cli, module).map(Some);
    }
    let empty = backend::local(&session.pod.scratch.join("empty.tfstate"));
    init(session, volume, cli, module, empty).map(|()| None)
}

pub fn init(
    session: &mut Session,
    volume: &Volume,
    cli: &Cli,
    module: &RootModule,
    settings: Backend,
) -> Result<(), Why> {
    let (job, folder) = (session.job, &cli.folder);
    // Committed by mistake, these would be taken for this Run's own.
    let own =
        [".terraform", ERRORED_FILE, backend::OVERRIDE_FILE, BLOCKS_FILE, blocks::OVERRIDE_FILE, blocks::ALIASES_FILE];
    own.iter().try_for_each(|name| remove(&folder.join(name)))?;
    backend::check(&settings)?;
    let config = backend::configure(&settings, module.backend.as_deref(), folder, &session.pod.private)
        .map_err(fault(folder))?;
    let cache = volume.provider_cache();
    let providers = providers::Cache::prepare(&cache, folder, cli.engine).map_err(fault(&cache))?;
    session.backend = settings.kind.or(module.backend.clone());
    let backend_config = config.as_deref();
    let mut ended = session.run(volume, cli, Step::Init { backend_config })?;
    let must_make = job.purpose != Purpose::Preview && diagnostics::lacks_workspace(&ended.stderr);
    match job.inputs.workspace.as_deref().filter(|_| must_make) {
        Some(name) => {
            for step in [Step::InitDefault { backend_config }, Step::NewWorkspace(name)] {
                let mut ended = session.run(volume, cli, step)?;
                session.conclude(step, &mut ended)?;
            }
        }
        None => drop(session.conclude(Step::Init { backend_config }, &mut ended)?),
    }
    providers.settle().map_err(fault(&cache))?;
    allowed::check_after_init(&job.rules, volume, cli)?;
    blocks::write(&job.inputs.providers, module, folder).map_err(fault(folder))
}
