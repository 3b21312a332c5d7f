//! What counts as the end of a stage whose runner has not reported.

use super::{Ending, Pod, PodState, StageRef};
use crate::api::{Reason, Why};
use crate::report::Report;

impl Ending {
    /// From live reads of the stage's pod, and of whether its record has the runner's mark. The pod's status cannot
    /// stand in for that mark, since the kubelet is slow to say that a container runs.
    pub fn unreported(stage: &StageRef, pod: Option<&Pod>, has_begun: bool, withdraws: bool) -> Option<Self> {
        let lost = || Some(Self::Silent(lost_pod(&stage.pod(), "it was deleted")));
        match pod.map(|pod| &pod.state) {
            // In these two the mark is an earlier pod's, since this one never ran.
            Some(PodState::Ended(why)) if has_begun && why.reason == Reason::PodCannotStart => lost(),
            _ if has_begun && withdraws && pod.is_some_and(|pod| pod.node.is_none()) => lost(),
            Some(PodState::Ended(why)) => Some(Self::Silent(why.clone())),
            Some(PodState::Running) => None,
            _ if withdraws && !has_begun => Some(Self::Withdrawn),
            Some(_) => None,
            None => lost(),
        }
    }

    /// What the runner said, or what stands in for that.
    pub fn report(&self) -> Report {
        let failed = |why, killed| Report { failure: Some(why), killed, ..Report::default() };
        match self {
            Self::Reported(report) => Report::clone(report),
            Self::Silent(why) => failed(why.clone(), why.reason != Reason::PodCannotStart),
            Self::Withdrawn => {
                failed(Why::new(Reason::Superseded, "Its pod had not started, and things have changed since."), false)
            }
        }
    }
}

pub fn lost_pod(pod: &str, cause: &str) -> Why {
    let cause = cause.trim().trim_end_matches('.');
    Why::new(
        Reason::PodLost,
        format!("Pod {pod} ended with no report ({cause}). A new plan will show what is left to do."),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Stage;
    use crate::decide::Own;

    #[test]
    fn a_second_pod_that_never_ran_does_not_hide_that_the_first_was_killed() {
        let stage = StageRef { run: "app-1".into(), stage: Stage::Apply };
        let was_killed = |node: Option<&str>, state: &PodState, has_begun| {
            let pod = Pod { own: Own::default(), node: node.map(String::from), state: state.clone() };
            Ending::unreported(&stage, Some(&pod), has_begun, true).map(|ending| ending.report().killed)
        };
        let refused = PodState::Ended(Why::new(Reason::PodCannotStart, "The node is full."));

        for has_begun in [false, true] {
            assert_eq!(was_killed(Some("node"), &refused, has_begun), Some(has_begun));
            assert_eq!(was_killed(None, &PodState::Starting, has_begun), Some(has_begun));
        }
        // The mark may be this pod's own.
        assert_eq!(was_killed(Some("node"), &PodState::Starting, true), None);
    }
}
