//! Real backends: where their state lies, and what they say when they fail.

use std::fs;

use serde_json::{Value, json};
use stepwell::api::{Engine, Reason};

use super::fixture::{Fixture, literal};
use super::planning::SIMPLE;
use crate::servers::moto::Moto;
use crate::servers::postgres::Postgres;

on_both_engines! {
    an_http_state_is_the_same_however_its_address_came,
    changes_need_a_lock_unless_the_workspace_does_without,
    an_unreachable_backend_is_named,
    postgres_keeps_cli_workspaces_apart_and_survives_a_new_password,
    s3_adopts_a_state_and_honours_its_lock_file,
}

fn an_http_state_is_the_same_however_its_address_came(mut it: Fixture) {
    it.module(SIMPLE);
    let overridden = it.deploy().state().clone();

    it.push(&[("app/backend.tf", &it.state.block("app"))]);
    it.backend(json!(null));
    assert_eq!(*it.plan().ok().state(), overridden);

    // Partial configuration, whose text is no template.
    let password = "${x} %{y} $${z} \"\\\n";
    it.push(&[("app/backend.tf", "terraform {\nbackend \"http\" {}\n}")]);
    it.backend(
        json!({"config": {"address": it.state.url("app"), "username": "u", "password": password, "retry_max": 0}}),
    );
    assert_eq!(*it.plan().ok().state(), overridden);
    let recorded = fs::read(it.pod.volume.join("checkout/app/.terraform/terraform.tfstate")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&recorded).unwrap()["backend"]["config"]["password"], password);

    it.backend(json!(null));
    it.env(literal("TF_HTTP_ADDRESS", it.state.url("app").into()));
    assert_eq!(*it.plan().ok().state(), overridden);

    it.env(literal("TF_HTTP_ADDRESS", it.state.url("other").into()));
    it.env(literal("TF_HTTP_LOCK_ADDRESS", it.state.url("other").into()));
    it.env(literal("TF_HTTP_UNLOCK_ADDRESS", it.state.url("other").into()));
    assert_ne!(it.plan().ok().state().location, overridden.location);
    it.env(literal("TF_HTTP_ADDRESS", it.state.url("third").into()));
    it.apply().fails(Reason::InputsChanged, &["address"]);
    assert_eq!((it.state.get("other"), it.state.get("third")), (None, None));
}

fn changes_need_a_lock_unless_the_workspace_does_without(mut it: Fixture) {
    it.module(SIMPLE);
    let unlocked = json!({"type": "http", "config": {"address": it.state.url("app")}});
    it.backend(unlocked.clone());
    it.plan().fails(Reason::NoLock, &["http backend takes no lock", "lock_address", "allowUnlocked"]);
    it.apply().fails(Reason::PlanLost, &[]);
    assert_eq!(it.state.get("app"), None);

    it.backend(json!({"type": "http", "config": unlocked["config"], "allowUnlocked": true}));
    it.deploy();
    assert!(it.state.get("app").is_some());

    it.backend(unlocked);
    assert!(!it.plan().ok().summary().has_changes);
}

fn an_unreachable_backend_is_named(mut it: Fixture) {
    it.module(SIMPLE);
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = socket.local_addr().unwrap().to_string();
    it.backend(json!({"type": "http", "config": {"address": format!("http://{closed}/app"), "retry_max": 0}}));
    it.plan().fails(Reason::BackendUnreachable, &[&closed, "Check the backend's address"]);
    it.backend(json!({"type": "pg"}));
    it.secret_env("PG_CONN_STR", &format!("postgres://app:canary-password@{closed}/app"));
    it.plan().fails(Reason::BackendUnreachable, &["refused"]).hides(&["canary"]);
    it.backend(json!({"type": "http", "config": {"adress": "x"}}));
    it.plan().fails(Reason::InitFailed, &["adress"]);
    it.backend(json!({"type": "http", "config": {"a = 1\nb": "x"}}));
    it.plan().fails(Reason::InvalidSpec, &["backend.config"]);
}

fn postgres_keeps_cli_workspaces_apart_and_survives_a_new_password(mut it: Fixture) {
    let postgres = Postgres::start("127.0.0.1");
    it.module(&format!("{SIMPLE}output \"name\" {{ value = terraform.workspace }}\noutput \"big\" {{ value = 12345678901234567890123.5 }}"));
    it.backend(json!({"type": "pg", "config": {"schema_name": "app"}}));
    it.secret_env("PG_CONN_STR", &postgres.url(Postgres::PASSWORD));
    let default = it.deploy().hides(&["canary"]);
    it.job.inputs.workspace = Some("blue".into());
    let blue = it.deploy();
    assert_ne!(blue.state().location, default.state().location);
    let rows = postgres.query(
        "select name, data::json->'outputs'->'name'->>'value', data::json->>'lineage' from app.states order by 1",
    );
    let lineage = |answer: &super::fixture::Answer| answer.state().lineage.clone().unwrap();
    assert_eq!(rows, format!("blue|blue|{}\ndefault|default|{}", lineage(&blue), lineage(&default)));

    postgres.query("alter user app password 'canary-rotated'");
    it.plan().fails(Reason::BackendUnreachable, &["password authentication failed"]).hides(&["canary"]);
    it.secret_env("PG_CONN_STR", &postgres.url("canary-rotated"));
    let again = it.plan().ok();
    assert_eq!((again.state(), again.digests()), (blue.state(), blue.digests()));

    // The engines treat a third workspace unlike the second.
    it.job.inputs.workspace = Some("green".into());
    it.deploy();
    assert_eq!(
        postgres.query("select data::json->'outputs'->'name'->>'value' from app.states where name = 'green'"),
        "green"
    );
    it.take_starts();
    it.plan().ok();
    assert_eq!(it.take_starts(), "init plan show");

    postgres.query("create table done ()");
    let wait = "for i in 1..2400 loop exit when exists (select from done); perform pg_sleep(0.05); end loop";
    std::thread::scope(|scope| {
        let holder = scope.spawn(|| {
            postgres.query(&format!("select pg_advisory_lock(id) from app.states; do $$ begin {wait}; end $$"))
        });
        while !holder.is_finished()
            && postgres.query("select count(*) from pg_locks where locktype = 'advisory'") != "3"
        {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let (locked, unlocked) = (it.plan(), super::repairs::unlock(&it, "any"));
        postgres.query("insert into done default values");
        assert_eq!(locked.fails(Reason::StateLocked, &["PostgreSQL"]).report.lock, None);
        unlocked.fails(Reason::UnlockFailed, &["PostgreSQL"]);
    });
}

/// Gives the Workspace an S3 backend, and returns its settings too.
pub fn s3(it: &mut Fixture) -> (Moto, Value) {
    let moto = Moto::start("127.0.0.1");
    moto.s3("PUT", "states", "").unwrap();
    let settings = json!({
        "bucket": "states", "key": "app", "region": "us-east-1", "use_path_style": true, "use_lockfile": true,
        "skip_credentials_validation": true, "skip_requesting_account_id": true, "skip_metadata_api_check": true,
        "endpoints": {"s3": moto.url()},
    });
    it.pod.environment.extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.into(), "test".into())));
    it.backend(json!({"type": "s3", "config": settings}));
    (moto, settings)
}

fn s3_adopts_a_state_and_honours_its_lock_file(mut it: Fixture) {
    let (moto, settings) = s3(&mut it);
    let laptop = tempfile::tempdir().unwrap();
    fs::write(laptop.path().join("main.tf"), SIMPLE).unwrap();
    fs::write(laptop.path().join("backend.tf.json"), json!({"terraform": {"backend": {"s3": settings}}}).to_string())
        .unwrap();
    it.by_hand(laptop.path(), &["init"]);
    it.by_hand(laptop.path(), &["apply", "-auto-approve"]);
    let stored = |key: &str| serde_json::from_str::<Value>(&moto.s3("GET", key, "").unwrap()).unwrap();
    let existing = stored("states/app");

    it.module(SIMPLE);
    let adopted = it.plan().ok();
    assert!(!adopted.summary().has_changes);
    assert_eq!((&json!(adopted.state().lineage), &stored("states/app")), (&existing["lineage"], &existing));

    it.variable(literal("v", json!(2)));
    it.plan().ok();
    let lock = json!({"ID": "held-1234", "Who": "deployer@laptop", "Created": "2026-01-02T03:04:05Z"});
    moto.s3("PUT", "states/app.tflock", &lock.to_string()).unwrap();
    it.apply().fails(Reason::StateLocked, &["held-1234", "deployer@laptop", "2026-01-02"]);
    assert_eq!(stored("states/app.tflock"), lock);
    moto.s3("DELETE", "states/app.tflock", "").unwrap();
    it.deploy();
    assert_eq!(stored("states/app")["outputs"]["v"]["value"], 2);

    for name in ["blue", "green"] {
        it.job.inputs.workspace = Some(name.into());
        let named = it.deploy();
        assert_eq!(json!(named.state().lineage), stored(&format!("states/env:/{name}/app"))["lineage"]);
        assert_ne!(named.state().location, adopted.state().location);
    }
}

pub fn encryption(passphrase: &str) -> String {
    format!(
        "key_provider \"pbkdf2\" \"k\" {{\npassphrase = {passphrase}\niterations = 200000\n}}\n\
             method \"aes_gcm\" \"m\" {{ keys = key_provider.pbkdf2.k }}\n\
             state {{ method = method.aes_gcm.m }}\nplan {{ method = method.aes_gcm.m }}\n"
    )
}

#[test]
#[ignore = "needs tofu; run make test"]
fn opentofu_encrypts_its_state_and_plan_with_a_key_from_a_secret() {
    let mut it = Fixture::new(Engine::OpenTofu);
    it.module(SIMPLE);
    it.secret_env("TF_ENCRYPTION", &encryption("\"canary-long-passphrase\""));
    let applied = it.deploy().hides(&["canary"]);
    let stored = it.state.get("app").unwrap();
    assert!(stored["encrypted_data"].is_string() && stored["outputs"].is_null());
    assert_eq!(json!(applied.state().lineage), stored["lineage"]);

    it.job.inputs.env.clear();
    it.plan().fails(Reason::InitFailed, &["TF_ENCRYPTION"]);

    let block = format!("variable \"key\" {{}}\nterraform {{\nencryption {{\n{}}}\n}}", encryption("var.key"));
    it.push(&[("app/encryption.tf", &block)]);
    it.secret_variable("key", "canary-long-passphrase");
    let again = it.plan().ok();
    assert_eq!((again.state(), again.digests()), (applied.state(), applied.digests()));
    it.variable(literal("v", json!(2)));
    assert_ne!(it.deploy().digests(), applied.digests());
}
