//! What a child reads on its standard input. It answers with a `Result` of its task's value and a `Why`, also as JSON.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::credential::Login;
use super::known_hosts::HostKey;
use crate::api::{Commit, Reason, Scope, Why};

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub route: Route,
    pub task: Task,
    /// How long the server may say nothing.
    pub silence: Duration,
}

/// How to reach one repository.
#[derive(Serialize, Deserialize)]
pub struct Route {
    pub address: Address,
    /// The name of the Secret that serves it.
    pub secret: Option<String>,
    /// The prefixes of that Secret. A redirect to anywhere else gets no login.
    pub serves: Vec<Address>,
    pub login: Option<Login>,
    /// A user, for a URL that names none, and a private key.
    pub ssh_login: Option<(String, String)>,
    pub host_keys: Vec<HostKey>,
    pub proxy: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Resolve {
        revisions: Vec<String>,
    },
    Footprints {
        commit: Commit,
        cache: PathBuf,
        scopes: Vec<Scope>,
    },
    /// Writes the commit's tree to `at`, and answers with [`Written`]. `at` and `counts` are paths below `root`.
    Checkout {
        commit: Commit,
        cache: PathBuf,
        root: PathBuf,
        at: String,
        counts: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Written {
    /// These are still to be written.
    pub submodules: Vec<Submodule>,
    /// The paths of the Git LFS pointers, which cannot be read.
    pub pointers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Submodule {
    /// From the root of the outermost repository.
    pub at: String,
    pub address: Address,
    pub commit: Commit,
}

impl Route {
    pub fn unreachable(&self, cause: &str) -> Why {
        let address = &self.address;
        let message = match self.proxy {
            Some(_) => format!(
                "Cannot read {address} through the proxy: {cause}. Check the URL, the server, and the platform's proxy and noProxy."
            ),
            None => format!(
                "Cannot read {address}: {cause}. Check the URL, and that the server is up and can be reached from the cluster."
            ),
        };
        Why::new(Reason::GitUnreachable, message)
    }

    pub fn timed_out(&self, deadline: Duration) -> Why {
        self.unreachable(&format!("timed out after {deadline:?}"))
    }
}
