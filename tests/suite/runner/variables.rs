//! Values reach the module as they were given.

use serde_json::json;
use stepwell::api::Reason;
use stepwell::runner::Kind;

use super::fixture::{Fixture, literal};

on_both_engines! {
    text_stays_text_and_stored_text_takes_the_declared_type,
    the_workspace_wins_over_the_repositorys_files,
    an_input_that_cannot_be_read_is_named,
    a_misspelt_name_is_refused_where_it_leaves_a_default_in_force,
    an_apply_keeps_the_plans_variables_and_reads_credentials_afresh,
    variables_serve_module_sources_and_ephemeral_values,
}

/// A module that outputs each variable.
pub fn echo(variables: &[(&str, &str)]) -> String {
    let declare = |(name, kind): &(&str, &str)| {
        format!("variable \"{name}\" {{ type = {kind} }}\noutput \"{name}\" {{ value = var.{name} }}\n")
    };
    variables.iter().map(declare).collect()
}

fn text_stays_text_and_stored_text_takes_the_declared_type(mut it: Fixture) {
    let text = "${x} %{y} $${z} \"q\" \\ é\n[1]\n";
    let stored = [
        ("text", "string", text, json!(text)),
        ("anything", "any", "[1]", json!("[1]")),
        ("with-dash", "number", "42\r\n", json!(42)),
        ("flag", "bool", "true\n", json!(true)),
        ("list", "list(string)", "\u{feff}[\"${1+1}\"]\n", json!(["${1+1}"])),
        ("object", "object({ size = number })", "{\n  size = 2 # two\n}\n", json!({"size": 2})),
    ];
    let mut declared = vec![("nested", "any"), ("nothing", "string")];
    for (name, kind, text, _) in &stored {
        declared.push((name, kind));
        it.variable(it.stored(Kind::ConfigMap, name, text));
    }
    it.variable(literal("nested", json!({"${key}": [text, 1.5, false]})));
    it.variable(literal("nothing", json!(null)));
    it.variable(literal("for_another_module", json!(1)));
    it.module(&echo(&declared));
    assert_eq!(it.plan().ok().log.matches("for_another_module").count(), 1);
    it.apply().ok();
    stored.iter().for_each(|(name, .., value)| assert_eq!(it.state.output("app", name), *value));
    assert_eq!(it.state.output("app", "nested"), json!({"${key}": [text, 1.5, false]}));

    it.secret_variable("list", "[upper(\"canary\")]");
    it.plan().fails(Reason::InvalidVariable, &["list", "key key of Secret list", "JSON"]).hides(&["canary"]);
}

fn the_workspace_wins_over_the_repositorys_files(mut it: Fixture) {
    it.push(&[
        ("app/main.tf", &echo(&[("a", "string"), ("b", "string"), ("c", "string"), ("d", "string")])),
        ("app/terraform.tfvars", "b = \"auto\"\nc = \"auto\"\nd = \"auto\"\n"),
        ("env/prod.tfvars", "# prod\r\nc = \"file\"\r\nd = \"file\"\r\n"),
    ]);
    it.job.inputs.tfvars_path = Some("env/prod.tfvars".into());
    it.env(literal("TF_VAR_a", json!("env")));
    it.variable(literal("d", json!("workspace")));
    it.deploy();
    assert_eq!(["a", "b", "c", "d"].map(|name| it.state.output("app", name)), ["env", "auto", "file", "workspace"]);
}

fn an_input_that_cannot_be_read_is_named(mut it: Fixture) {
    it.module(&echo(&[("v", "string")]));
    let good = it.stored(Kind::Secret, "v", "value");
    let mut plan_with = |change: fn(&mut stepwell::api::Origin)| {
        let mut input = good.clone();
        change(input.from.as_mut().unwrap());
        it.variable(input);
        it.plan()
    };
    plan_with(|origin| origin.name = "gone".into()).fails(Reason::ReferenceMissing, &["Secret gone"]);
    let missing = plan_with(|origin| origin.key = "kee".into()).fails(Reason::KeyMissing, &["key kee of Secret v"]);
    assert_eq!(missing.report.missing.unwrap().key, "kee");
    plan_with(|origin| origin.version += "0").fails(Reason::InputsChanged, &["Secret v"]);
    it.variable(good);
    for name in ["TF_CLI_ARGS_plan", "LD_PRELOAD", "TF_PLUGIN_CACHE_DIR"] {
        it.job.inputs.env = vec![literal(name, json!("x"))];
        it.plan().fails(Reason::InvalidVariable, &[name]);
    }
    assert_eq!(it.take_starts(), "");
}

fn a_misspelt_name_is_refused_where_it_leaves_a_default_in_force(mut it: Fixture) {
    it.module("variable \"deletion_protection\" { default = false }");
    it.variable(literal("deletion_protecton", json!(true)));
    it.variable(literal("zone", json!("a")));
    // Both come from a set.
    assert!(it.plan().ok().log.contains("does not declare them: deletion_protecton, zone."));

    it.job.own_variables = ["deletion_protecton".into(), "zone".into()].into();
    it.plan().fails(Reason::InvalidVariable, &["no variable deletion_protecton", "its deletion_protection"]);
    it.env(literal("TF_VAR_deletion_protection", json!("true")));
    it.plan().ok();
    it.job.inputs.env.clear();
    it.push(&[("app/terraform.tfvars", "deletion_protection = true")]);
    it.plan().ok();
}

fn an_apply_keeps_the_plans_variables_and_reads_credentials_afresh(mut it: Fixture) {
    let seen = it.folder.path().join("seen");
    let command = json!(format!("echo $TOKEN $ROLE >{}", seen.display()));
    let resource =
        format!("resource \"terraform_data\" \"a\" {{\nprovisioner \"local-exec\" {{ command = {command} }}\n}}");
    it.module(&(echo(&[("a", "string"), ("b", "string")]) + &resource));
    it.pod.environment.insert("ROLE".into(), "of-the-pod".into());
    it.secret_variable("a", "planned");
    it.secret_env("TF_VAR_b", "planned");
    it.secret_env("TOKEN", "planned");
    it.plan().ok();
    for name in ["a", "TF_VAR_b", "TOKEN"] {
        it.objects.put(Kind::Secret, name, &[("key", "rotated")]);
    }
    it.apply().ok().hides(&["planned", "rotated"]);
    assert_eq!([it.state.output("app", "a"), it.state.output("app", "b")], ["planned", "planned"]);
    assert_eq!(std::fs::read_to_string(seen).unwrap(), "rotated of-the-pod\n");
}

fn variables_serve_module_sources_and_ephemeral_values(mut it: Fixture) {
    let constant = if it.is_tofu() { "" } else { "const = true" };
    let module = format!(
        "variable \"from\" {{\ntype = string\n{constant}\n}}\nvariable \"token\" {{ ephemeral = true }}\n\
         module \"m\" {{ source = var.from }}\noutput \"o\" {{ value = module.m.o }}"
    );
    it.push(&[("app/main.tf", &module), ("shared/main.tf", "output \"o\" { value = 7 }")]);
    it.variable(literal("from", json!("../shared")));
    it.secret_variable("token", "short-lived");
    assert!(it.deploy().digests().contains_key("o"));
    assert_eq!(it.state.output("app", "o"), 7);
}
