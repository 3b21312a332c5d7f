//! Why a thing is as it is.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Whether a reason needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing is left to do.
    Done,
    /// Work is under way, or waits for something that is expected.
    Waiting,
    /// Something is wrong.
    Fault,
}

macro_rules! reasons {
    ($($class:ident: $($name:ident),+;)+) => {
        /// One word for why, shared by every kind. docs/troubleshooting.md has a row for each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Reason { $($($name),+),+ }

        impl Reason {
            pub const ALL: &[Reason] = &[$($(Self::$name),+),+];

            pub fn as_str(self) -> &'static str {
                match self { $($(Self::$name => stringify!($name)),+),+ }
            }

            pub fn class(self) -> Class {
                match self { $($(Self::$name)|+ => Class::$class),+ }
            }
        }
    };
}

reasons! {
    Done: Applied, NoChanges, Complete, Resolved, Accepted, Superseded, Expired, Unlocked, Recovered, Previewed;
    Waiting: Planning, Applying, Progressing, ReadingGit, Queued, Suspended, Deleting;
    Waiting: WaitingForEarlierStep, WaitingForDependency, WaitingForPromotion, WaitingForQuiet;
    Waiting: ApprovalNeeded, OutsideWindow, Soaking, RolledBack, DriftDetected, Destroyed, WaitingForDependants;
    // The manifests.
    Fault: InvalidSpec, ProjectMissing, RolloutMissing, NotInAnyStep, InSeveralSteps, EmptyStep, DependencyCycle;
    Fault: DependencyMissing, VariableSetMissing, ReferenceMissing, KeyMissing, OutputMissing, OutputConflict;
    Fault: InvalidVariable, InvalidWindow;
    // The source.
    Fault: GitUnreachable, GitAuthFailed, GitUntrustedHost, GitCredentialInvalid, RepositoryNotFound;
    Fault: RevisionNotFound, PathNotFound, CheckoutFailed, LfsUnsupported, DownloadFailed, ChecksumMismatch;
    // The pod.
    Fault: PodCannotStart, PodLost, OutOfMemory, TimedOut, Interrupted, RunnerFailed, TooLarge;
    // The engine.
    Fault: EngineUnavailable, EngineUnverified, InitFailed, LockFileMismatch, PlanFailed, ApplyFailed;
    Fault: PlanLost, PlanStale, InputsChanged;
    // The state.
    Fault: NoBackend, NoLock, BackendUnreachable, StateShared, StateLocked, StateNotSaved, StateLost;
    Fault: UnlockFailed, RecoveryRefused;
    // The gates.
    Fault: PolicyViolated, PolicyError, NoPolicySelected, Rejected, Refused, Cancelled;
    Fault: MemberFailed, FailedMemberRemoved, TooManyFailures, DriftRecurring;
    // The platform.
    Fault: ProviderMissing, ProviderDenied, SettingDenied, SourceDenied, GuardrailConflict;
    Fault: ScannerFailed, CostUnknown, OverBudget;
    // Forges and receivers.
    Fault: ForgeAuthFailed, ForgeUnreachable, WebhookRefused, NotificationFailed;
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

impl JsonSchema for Reason {
    fn schema_name() -> Cow<'static, str> {
        "Reason".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

/// A reason, with a message that names the cause and says what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Why {
    /// One word for why.
    pub reason: Reason,
    /// The cause, and what to do next.
    pub message: String,
}

impl Why {
    /// Messages go into statuses and conditions, which must stay small.
    pub const MOST_BYTES: usize = 4000;

    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > Self::MOST_BYTES {
            message.truncate(message.floor_char_boundary(Self::MOST_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        Self { reason, message }
    }

    pub fn is_fault(&self) -> bool {
        self.reason.class() == Class::Fault
    }
}

/// The first few of `items`, and how many more there are.
pub fn some_of<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
