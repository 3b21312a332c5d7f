//! What a team can and cannot do with a Provider.

use base64::prelude::*;

use super::*;
use crate::servers::state::Op;
use crate::world::shop::module;

const CANARIES: [&str; 3] = ["canary-for-plans", "canary-for-applies", "canary-after-rotation"];

/// A Provider whose backend is the world's, and a Guardrail that allows the world's repository.
fn lend(world: &World, mut spec: Value) -> String {
    spec["backend"] = json!({"type": "http", "config": world.state.config("{namespace}_{name}")});
    for_world(world, "Guardrail", "", json!({"allowedSources": [world.repo.url()]}));
    for_world(world, "Provider", "", spec)
}

/// It goes with the world's namespace.
fn credential(world: &World, name: &str, value: &str) -> Value {
    let name = format!("{}-{name}", world.namespace);
    let uid = &world.get("Namespace", &world.namespace).unwrap()["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": world.namespace, "uid": uid});
    let metadata = json!({"name": name, "namespace": PLATFORM, "ownerReferences": [owner]});
    world.apply_json(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"CLOUD_KEY": value}}),
    );
    json!({"name": name})
}

fn alone(world: &World, name: &str, mut changes: Value) {
    json_patch::merge(&mut changes, &json!({"source": {"path": "module"}}));
    world.alone(name, changes);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_team_runs_with_credentials_that_it_cannot_see_and_results_that_it_cannot_forge() {
    let world = World::new();
    // The module is careless with its key, and succeeds only with the one that is current when it applies.
    let provisioner = r#"echo key $CLOUD_KEY; test $CLOUD_KEY = canary-after-${lower("ROTATION")}"#;
    let code = format!(
        "{}resource \"terraform_data\" \"cloud\" {{\n  input = \"canary-for-plans\"\n  provisioner \"local-exec\" {{ command = \"{provisioner}\" }}\n}}\n",
        module("v0")
    );
    world.repo.push(&[("module/main.tf", &code)]);
    let (of_plans, of_applies) = (credential(&world, "plan", CANARIES[0]), credential(&world, "apply", CANARIES[1]));
    let provider = lend(&world, json!({"secretRef": of_applies, "planSecretRef": of_plans}));
    let (developer, state) = (developer(&world), format!("{}_db", world.namespace));
    let planning = world.state.hold(&state, Op::PlanLock);
    let spec = json!({"providerRef": {"name": provider}, "autoApply": false});
    alone(&world, "db", spec.clone());

    // While the plan runs, the team sees neither its pod nor its job, and even its administrator cannot report for it.
    planning.wait();
    let run = world.get("Workspace", "db").unwrap()["status"]["currentRun"].as_str().unwrap().to_owned();
    let job = in_platform(&world, "secrets").into_iter().find(|it| it["data"]["token"].is_string()).unwrap();
    let record = format!("{run}-plan.stepwell");
    let job_name = job["metadata"]["name"].as_str().unwrap();
    for forbidden in [
        &["get", "secret", of_plans["name"].as_str().unwrap(), "-n", PLATFORM][..],
        &["get", "secret", job_name, "-n", PLATFORM],
        &["logs", job_name, "-n", PLATFORM],
        &["get", "provider", &provider],
        &["patch", "guardrail", &provider, "--type=merge", "-p", "{}"],
        &["patch", "configmap", &record, "-p", r#"{"data":{"report.json":"{}"}}"#],
        &["patch", "run", &run, "--subresource=status", "--type=merge", "-p", "{}"],
        &["patch", "workspace", "db", "--subresource=status", "--type=merge", "-p", "{}"],
    ] {
        assert_says(&developer.kubectl(forbidden).refused(), &["forbidden"]);
    }
    let everything = json!([{"apiGroups": ["", "stepwell.dev"], "resources": ["*"], "verbs": ["*"]}]);
    let impostor = world.service_account(&format!("db.{}.stepwell", world.namespace), everything);
    for patch in [r#"{"data":{"report.json":"{}"}}"#, r#"{"metadata":{"labels":{"stepwell.dev/provider":null}}}"#] {
        assert_says(&impostor.kubectl(&["patch", "configmap", &record, "-p", patch]).refused(), &["only its runner"]);
    }
    let mut forged = world.get("Run", &run).unwrap();
    forged["metadata"] = json!({"name": "forged"});
    assert_says(
        &impostor.run("kubectl", &["create", "-f", "-"], &forged.to_string()).refused(),
        &["only Stepwell's operator"],
    );

    // The runner's own token reaches the key for plans, and no other key there.
    let token = String::from_utf8(BASE64_STANDARD.decode(job["data"]["token"].as_str().unwrap()).unwrap()).unwrap();
    let runner = world.bearer("runner", &token);
    runner.kubectl(&["get", "secret", of_plans["name"].as_str().unwrap(), "-n", PLATFORM]).ok();
    for other in [of_applies["name"].as_str().unwrap(), "stepwell-config", job_name] {
        assert_says(&runner.kubectl(&["get", "secret", other, "-n", PLATFORM]).refused(), &["forbidden"]);
    }
    planning.release();

    world.until_reason("db", "ApprovalNeeded");
    credential(&world, "apply", CANARIES[2]);
    credential(&world, "plan", CANARIES[2]);
    let target =
        json!({"kind": "Workspace", "name": "db", "uid": world.get("Workspace", "db").unwrap()["metadata"]["uid"]});
    let digest = &world.get("Run", &run).unwrap()["status"]["plan"]["digest"];
    let in_anothers_name = json!({"apiVersion": "stepwell.dev/v1alpha1", "kind": "Request", "metadata": {"name": "forged"},
        "spec": {"action": "Approve", "target": target, "by": "an-approver", "run": run, "digest": digest}});
    assert_says(
        &developer.run("kubectl", &["create", "-f", "-"], &in_anothers_name.to_string()).refused(),
        &["your own user name"],
    );
    world.person("an-approver", "approver").stepwell(&["approve", "db", "--yes"]).ok();
    world.until_reason("db", "Applied");
    assert_eq!((world.list("Run").len(), world.pods().len(), world.versions(&state)), (1, 0, vec!["v0".into()]));

    let mut shown = world.admin().kubectl(&["get", "stepwell,events,configmaps,secrets,roles", "-o", "json"]).ok();
    shown += &(developer.stepwell(&["logs", "db"]).ok() + &developer.stepwell(&["show", "db"]).ok());
    assert_says(&shown, &["local-exec): key (sensitive)"]);
    assert_eq!(CANARIES.map(|it| shown.contains(it) || shown.contains(&BASE64_STANDARD.encode(it))), [false; 3]);
    let import = developer.stepwell(&["run", "db", "--import", "terraform_data.theirs=id"]);
    assert_says(&import.refused(), &["allowImports"]);

    // The key that the state holds is listed apart from the volume, so it stays masked once it has been rotated.
    let lists = |it: &Value| it["data"]["exposed.json.gz"].is_string();
    assert!(in_platform(&world, "secrets").iter().any(lists));

    // Nothing stays behind in the platform's namespace, and a recreated Workspace finds its state.
    assert_eq!(in_platform(&world, "persistentvolumeclaims").len(), 1);
    world.delete("Workspace", "db");
    let kinds = "pods,persistentvolumeclaims,secrets,serviceaccounts,roles,rolebindings";
    world.until("all is gone", || world.get("Workspace", "db").is_none() && in_platform(&world, kinds).is_empty());
    alone(&world, "db", spec);
    world.until_reason("db", "Applied");
    assert_eq!(world.list("Run")[0]["status"]["reason"], "NoChanges");
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_provider_serves_only_its_namespaces_allowed_code_and_harmless_settings() {
    let (world, neighbour) = (World::new(), World::new());
    let commit = world.repo.push(&[("module/main.tf", &module("v0"))]);
    let theirs = lend(&neighbour, json!({}));
    let unguarded = for_world(&world, "Provider", "-unguarded", json!({}));
    let using = |provider: &str| json!({"providerRef": {"name": provider}});
    for (name, provider, reason, says) in [
        ("missing", "nobodys", "ProviderMissing", "does not exist"),
        ("theirs", &theirs, "ProviderDenied", "does not serve"),
        ("unguarded", &unguarded, "ProviderDenied", "allowedSources"),
    ] {
        alone(&world, name, using(provider));
        assert_says(&world.until_reason(name, reason), &[says]);
        world.delete("Workspace", name);
    }

    let provider = lend(&world, json!({"allowedEnv": ["HARMLESS"]}));
    let their_state = neighbour.state.config(&format!("{}_db", neighbour.namespace));
    let cases = [
        (json!({"image": "example.com/mine"}), "SettingDenied", "image"),
        (json!({"plan": {"serviceAccountName": "stepwell"}}), "SettingDenied", "serviceAccountName"),
        (
            json!({"apply": {"annotations": {"vault.hashicorp.com/role": "admin"}}}),
            "SettingDenied",
            "apply.annotations",
        ),
        (
            json!({"volumes": [{"name": "loot", "secret": {"secretName": "stepwell-config"}}]}),
            "SettingDenied",
            "volumes",
        ),
        (
            json!({"env": [{"name": "HARMLESS", "value": "1"}, {"name": "HTTPS_PROXY", "value": "x"}]}),
            "SettingDenied",
            "HTTPS_PROXY",
        ),
        (json!({"terraform": {"backend": {"config": their_state}}}), "SettingDenied", "terraform.backend"),
        (json!({"terraform": {"workspace": "theirs"}}), "SettingDenied", "terraform.workspace"),
        (json!({"source": {"targetRevision": "refs/pull/1/head"}}), "SourceDenied", "Anyone may have written"),
        (json!({"source": {"targetRevision": commit}}), "SourceDenied", "Anyone may have written"),
    ];
    for (index, (mut changes, reason, says)) in cases.into_iter().enumerate() {
        json_patch::merge(&mut changes, &using(&provider));
        alone(&world, &format!("case-{index}"), changes);
        assert_says(&world.until_reason(&format!("case-{index}"), reason), &[says]);
    }
    assert!(world.list("Run").is_empty() && world.git.requests() == 0);
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_default_provider_serves_new_workspaces_and_never_one_that_has_run() {
    let world = World::new();
    world.push_roots(&["old"]);
    world.repo.push(&[("module/main.tf", &module("v0"))]);
    world.alone("old", json!({}));
    world.until_reason("old", "Applied");

    let provider = lend(&world, json!({"default": true}));
    alone(&world, "new", json!({}));
    world.push_version("v1");

    world.until_version(&format!("{}_new", world.namespace), "v0");
    world.until_version("old", "v1");
    let providers = ["old", "new"].map(|name| world.until_status(name, "phase", "Applied")["provider"].take());
    assert_eq!(providers, [Value::Null, json!(provider)]);
    world.patch("Workspace", "old", json!({"spec": {"providerRef": {"name": provider}}}));
    assert_says(&world.until_reason("old", "ProviderDenied"), &["made without a Provider"]);
}
