//! Pods' settings, idleness, restarts and deletion.

use std::time::Duration;

use super::*;

#[test]
#[ignore = "needs the local cluster; run make test"]
fn pods_take_the_projects_defaults_under_the_workspaces_own_settings() {
    let world = World::new();
    let commit = world.push_root("app", "output \"version\" { value = file(\"/extra/version\") }\n");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {version: mounted}}");
    let defaults = json!({
        "terraform": {"engine": "OpenTofu", "version": "1.11.5"}, "autoApply": true, "image": world.image(),
        "labels": {"team": "shop", "tier": "default", "stepwell.dev/stage": "forged"}, "annotations": {"note": "both"},
        "resources": {"requests": {"cpu": 0.05}, "limits": {"memory": "1Gi"}}, "pvcSize": "2Gi", "storageClassName": "local",
        "nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"key": "spot", "operator": "Exists"}],
        "volumes": [{"name": "extra", "configMap": {"name": "extra"}}], "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    });
    world.create("Project", "shop", json!({"rollout": "None", "defaults": defaults}));
    world.workspace("app", "dev", json!({"terraform": null, "autoApply": null, "labels": {"tier": "own"}, "apply": {"annotations": {"note": "apply"}}}));

    world.until_applied("app", &commit);

    assert_eq!(world.versions("app"), ["mounted"]);
    let [plan, apply] = ["plan", "apply"].map(|stage| world.pods_of("app", stage).remove(0));
    assert_eq!([&plan["metadata"]["labels"]["team"], &plan["metadata"]["labels"]["tier"]], ["shop", "own"]);
    assert_eq!(
        [&plan["metadata"]["annotations"]["note"], &apply["metadata"]["annotations"]["note"]],
        ["both", "apply"]
    );
    assert_eq!(plan["spec"]["containers"][0]["resources"]["requests"]["cpu"], "50m");
    assert_eq!(
        [&plan["spec"]["nodeSelector"]["kubernetes.io/os"], &plan["spec"]["tolerations"][0]["key"]],
        ["linux", "spot"]
    );
    assert_eq!(world.list("PersistentVolumeClaim")[0]["spec"]["resources"]["requests"]["storage"], "2Gi");
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn an_apply_finds_what_its_plan_wrote_to_tmp() {
    let world = World::new();
    let code = r#"
data "archive_file" "it" {
  type        = "zip"
  source_file = "main.tf"
  output_path = "/tmp/function.zip"
}
resource "local_file" "copy" {
  source   = data.archive_file.it.output_path
  filename = "copy.zip"
}
"#;
    let commit = world.push_root("app", code);
    world.alone("app", json!({}));

    world.until_applied("app", &commit);
    assert_eq!(world.applies("app"), 1);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_killed_apply_is_not_replayed_and_the_next_plan_waits_for_a_person() {
    let world = World::new();
    let commit = world.push_roots(&["app"]);
    // With no lock, as with a backend whose lock ends with its holder.
    let config = json!({"address": world.state.url("app")});
    let applies = world.state.hold("app", Op::Write);
    world.alone("app", json!({"terraform": {"backend": {"type": "http", "config": config, "allowUnlocked": true}}}));
    applies.wait();
    let run = world.status("Workspace", "app")["currentRun"].as_str().unwrap().to_owned();

    world.admin().kubectl(&["delete", "pod", &format!("{run}-apply"), "--force", "--grace-period=0"]).ok();

    world.until("the Run has failed", || world.status("Run", &run)["reason"] == "PodLost");
    world.until_waiting("app", &commit);
    assert_says(&world.until_reason("app", "ApprovalNeeded"), &["the last apply was killed"]);
    assert_eq!(world.pods_of("app", "apply").len(), 1);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn idle_is_silent_even_across_a_restart_and_an_apply_outlives_that_restart() {
    let (idle, busy) = (World::new(), World::new());
    idle.shop(&["dev", "prod"]);
    let commit = idle.repo.push(&[("roots/waiting/main.tf", &idle.root_module("waiting"))]);
    idle.alone("waiting", json!({"autoApply": false}));
    idle.alone("failing", json!({}));
    idle.until_waiting("waiting", &commit);
    idle.until_reason("failing", "PathNotFound");
    idle.until_step("prod", "Complete", Some(&commit));
    let is_job = |secret: &Value| secret["metadata"]["labels"]["stepwell.dev/run"].is_string();
    idle.until("all is cleared away", || idle.list("Pod").is_empty() && !idle.list("Secret").iter().any(is_job));
    let polls = |count| {
        let seen = idle.git.requests();
        idle.until("the operator has polled again", || idle.git.requests() >= seen + count);
    };
    polls(2);
    let (since, pods) = (jiff::Timestamp::now(), idle.pods().len());
    let applies = busy.state.hold("app", Op::Write);
    let applied = busy.push_roots(&["app"]);
    busy.alone("app", json!({}));
    applies.wait();

    busy.admin()
        .kubectl(&[
            "delete",
            "pod",
            "-n",
            "stepwell-system",
            "-l",
            "app.kubernetes.io/name=stepwell",
            "--ignore-not-found",
        ])
        .ok();
    applies.release();
    busy.until_applied("app", &applied);
    assert_eq!((busy.applies("app"), busy.pods().len()), (1, 2));

    let (began, requests) = (Instant::now(), idle.git.requests());
    polls(14);
    // Another test may restart the operator meanwhile, which costs a poll and a fetch.
    let most = began.elapsed().div_duration_f64(Duration::from_secs(1)) + 8.0;
    assert!(((idle.git.requests() - requests) as f64) < most, "four Workspaces share one poll a second");
    let writes: Vec<_> = idle.audit().into_iter().filter(|it| it.at > since && it.is_write()).collect();
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(idle.pods().len(), pods);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn deleting_a_workspace_lets_its_apply_finish_and_leaves_only_the_state() {
    let world = World::new();
    world.push_roots(&["app"]);
    let applies = world.state.hold("app", Op::Write);
    world.alone("app", json!({}));
    applies.wait();

    world.admin().kubectl(&["delete", "workspace", "app", "--cascade=foreground", "--wait=false"]).ok();
    assert_says(&world.until_reason("app", "Deleting"), &["once its apply has ended"]);
    assert!(world.pods_of("app", "apply")[0]["metadata"]["deletionTimestamp"].is_null());
    applies.release();

    let kinds = "workspaces,runs,pods,pvc,secrets,configmaps,serviceaccounts,roles,rolebindings";
    world.until("nothing of it is left", || !world.admin().kubectl(&["get", kinds, "-o", "name"]).ok().contains("app"));
    assert_eq!(world.versions("app"), ["v0"]);
    assert!(!world.state.is_locked("app"));
}
