//! Freeing one lock, and pushing a state that an apply could not write.

use std::fs;

use serde_json::{Value, json};
use stepwell::api::{Engine, Purpose, Reason, RunOptions, Stage};
use stepwell::report::Job;

use super::applying::provisioned;
use super::backends::{encryption, s3};
use super::fixture::{Answer, Fixture, literal};
use super::planning::SIMPLE;
use crate::servers::postgres::Postgres;
use crate::servers::state::Op;

on_both_engines! {
    only_the_named_lock_is_freed_though_the_backend_ignores_ids,
    an_s3_lock_is_freed_in_its_cli_workspace,
    a_kept_state_is_pushed_once,
    a_kept_state_never_replaces_a_newer_one,
    a_state_that_another_wrote_during_the_apply_is_not_replaced,
    a_state_is_recovered_over_the_applys_own_snapshot,
    a_state_is_recovered_into_its_cli_workspace_after_an_outage,
}

fn repair(it: &Fixture, purpose: Purpose, lock_id: Option<&str>) -> Answer {
    let options = RunOptions { lock_id: lock_id.map(Into::into), ..RunOptions::default() };
    it.serve(&Job { run: "repair".into(), stage: Stage::Apply, purpose, options, plan_digest: None, ..it.job.clone() })
}

pub fn unlock(it: &Fixture, id: &str) -> Answer {
    repair(it, Purpose::Unlock, Some(id))
}

fn recover(it: &Fixture) -> Answer {
    repair(it, Purpose::Recover, None)
}

fn lock(id: &str) -> String {
    json!({"ID": id, "Who": "deployer@laptop", "Created": "2026-01-02T03:04:05.678+02:00"}).to_string()
}

fn hold_lock(it: &Fixture, id: &str) {
    hold(it, &lock(id));
}

fn hold(it: &Fixture, lock: &str) {
    let request = ["-fsS", "--noproxy", "*", "-X", "LOCK", "-d", lock, &it.state.url("app")];
    assert!(std::process::Command::new("curl").args(request).output().unwrap().status.success());
}

/// Applies `v` while the backend takes no write.
fn fail_to_save(it: &mut Fixture, v: u32) {
    it.variable(literal("v", json!(v)));
    it.plan().ok();
    it.state.refuse_writes("app");
    it.apply().fails(Reason::StateNotSaved, &["stepwell recover"]);
    it.state.accept_writes("app");
}

fn is_kept(it: &Fixture) -> bool {
    it.pod.volume.join("errored.tfstate").exists()
}

fn only_the_named_lock_is_freed_though_the_backend_ignores_ids(mut it: Fixture) {
    it.module(SIMPLE);
    assert!(!unlock(&it, "gone").ok().report.killed);
    it.plan().ok();
    hold_lock(&it, "-held");
    let refused = unlock(&it, "earlier").fails(Reason::UnlockFailed, &["-held", "nothing was freed"]);
    assert!(it.state.is_locked("app") && refused.report.lock.unwrap().id == "-held");
    let freed = unlock(&it, "-held").ok().report;
    assert_eq!((freed.lock, freed.killed, refused.report.killed), (None, true, false));
    assert!(!it.state.is_locked("app") && it.state.writes("app").is_empty());
    // The plan that waited is unharmed.
    it.apply().ok();

    fail_to_save(&mut it, 2);
    hold_lock(&it, "held");
    assert_eq!(recover(&it).fails(Reason::StateLocked, &[]).report.lock.unwrap().id, "held");
    unlock(&it, "held").ok();
    assert!(!it.state.is_locked("app") && is_kept(&it));

    hold(&it, &json!({"ID": "planning", "Operation": "OperationTypePlan"}).to_string());
    assert!(!unlock(&it, "planning").ok().report.killed);

    hold_lock(&it, "held");
    it.backend(
        json!({"type": "http", "config": {"address": it.state.url("app"), "lock_address": it.state.url("app")}}),
    );
    unlock(&it, "held").fails(Reason::UnlockFailed, &[]);
    assert!(it.state.is_locked("app"));
}

fn an_s3_lock_is_freed_in_its_cli_workspace(mut it: Fixture) {
    let (moto, _) = s3(&mut it);
    it.module(SIMPLE);
    it.job.inputs.workspace = Some("blue".into());
    it.deploy();
    let file = "states/env:/blue/app.tflock";
    moto.s3("PUT", file, &lock("held")).unwrap();
    let held = it.plan().fails(Reason::StateLocked, &[]).report.lock;
    assert_eq!(json!(held), json!({"id": "held", "who": "deployer@laptop", "created": "2026-01-02T01:04:05Z"}));
    unlock(&it, "other").fails(Reason::UnlockFailed, &["held"]);
    assert_eq!(moto.s3("GET", file, "").unwrap(), lock("held"));
    unlock(&it, "held").ok();
    assert!(!it.plan().ok().summary().has_changes);
}

fn a_kept_state_is_pushed_once(mut it: Fixture) {
    it.module(SIMPLE);
    recover(&it).fails(Reason::RecoveryRefused, &["nothing to recover"]);
    // First with no state in the backend, and then with one.
    for v in [2, 3] {
        fail_to_save(&mut it, v);
        let kept = fs::read(it.pod.volume.join("errored.tfstate")).unwrap();
        it.state.refuse_writes("app");
        recover(&it).fails(Reason::RecoveryRefused, &["403", "kept"]);
        it.state.accept_writes("app");
        let recovered = recover(&it).ok().hides(&["\"resources\""]);
        assert_eq!(json!(recovered.state().lineage), it.state.get("app").unwrap()["lineage"]);
        assert!(it.state.output("app", "v") == v && !is_kept(&it));

        // As if the pod had died before it removed the file.
        let writes = it.state.writes("app").len();
        fs::write(it.pod.volume.join("errored.tfstate"), kept).unwrap();
        recover(&it).ok();
        assert_eq!(it.state.writes("app").len(), writes);
    }
    assert!(!it.plan().ok().summary().has_changes);
}

fn a_kept_state_never_replaces_a_newer_one(mut it: Fixture) {
    it.module(SIMPLE);
    it.deploy();
    fail_to_save(&mut it, 2);
    let left = it.state.get("app").unwrap();
    let mut edited = left.clone();
    edited["outputs"]["v"]["value"] = json!(7);
    let mut newer = edited.clone();
    newer["serial"] = json!(left["serial"].as_u64().unwrap() + 1);
    for (state, words) in [(&newer, format!("now has serial {}", newer["serial"])), (&edited, "other content".into())] {
        it.state.replace("app", state.clone());
        recover(&it).fails(Reason::RecoveryRefused, &["moved on", &words, "by hand"]);
    }

    // Another writer comes between the check and the push.
    it.state.replace("app", left);
    let push = it.state.hold("app", Op::PlanLock);
    std::thread::scope(|scope| {
        let recovery = scope.spawn(|| recover(&it));
        push.wait();
        it.state.replace("app", newer.clone());
        push.release();
        recovery.join().unwrap().fails(Reason::RecoveryRefused, &[]);
    });
    assert!(it.state.get("app") == Some(newer) && is_kept(&it));
}

fn a_state_that_another_wrote_during_the_apply_is_not_replaced(mut it: Fixture) {
    it.module(SIMPLE);
    it.deploy();
    let mut other = it.state.get("app").unwrap();
    other["serial"] = json!(other["serial"].as_u64().unwrap() + 1);
    other["resources"][0]["instances"][0]["attributes"]["id"] = json!("made-by-another");
    it.variable(literal("v", json!(2)));
    it.plan().ok();
    it.state.refuse_writes("app");
    let write = it.state.hold("app", Op::Write);
    std::thread::scope(|scope| {
        let apply = scope.spawn(|| it.apply());
        write.wait();
        it.state.replace("app", other.clone());
        write.release();
        apply.join().unwrap().fails(Reason::StateNotSaved, &[]);
    });
    it.state.accept_writes("app");
    recover(&it).fails(Reason::RecoveryRefused, &["while the failed apply ran"]);
    assert_eq!(it.state.get("app"), Some(other));
}

fn a_state_is_recovered_over_the_applys_own_snapshot(mut it: Fixture) {
    // An interrupted engine saves a snapshot at once, and again when it has stopped.
    it.module(&provisioned("kill -TERM $PPID; sleep 30"));
    it.plan().ok();
    let snapshot = it.state.hold("app", Op::Write);
    std::thread::scope(|scope| {
        let apply = scope.spawn(|| it.apply());
        snapshot.wait();
        let last = it.state.hold("app", Op::Write);
        snapshot.release();
        last.wait();
        it.state.refuse_writes("app");
        last.release();
        apply.join().unwrap().fails(Reason::StateNotSaved, &[]);
    });
    it.state.accept_writes("app");
    let kept: Value = serde_json::from_slice(&fs::read(it.pod.volume.join("errored.tfstate")).unwrap()).unwrap();
    assert_eq!(it.state.writes("app").len(), 1);
    recover(&it).ok();
    assert_eq!(it.state.get("app").unwrap()["resources"], kept["resources"]);
}

fn a_state_is_recovered_into_its_cli_workspace_after_an_outage(mut it: Fixture) {
    let postgres = Postgres::start("127.0.0.1");
    it.module(SIMPLE);
    it.backend(json!({"type": "pg", "config": {"schema_name": "app"}}));
    it.secret_env("PG_CONN_STR", &postgres.url(Postgres::PASSWORD));
    if it.is_tofu() {
        it.secret_env("TF_ENCRYPTION", &encryption("\"canary-long-passphrase\""));
    }
    it.job.inputs.workspace = Some("blue".into());
    it.deploy();
    it.variable(literal("v", json!(2)));
    it.plan().ok();
    postgres.query("alter table app.states add constraint full_up check (false) not valid");
    let left = it.pod.volume.join("left.json");
    it.apply().fails(Reason::StateNotSaved, &[]);
    // As if the backend could not be read either when the apply failed.
    let mut record: Value = serde_json::from_slice(&fs::read(&left).unwrap()).unwrap();
    record["version"]["content"].take();
    fs::write(left, record.to_string()).unwrap();
    postgres.query("alter table app.states drop constraint full_up");
    recover(&it).ok().hides(&["canary"]);
    assert!(!it.plan().ok().summary().has_changes);
}

#[test]
#[ignore = "needs tofu; run make test"]
fn an_encrypted_state_is_recovered_and_unlocked_with_the_key_that_a_variable_now_has() {
    let mut it = Fixture::new(Engine::OpenTofu);
    let block = format!("variable \"key\" {{}}\nterraform {{\nencryption {{\n{}}}\n}}", encryption("var.key"));
    it.push(&[("app/main.tf", SIMPLE), ("app/encryption.tf", &block)]);
    it.secret_variable("key", "canary-long-passphrase");
    fail_to_save(&mut it, 2);
    it.objects.put(stepwell::runner::Kind::Secret, "key", &[("another", "key")]);
    hold_lock(&it, "held");
    unlock(&it, "held").ok();
    recover(&it).ok().hides(&["canary"]);
    assert!(it.state.get("app").unwrap()["encrypted_data"].is_string());
    it.secret_variable("key", "canary-long-passphrase");
    assert!(!it.plan().ok().summary().has_changes);
}
