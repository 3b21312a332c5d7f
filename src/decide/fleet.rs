//! A namespace's Workspaces, the step that each belongs to, and their order.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use kube::ResourceExt;

use super::member::{Common, Member};
use super::{Pass, succession};
use crate::api::*;
use crate::graph::{self, Graph};

/// One decision covers a whole namespace, and a Rollout's status may name each of its members.
const MOST_WORKSPACES: usize = 15_000;

/// Members and pipelines are known by their index here.
pub(super) struct Fleet<'a> {
    /// By name.
    pub members: Vec<Member<'a>>,
    pub places: Vec<Place>,
    /// The Workspaces that each member has an edge to, by name, if they exist.
    pub upstreams: Vec<Vec<(&'a str, Option<usize>)>>,
    pub cycles: HashMap<usize, Why>,
    /// Every member after those that it waits for. Members that a cycle stalls come last.
    pub order: Vec<usize>,
    pub pipelines: Vec<Pipeline<'a>>,
    /// The live pods, by their Workspace's name. An earlier Workspace of that name may have left one.
    pub live_pods: HashMap<&'a str, &'a str>,
    /// For a member, a claim with an unsaved state that an earlier Workspace of its name has left.
    pub kept_claims: HashMap<usize, &'a str>,
    /// For a member whose deletion would destroy its infrastructure, one that waits to take that over.
    pub heirs: HashMap<usize, usize>,
    /// The members that seem to have had another name, and whose state went with that.
    pub renamed: HashSet<usize>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Place {
    /// It follows its ref, with no Rollout.
    Free,
    Step(StepId),
    Nowhere(Why),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct StepId {
    pub pipeline: usize,
    pub step: usize,
}

pub(super) struct Pipeline<'a> {
    pub rollout: &'a Rollout,
    /// Why it does nothing, if so.
    pub unused: Option<Why>,
    pub steps: Vec<PipelineStep<'a>>,
    /// Every step after those before it. Steps that a cycle stalls come last.
    pub order: Vec<usize>,
    /// The Project's Workspaces that no step or several steps select.
    pub strays: Vec<usize>,
}

pub(super) struct PipelineStep<'a> {
    pub spec: &'a Step,
    pub stored: Option<&'a StepStatus>,
    pub before: Vec<usize>,
    pub members: Vec<usize>,
    pub cycle: Option<Why>,
    /// What it tells the members that it has no commit for.
    pub unreleased: OnceCell<Why>,
}

impl<'a> Pipeline<'a> {
    fn new(pass: &Pass<'a>, name: &str, rollout: &'a Rollout) -> Self {
        let unused = match pass.snapshot.projects.get(name).map(|project| project.spec.rollout) {
            Some(RolloutPolicy::Required) => None,
            Some(RolloutPolicy::None) => Some(Why::new(
                Reason::InvalidSpec,
                format!(
                    "Project {name} says rollout: None, so its members ignore these steps. Remove one or the other."
                ),
            )),
            None => Some(project_missing(name)),
        };
        let step = |(spec, before): (&'a Step, _)| {
            let stored = rollout.status.as_ref().and_then(|status| status.step(&spec.name));
            PipelineStep { spec, stored, before, members: Vec::new(), cycle: None, unreleased: OnceCell::new() }
        };
        let strategy = &rollout.spec.strategy;
        let steps = strategy.steps.iter().zip(graph::steps_before(strategy)).map(step).collect();
        Self { rollout, unused, steps, order: Vec::new(), strays: Vec::new() }
    }

    pub fn is(&self, order: Order) -> bool {
        self.rollout.spec.strategy.order == order
    }

    pub fn names_before(&self, step: usize) -> String {
        some_of(self.steps[step].before.iter().map(|before| &self.steps[*before].spec.name))
    }
}

impl PipelineStep<'_> {
    /// The release that its members act on.
    pub fn release(&self) -> Option<u64> {
        self.stored.and_then(|stored| stored.memory.release)
    }
}

pub(super) fn rollout_missing(name: &str) -> Why {
    let message =
        format!("Project {name} has no Rollout yet. Create Rollout {name}, or set the Project's rollout to None.");
    Why::new(Reason::RolloutMissing, message)
}

fn project_missing(name: &str) -> Why {
    Why::new(Reason::ProjectMissing, format!("Project {name} does not exist. Create it, or correct projectRef."))
}

/// Sequential members come last among the free nodes, so that nothing outside their step disturbs their order by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Node {
    Step(StepId),
    Member { sequential: bool, index: usize },
}

impl<'a> Fleet<'a> {
    pub fn gather(pass: &'a Pass<'a>) -> Self {
        let snapshot = pass.snapshot;
        let mut runs: HashMap<&str, Vec<&Run>> = HashMap::new();
        for run in snapshot.runs.values() {
            runs.entry(&run.spec.workspace_uid).or_default().push(run);
        }
        let mut common = Common::default();
        let mut member = |name: &'a str, workspace: &'a Workspace| {
            let mut runs = runs.remove(workspace.metadata.uid.as_deref().unwrap_or_default()).unwrap_or_default();
            runs.sort_by_key(|run| run.spec.number);
            Member::new(pass, name, workspace, runs, &mut common)
        };
        let mut members: Vec<_> = snapshot.workspaces.iter().map(|(name, workspace)| member(name, workspace)).collect();
        let live = snapshot.pods.iter().filter(|(_, pod)| snapshot.is_live(pod) && !pod.own.is_preview());
        let mut fleet = Self {
            renamed: succession::renamed(&mut members),
            members,
            places: Vec::new(),
            upstreams: Vec::new(),
            cycles: HashMap::new(),
            order: Vec::new(),
            pipelines: snapshot.rollouts.iter().map(|(name, rollout)| Pipeline::new(pass, name, rollout)).collect(),
            live_pods: live.map(|(name, pod)| (pod.own.workspace.as_str(), name.as_str())).collect(),
            kept_claims: HashMap::new(),
            heirs: HashMap::new(),
        };
        fleet.kept_claims = succession::kept_claims(pass, &fleet);
        fleet.heirs = succession::heirs(pass, &fleet);
        let too_many = (fleet.members.len() > MOST_WORKSPACES).then(|| {
            let message = format!("A namespace may hold {MOST_WORKSPACES} Workspaces. Move some to another.");
            Place::Nowhere(Why::new(Reason::TooLarge, message))
        });
        fleet.places = (0..fleet.members.len()).map(|it| too_many.clone().unwrap_or_else(|| fleet.place(it))).collect();
        fleet.upstreams = fleet.members.iter().map(|member| fleet.upstreams_of(member)).collect();
        fleet.sort();
        fleet
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.members.binary_search_by_key(&name, |member| member.name).ok()
    }

    pub fn step_of(&self, member: usize) -> Option<(&Pipeline<'a>, &PipelineStep<'a>)> {
        match self.places[member] {
            Place::Step(id) => Some((&self.pipelines[id.pipeline], &self.pipelines[id.pipeline].steps[id.step])),
            _ => None,
        }
    }

    /// The members that this one has an edge to.
    pub fn known_upstreams(&self, member: usize) -> impl Iterator<Item = usize> {
        self.upstreams[member].iter().filter_map(|(_, found)| *found)
    }

    /// Those of them whose completion it waits for.
    pub fn awaited_by(&self, member: usize) -> impl Iterator<Item = usize> {
        self.known_upstreams(member).filter(move |upstream| self.move_together(member, *upstream))
    }

    /// Whether an edge between these waits for completion, and not only for one good Run.
    pub fn move_together(&self, one: usize, other: usize) -> bool {
        self.members[one].project_name() == self.members[other].project_name()
            && (self.places[one] == self.places[other]
                || self.step_of(one).is_some_and(|(pipeline, _)| pipeline.is(Order::Parallel)))
    }

    fn place(&mut self, index: usize) -> Place {
        let member = &self.members[index];
        let Some(name) = member.project_name() else { return Place::Free };
        let Some(project) = member.project else { return Place::Nowhere(project_missing(name)) };
        if project.spec.rollout == RolloutPolicy::None {
            return Place::Free;
        }
        let found = self.pipelines.binary_search_by_key(&Some(name), |it| it.rollout.metadata.name.as_deref());
        let Ok(pipeline) = found else { return Place::Nowhere(rollout_missing(name)) };
        let Pipeline { steps, strays, .. } = &mut self.pipelines[pipeline];
        let selects = |step: &usize| steps[*step].spec.selector.matches(member.workspace.labels());
        let why = match (0..steps.len()).filter(selects).collect::<Vec<_>>()[..] {
            [step] => {
                steps[step].members.push(index);
                return Place::Step(StepId { pipeline, step });
            }
            [] => {
                let selectors = some_of(steps.iter().map(|step| &step.spec.selector));
                let message =
                    format!("No step of Rollout {name} selects it. Give it labels that match one of {selectors}.");
                Why::new(Reason::NotInAnyStep, message)
            }
            ref several => {
                let several = some_of(several.iter().map(|step| &steps[*step].spec.name));
                let message = format!(
                    "Several steps of Rollout {name} select it: {several}. Change its labels or their selectors."
                );
                Why::new(Reason::InSeveralSteps, message)
            }
        };
        strays.push(index);
        Place::Nowhere(why)
    }

    fn upstreams_of(&self, member: &Member<'a>) -> Vec<(&'a str, Option<usize>)> {
        member.declared.upstreams(&member.workspace.spec).into_keys().map(|name| (name, self.find(name))).collect()
    }

    fn sort(&mut self) {
        let mut graph = Graph::default();
        let sequential = |index| self.step_of(index).is_some_and(|(pipeline, _)| pipeline.is(Order::Sequential));
        let node = |index| Node::Member { sequential: sequential(index), index };
        let members: Vec<_> = (0..self.members.len()).map(|index| graph.add(node(index))).collect();
        for (index, member) in members.iter().enumerate() {
            self.known_upstreams(index).for_each(|up| graph.waits_for(*member, members[up]));
        }
        for (pipeline, Pipeline { steps, .. }) in self.pipelines.iter().enumerate() {
            let ids: Vec<_> = (0..steps.len()).map(|step| graph.add(Node::Step(StepId { pipeline, step }))).collect();
            for (step, id) in steps.iter().zip(&ids) {
                step.members.iter().for_each(|member| graph.waits_for(*id, members[*member]));
                for before in &step.before {
                    graph.waits_for(*id, ids[*before]);
                    step.members.iter().for_each(|member| graph.waits_for(members[*member], ids[*before]));
                }
            }
        }

        let sorted = graph.sort();
        let mut messages = HashMap::new();
        let stalled = sorted.stalled.into_iter().map(|(node, cycle)| {
            (node, Some(messages.entry(cycle[0]).or_insert_with(|| self.describe(&cycle)).clone()))
        });
        let nodes: Vec<_> = sorted.order.into_iter().map(|node| (node, None)).chain(stalled).collect();
        for (node, cycle) in nodes {
            match node {
                Node::Member { index, .. } => {
                    self.order.push(index);
                    self.cycles.extend(cycle.map(|why| (index, why)));
                }
                Node::Step(id) => {
                    self.pipelines[id.pipeline].order.push(id.step);
                    self.pipelines[id.pipeline].steps[id.step].cycle = cycle;
                }
            }
        }
    }

    fn describe(&self, cycle: &[Node]) -> Why {
        let name = |node: &Node| match *node {
            Node::Member { index, .. } => self.members[index].name.to_owned(),
            Node::Step(id) => format!("step {}", self.pipelines[id.pipeline].steps[id.step].spec.name),
        };
        let path = cycle.iter().map(name).collect::<Vec<_>>().join(" → ");
        let message = format!("A cycle holds it up, where each waits for the next: {path}. Remove one of these edges.");
        Why::new(Reason::DependencyCycle, message)
    }
}
