//! What should happen next in one namespace. [`decide`] is pure: the same world and time give the same answer.
//!
//! It acts only on what has been stored. A step's new release, or a Run's end, is written in one pass and acted on in
//! the next, so a crash or a lost race between the two leaves nothing half done.

mod admission;
mod amended;
mod approvals;
mod claims;
mod conditions;
mod course;
mod drift;
mod effect;
mod ending;
mod errands;
mod fleet;
mod gates;
mod goal;
mod guardrails;
mod holds;
mod job;
mod member;
mod memory;
mod outline;
mod oversight;
mod policies;
mod previews;
mod project;
mod promotion;
mod providers;
mod releases;
mod request;
mod rollout;
mod run;
mod shares;
mod stage;
mod start;
mod succession;
mod sweep;
mod variable_set;
mod workspace;
mod world;

use std::cell::RefCell;

use jiff::Timestamp;

pub use effect::*;
pub use ending::lost_pod;
pub use outline::*;
pub use shares::{Demand, Limits, Shares};
pub use world::*;

use crate::api::{Digest, Labels};
use fleet::Fleet;
use previews::Previews;

pub fn decide(world: &World, namespace: &str, now: Timestamp) -> Decided {
    let Some(pass) = Pass::new(world, namespace, now) else { return Decided::default() };

    // Who is there, what each should be at, and what each would do about it.
    let fleet = Fleet::gather(&pass);
    let standings = goal::of_all(&pass, &fleet);
    let inputs: Vec<_> =
        fleet.pipelines.iter().map(|it| promotion::Inputs::of(&pass, &fleet, it, &standings)).collect();
    let mut courses = course::of_all(&pass, &fleet, &standings, &inputs);

    // Which steps move on, and who gets a pod.
    let advance = |(pipeline, inputs)| promotion::advance(&pass, &fleet, pipeline, inputs, &standings, &mut courses);
    let promotions: Vec<_> = fleet.pipelines.iter().zip(&inputs).map(advance).collect();
    let mut previews = Previews::gather(&pass, &fleet, &standings, &inputs);
    admission::admit(&pass, &fleet, &mut courses, &mut previews);

    // Each kind's reconciler writes that kind's status, and no other.
    let shown = workspace::reconcile(&pass, &fleet, &standings, &inputs, courses);
    let report = rollout::Report { pass: &pass, fleet: &fleet, standings: &standings, shown: &shown };
    for ((pipeline, inputs), promoted) in fleet.pipelines.iter().zip(&inputs).zip(promotions) {
        report.reconcile(pipeline, inputs, promoted);
    }
    previews.reconcile(&pass);
    project::reconcile(&pass, &fleet, &shown);
    variable_set::reconcile(&pass, &fleet);
    request::reconcile(&pass, &fleet);
    sweep::sweep(&pass, &fleet);

    pass.decided.take()
}

/// One decision under way.
struct Pass<'a> {
    world: &'a World,
    snapshot: &'a Snapshot,
    namespace: &'a str,
    labels: &'a Labels,
    /// The namespace is being deleted, so nothing can be made in it.
    terminating: bool,
    now: Timestamp,
    rails: Vec<guardrails::Rail<'a>>,
    repository_secrets: RepositorySecrets<'a>,
    platform_repository_secrets: RepositorySecrets<'a>,
    open_requests: request::Open<'a>,
    windows: gates::Windows,
    decided: RefCell<Decided>,
}

impl<'a> Pass<'a> {
    fn new(world: &'a World, namespace: &'a str, now: Timestamp) -> Option<Self> {
        let snapshot = world.namespaces.get(namespace).filter(|_| !world.unlisted.contains(namespace))?;
        let open_requests = request::Open::of(snapshot);
        static UNKNOWN: NamespaceFacts = NamespaceFacts { terminating: false, labels: Labels::new() };
        let NamespaceFacts { terminating, labels } = world.served.get(namespace).unwrap_or(&UNKNOWN);
        let of_platform = world.namespaces.get(&world.platform_namespace).filter(|_| !world.providers.is_empty());
        Some(Self {
            world,
            snapshot,
            namespace,
            labels,
            terminating: *terminating,
            now,
            open_requests,
            rails: guardrails::in_namespace(world, labels),
            repository_secrets: snapshot.repository_secrets(),
            platform_repository_secrets: of_platform.map(Snapshot::repository_secrets).unwrap_or_default(),
            windows: gates::Windows::default(),
            decided: RefCell::default(),
        })
    }

    fn push(&self, effect: Effect) {
        self.decided.borrow_mut().effects.push(effect);
    }

    /// What `whole` gives. If the digest of a stand-in is given, later decisions look the answer up by that.
    fn digest(&self, abridged: Option<Digest>, whole: impl FnOnce() -> Digest) -> Digest {
        let Some(abridged) = abridged else { return whole() };
        let digest = self.snapshot.digests.get(&abridged).cloned().unwrap_or_else(whole);
        self.decided.borrow_mut().digests.insert(abridged, digest.clone());
        digest
    }

    /// Whether `moment` has come. If not, the operator decides again when it does, so no timer can be forgotten.
    fn reached(&self, moment: Timestamp) -> bool {
        if moment > self.now {
            let wake_at = &mut self.decided.borrow_mut().wake_at;
            *wake_at = Some(wake_at.map_or(moment, |known| known.min(moment)));
        }
        moment <= self.now
    }

    fn has_lasted(&self, since: Timestamp, length: jiff::SignedDuration) -> bool {
        self.reached(after(since, length))
    }
}

fn after(moment: Timestamp, length: jiff::SignedDuration) -> Timestamp {
    moment.checked_add(length).unwrap_or(Timestamp::MAX)
}
