//! What each policy decides, and whom it names.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stepwell::api::Verdict;

use super::{ENGINES, Failures, check, failures, fixtures, library, name, plan, repository, tuned};

fn expected(registry: &str) -> BTreeMap<String, Failures> {
    serde_saphyr::from_str(&include_str!("expected.yaml").replace("REGISTRY", registry)).unwrap()
}

fn policy(wanted: &str) -> Value {
    library().into_iter().find(|policy| name(policy) == wanted).unwrap()
}

#[test]
fn each_policy_names_exactly_the_resources_that_break_it() {
    let library = library();
    for (engine, registry) in ENGINES {
        let expected = expected(registry);
        for fixture in fixtures() {
            assert_eq!(failures(&library, &plan(&fixture, engine)), expected[&fixture], "{fixture}, by {engine}");
        }
    }
}

#[test]
fn every_policy_has_a_plan_that_passes_and_one_that_fails() {
    let expected = expected("");
    assert_eq!(expected.keys().cloned().collect::<BTreeSet<_>>(), fixtures().into_iter().collect());
    for policy in library() {
        let failing = expected.values().filter(|failures| failures.contains_key(name(&policy))).count();
        assert!((1..expected.len()).contains(&failing), "{}", name(&policy));
    }
}

#[test]
fn a_plan_of_an_empty_module_passes() {
    let empty = json!({"format_version": "1.2", "configuration": {"root_module": {}}});
    assert_eq!(failures(&library(), &empty), Failures::new());
}

#[test]
fn a_message_gives_the_total_and_the_first_ten() {
    let results = check(&[policy("max-deletions")], &plan("aws-change", "tofu"));
    let first = expected("")["aws-change"]["max-deletions"][..10].join(", ");
    let message =
        format!("A plan may delete or replace at most 10 resources. Split the change. Found 11: {first}, ...");
    assert_eq!(results[0].message, message);
}

#[test]
fn tuning_a_variable_changes_the_verdict() {
    for (wanted, variable, expression, fixture, named) in [
        ("max-deletions", "limit", "11", "aws-change", 0),
        ("no-data-deletion", "protected", "['aws_iam_access_key']", "aws-change", 8),
        ("no-public-admin-ports", "ports", "[443]", "google-pass", 1),
        ("no-wildcard-iam", "wildcard", r#"r'[^"]*\*'"#, "aws-pass", 1),
        ("no-provisioners", "allowed", "['local-exec']", "modules-fail", 0),
        ("require-encryption", "ebsEncryptedByDefault", "true", "aws-fail", 5),
        ("require-tags", "required", "['env']", "aws-fail", 2),
        ("allowed-regions", "allowed", "['eu-west-1']", "aws-pass", 1),
        ("allowed-regions", "allowed", "['ap-south-1']", "aws5-fail", 0),
        ("allowed-instance-types", "allowed", "'^t'", "aws-pass", 2),
        ("pinned-modules", "pinnedVersion", "'[0-9]'", "modules-fail", 6),
    ] {
        let found = failures(&[tuned(policy(wanted), variable, expression)], &plan(fixture, "tofu"));
        assert_eq!(found.get(wanted).map_or(0, Vec::len), named, "{wanted} with {variable} = {expression}: {found:?}");
    }
}

#[test]
fn a_hidden_map_of_tags_passes_only_with_default_tags() {
    let (policies, mut plan) = ([policy("require-tags")], plan("aws-pass", "tofu"));
    plan["resource_changes"].as_array_mut().unwrap().retain(|it| it["address"] == "aws_s3_bucket.this");
    assert_eq!(plan["resource_changes"][0]["change"]["after_unknown"]["tags"], true);
    assert_eq!(failures(&policies, &plan), Failures::new());
    plan["configuration"]["provider_config"] = json!({});
    assert_eq!(failures(&policies, &plan)["require-tags"], ["aws_s3_bucket.this"]);
}

#[test]
fn an_unknown_google_policy_is_judged_by_the_data_source_that_it_names() {
    let named = |reference: &str, member: &str| {
        let (kind, source) = ("google_storage_bucket_iam_policy", "google_iam_policy");
        let change = json!({"actions": ["create"], "after": {}, "after_unknown": {"policy_data": true}});
        let read = json!({"actions": ["read"], "after": {"binding": [{"members": [member, null]}]}});
        let block =
            json!({"address": format!("{kind}.a"), "expressions": {"policy_data": {"references": [reference]}}});
        let plan = json!({"configuration": {"root_module": {"resources": [block]}}, "resource_changes": [
            {"address": format!("{kind}.a"), "mode": "managed", "type": kind, "change": change},
            {"address": format!("data.{source}.a"), "mode": "data", "type": source, "change": read},
        ]});
        failures(&[policy("no-public-buckets")], &plan).into_values().flatten().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(named("data.google_iam_policy.a.policy_data", "group:a@example.com"), "");
    assert_eq!(named("data.google_iam_policy.a.policy_data", "allUsers"), "data.google_iam_policy.a");
    assert_eq!(named("google_service_account.a.member", "group:a@example.com"), "google_storage_bucket_iam_policy.a");
}

#[test]
fn modules_are_checked_eight_deep_and_deeper_ones_block() {
    let nested = |depth: usize| {
        let leaf = json!({"resources": [{"address": "terraform_data.x", "provisioners": [{"type": "file"}]}]});
        let root =
            (0..depth).fold(leaf, |module, _| json!({"module_calls": {"m": {"source": "./m", "module": module}}}));
        failures(&library(), &json!({"configuration": {"root_module": root}}))
    };
    let path = "module.m.".repeat(8);
    assert_eq!(nested(8), Failures::from([("no-provisioners".into(), vec![format!("{path}terraform_data.x")])]));
    let too_deep = vec![format!("{path}module.m (nested too deep to check)")];
    assert_eq!(nested(9), ["no-provisioners", "pinned-modules"].map(|name| (name.into(), too_deep.clone())).into());
}

/// A policy that compared every pair of resources would run out of the evaluator's budget here.
#[test]
fn thousands_of_autoscaled_deployments_fit_the_budget() {
    const PAIRS: usize = 5000;
    let create = |kind: &str, i: usize, spec: Value| {
        let after = json!({"metadata": [{"name": format!("app-{i}"), "namespace": "shop"}], "spec": [spec]});
        let change = json!({"actions": ["create"], "before": null, "after": after, "after_unknown": {}});
        json!({"address": format!("{kind}.app[{i}]"), "mode": "managed", "type": kind, "change": change})
    };
    let pair = |i| {
        let target = json!({"scale_target_ref": [{"kind": "Deployment", "name": format!("app-{i}")}]});
        [
            create("kubernetes_deployment_v1", i, json!({"replicas": "2"})),
            create("kubernetes_horizontal_pod_autoscaler_v2", i, target),
        ]
    };
    let plan = json!({"resource_changes": (0..PAIRS).flat_map(pair).collect::<Value>()});
    let blocking: Vec<_> = check(&library(), &plan).into_iter().filter(|result| result.blocks).collect();
    let [result] = &blocking[..] else { panic!("{blocking:?}") };
    assert_eq!(result.verdict, Verdict::Fail);
    assert!(result.message.contains(&format!("Found {PAIRS}: ")), "{}", result.message);
}

#[test]
fn every_policy_is_labelled_documented_and_fit_for_kyvernos_webhook() {
    let readme = std::fs::read_to_string(repository("policies/README.md")).unwrap();
    for policy in library() {
        let label = |key: &str| policy["metadata"]["labels"][format!("stepwell.dev/{key}")].as_str().unwrap();
        let row = format!("| `{}` | {} | {} |", name(&policy), label("tier"), label("category"));
        assert!(readme.contains(&row), "policies/README.md lacks the row {row}");
        assert!(policy["spec"]["matchConstraints"]["resourceRules"][0].is_object(), "{}", name(&policy));
        assert_eq!(policy["spec"]["evaluation"]["admission"]["enabled"], false, "{}", name(&policy));
    }
}
