//! What a Provider gives to a Run, and how its credentials stay out of the team's sight.

use std::fs;

use serde_json::{Value, json};
use stepwell::api::{Purpose, Reason, Verdict};
use stepwell::report::Mounted;
use stepwell::runner::Kind;

use super::fixture::{Fixture, literal, tools};

on_both_engines! {
    a_providers_secret_wins_rotates_and_never_shows,
    no_output_or_policy_gives_a_credential_away,
    the_writers_key_in_a_state_stays_masked_without_the_volume,
    provider_blocks_win_stay_text_and_install_nothing,
}

fn provide(it: &mut Fixture, name: &str, data: &[(&str, &str)]) {
    it.objects.put(Kind::Secret, name, data);
    it.job.provided.secret = Some(name.into());
}

fn a_providers_secret_wins_rotates_and_never_shows(mut it: Fixture) {
    let seen = it.folder.path().join("seen");
    let command = format!(r#"printf '[%s]' \"$KEY\" \"$REGION\" \"$PEM\" | tee {}"#, seen.display());
    it.module(&format!(
        "resource \"terraform_data\" \"a\" {{\nprovisioner \"local-exec\" {{ command = \"{command}\" }}\n}}"
    ));
    it.job.provided.secret = Some("platform/cloud".into());
    it.plan().fails(Reason::ProviderMissing, &["platform/cloud"]);

    it.env(literal("KEY", "the team's".into()));
    it.env(literal("REGION", "the team's".into()));
    it.job.provided.env.insert("REGION".into(), "north".into());
    provide(&mut it, "platform/cloud", &[("KEY", "canary-old"), ("PEM", "canary-one\r\ncanary-two\r\n")]);
    it.plan().ok();
    provide(&mut it, "platform/cloud", &[("KEY", "\u{feff}canary-new\r\n")]);
    assert!(it.apply().ok().hides(&["canary"]).log.contains("[north]"));
    assert_eq!(fs::read_to_string(seen).unwrap(), "[canary-new][north][canary-one\ncanary-two\n]");

    provide(&mut it, "platform/cloud", &[("LD_PRELOAD", "canary.so")]);
    it.plan().fails(Reason::InvalidVariable, &["LD_PRELOAD", "platform/cloud", "steers"]).hides(&["canary"]);
}

fn no_output_or_policy_gives_a_credential_away(mut it: Fixture) {
    let token = it.folder.path().join("token");
    fs::write(&token, "canary-pod-token\n").unwrap();
    it.pod.tokens = vec![token.clone()];
    it.module("variable \"file\" {}\noutput \"o\" { value = file(var.file) }");
    it.variable(literal("file", json!(token)));
    it.plan().fails(Reason::OutputConflict, &["Output o holds the token"]).hides(&["canary"]);

    let keys = it.mount("keys", Mounted::Secret, &[("key", "canary-mounted")]);
    it.job.exposed_secret = Some("platform/exposed".into());
    it.objects.put(Kind::Secret, "platform/exposed", &[]);
    it.variable(literal("file", json!(keys.join("key"))));
    it.plan().fails(Reason::OutputConflict, &["that the Provider mounts"]).hides(&["canary"]);
    // A state would still hold the key after its rotation.
    fs::write(keys.join("key"), "rotated-key").unwrap();
    it.module("output \"o\" { value = \"canary-mounted\" }");
    it.plan().fails(Reason::OutputConflict, &["that the Provider mounts"]).hides(&["canary"]);

    provide(&mut it, "platform/plan", &[("TF_VAR_key", "canary-plan"), ("REGION", "far-north-1")]);
    let declared = "variable \"key\" { sensitive = true }\n";
    it.module(&format!("{declared}output \"o\" {{\nvalue = [\"is ${{var.key}}\"]\nsensitive = true\n}}"));
    it.plan().fails(Reason::OutputConflict, &["key TF_VAR_key of Secret platform/plan"]).hides(&["canary"]);
    assert!(!it.keeps_a_plan());

    let guess = |metadata: Value| {
        let validations = json!([{"expression": "!object.variables.key.value.startsWith('c')"}]);
        let spec = json!({"evaluation": {"mode": "JSON"}, "validationActions": ["Audit"], "validations": validations});
        let kind = if metadata["namespace"].is_null() { "ValidatingPolicy" } else { "NamespacedValidatingPolicy" };
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    it.job.policies = vec![guess(json!({"name": "guess", "namespace": "team"})), guess(json!({"name": "platform"}))];
    // Only the apply reads this file, and so only its credential gets into the state.
    let file = it.folder.path().join("file").display().to_string();
    it.module(&format!(
        "{declared}resource \"terraform_data\" \"a\" {{\nprovisioner \"local-exec\" {{ command = \"printf $KEY >{file}\" }}\n}}\n\
         resource \"terraform_data\" \"b\" {{ input = file(\"{file}${{substr(terraform_data.a.id, 0, 0)}}\") }}\n\
         output \"o\" {{ value = terraform_data.b.output }}"
    ));
    let verdicts = it.plan().ok().report.verdicts;
    assert_eq!(verdicts.iter().map(|it| it.verdict).collect::<Vec<_>>(), [Verdict::Pass, Verdict::Fail]);
    provide(&mut it, "platform/apply", &[("KEY", "canary-apply")]);
    it.apply().fails(Reason::OutputConflict, &["was applied", "platform/apply"]).hides(&["canary"]);
    provide(&mut it, "platform/plan", &[]);
    it.plan().fails(Reason::OutputConflict, &["platform/apply"]).hides(&["canary"]);
    assert_eq!(it.objects.data(Kind::Secret, "app.stepwell"), Value::Null);

    it.job.policies.clear();
    it.module("output \"region\" { value = \"far-north-1\" }");
    it.plan().fails(Reason::OutputConflict, &["REGION", "the Provider's env"]).hides(&["canary"]);
    it.job.provided.secret = None;
    it.job.provided.env.insert("REGION".into(), "far-north-1".into());
    assert!(it.plan().ok().hides(&["canary"]).text.contains("far-north-1"));
}

fn the_writers_key_in_a_state_stays_masked_without_the_volume(mut it: Fixture) {
    it.objects.put(Kind::Secret, "platform/exposed", &[]);
    it.job.exposed_secret = Some("platform/exposed".into());
    let file = it.folder.path().join("file").display().to_string();
    it.module(&format!(
        "resource \"terraform_data\" \"a\" {{\nprovisioner \"local-exec\" {{ command = \"printf $KEY >{file}\" }}\n}}\n\
         resource \"terraform_data\" \"b\" {{ input = file(\"{file}${{substr(terraform_data.a.id, 0, 0)}}\") }}"
    ));
    provide(&mut it, "platform/plan", &[("KEY", "canary-reader")]);
    it.plan().ok();
    provide(&mut it, "platform/apply", &[("KEY", "canary-writer")]);
    it.apply().ok();
    let version = it.objects.version(Kind::Secret, "platform/exposed");

    provide(&mut it, "platform/plan", &[]);
    it.module("# Nothing is left.");
    for purpose in [Purpose::Change, Purpose::Preview] {
        fs::remove_dir_all(&it.pod.volume).unwrap();
        fs::create_dir(&it.pod.volume).unwrap();
        (it.job.purpose, it.job.has_state) = (purpose, true);
        assert!(it.plan().ok().hides(&["canary"]).text.contains("\"(sensitive)\" -> null"));
    }
    assert_eq!(it.objects.version(Kind::Secret, "platform/exposed"), version);
}

fn provider_blocks_win_stay_text_and_install_nothing(mut it: Fixture) {
    it.job.platform.provider_mirror = Some(tools().join("plugins").display().to_string());
    let needs = "terraform {\nrequired_providers {\ntls = { source = \"registry.terraform.io/hashicorp/tls\" }\n}\n}";
    let inner = format!("{needs}\nresource \"tls_private_key\" \"a\" {{ algorithm = \"ED25519\" }}");
    it.push(&[("app/main.tf", "module \"inner\" { source = \"./inner\" }"), ("app/inner/main.tf", &inner)]);
    let give = |it: &mut Fixture, blocks: Value| it.job.inputs.providers = serde_json::from_value(blocks).unwrap();
    // The provider quotes a URL that it refuses.
    let text = "${1 + 1} $${a} %{b} $";
    give(&mut it, json!({"tls": {"proxy": {"url": text}}, "absent": {"region": "north"}}));
    it.plan().fails(Reason::PlanFailed, &[text]);

    let broken = "proxy { url = \"broken\" }";
    let key = |alias: &str| {
        format!("resource \"tls_private_key\" \"{alias}\" {{\nprovider = tls.{alias}\nalgorithm = \"ED25519\"\n}}\n")
    };
    let own = format!("provider \"tls\" {{\n{broken}\n}}\nprovider \"tls\" {{\nalias = \"own\"\n{broken}\n}}\n");
    let module = format!("{inner}\n{own}{}{}", key("own"), key("new"));
    it.module(&module);
    let proxy = json!({"from_env": false});
    give(&mut it, json!({"tls": [{"proxy": proxy}, {"alias": "own", "proxy": proxy}, {"alias": "new"}], "absent": {}}));
    assert_eq!(it.plan().ok().summary().counts.create, 3);
    it.apply().ok();
    assert_eq!(fs::read_to_string(it.pod.volume.join("checkout/app/main.tf")).unwrap(), module);
}
