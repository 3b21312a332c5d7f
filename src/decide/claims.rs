//! Who manages each state in the cluster: the first to have claimed it.

use std::cell::OnceCell;
use std::collections::HashMap;

use jiff::Timestamp;

use super::Pass;
use super::course::Case;
use super::fleet::Fleet;
use crate::api::*;

/// Since when, the namespace and the name, by something that identifies a state.
type Index<'a> = HashMap<&'a str, (Timestamp, &'a str, &'a str)>;

/// Each index covers the whole cluster, so it is built only in a pass that asks it.
pub(super) struct Claims<'a> {
    pass: &'a Pass<'a>,
    fleet: &'a Fleet<'a>,
    by_location: OnceCell<Index<'a>>,
    by_lineage: OnceCell<Index<'a>>,
}

impl<'a> Claims<'a> {
    pub fn new(pass: &'a Pass<'a>, fleet: &'a Fleet<'a>) -> Self {
        Self { pass, fleet, by_location: OnceCell::new(), by_lineage: OnceCell::new() }
    }

    fn index(&self, key: fn(&StateIdentity) -> Option<&str>) -> Index<'a> {
        let (pass, fleet) = (self.pass, self.fleet);
        let here = fleet.members.iter().map(|member| (pass.namespace, member.name, &*member.memory));
        let elsewhere = pass.world.namespaces.iter().filter(|(namespace, _)| *namespace != pass.namespace);
        let elsewhere = elsewhere.flat_map(|(namespace, snapshot)| {
            let workspaces = snapshot.workspaces.iter();
            workspaces.filter_map(|(name, it)| Some((namespace.as_str(), name.as_str(), &it.status.as_ref()?.memory)))
        });
        let mut first = Index::new();
        for (namespace, name, memory) in here.chain(elsewhere) {
            if let Some(claim) = &memory.state
                && let Some(key) = key(&claim.identity)
            {
                let claimant = (claim.since.0, namespace, name);
                let known = first.entry(key).or_insert(claimant);
                *known = claimant.min(*known);
            }
        }
        first
    }

    pub fn rival(&self, case: &Case, state: &StateIdentity) -> Option<Why> {
        let index = self.by_location.get_or_init(|| self.index(|it| Some(it.location.as_str())));
        let message = format!(
            "{} already manages this {} state, and each would undo the other's work. Give this one its own, through \
             terraform.backend.config or terraform.workspace.",
            other(case, index, state.location.as_str(), "A")?,
            state.backend
        );
        Some(Why::new(Reason::StateShared, message))
    }

    /// Why this may be another's state under a second address, if so. It may as well be a copy, so a person decides.
    pub fn doubt(&self, case: &Case, state: &StateIdentity) -> Option<String> {
        let lineage = state.lineage.as_deref()?;
        let has_applied = |it: &RunStatus| {
            it.phase == RunPhase::Succeeded
                && it.record.apply_started_at.is_some()
                && it.record.state.as_ref() == Some(state)
        };
        if case.member.runs.iter().filter_map(|run| run.status.as_ref()).any(has_applied) {
            return None;
        }
        let who = other(case, self.by_lineage.get_or_init(|| self.index(|it| it.lineage.as_deref())), lineage, "a")?;
        Some(format!(
            "{who} manages a state of the same lineage at another address. If both addresses lead to one state, reject \
             this plan"
        ))
    }
}

/// The first claimant, unless it is this member. Other teams' names are not given away.
fn other(case: &Case, index: &Index, key: &str, article: &str) -> Option<String> {
    match *index.get(key)? {
        (_, namespace, _) if namespace != case.pass.namespace => {
            Some(format!("{article} Workspace in another namespace"))
        }
        (_, _, name) => (name != case.member.name).then(|| format!("Workspace {name}")),
    }
}
