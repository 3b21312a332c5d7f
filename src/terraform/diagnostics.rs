//! Turns an engine's errors into one reason and one line.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Step;
use crate::api::{Lock, Reason, Why};

/// Leaves room for the advice that follows.
const LONGEST_ERROR: usize = 1500;
/// For a lock's ID and holder, which go into a status.
const LONGEST_NAME: usize = 256;

/// One `Error:` of an engine.
#[derive(Default)]
struct Diagnostic<'a> {
    summary: &'a str,
    resource: Option<&'a str>,
    /// Such as `main.tf line 3`.
    place: Option<&'a str>,
    detail: Vec<&'a str>,
}

impl<'a> Diagnostic<'a> {
    fn all_in(output: &'a str) -> Vec<Self> {
        let (mut errors, mut inside) = (Vec::<Self>::new(), false);
        for line in output.lines() {
            if line.starts_with("Error") && (!inside || line.starts_with("Error: ")) {
                errors.push(Self { summary: line.strip_prefix("Error: ").unwrap_or(line), ..Self::default() });
                inside = true;
            } else if line.starts_with("Warning: ") {
                inside = false;
            } else if let Some(error) = errors.last_mut().filter(|_| inside) {
                error.read(line);
            }
        }
        // Terraform announces a module's errors with one of its own.
        errors.retain(|error| !error.summary.contains("encountered problems during initiali"));
        errors
    }

    fn read(&mut self, line: &'a str) {
        let trimmed = line.trim();
        let quotes_source = trimmed.split_once(':').is_some_and(|(number, _)| number.parse::<u32>().is_ok());
        if let Some(place) = line.strip_prefix("  on ").filter(|place| place.contains(" line ")) {
            self.place = self.place.or(place.split([',', ':']).next());
        } else if let Some(resource) = line.strip_prefix("  with ") {
            self.resource = Some(resource.trim_end_matches(','));
        } else if !(trimmed.is_empty() || quotes_source || trimmed.starts_with(['├', '│'])) {
            self.detail.push(trimmed);
        }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let text = format!("{} {}", self.summary, self.detail.join(" ")).to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    fn field(&self, name: &str) -> Option<&'a str> {
        self.detail.iter().find_map(|line| line.strip_prefix(name)).map(str::trim).filter(|value| !value.is_empty())
    }

    fn line(&self) -> String {
        let context: Vec<_> = self.resource.into_iter().chain(self.place).collect();
        let mut line = self.summary.trim_end_matches([':', ' ']).to_owned();
        if !context.is_empty() {
            line += &format!(" ({})", context.join(", "));
        }
        if !self.detail.is_empty() {
            line += &format!(": {}", self.detail.join(" "));
        }
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let kept = &line[..line.floor_char_boundary(LONGEST_ERROR)];
        if kept.len() < line.len() { format!("{kept}…") } else { format!("{}.", kept.trim_end_matches('.')) }
    }

    fn is_about_the_backend(&self, step: Step) -> bool {
        const READING: &[&str] = &[
            "refreshing state",
            "loading state",
            "loading the state",
            "load state",
            "existing workspaces",
            "inspecting states",
            "acquiring the state lock",
            "locking state",
        ];
        // A backend that fails as it is configured gives its client's error bare.
        const CONNECTING: &[&str] = &["dial tcp", "pq: ", "credential", "x509", "initialize kubernetes"];
        let installs = self.says(&["provider package", "install provider", "module", "registry"]);
        self.place.is_none()
            && (self.says(READING) || step != Step::Plan && step != Step::Apply && !installs && self.says(CONNECTING))
    }

    /// The PostgreSQL backend describes the lock that was asked for, and not the one that is held.
    fn is_from_postgres(&self, backend: Option<&str>) -> bool {
        backend == Some("pg") || self.says(&["workspace is already locked", "locked for workspace creation"])
    }

    fn lock(&self, backend: Option<&str>) -> Option<Lock> {
        let named = self.detail.iter().flat_map(|line| line.split(' ')).find_map(|word| word.strip_prefix("ID="));
        let id = named.or(self.field("ID:")).filter(|_| !self.is_from_postgres(backend))?;
        // Some versions of the http backend name the holder's ID, and then describe their own request.
        let described = |name| self.field(name).filter(|_| self.field("ID:") == Some(id));
        let created = described("Created:").and_then(|time| {
            Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", time.split(' ').take(3).collect::<Vec<_>>().join(" ")).ok()
        });
        let plain = |text: &str| text[..text.floor_char_boundary(LONGEST_NAME)].replace(char::is_control, " ");
        Some(Lock {
            id: plain(id),
            who: plain(described("Who:").unwrap_or_default()),
            // A holder that gave no time has the year 1.
            created: created.filter(|time| time.as_second() > 0).map(Time),
        })
    }

    fn held_lock(&self, backend: Option<&str>) -> Why {
        let message = match self.lock(backend) {
            Some(Lock { id, who, created }) => {
                let holder = if who.is_empty() { "a holder that the backend does not name" } else { &who };
                let since = created.map(|time| format!(" since {:.0}", time.0)).unwrap_or_default();
                format!("The state is locked with ID {id} by {holder}{since}.")
            }
            None if self.is_from_postgres(backend) => {
                "Another session holds the state's lock in PostgreSQL, which records no ID or holder. \
                 The lock ends with that session: wait for it, or find it in pg_locks."
                    .to_owned()
            }
            None => "The state is locked, and the backend names no ID or holder.".to_owned(),
        };
        Why::new(Reason::StateLocked, message)
    }
}

/// The lock that a step's standard error tells of, if it failed with [`Reason::StateLocked`].
pub fn lock_in(errors: &[u8], backend: Option<&str>) -> Option<Lock> {
    Diagnostic::all_in(&String::from_utf8_lossy(errors)).first()?.lock(backend)
}

/// Whether the lock in the way is known to be a plan's, which changes nothing.
pub fn is_a_plans_lock(errors: &[u8]) -> bool {
    let errors = String::from_utf8_lossy(errors);
    Diagnostic::all_in(&errors).first().and_then(|error| error.field("Operation:")) == Some("OperationTypePlan")
}

/// Whether [`Step::TryLock`] had the lock, and failed only for want of anything to remove.
pub fn got_the_lock(errors: &[u8]) -> bool {
    let errors = String::from_utf8_lossy(errors);
    ["No state file was found", "No matching objects found"].iter().any(|phrase| errors.contains(phrase))
}

/// Whether `init` failed because the CLI workspace is absent. It makes one by itself only in a backend that has no other.
pub fn lacks_workspace(errors: &[u8]) -> bool {
    let errors = String::from_utf8_lossy(errors);
    // Before 1.0.10, Terraform tries to ask which workspace to take instead.
    let starts = ["Currently selected workspace", "Failed to select workspace"];
    Diagnostic::all_in(&errors).iter().any(|error| starts.iter().any(|start| error.summary.starts_with(start)))
}

/// Why `step` failed. `errors` is its standard error, already redacted.
pub fn explain(step: Step, errors: &str, backend: Option<&str>) -> Why {
    let all = Diagnostic::all_in(errors);
    let last_line = errors.lines().rfind(|line| !line.trim().is_empty());
    let unexplained = Diagnostic { summary: last_line.unwrap_or("the engine gave no error"), ..Diagnostic::default() };
    let error = all.first().unwrap_or(&unexplained);
    let initialises = step.initialises();
    let own = |phrases| error.resource.is_none() && error.says(phrases);
    if own(&["state lock", "locking state", "lock state", "lock s3 state"]) && own(&["lock info:", "already locked"]) {
        return error.held_lock(backend);
    }
    let (reason, advice) = if own(&["saved plan is stale", "saved plan does not match the given state"]) {
        let message = "The state changed after this plan was made, so nothing was applied. It needs a new plan.";
        return Why::new(Reason::PlanStale, message);
    } else if own(&[
        "saving a generated plan is currently not supported",
        "saved plans not allowed",
        "custom parallelism",
    ]) {
        return super::backend::runs_remotely();
    } else if error.summary.starts_with("Removed ") && error.summary.ends_with("still exists") {
        let advice = "Only what has left the code can be forgotten. Take it out and ask again before that commit's own \
                      plan is approved, or commit a `removed` block in its place.";
        (Reason::PlanFailed, advice)
    } else if step == Step::Get {
        (Reason::DownloadFailed, "Check its address and version, and its credentials: TF_TOKEN_ in env for a registry.")
    } else if own(&["dependency lock file", "locked provider"]) {
        let advice = "Update .terraform.lock.hcl with `init -upgrade` or `providers lock` for Linux, and push it.";
        (Reason::LockFileMismatch, advice)
    } else if own(&["decrypt", "encrypted"]) {
        let reason = if initialises { Reason::InitFailed } else { Reason::PlanFailed };
        (reason, "Give the Workspace the key that the state was encrypted with, such as through TF_ENCRYPTION in env.")
    } else if own(&["state migration"]) {
        (Reason::InitFailed, "The repository holds a local state. Move it with `init -migrate-state`, and remove it.")
    } else if error.is_about_the_backend(step) {
        (Reason::BackendUnreachable, "Check the backend's address, its credentials in env, and that pods can reach it.")
    } else if initialises {
        (Reason::InitFailed, "Fix the module, or its access to providers and modules. `stepwell logs` has the rest.")
    } else if matches!(step, Step::Plan | Step::Show) {
        (Reason::PlanFailed, "Fix the module or its variables. `stepwell logs` has the rest.")
    } else if matches!(step, Step::TryLock | Step::Unlock(_)) {
        (Reason::UnlockFailed, "Check the backend's credentials in env, or free the lock in the backend itself.")
    } else if matches!(step, Step::Push(_)) {
        (Reason::RecoveryRefused, "The file is kept. Repair the backend, and recover again.")
    } else {
        (Reason::ApplyFailed, "Some changes may have been made. Read `stepwell logs`, and fix the cause.")
    };
    let more = match all.len() {
        0 | 1 => String::new(),
        count => format!(" That is the first of {count} errors."),
    };
    Why::new(reason, format!("{} failed: {}{more} {advice}", step.name(), error.line()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resources_network_error_is_not_blamed_on_the_backend() {
        let errors = "\nError: dial tcp: connection refused\n\n  with a.b,\n  on main.tf line 3, in resource \"a\" \"b\":\n   \
                      3: resource \"a\" \"b\" {\n\nwhile loading\nstate\n\nError: second\n";
        let why = explain(Step::Apply, errors, None);
        assert_eq!(why.reason, Reason::ApplyFailed);
        let start =
            "apply failed: dial tcp: connection refused (a.b, main.tf line 3): while loading state. That is the";
        assert!(why.message.starts_with(start), "{why}");
    }

    #[test]
    fn an_absent_workspace_is_known_in_old_words_and_new() {
        assert!(lacks_workspace(b"\nError: Currently selected workspace \"dev\" does not exist\n"));
        assert!(lacks_workspace(b"\nError: Failed to select workspace: EOF\n"));
        assert!(!lacks_workspace(b"\nError: Failed to get existing workspaces: denied\n"));
    }

    #[test]
    fn a_long_error_still_ends_with_what_to_do() {
        let why = explain(Step::Plan, &format!("Error: {}", "é".repeat(9000)), None);
        assert!(why.message.ends_with("has the rest."), "{why}");
    }
}
