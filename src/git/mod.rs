//! Git: which commit a revision names, what that commit holds, and its files on disk.
//!
//! libgit2 can hang or crash, so it runs in a child process with a total deadline. Each child reaches one repository
//! and is given that repository's credential only. Errors are fit for a status: they hold no credential, and the same
//! fault gives the same words.

mod access;
mod address;
mod child;
mod credential;
mod github_app;
mod known_hosts;
mod process;
mod programs;
mod request;
mod secrets;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::Instant;

pub use access::Access;
pub use address::covers;
pub use child::serve_child;
pub use credential::{Credential, Fields};
pub use secrets::SecretData;

use crate::api::{Commit, Digest, Footprint, Reason, Scope, Why};
use crate::report::Platform;
use address::Address;
use credential::Login;
use request::{Request, Submodule, Task, Written};

/// A program whose first argument is this must run [`serve_child`].
pub const CHILD_ARGUMENT: &str = "git-child";

const MOST_SUBMODULES: usize = 500;

/// Keep one for the life of the program: its clones share GitHub App tokens. Dropping a call's future kills its child.
#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    deadlines: Deadlines,
    tokens: github_app::Tokens,
}

#[derive(Clone, Copy, Debug)]
pub struct Deadlines {
    /// For a whole listing of refs, and for any silence during a fetch.
    pub answer: Duration,
    /// For a whole fetch or checkout, submodules included.
    pub fetch: Duration,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { answer: Duration::from_secs(20), fetch: Duration::from_secs(600) }
    }
}

impl Git {
    /// `program` is the absolute path of either of Stepwell's programs.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), deadlines: Deadlines::default(), tokens: github_app::Tokens::default() }
    }

    pub fn with_deadlines(self, deadlines: Deadlines) -> Self {
        Self { deadlines, ..self }
    }

    /// The commit of each revision, from one listing of refs. If all are full commit IDs, the server is not asked.
    pub async fn resolve(
        &self,
        url: &str,
        revisions: &[String],
        access: &Access,
    ) -> Result<BTreeMap<String, Result<Commit, Why>>, Why> {
        let address = Address::of_source(url)?;
        let pinned = revisions.iter().map(|revision| Some((revision.clone(), Ok(Commit::parse(revision)?))));
        if let Some(pinned) = pinned.collect() {
            return Ok(pinned);
        }
        self.ask(&address, &address, access, Task::Resolve { revisions: revisions.to_vec() }, Instant::now()).await
    }

    /// The footprint of each scope at `commit`, which is fetched unless `cache` has it.
    ///
    /// Calls may share a cache, even at once. A cached commit is read without a credential, so a cache is for callers
    /// with the same access.
    pub async fn footprints(
        &self,
        url: &str,
        commit: &Commit,
        scopes: &[Scope],
        cache: &Path,
        access: &Access,
    ) -> Result<Vec<Footprint>, Why> {
        let address = Address::of_source(url)?;
        let task = Task::Footprints { commit: commit.clone(), cache: shelf(cache, &address), scopes: scopes.to_vec() };
        self.ask(&address, &address, access, task, Instant::now()).await
    }

    /// Makes `into` exactly the tree of `commit`, with its submodules. A Git LFS pointer below `folder_that_counts`,
    /// which is a clean path from the repository's root, is refused. The others are made unreadable, and returned.
    ///
    /// Only what differs from the last checkout is written. `cache` is for this Workspace's checkouts alone: what this one
    /// does not use is removed from it.
    pub async fn checkout(
        &self,
        url: &str,
        commit: &Commit,
        folder_that_counts: &str,
        cache: &Path,
        into: &Path,
        access: &Access,
    ) -> Result<Vec<String>, Why> {
        let (source, started) = (Address::of_source(url)?, Instant::now());
        let mut waiting =
            VecDeque::from([Submodule { at: String::new(), address: source.clone(), commit: commit.clone() }]);
        let (mut used, mut submodules, mut pointers) = (BTreeSet::new(), 0, Vec::new());
        while let Some(Submodule { at, address, commit }) = waiting.pop_front() {
            let cache = shelf(cache, &address);
            used.insert(cache.clone());
            let task =
                Task::Checkout { commit, cache, root: into.into(), at: at.clone(), counts: folder_that_counts.into() };
            let written: Written = self.ask(&source, &address, access, task, started).await.map_err(|why| {
                if at.is_empty() { why } else { Why::new(why.reason, format!("Submodule {at:?}: {why}")) }
            })?;
            submodules += written.submodules.len();
            if submodules > MOST_SUBMODULES {
                let message = format!("{source} has over {MOST_SUBMODULES} submodules. Use a repository with fewer.");
                return Err(Why::new(Reason::TooLarge, message));
            }
            waiting.extend(written.submodules);
            pointers.extend(written.pointers);
        }
        for entry in std::fs::read_dir(cache).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|end| end == "cache") && !used.contains(&entry.path()) {
                // What cannot be removed now is tried again after the next checkout.
                std::fs::remove_dir_all(entry.path()).ok();
            }
        }
        Ok(pointers)
    }

    /// The environment in which the `git` program, as `init` runs it for modules, obeys `access`. `url` is the
    /// Workspace's repository. The credentials go into files in `private_dir`, and the environment holds none of them
    /// but the proxy's.
    pub async fn cli_environment(
        &self,
        url: &str,
        access: &Access,
        private_dir: &Path,
    ) -> Result<Vec<(String, String)>, Why> {
        let source = Address::of_source(url)?;
        let logins = access.credentials().map(|credential| self.login(credential, &access.platform));
        let logins = futures::future::join_all(logins).await;
        programs::prepare(&self.program, private_dir, source, access, logins).map_err(|error| {
            let folder = private_dir.display();
            Why::new(Reason::RunnerFailed, format!("Cannot write Git's settings to {folder}: {error}."))
        })
    }

    /// The GitHub App tokens minted so far, for redaction. Ask after [`Git::cli_environment`].
    pub fn secret_values(&self) -> Vec<String> {
        self.tokens.logins().iter().flat_map(Login::secret_values).collect()
    }

    /// For a credential from [`Credential::for_api`]: its token, and if it is a GitHub App, the App's own.
    pub async fn api_tokens(
        &self,
        credential: &Credential,
        platform: &Platform,
    ) -> Result<(String, Option<String>), Why> {
        let login = self.login(credential, platform).await?;
        Ok((login.map(|login| login.password).unwrap_or_default(), credential.app.as_ref().and_then(|app| app.jwt())))
    }

    /// Drops a GitHub App's token, which can be revoked before it expires.
    pub fn forget(&self, credential: &Credential) {
        credential.app.iter().for_each(|app| self.tokens.forget(app));
    }

    async fn login(&self, credential: &Credential, platform: &Platform) -> Result<Option<Login>, Why> {
        match &credential.app {
            Some(app) => self.tokens.login(app, credential, platform, self.deadlines.answer).await.map(Some),
            None => Ok(credential.login()),
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        source: &Address,
        address: &Address,
        access: &Access,
        task: Task,
        started: Instant,
    ) -> Result<T, Why> {
        let (mut route, credential) = access.route(source, address);
        let credential = credential.filter(|_| !address.is_ssh());
        if let Some(credential) = credential {
            route.login = self.login(credential, &access.platform).await?;
        }
        let total = if matches!(task, Task::Resolve { .. }) { self.deadlines.answer } else { self.deadlines.fetch };
        let request = Request { route, task, silence: self.deadlines.answer };
        let answer = process::run(&self.program, &request, &access.authorities(source, address), started, total).await;
        if let (Err(Why { reason: Reason::GitAuthFailed, .. }), Some(credential)) = (&answer, credential) {
            self.forget(credential);
        }
        answer
    }
}

/// The part of a cache that holds one repository.
fn shelf(cache: &Path, address: &Address) -> PathBuf {
    cache.join(format!("{}.cache", Digest::of_bytes(address.to_string().as_bytes())))
}
