//! `stepwell wait`

mod ancestry;
mod quest;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::connection::Connection;
use super::format::Output;
use super::terminal::{note, print};
use super::why::Target;
use crate::api::Commit;
use crate::view::{Live, Reach, Subject, explain, is_final};
use ancestry::Checkout;
use quest::{Quest, Verdict};

/// The statuses that one decision writes arrive one by one, so a fault counts only once it has stood this long.
const GRACE: Duration = Duration::from_secs(3);
/// How long before Git is asked again about a commit that it could not get.
const GIT_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// The commit, or its first 7 or more characters
    #[arg(long, value_name = "COMMIT", value_parser = revision)]
    revision: String,
    /// How long to wait, such as 90s or 2h
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = duration)]
    timeout: Duration,
    /// A clone with that commit, in which Git says whether a later one contains it. The current folder, if it is one
    #[arg(long, value_name = "FOLDER")]
    repository: Option<PathBuf>,
    /// Wait through failures too, in case a retry or a fix gets past them
    #[arg(long)]
    keep_waiting: bool,
    #[command(flatten)]
    output: Output,
}

/// It has an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("timed out. {0}")]
pub struct TimedOut(String);

fn revision(text: &str) -> Result<String> {
    let is_commit = (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_commit, "give 7 to 40 hexadecimal digits, as git rev-parse HEAD prints them, and not a branch or tag");
    Ok(text.to_ascii_lowercase())
}

fn duration(text: &str) -> Result<Duration> {
    match text.parse::<kube::core::Duration>() {
        Ok(length) if !length.is_negative() && Duration::from(length) > Duration::ZERO => Ok(length.into()),
        _ => bail!("give a length above zero with its unit, such as 90s, 30m or 2h"),
    }
}

pub async fn run(connection: &Connection, options: Options) -> Result<()> {
    let mut said = "The cluster has not answered.".to_owned();
    let Ok(outcome) = tokio::time::timeout(options.timeout, pursue(connection, &options, &mut said)).await else {
        return Err(TimedOut(said).into());
    };
    let (subject, commit) = outcome?;
    let (revision, is_superseded) = (&options.revision, !commit.as_str().starts_with(&options.revision));
    if options.output.is_data() {
        return options.output.data(&json!({"revision": revision, "reached": commit, "superseded": is_superseded}));
    }
    let how = if is_superseded { format!(", as part of the later commit {}", commit.short()) } else { String::new() };
    print(&format!("{subject} has {}{how}.\n", &revision[..7]))
}

/// Returns what was reached, and the commit that it is at. `said` is what it last waited for.
async fn pursue(connection: &Connection, options: &Options, said: &mut String) -> Result<(String, Commit)> {
    let namespace = &connection.namespace;
    let mut checkout = match &options.repository {
        Some(folder) => Some(Checkout::open(folder, &options.revision).await?),
        None => None,
    };
    let mut quest = Quest::new(&options.revision, checkout.is_some(), Timestamp::now());
    let mut live = Live::new(&connection.client, &Reach::namespace(namespace));
    let mut overview = live.next().await?;
    let (mut stuck_since, mut runs_read_at) = (None, None);
    let mut unanswered: HashMap<Commit, Instant> = HashMap::new();
    let mut guesses = HashSet::new();
    loop {
        let subject = options.target.find(&overview, namespace)?;
        if let Subject::Workspace { name } = subject
            && let Some(row) = overview.workspace(namespace, name)
        {
            ensure!(row.workspace.spec.source.is_git(), "the source of {subject} is not in Git, so it has no commits");
            let version = &row.workspace.metadata.resource_version;
            if row.step.is_none() && runs_read_at != *version {
                match connection.records().runs(row.workspace).await {
                    Ok(runs) => (quest.runs, runs_read_at) = (runs, version.clone()),
                    Err(error) => ensure!(!is_final(&error), error),
                }
            }
        }
        if let Some(checkout) = &checkout {
            for commit in quest.unknown_commits(&overview, namespace, subject) {
                if unanswered.get(&commit).is_some_and(|asked| asked.elapsed() < GIT_PAUSE) {
                    continue;
                }
                match checkout.is_in(&commit).await? {
                    Ok(is_heir) => quest.heirs.extend([(commit, is_heir)]),
                    // The server may be down for a moment, or the commit be of the Rollout's other repositories.
                    Err(cause) => {
                        if unanswered.insert(commit.clone(), Instant::now()).is_none() {
                            note(&format!("Git cannot look at {}, and will be asked again: {cause}", commit.short()));
                        }
                    }
                }
            }
        }

        let verdict = quest.judge(&overview, namespace, subject);
        if checkout.is_none()
            && let Some((later, guess)) = quest.guess(&verdict, &overview, namespace, subject)
            && guesses.insert((later.clone(), guess))
        {
            match Checkout::ask_here(&options.revision, &later).await {
                Ok((here, is_heir)) if is_heir != guess => {
                    (checkout, quest.asks_git) = (Some(here), true);
                    continue;
                }
                Ok((_, true)) => {
                    quest.heirs.insert(later, true);
                    continue;
                }
                Err(cause) if guess => {
                    let Some(commit) = quest.on_record else {
                        bail!(
                            "{subject} has moved on to {}, and only Git can tell whether that contains {}: {cause}\n\
                             Run wait in a clone that can fetch from origin, or name one with --repository.",
                            later.short(),
                            &options.revision[..7]
                        );
                    };
                    return Ok((subject.to_string(), commit));
                }
                _ => {}
            }
        }
        let (is_stuck, why, remedy) = match verdict {
            Verdict::Reached(commit) => return Ok((subject.to_string(), commit)),
            Verdict::Lost(why) => bail!("{why}"),
            Verdict::Waiting { is_stuck, why, remedy } => (is_stuck && !options.keep_waiting, why, remedy),
        };
        let remedy = remedy.map(|it| format!("\n{}: {}", it.purpose, connection.command(&it.command)));
        let why = why + &remedy.unwrap_or_default();
        stuck_since = stuck_since.or(Some(Instant::now())).filter(|_| is_stuck);
        ensure!(
            stuck_since.is_none_or(|since| since.elapsed() < GRACE),
            "{} cannot get there. {why}",
            &options.revision[..7]
        );
        if *said != why && !is_stuck {
            note(&why);
        }
        *said = why;
        let patience = stuck_since.map_or(GIT_PAUSE, |since| GRACE.saturating_sub(since.elapsed()));
        match tokio::time::timeout(patience, live.next()).await {
            Ok(Ok(next)) => overview = next,
            Ok(Err(error)) if is_final(&error) => return Err(error.into()),
            Ok(Err(error)) => note(&format!("{}. It keeps trying.", explain(&error))),
            Err(_) => {}
        }
    }
}
