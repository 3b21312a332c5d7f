//! Cancelling, locks that outlive their holder, and state that could not be saved.

use super::*;

/// The second resource takes until it is interrupted.
const SLOW: &str = r#"
resource "terraform_data" "first" {}
resource "terraform_data" "slow" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "echo the slow part has begun; sleep 3600" }
}
"#;

#[track_caller]
fn until_slow_part(world: &World) -> String {
    world.until("the apply is under way", || {
        world.admin().stepwell(&["logs", "app"]).stdout.contains("(local-exec): the slow part")
    });
    world.status("Workspace", "app")["currentRun"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn cancel_interrupts_once_saves_the_state_and_waits_for_a_person() {
    let world = World::new();
    world.push_root("app", SLOW);
    world.alone("app", json!({}));
    let run = until_slow_part(&world);
    let on_call = world.person("on-call", "on-call");

    assert_says(&world.person("approver", "approver").stepwell(&["cancel", "app"]).refused(), &["verb cancel"]);
    assert_says(&on_call.stepwell(&["cancel", "app", "-m", "wrong day"]).ok(), &["on-call cancelled the Run"]);

    assert!(world.state.get("app").unwrap().to_string().contains("\"first\"") && !world.state.is_locked("app"));
    assert!(world.until_status("app", "reason", "Cancelled")["failure"]["retryAt"].is_null());
    assert_eq!(world.status("Run", &run)["cancellation"]["comment"], "wrong day");
    assert!(!on_call.stepwell(&["logs", "app"]).ok().contains("Two interrupts"));
    assert_says(&on_call.stepwell(&["cancel", "app"]).refused(), &["No Run is under way"]);

    // The half-made resource is tainted, so the next plan replaces it and waits. That can be cancelled too.
    assert_says(&on_call.stepwell(&["run", "app"]).ok(), &["1 to replace", "stepwell approve"]);
    on_call.stepwell(&["cancel", "app"]).ok();
    assert_eq!(world.applies("app"), 1);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_lock_that_outlives_its_holder_is_named_and_freed_by_its_id_alone() {
    let world = World::new();
    let commit = world.push_roots(&["app"]);
    let applies = world.state.hold("app", Op::Write);
    world.alone("app", json!({}));
    applies.wait();
    let pod = format!("{}-apply", world.status("Workspace", "app")["currentRun"].as_str().unwrap());
    world.admin().kubectl(&["delete", "pod", &pod, "--force", "--grace-period=0"]).ok();

    let status = world.until_status("app", "reason", "StateLocked");
    let id = status["lock"]["id"].as_str().unwrap();
    assert_says(
        status["message"].as_str().unwrap(),
        &[&format!("pod {pod}, is gone"), &format!("stepwell unlock app {id}")],
    );
    let on_call = world.person("on-call", "on-call");
    assert_says(&on_call.stepwell(&["status", "app"]).ok(), &[&format!("{id}, held by"), " for "]);
    on_call.stepwell(&["unlock", "app", "another-id", "--yes"]).refused();
    assert!(world.state.is_locked("app"));

    assert_says(&on_call.stepwell(&["unlock", "app", id, "--yes"]).ok(), &["is free"]);
    world.until_waiting("app", &commit);
    assert_says(&on_call.stepwell(&["history", "app"]).ok(), &["Unlock Unlocked, asked for by on-call"]);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn state_that_could_not_be_saved_stops_further_runs_until_it_is_recovered() {
    let world = World::new();
    let first = world.push_roots(&["app"]);
    world.alone("app", json!({}));
    world.until_applied("app", &first);
    let on_call = world.person("on-call", "on-call");
    assert_says(&on_call.stepwell(&["recover", "app"]).refused(), &["no unsaved state"]);

    world.state.refuse_writes("app");
    world.push_version("v1");
    assert_says(&world.until_reason("app", "StateNotSaved"), &["errored.tfstate", "stepwell recover"]);
    world.state.accept_writes("app");
    let commit = world.push_version("v2");
    world.edit("app", json!({"pvcSize": "6Gi"}));
    world.until("the new commit is held", || world.until_reason("app", "StateNotSaved").contains("did not take. Run"));
    assert_eq!(world.pods().len(), 4);

    on_call.stepwell(&["recover", "app"]).ok();

    world.until_applied("app", &commit);
    assert_eq!(world.versions("app"), ["v0", "v1", "v2"]);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn state_that_could_not_be_saved_is_kept_even_if_its_workspace_was_torn_out_during_the_apply() {
    let world = World::new();
    let commit = world.push_roots(&["app"]);
    let applying = world.state.hold("app", Op::ApplyLock);
    world.alone("app", json!({}));
    applying.wait();
    world.delete("Workspace", "app");
    world.patch("Workspace", "app", json!({"metadata": {"finalizers": null}}));

    world.state.refuse_writes("app");
    applying.release();

    world.until("its Run is swept away", || world.list("Run").is_empty());
    let claims = world.list("PersistentVolumeClaim");
    assert_eq!(Vec::from_iter(claims.iter().map(|it| &it["metadata"]["deletionTimestamp"])), [&Value::Null]);

    // A namesake would create the same resources again.
    let claim = claims[0]["metadata"]["name"].as_str().unwrap();
    world.state.accept_writes("app");
    world.alone("app", json!({}));
    assert_says(&world.until_reason("app", "StateNotSaved"), &[&format!("kubectl delete pvc {claim}")]);
    assert!(world.list("Run").is_empty());
    world.delete("PersistentVolumeClaim", claim);
    world.until_applied("app", &commit);
}
