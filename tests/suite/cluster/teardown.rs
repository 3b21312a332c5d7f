//! Destruction is planned, gated, approved, and applied against the edges. All else orphans.

use super::*;

fn is_empty(world: &World, name: &str) -> bool {
    world.state.get(name).unwrap()["resources"] == json!([])
}

#[track_caller]
fn until_gone(world: &World, name: &str) {
    world.until(&format!("{name} is gone"), || world.get("Workspace", name).is_none());
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_project_is_destroyed_dependants_first_and_stays_so_until_someone_asks() {
    let world = World::new();
    let commit = world.push_roots(&["network", "app"]);
    world.create("Project", "shop", json!({"rollout": "None"}));
    world.workspace("network", "dev", json!({"allowDeletes": true}));
    world.workspace("app", "dev", json!({"allowDeletes": true, "dependsOn": [{"name": "network"}]}));
    world.until_applied("app", &commit);
    let admin = world.admin();

    assert_says(
        &world.person("on-call", "on-call").stepwell(&["destroy", "app", "--yes"]).refused(),
        &["verb destroy"],
    );
    admin.stepwell(&["destroy", "shop", "--all", "--yes"]).ok();
    for name in ["network", "app"] {
        assert_says(&world.until_reason(name, "ApprovalNeeded"), &["1 to delete", "destroys"]);
    }
    admin.stepwell(&["approve", "network", "--yes"]).ok();
    assert_says(&world.until_reason("network", "WaitingForDependants"), &["app"]);
    assert!(!is_empty(&world, "network"));
    admin.stepwell(&["approve", "app", "--yes"]).ok();

    world.until_reason("network", "Destroyed");
    let emptied = |name| world.state.writes(name).last().unwrap().at;
    assert!(is_empty(&world, "app") && is_empty(&world, "network") && emptied("app") < emptied("network"));
    world.push_version("v1");
    assert_says(&admin.stepwell(&["run", "network"]).ok(), &["Applied"]);
    assert!(is_empty(&world, "app"));
    world.until_reason("app", "Destroyed");
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn deletion_policy_destroy_uses_the_applied_code_and_names_missing_inputs() {
    let world = World::new();
    let commit = world.push_roots(&["app", "spared"]);
    world.secret("input", json!({"key": "a-credential"}));
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "input", "key": "key"}}}]);
    for name in ["app", "spared"] {
        world.alone(name, json!({"deletionPolicy": "Destroy", "env": env}));
        world.until_applied(name, &commit);
    }
    world.delete("Secret", "input");
    world.repo.remove("roots/app/main.tf");

    for name in ["app", "spared"] {
        world.delete("Workspace", name);
        let status = world.until_status(name, "reason", "ReferenceMissing");
        assert_says(status["message"].as_str().unwrap(), &["Secret input"]);
    }
    world.edit("spared", json!({"deletionPolicy": "Orphan"}));
    until_gone(&world, "spared");
    world.secret("input", json!({"key": "a-credential"}));
    world.until_waiting("app", &commit);
    assert_eq!((world.status("Workspace", "app")["phase"].take(), world.applies("app")), (json!("Deleting"), 1));
    world.admin().stepwell(&["approve", "app", "--yes"]).ok();

    until_gone(&world, "app");
    assert!(is_empty(&world, "app") && !is_empty(&world, "spared"));
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn nothing_to_destroy_and_a_broken_backend_hold_up_no_deletion() {
    let world = World::new();
    world.push_root("empty", "output \"version\" { value = \"v0\" }\n");
    world.repo.push(&[("roots/broken/main.tf", "terraform {\n  backend \"http\" {}\n}\n")]);
    world.alone("empty", json!({"deletionPolicy": "Destroy"}));
    world.alone("broken", json!({"deletionPolicy": "Destroy"}));
    world.until_version("empty", "v0");
    world.until_status("empty", "phase", "Applied");
    world.until_status("broken", "phase", "Failed");
    let mut emptied = world.state.get("empty").unwrap();
    emptied["outputs"] = json!({});
    world.state.replace("empty", emptied);

    for name in ["empty", "broken"] {
        world.delete("Workspace", name);
        until_gone(&world, name);
    }
    assert_eq!(world.applies("empty"), 1);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_namespace_that_is_deleted_terminates_and_destroys_nothing() {
    let world = World::new();
    let commit = world.push_roots(&["app"]);
    world.alone("app", json!({"deletionPolicy": "Destroy"}));
    world.until_applied("app", &commit);
    world.repo.fail_with(500);

    world.delete("Namespace", &world.namespace);

    world.until("the namespace is gone", || world.get("Namespace", &world.namespace).is_none());
    assert_eq!((world.versions("app"), world.pods().len()), (vec!["v0".into()], 2));
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_teardown_overrules_no_cancel_and_takes_no_lost_state_for_an_empty_one() {
    let world = World::new();
    let commit = world.push_roots(&["app"]);
    world.alone("app", json!({"deletionPolicy": "Destroy"}));
    world.until_applied("app", &commit);
    world.edit("app", json!({"autoApply": false}));
    let commit = world.push_version("unwanted");
    world.until_waiting("app", &commit);
    let admin = world.admin();
    admin.stepwell(&["cancel", "app"]).ok();
    world.until("the plan file has gone with its volume", || world.list("PersistentVolumeClaim").is_empty());
    world.edit("app", json!({"autoApply": true}));

    assert_says(&admin.stepwell(&["destroy", "app", "--yes"]).ok(), &["needs approval"]);
    admin.stepwell(&["reject", "app", "-m", "second thoughts"]).ok();
    world.until_reason("app", "Cancelled");

    // A one-off Run that is still held when the Workspace is deleted gives way.
    world.edit("app", json!({"suspend": true}));
    world.until_reason("app", "Suspended");
    assert_says(&admin.stepwell(&["run", "app", "--no-wait"]).ok(), &["recorded"]);
    let state = world.state.get("app").unwrap();
    world.state.remove("app");
    world.delete("Workspace", "app");
    world.edit("app", json!({"suspend": false}));
    assert_says(&world.until_reason("app", "StateLost"), &["Orphan"]);
    assert_eq!(world.applies("app"), 1);

    world.state.replace("app", state);
    world.until_reason("app", "ApprovalNeeded");
}
