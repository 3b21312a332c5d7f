//! No secret shows, wherever an engine would print it.

use serde_json::json;
use stepwell::api::Reason;
use stepwell::report::Mounted;
use stepwell::runner::Kind;

use super::fixture::Fixture;
use super::variables::echo;

on_both_engines! {
    a_secret_that_the_module_does_not_mark_is_masked_in_every_form,
    an_encoded_secret_is_masked_and_kept_out_of_the_config_map,
    the_old_value_of_what_the_plan_marks_is_masked,
    a_mounted_secret_is_masked_and_kept_out_of_the_config_map,
    an_error_quotes_no_secret,
    short_secrets_are_masked_and_the_plan_stays_readable,
    a_private_repository_and_its_modules_are_read_and_the_password_never_shows,
}

fn a_secret_that_the_module_does_not_mark_is_masked_in_every_form(mut it: Fixture) {
    let secrets = [
        ("plain", "string", "canary-plain\n"),
        ("odd", "string", "\"\\<${x}>&é\tcanary"),
        ("lines", "string", "-----BEGIN-----\r\ncanary line one\r\ncanary\r\n-----END-----"),
        ("document", "string", r#"{"key": "canary-field", "list": ["canary\nfolded"]}"#),
        ("map", "map(string)", "{ a = \"canary-entry\" }"),
    ];
    let mut module = echo(&secrets.map(|(name, kind, _)| (name, kind)));
    module += r#"
        resource "terraform_data" "a" {
          input = ["in ${var.odd}", jsonencode([var.odd]), var.lines, var.document, var.map, base64encode(var.plain)]
          provisioner "local-exec" { command = "echo '${var.odd} ${var.lines}' $TOKEN" }
        }"#;
    it.module(&format!("{module}\nresource \"terraform_data\" \"b\" {{ for_each = toset([var.odd]) }}"));
    secrets.iter().for_each(|(name, _, text)| it.secret_variable(name, text));
    it.secret_env("TOKEN", "canary-token");
    let plan = it.plan().ok().hides(&["canary", "Y2FuYXJ5"]);
    assert_eq!(plan.summary().counts.create, 2);
    let applied = it.apply().ok().hides(&["canary"]);
    assert!(applied.log.contains("(local-exec): (sensitive)"), "{}", applied.log);

    it.module(&module);
    it.deploy().hides(&["canary"]);
    // Nothing marks the old values, and they are in no Secret any more.
    secrets.iter().for_each(|(name, _, text)| it.secret_variable(name, &text.replace("canary", "rotated")));
    it.plan().ok().hides(&["canary", "rotated"]);
    it.apply().ok().hides(&["canary", "rotated"]);
}

fn an_encoded_secret_is_masked_and_kept_out_of_the_config_map(mut it: Fixture) {
    it.module(
        r#"
        variable "password" {}
        locals { escaped = urlencode(var.password) }
        output "url" { value = "db://app:${local.escaped}@db" }
        output "header" { value = "Basic ${base64encode("app:${var.password}")}" }
        output "upper" { value = upper(var.password) }
        output "state" { value = var.password == "" ? "open" : "guarded" }"#,
    );
    it.secret_variable("password", "a/b c*d~é@canary&canary");
    it.job.inputs.publish = serde_json::from_value(json!({"configMapName": "out"})).unwrap();
    it.job.publish = true;
    it.objects.put(Kind::ConfigMap, "out", &[]);
    let plan = it.plan().ok().hides(&["canary", "CANARY"]);
    assert!(plan.text.contains("\"Basic YXBwOmEv(sensitive)"), "{}", plan.text);
    it.apply().ok().hides(&["canary", "CANARY"]);
    assert_eq!(it.objects.data(Kind::ConfigMap, "out"), json!({"state": "guarded"}));
}

fn the_old_value_of_what_the_plan_marks_is_masked(mut it: Fixture) {
    let module = r#"
        variable "v" { sensitive = true }
        resource "terraform_data" "a" {
          input = var.v
          provisioner "local-exec" { command = "cat terraform.tfvars" }
        }"#;
    it.push(&[("app/main.tf", module), ("app/terraform.tfvars", "v = \"canary-old\"\n")]);
    it.deploy().hides(&["canary"]);
    it.push(&[("app/terraform.tfvars", "v = \"canary-new\"\n")]);
    assert!(it.plan().ok().hides(&["canary"]).text.contains("will be updated in-place"));
}

fn a_mounted_secret_is_masked_and_kept_out_of_the_config_map(mut it: Fixture) {
    let unread = "-----BEGIN-----\nonly-for-a-tool\n";
    let mount = |it: &mut Fixture, word: &str| {
        let (password, pem) = (format!("{word}-password\n"), format!("-----BEGIN-----\n{word} line\n-----END-----\n"));
        let files = [("password", &*password), ("pem", &*pem), ("port", "5432"), ("unread", unread)];
        it.mount("keys", Mounted::Secret, &files).display().to_string()
    };
    let keys = mount(&mut it, "canary");
    it.module(&format!(
        r#"
        resource "terraform_data" "a" {{
          input = [file("{keys}/password"), file("{keys}/pem")]
          provisioner "local-exec" {{ command = "cat {keys}/unread; echo '${{self.input[0]}}'" }}
        }}
        output "password" {{ value = terraform_data.a.output[0] }}
        output "pem" {{ value = jsonencode(terraform_data.a.output[1]) }}
        output "port" {{ value = "5432" }}
        output "certificate" {{ value = "-----BEGIN-----\npublic" }}"#
    ));
    it.job.inputs.publish = serde_json::from_value(json!({"configMapName": "out"})).unwrap();
    it.job.publish = true;
    it.objects.put(Kind::ConfigMap, "out", &[]);
    it.plan().ok().hides(&["canary", "\"5432\""]);
    assert!(!std::fs::read_to_string(it.pod.volume.join("saved/note.json")).unwrap().contains("only-for-a-tool"));

    it.apply().ok().hides(&["canary", "only-for-a-tool"]);
    let public = json!({"port": "5432", "certificate": "-----BEGIN-----\npublic"});
    assert_eq!(it.objects.data(Kind::ConfigMap, "out"), public);

    mount(&mut it, "rotated");
    assert!(it.plan().ok().hides(&["canary", "rotated"]).text.contains("will be updated in-place"));
    // The engine reads the files again, and may quote both values when they are no longer the plan's.
    mount(&mut it, "newest");
    it.apply().fails(Reason::ApplyFailed, &[]).hides(&["canary", "rotated", "newest"]);
}

fn an_error_quotes_no_secret(mut it: Fixture) {
    let checked = "variable \"v\" {\nsensitive = true\nvalidation {\ncondition = var.v == \"\"\nerror_message = \"Not empty.\"\n}\n}";
    it.push(&[("app/main.tf", checked), ("app/terraform.tfvars", "v = \"canary\"\n")]);
    it.plan().fails(Reason::PlanFailed, &["Not empty."]).hides(&["canary"]);
    it.secret_variable("v", "canary");
    it.plan().fails(Reason::PlanFailed, &["Not empty."]).hides(&["canary"]);

    // Long enough for the engine to wrap it.
    it.secret_variable("v", &["canary"; 30].join(" "));
    it.module("variable \"v\" {}\noutput \"o\" { value = tonumber(var.v) }");
    it.plan().fails(Reason::PlanFailed, &["main.tf line 2"]).hides(&["canary"]);
}

fn short_secrets_are_masked_and_the_plan_stays_readable(mut it: Fixture) {
    it.module(
        r#"
        variable "stage" {}
        variable "size" { type = number }
        resource "terraform_data" "prod" {
          input = { name = "db-${var.stage}", size = var.size, range = "10.0.1.0/24", product = true }
        }"#,
    );
    it.secret_variable("stage", "prod");
    it.secret_variable("size", "1\n");
    it.secret_env("FEATURE", "true");
    let plan = it.plan().ok();
    let text = plan.text.split_whitespace().collect::<Vec<_>>().join(" ");
    for shown in [
        "# terraform_data.prod will be created + resource \"terraform_data\" \"prod\" {",
        "+ name = \"db-(sensitive)\" + product = true + range = \"10.0.1.0/24\" + size = (sensitive) }",
        "Plan: 1 to add, 0 to change",
    ] {
        assert!(text.contains(shown), "{}", plan.text);
    }
    assert_eq!(plan.summary().changes[0].address, "terraform_data.prod");
}

fn a_private_repository_and_its_modules_are_read_and_the_password_never_shows(mut it: Fixture) {
    let library = it.git.repo("library");
    library.push(&[("main.tf", "output \"o\" { value = \"canary-password\" }")]);
    it.module(&format!(
        "module \"m\" {{ source = \"git::{}\" }}\noutput \"o\" {{ value = module.m.o }}",
        library.url()
    ));
    [&library, &it.repo].iter().for_each(|repo| repo.require_password("bot", "canary-password"));
    it.job.source_secret = Some("git".into());
    it.plan().fails(Reason::ReferenceMissing, &["source.secretRef"]);
    let login = [("username", "bot"), ("password", "canary-password")];
    it.objects.put(Kind::Secret, "git", &login);
    it.plan().fails(Reason::InitFailed, &["download module", "main.tf"]).hides(&["canary"]);
    it.objects.put(Kind::Secret, "library", &[login[0], login[1], ("repoURL", &library.url())]);
    it.job.repository_secrets = vec!["library".into(), "deleted-meanwhile".into()];
    it.plan().ok().hides(&["canary"]);
    it.apply().ok().hides(&["canary"]);
    assert_eq!(it.state.output("app", "o"), json!("canary-password"));
}
