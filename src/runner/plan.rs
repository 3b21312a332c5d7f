//! The plan stage: checkout, `init`, `plan`, `show -json`, then the summary, policies and scanners.

use std::fs;

use jiff::Timestamp;

use super::prepare::{self, Prepared, is_variable};
use super::session::Session;
use super::volume::{Note, Volume, fault};
use super::{dependencies, outputs, publish, scanners, undeclared};
use crate::api::{Counts, Digest, PlanSummary, Purpose, Reason, Why, some_of};
use crate::plan::{Plan, Secrets};
use crate::policy;
use crate::report::pack;
use crate::terraform::request::{BLOCKS_FILE, Request};
use crate::terraform::state::{State, document_in};
use crate::terraform::{Step, backend};

pub fn perform(session: &mut Session, volume: &Volume) -> Result<(), Why> {
    volume.refuse_unsaved_state()?;
    volume.begin_plan(&session.job.run)?;
    let note = make(session, volume);
    match note.and_then(|note| note.map(|note| volume.write_note(&note)).transpose()) {
        Ok(Some(())) => Ok(()),
        outcome => outcome.map(drop).and(volume.discard_plan()),
    }
}

/// Returns a note if there is something to apply.
fn make(session: &mut Session, volume: &Volume) -> Result<Option<Note>, Why> {
    let job = session.job;
    let inputs = &job.inputs;
    session.log.write(format!("Planning {} with {} {}.", session.code(), inputs.engine, inputs.version).as_bytes());
    let request = Request::new(job.purpose, &job.options, inputs)?;
    let Prepared { mut cli, module, values, mut of_variables, given } = prepare::check_out(session, volume)?;
    undeclared::check(session, &cli, &module)?;
    let mut state = match job.purpose {
        Purpose::Preview => prepare::initialise_preview(session, volume, &cli, &module)?,
        _ => Some(prepare::initialise(session, volume, &cli, &module)?),
    };
    session.record.report.dependencies = Some(dependencies::digest(&cli.folder, &job.mounts));
    cli.plan_flags.clone_from(&request.flags);
    cli.plan_flags.extend(state.as_ref().and_then(|state| backend::flag_against_remote_plan(&state.backend)));
    if !request.blocks.is_empty() {
        fs::write(cli.folder.join(BLOCKS_FILE), &request.blocks).map_err(fault(&cli.folder))?;
    }
    let mut planned = session.run(volume, &cli, Step::Plan)?;
    backend::refuse_remote_plan(&planned.stdout)?;
    // A plan that failed is often saved too, and knows which values its output must not show.
    let shown = cli.plan_file.exists().then(|| session.run(volume, &cli, Step::Show)).transpose()?;
    let json = shown.as_ref().and_then(|shown| document_in(&shown.stdout)).unwrap_or_default();
    let Ok(mut plan) = Plan::parse(json) else {
        // Without its JSON the plan's text cannot be redacted, so only errors are shown.
        planned.stdout.clear();
        session.conclude(Step::Plan, &mut planned)?;
        shown.map(|mut shown| session.conclude(Step::Show, &mut shown)).transpose()?;
        let message = "The engine gave no plan that Stepwell can read. Try another version of it.";
        return Err(Why::new(Reason::PlanFailed, message));
    };
    let mut masked = Secrets::default();
    masked.learn_from(&plan);
    masked.learn_predecessors(&plan, &of_variables);
    let files = session.mounted.held_by(json);
    masked.learn_predecessors(&plan, &session.mounted.masked());
    masked.extend(&files.masked());
    of_variables.extend(&files.telling());
    session.log.secrets.extend(&masked);
    let mut text = session.conclude(Step::Plan, &mut planned)?;
    let holds_credentials = session.credentials.remember_those_in(json, volume, job, &*session.objects)?;

    let saved = State::in_plan(&cli.plan_file).map_or_else(|| session.pull(volume, &cli), Ok)?;
    match &mut state {
        Some(state) => state.lineage = saved.lineage(),
        None => {
            text += &session.log.write(b"\nThe Workspace has not run yet, so this plan starts from an empty state.")
        }
    }
    session.record.report.state.clone_from(&state);
    request.check(&plan)?;
    let outputs = match job.purpose {
        Purpose::Destroy => Default::default(),
        _ if outputs::is_partial(job) => plan.known_outputs(),
        _ => plan.outputs().clone(),
    };
    session.credentials.refuse_in(&outputs)?;
    let outputs = outputs::marked(outputs, &given);
    publish::arrange(job, &outputs)?;

    let remaining = plan.remaining();
    if job.options.refresh_only {
        plan.count_drift();
    }
    let has_changes = summarise(session, volume, &plan, &text, planned.code == Some(2))?;
    judge(session, json, holds_credentials)?;
    let scanned = scanners::run(session, json, &remaining, &cli.environment);
    for result in &session.record.report.verdicts {
        let said = if result.verdict == crate::api::Verdict::Pass { "" } else { &result.message };
        session.log.write(format!("Policy {}: {:?}. {said}", result.policy, result.verdict).trim_end().as_bytes());
    }
    scanned.and(session.record.check_size())?;
    let passes = !session.record.report.verdicts.iter().any(|result| result.blocks);
    let Some(state) = state.filter(|_| passes && job.purpose != Purpose::Preview) else { return Ok(None) };
    if !has_changes {
        session.record.report.outputs = Some(outputs::write(job, &*session.objects, outputs)?);
        return Ok(None);
    }
    if job.check_only {
        return Ok(None);
    }
    if inputs.backend.as_ref().and_then(|backend| backend.allow_unlocked) != Some(true) {
        backend::Initialised::read(&cli.folder)?.require_lock(&cli.environment)?;
    }
    Ok(Some(Note {
        run: job.run.clone(),
        state,
        serial: saved.serial,
        changed: plan.changed_objects(),
        outputs: outputs
            .iter()
            .filter(|(_, output)| output.is_null() || !outputs::is_partial(job))
            .map(|(name, output)| (name.clone(), output.emptied()))
            .collect(),
        variables: values
            .env
            .iter()
            .filter(|given| is_variable(given))
            .map(|given| (given.name.clone(), given.value.text()))
            .collect(),
        given: of_variables,
        masked,
    }))
}

/// Records the summary and the readable plan, and says whether there are changes.
fn summarise(
    session: &mut Session,
    volume: &Volume,
    plan: &Plan,
    text: &str,
    engine_sees_changes: bool,
) -> Result<bool, Why> {
    let is_chatter = |line: &&str| line.starts_with("Releasing state lock");
    let mut text =
        text.trim_end().lines().filter(|line| !is_chatter(line)).flat_map(|line| [line, "\n"]).collect::<String>();
    let counts = plan.counts();
    if counts.outputs > 0 && !text.contains("\nChanges to Outputs:") && !text.starts_with("Changes to Outputs:") {
        text += &format!("\nWhether these outputs are sensitive changes: {}.\n", some_of(plan.changed_outputs()));
    }
    // OpenTofu sees a change in every refresh for as long as an output waits for its resource.
    let has_changes = counts != Counts::default() || engine_sees_changes && !session.job.options.refresh_only;
    session.record.report.plan = Some(PlanSummary {
        digest: volume.plan_digest().map_err(fault(&volume.plan_file()))?,
        text_digest: Digest::of_bytes(text.as_bytes()),
        has_changes,
        counts,
        changes: plan.changes(&session.log.secrets),
    });
    session.record.plan = Some(pack(text.as_bytes()));
    Ok(has_changes)
}

/// Records the policies' verdicts.
fn judge(session: &mut Session, json: &[u8], holds_credentials: bool) -> Result<(), Why> {
    let job = session.job;
    if !job.policies.is_empty() {
        let unjudged = |error| Why::new(Reason::PolicyError, format!("No policy could judge the plan: {error}."));
        let check = |json: &[u8]| {
            policy::check(&job.policies, &job.exceptions, json, &session.log.secrets, Timestamp::now())
                .map_err(unjudged)
        };
        let mut verdicts = check(json)?;
        // By passing or failing, a team's own policies could spell out a credential.
        let is_a_teams = |policy: &serde_json::Value| policy["metadata"]["namespace"] == *job.namespace;
        if holds_credentials && job.policies.iter().any(is_a_teams) {
            let blind =
                check(session.credentials.secrets().unmistakable().redact(&String::from_utf8_lossy(json)).as_bytes())?;
            let all = verdicts.iter_mut().zip(blind).zip(&job.policies);
            all.filter(|(_, policy)| is_a_teams(policy)).for_each(|((verdict, blind), _)| *verdict = blind);
        }
        session.record.report.verdicts = verdicts;
    }
    Ok(())
}
