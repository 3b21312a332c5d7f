//! Whether one commit contains another, which only Git knows. The user's own `git` has the user's credentials.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::api::Commit;

/// For a clone that nobody named.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Checkout {
    folder: PathBuf,
    revision: String,
}

impl Checkout {
    pub async fn open(folder: &Path, revision: &str) -> Result<Self> {
        let checkout = Self { folder: folder.into(), revision: revision.into() };
        ensure!(checkout.has(revision).await?, "{} is not a clone that has commit {revision}", folder.display());
        Ok(checkout)
    }

    /// The current folder, and whether `later` contains the revision there. Or why that cannot be told.
    pub async fn ask_here(revision: &str, later: &Commit) -> Result<(Self, bool), String> {
        let no_clone = |_| "git finds no clone with that commit in this folder".to_owned();
        let here = Self::open(Path::new("."), revision).await.map_err(no_clone)?;
        let answer = tokio::time::timeout(PATIENCE, here.is_in(later)).await;
        let answer = answer.map_err(|_| format!("git has not answered in {PATIENCE:?}"))?;
        let is_heir = answer.map_err(|error| error.to_string())??;
        Ok((here, is_heir))
    }

    /// Whether `later` contains the revision, or why Git cannot say. A fetch adds objects to the clone, and moves none
    /// of its refs.
    pub async fn is_in(&self, later: &Commit) -> Result<Result<bool, String>> {
        // Fetching its parent would bring a shallow clone the whole history.
        if self.parents(&self.revision).await?.iter().any(|parent| parent == later.as_str()) {
            return Ok(Ok(false));
        }
        let fetch = ["fetch", "--no-tags", "--no-write-fetch-head", "origin", later.as_str()];
        if !self.has(later.as_str()).await? {
            let fetched = self.git(&fetch).await?;
            if !fetched.status.success() {
                return Ok(complaint(&fetched));
            }
        }
        let question = ["merge-base", "--is-ancestor", &self.revision, later.as_str()];
        let mut answer = self.git(&question).await?;
        if answer.status.code() == Some(1) && self.is_cut_off(later).await? {
            let fetched = self.git(&[&fetch[..], &["--unshallow"]].concat()).await?;
            if !fetched.status.success() {
                return Ok(complaint(&fetched));
            }
            answer = self.git(&question).await?;
        }
        Ok(match answer.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => complaint(&answer),
        })
    }

    /// A shallow clone can hold both commits and not the way between them. Its "no" then proves nothing.
    async fn is_cut_off(&self, later: &Commit) -> Result<bool> {
        let ends = self.git(&["rev-list", "--max-parents=0", later.as_str(), "--not", &self.revision]).await?.stdout;
        for end in String::from_utf8_lossy(&ends).lines() {
            if !self.parents(end).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As the commit itself names them, whether or not the clone has them.
    async fn parents(&self, commit: &str) -> Result<Vec<String>> {
        let text = self.git(&["cat-file", "commit", commit]).await?.stdout;
        let text = String::from_utf8_lossy(&text);
        let header = text.lines().take_while(|line| !line.is_empty());
        Ok(header.filter_map(|line| line.strip_prefix("parent ")).map(String::from).collect())
    }

    async fn has(&self, commit: &str) -> Result<bool> {
        Ok(self.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).await?.status.success())
    }

    async fn git(&self, arguments: &[&str]) -> Result<Output> {
        let mut git = Command::new("git");
        git.arg("-C").arg(&self.folder).args(arguments).env("GIT_TERMINAL_PROMPT", "0");
        git.stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .context("--repository needs git, which cannot be run")
    }
}

fn complaint(output: &Output) -> Result<bool, String> {
    Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn git(folder: &TempDir, line: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]).args(line.split(' ')).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn push(origin: &TempDir, message: &str) -> Commit {
        git(origin, &format!("commit --allow-empty --message {message}"));
        Commit::parse(&git(origin, "rev-parse HEAD")).unwrap()
    }

    /// A server, and a clone of its third commit alone, as a CI job has.
    async fn job() -> (TempDir, TempDir, Checkout) {
        let (origin, clone) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        git(&origin, "init --initial-branch=main");
        let [.., ours] = ["first", "second", "ours"].map(|message| push(&origin, message));
        git(&clone, &format!("clone --depth=1 file://{} .", origin.path().display()));
        let checkout = Checkout::open(clone.path(), ours.short()).await.unwrap();
        (origin, clone, checkout)
    }

    #[tokio::test]
    async fn a_shallow_clone_tells_a_later_commit_from_a_forced_push() {
        let (origin, clone, checkout) = job().await;
        let [_, later] = ["next", "later"].map(|message| push(&origin, message));
        assert_eq!(checkout.is_in(&later).await.unwrap(), Ok(true));
        git(&origin, "reset --hard HEAD~3");
        assert_eq!(checkout.is_in(&push(&origin, "forced")).await.unwrap(), Ok(false));
        assert_eq!(git(&clone, "rev-parse --is-shallow-repository"), "true");
    }

    #[tokio::test]
    async fn a_shallow_clone_that_lacks_the_way_between_two_commits_fetches_it_or_gives_no_answer() {
        let (origin, clone, checkout) = job().await;
        let [_, later] = ["next", "later"].map(|message| push(&origin, message));
        git(&clone, "fetch --depth=1 origin");
        git(&clone, "remote rename origin away");
        assert!(checkout.is_in(&later).await.unwrap().is_err());
        git(&clone, "remote rename away origin");
        assert_eq!(checkout.is_in(&later).await.unwrap(), Ok(true));
    }
}
