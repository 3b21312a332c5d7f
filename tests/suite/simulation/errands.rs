//! What people ask of one Workspace, and the person on call who asks for what its status says.

use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::json;
use stepwell::api::{Action, Purpose, Run, RunOptions, names};

use super::cluster::Cluster;
use super::engine::IDLE_TARGET;

#[derive(Clone, Copy, Debug)]
pub enum Errand {
    Run,
    Target,
    IdleTarget,
    Refresh,
    Destroy,
    /// With the lock's ID, or with another.
    Unlock(bool),
    Recover,
    /// With the Run's name, or without.
    Cancel(bool),
    /// With the name of a Run that is long over.
    CancelLate,
}

pub struct Order {
    pub request: String,
    pub action: Action,
    /// The Workspace's.
    pub uid: String,
    pub run: Option<String>,
    pub options: RunOptions,
    pub version: u64,
}

impl Cluster {
    pub fn order(&mut self, errand: Errand, member: usize) -> Option<()> {
        let (uid, lock) = (self.workspace(member)?.uid()?, self.state(member).lock.clone());
        let (action, options) = match errand {
            Errand::Run => (Action::Run, json!({})),
            Errand::Target => (Action::Run, json!({"targets": ["terraform_data.busy"]})),
            Errand::IdleTarget => (Action::Run, json!({"targets": [IDLE_TARGET]})),
            Errand::Refresh => (Action::Run, json!({"refreshOnly": true})),
            Errand::Destroy => (Action::Destroy, json!({})),
            Errand::Unlock(is_right) => {
                (Action::Unlock, json!({"lockID": lock.filter(|_| is_right).map_or("another".into(), |lock| lock.id)}))
            }
            Errand::Recover => (Action::Recover, json!({})),
            Errand::Cancel(_) | Errand::CancelLate => (Action::Cancel, json!({})),
        };
        let run = self.current_run(member).filter(|_| matches!(errand, Errand::Cancel(true))).map(Run::name_any);
        let run = run.or(matches!(errand, Errand::CancelLate).then(|| "ended".into()));
        let target = json!({"kind": "Workspace", "name": self.fleet.name(member), "uid": uid});
        let request =
            self.request(json!({"action": action, "target": target, "by": "on-call", "run": run, "options": options}));
        let options = serde_json::from_value(options).unwrap();
        self.people.orders.push(Order { request, action, uid, run, options, version: self.api.version });
        Some(())
    }

    /// Frees locks, recovers states, deletes kept volumes, and runs what was cancelled or destroyed.
    pub fn attend(&mut self) {
        let version = self.api.version;
        let kept = self.api.objects.volumes.iter().filter(|(_, volume)| volume.own().is_none());
        kept.map(|(name, _)| name.clone()).collect::<Vec<_>>().iter().for_each(|name| self.delete_volume(name));
        for member in 0..self.fleet.members.len() {
            self.remedy(member).and_then(|errand| self.order(errand, member));
        }
        // A Run that fails at once must not keep the clock from moving.
        if self.api.version != version {
            self.pass(SignedDuration::from_secs(45));
        }
    }

    fn remedy(&mut self, member: usize) -> Option<Errand> {
        let (memory, state) = (self.memory(member)?.clone(), self.state(member).clone());
        let uid = self.workspace(member)?.uid()?;
        let has_runs = self.api.objects.runs.values().any(|run| run.spec.workspace_uid == uid);
        match memory.errand.map(|errand| errand.purpose) {
            Some(Purpose::Destroy) => Some(Errand::Run),
            Some(purpose) if purpose.is_repair() => None,
            // As the refusal of a recovery advises.
            None if memory.unsaved_state && !has_runs => Some(Errand::Run),
            _ if state.lock.is_some() && (memory.lock.is_some() || memory.unsaved_state) => Some(Errand::Unlock(true)),
            Some(_) => None,
            None if memory.unsaved_state => {
                let stem = names::stem(&self.fleet.name(member), &uid);
                let disk = self.nodes.disks.iter_mut().find(|(name, _)| name.starts_with(&stem));
                let unsaved = disk.and_then(|(_, disk)| {
                    // The backend has moved on, so it is merged by hand and removed.
                    disk.unsaved.take_if(|kept| (kept.serial, kept.lineage) != (state.serial, state.lineage));
                    disk.unsaved.as_ref()
                });
                Some(if unsaved.is_some() { Errand::Recover } else { Errand::Run })
            }
            None => (memory.teardown.is_some() || memory.stopped.is_some()).then_some(Errand::Run),
        }
    }
}
