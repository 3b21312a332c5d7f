use super::*;

fn redact(secrets: &[&str], text: &str) -> String {
    let mut set = Secrets::default();
    secrets.iter().for_each(|secret| set.add(secret));
    set.redact(text).replace(Secrets::MASK, "*")
}

#[test]
fn a_google_key_hides_its_key_and_not_its_project() {
    let mut secrets = Secrets::default();
    secrets.add(r#"{"type": "service_account", "project_id": "shop-prod", "private_key": "the-private-key"}"#);
    let line = "google_service_account.app in shop-prod holds the-private-key";
    assert_eq!(secrets.redact(line), "google_service_account.app in shop-prod holds (sensitive)");
}

#[test]
fn a_secret_is_masked_however_it_is_escaped() {
    let secret = "a\"b\\c<d>${e}";
    for form in [secret, r#"a\"b\\c<d>${e}"#, r#"a\"b\\c\u003cd\u003e${e}"#, r#"a\"b\\c<d>$${e}"#] {
        assert_eq!(redact(&[secret], &format!("x{form}y")), "x*y");
    }
    assert_eq!(redact(&[secret], &STANDARD.encode(secret)), "*");
}

#[test]
fn a_secret_is_masked_wherever_it_begins_in_base64() {
    for (before, shown) in [("", "*ICE="), ("a", "YXB3*ZCAh"), ("ab", "YWJw*cmQgIQ==")] {
        assert_eq!(redact(&["pw-a-word"], &STANDARD.encode(format!("{before}pw-a-word !"))), shown);
    }
}

#[test]
fn a_file_hides_neither_its_boilerplate_nor_a_word_that_holds_its_own() {
    let mut secrets = Secrets::default();
    secrets.add_file("kind: Config\nclusters:\n  token: abc\n", 0);
    secrets.add_file("postgres\n", 0);
    let shown = secrets.redact("kind: ConfigMap clusters: token: abc postgresql postgres");
    assert_eq!(shown.replace(Secrets::MASK, "*"), "kind: ConfigMap clusters: * postgresql *");
    assert!(!secrets.unmistakable().are_in(&serde_json::json!(["postgres", "postgres://db"])));
}

#[test]
fn an_ordinary_word_in_another_case_stays() {
    assert_eq!(redact(&["Postgres"], "postgres://db"), "postgres://db");
}

#[test]
fn a_secret_is_masked_line_by_line_and_across_a_wrapped_line() {
    let shown = "  + key = <<-EOT\n      first line\n    - abc\n    }\n  EOT\nabc def";
    assert_eq!(
        redact(&["first line\r\nabc\r\n}\r\n"], shown),
        "  + key = <<-EOT\n      *\n    - *\n    }\n  EOT\nabc def"
    );
    assert_eq!(redact(&["correct horse battery"], "not correct horse\nbattery here"), "not * here");
}

#[test]
fn the_parts_of_a_document_and_the_password_of_a_url_are_secrets_too() {
    let secrets = [r#"{"key": "in-the-document"}"#, "postgres://app:in-the-url@db/app"];
    assert_eq!(redact(&secrets, "key = \"in-the-document\" in-the-url"), "key = \"*\" *");
}

#[test]
fn overlapping_secrets_leave_nothing_of_each_other() {
    assert_eq!(redact(&["abcdefgh", "efghijkl", "cdef"], "abcdefghijkl"), "*");
}

#[test]
fn a_short_word_is_masked_in_values_but_not_in_names() {
    let plan = "  # db.prod[\"eu-prod\"] will be destroyed\n  - resource \"db\" \"prod\" {\n      - prod = \"app-prod\" -> \"product\"";
    let shown = "  # db.prod[\"eu-*\"] will be destroyed\n  - resource \"db\" \"prod\" {\n      - prod = \"app-*\" -> \"product\"";
    assert_eq!(redact(&["prod\n"], plan), shown);
}

#[test]
fn a_tiny_secret_is_masked_only_as_a_whole_value() {
    let plan = "~ a = \"1\" -> \"10.0.1.0\"\n~ b = 1 -> 11\n+ c = true\nPlan: 1 to add.";
    assert_eq!(redact(&["1", "true"], plan), plan.replacen("\"1\"", "\"*\"", 1));
    let mut secrets = Secrets::default();
    secrets.add_bare("1\n");
    let shown = secrets.redact(plan).replace(Secrets::MASK, "*");
    assert_eq!(shown, "~ a = \"*\" -> \"10.0.1.0\"\n~ b = * -> 11\n+ c = true\nPlan: 1 to add.");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_lets_a_long_secret_through(
        secret in "[xé\"\\\\][xyé \n\"$\\{]{6,20}[xy]", short in "[xé\"]{1,5}", around in "[xyé \n\"=]{0,20}",
    ) {
        let text = format!("{around}{secret}{around}{}", Value::from(&*secret));
        proptest::prop_assert!(!redact(&[&secret, &short], &text).contains(&secret));
    }
}
