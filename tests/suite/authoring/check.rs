//! `stepwell check`

use serde_json::json;

use super::*;

const SHOP: &str = "\
apiVersion: stepwell.dev/v1alpha1
kind: Project
metadata: {name: shop}
spec:
  defaults: {terraform: {version: 1.11.5}, providerRef: {name: kept-elsewhere}}
---
apiVersion: stepwell.dev/v1alpha1
kind: Rollout
metadata: {name: shop}
spec:
  projectRef: shop
  strategy:
    steps:
      - {name: dev, selector: {matchLabels: {env: dev}}, soak: 30m}
      - {name: prod, selector: {matchLabels: {env: prod}}, approvals: 2}
";

/// Seven lines, and then `more`.
fn workspace(name: &str, more: &str) -> String {
    let env = name.split('-').nth(1).unwrap();
    format!(
        "---\napiVersion: stepwell.dev/v1alpha1\nkind: Workspace\nmetadata: {{name: {name}, labels: {{env: {env}}}}}\nspec:\n  \
         projectRef: {{name: shop}}\n  source: {{repoURL: 'https://git.example.com/infra.git', targetRevision: main}}\n{more}"
    )
}

fn shop() -> String {
    let inputs = "  variables:\n    - {name: vpc, valueFrom: {workspaceOutputRef: {name: network-dev, output: id}}}\n    \
                  - {name: key, valueFrom: {secretKeyRef: {name: kept-elsewhere, key: key}}}\n";
    [SHOP.into(), workspace("app-prod", ""), workspace("app-dev", inputs), workspace("network-dev", "")].concat()
}

const ORDER: &str = "\
Rollout default/shop (Layered)
  dev (soak 30m)
    network-dev
    app-dev (after network-dev)
  prod (after dev; 2 approvals)
    app-prod

5 manifests, 0 errors
";

/// The findings of a check that fails.
#[track_caller]
fn findings(folder: &Folder) -> Vec<String> {
    let outcome = folder.stepwell("check .");
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("./")).map(Into::into).collect()
}

#[track_caller]
fn assert_each_starts(found: &[String], expected: &[&str]) {
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(it, start)| it.starts_with(start));
    assert!(agree, "{found:#?}");
}

#[test]
fn the_order_is_the_same_however_the_files_were_saved() {
    let clean = shop();
    let items: Vec<Value> = serde_saphyr::from_multiple(&clean).unwrap();
    let commented: String = clean.lines().map(|line| format!("{line} # A comment.\n\n")).collect();
    let anchored = clean.replace("- {name: dev, selector:", "- &dev {name: dev, selector:");
    let anchored = anchored
        .replace(", soak: 30m}", ", maxParallel: &two 2, soak: 30m}")
        .replace("approvals: 2", "approvals: *two");
    let merged = clean.replace("targetRevision: main}", "<<: {targetRevision: main}}");
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content) in [
        ("a.yaml", clean.clone().into_bytes()),
        ("a.YML", format!("\u{feff}{}", commented.replace('\n', "\r\n")).into()),
        ("a.yaml", format!("---\n---\n# Nothing.\n---\n{anchored}---\n").into()),
        ("a.yaml", merged.into()),
        ("a.yaml", utf16),
        ("deep/a.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string().into()),
    ] {
        assert_eq!(
            Folder::of(&[(name, &content)]).stepwell("check .").ok(),
            ORDER,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
    let folder = Folder::of(&[("a.yaml", &clean)]);
    assert_eq!(folder.stepwell("check . a.yaml").ok(), ORDER);
    assert_eq!(folder.pipe(&clean, "check -").ok(), ORDER);
    assert_eq!(folder.pipe(&items.iter().map(|it| format!("{it:#}\n")).collect::<String>(), "check -").ok(), ORDER);

    let report: Value = serde_json::from_str(&folder.stepwell("check . -o json -n team").ok()).unwrap();
    assert_eq!((&report["findings"], &report["order"][0]["namespace"]), (&json!([]), &json!("team")));
    assert_eq!(report["order"][0]["steps"][0]["workspaces"][1], json!({"name": "app-dev", "after": ["network-dev"]}));
}

#[test]
fn a_bad_field_is_named_with_its_line_and_its_fix() {
    let more = "  terraform:\n    version: 1.10\n    engine: tofu\n  autoapply: true\n  path: app\n  pvcSize: '5'\n  variables:\n    \
                - {name: kubernetes, value: 1.30}\n    - {name: n, value: 1}\n    - {name: empty}\n";
    let bad = format!("\u{feff}# Größe\n{}", workspace("bad-dev", more)).replace('\n', "\r\n");
    let found = findings(&Folder::of(&[("shop.yaml", shop()), ("bad.yaml", bad)]));
    let found: Vec<_> = found.iter().map(|line| line.replace(" Workspace bad-dev: spec.", " ")).collect();
    assert_each_starts(
        &found,
        &[
            "bad.yaml:10: error: terraform.version: without quotes, 1.10 is read as a number, and text is wanted: give an exact version",
            "bad.yaml:11: error: terraform.engine: give one of Terraform, OpenTofu",
            "bad.yaml:12: error: autoapply: unknown field; did you mean autoApply?",
            "bad.yaml:13: error: path: unknown field; did you mean source.path?",
            "bad.yaml:14: error: pvcSize: give a size with its unit",
            "bad.yaml:16: error: variables[0].value: without quotes, 1.30 is read as a number and loses a zero",
            "bad.yaml:17: error: variables[1].name: without quotes, n is read as a boolean, and text is wanted: write \"n\"",
            "bad.yaml:18: error: variables[2]: give empty either value or valueFrom",
        ],
    );

    let list = json!({"kind": "List", "items": [{}, {"apiVersion": "stepwell.dev/v1alpha1", "kind": "Projct"}]});
    let found = findings(&Folder::of(&[("list.json", format!("{{}}\n{list:#}"))]));
    assert_each_starts(&found, &["list.json:7: error: Projct: kind: unknown kind; did you mean Project?"]);
}

#[test]
fn each_fault_of_order_is_told_once_where_it_can_be_mended() {
    let shop = SHOP
        .replace("  defaults:", "  windows: [{kind: Deny, schedule: '0 9 * FOO *', duration: 1h}]\n  defaults:")
        + "      - {name: later, selector: {matchLabels: {env: later}}}\n";
    let found = findings(&Folder::of(&[
        ("a.yaml", workspace("app-prod", "")),
        ("b.yaml", workspace("dns-dev", "  dependsOn: [{name: app-prod}]\n")),
        ("c.yaml", workspace("app-qa", "")),
        ("d.yaml", workspace("web-prod", "  dependsOn:\n    - name: app-prod\n    - name: ap-prod\n")),
        ("e.yaml", workspace("sets-dev", "  variableSetRef: [{name: gone}]\n")),
        ("f.yaml", workspace("app-prod", "")),
        ("g.yaml", workspace("app-prod", "").replace("labels:", "namespace: other, labels:")),
        ("shop.yaml", shop),
    ]));
    assert_each_starts(
        &found,
        &[
            "b.yaml:8: error: Workspace dns-dev: spec.dependsOn: A cycle holds it up",
            "c.yaml:4: error: Workspace app-qa: metadata.labels: No step of Rollout shop selects it",
            "d.yaml:10: error: Workspace web-prod: spec.dependsOn[1]: It depends on Workspace ap-prod, which does not exist in namespace default. Did you mean app-prod?",
            "e.yaml:8: error: Workspace sets-dev: spec.variableSetRef: VariableSet gone does not exist",
            "f.yaml:4: error: Workspace app-prod: metadata.name: ./a.yaml:4 is the same object",
            "g.yaml:6: error: Workspace other/app-prod: spec.projectRef: Project shop does not exist",
            "shop.yaml:5: error: Project shop: spec.windows:",
            "shop.yaml:17: error: Rollout shop: spec.strategy.steps[2].selector: Its selector {env=later} matches no Workspace",
        ],
    );
    assert_says(&found[0], &["dns-dev → app-prod → step dev"]);

    let ring = SHOP.replace("soak: 30m", "after: [prod]") + &workspace("app-dev", "") + &workspace("app-prod", "");
    let found = findings(&Folder::of(&[("a.yaml", ring)]));
    assert_each_starts(&found, &["a.yaml:14: error: Rollout shop: spec.strategy.steps[0].after: A cycle"]);

    let folder = Folder::of(&[("a.yaml", SHOP.split("---").next().unwrap().to_owned() + &workspace("app-dev", ""))]);
    assert_each_starts(
        &findings(&folder),
        &["a.yaml:4: error: Project shop: spec.rollout: Project shop has no Rollout"],
    );
    assert_eq!(folder.stepwell("check . --no-references").ok(), "2 manifests, 0 errors\n");
}

#[test]
fn what_is_not_a_manifest_fails_no_folder() {
    let folder = Folder::of(&[
        ("shop.yaml", shop().as_str()),
        ("kustomization.yaml", "resources: [shop.yaml]\npatches: [{path: patch.yaml}]\n"),
        (
            "patch.yaml",
            "apiVersion: stepwell.dev/v1alpha1\nkind: Workspace\nmetadata: {name: app-dev}\nspec: {suspend: true}\n",
        ),
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n"),
        (
            "chart/templates/a.yaml",
            "apiVersion: stepwell.dev/v1alpha1\nkind: Project\nmetadata: {name: '{{ .Release.Name }}'}\n",
        ),
        ("chart/templates/b.yaml", "{{- if .Values.on }}\napiVersion: v1\n{{- end }}\n"),
        ("argo.yaml", "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: shop}\nspec: {replicas: 2}\n"),
        ("tsconfig.json", "{ // Not JSON.\n}"),
        ("list.yaml", "- one\n- 2\n"),
    ]);
    folder.write("latin.yaml", b"name: caf\xe9\n");
    let text = folder.stepwell("check .").ok();
    assert_says(
        &text,
        &[
            "a.yaml:1: warning: passed over, since it is a template",
            "patch.yaml:1: warning:",
            "5 manifests, 0 errors, 2 warnings",
        ],
    );

    folder.write("broken.yaml", "apiVersion: stepwell.dev/v1alpha1\nkind: Project\nkind: Rollout\n");
    assert_says(&findings(&folder)[0], &["broken.yaml:3: error: it does not parse", "duplicate"]);
    for (arguments, cause) in
        [("check gone", "cannot read gone"), ("check -", "nothing to check"), ("check latin.yaml", "UTF-8")]
    {
        let outcome = folder.stepwell(arguments);
        assert_eq!(outcome.code, Some(2), "{outcome:?}");
        assert_says(&outcome.stderr, &[cause]);
    }
}

#[test]
fn a_large_fleet_fits_in_one_file_and_multiplying_aliases_do_not() {
    let fleet: String = (0..2000).map(|number| workspace(&format!("app-prod-{number}"), "")).collect();
    assert_says(&Folder::of(&[("a.yaml", shop() + &fleet)]).stepwell("check .").ok(), &["2005 manifests, 0 errors"]);

    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let bomb = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let outcome = Folder::of(&[("a.yaml", bomb)]).stepwell("check a.yaml");
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    assert_says(&outcome.stdout, &["does not parse"]);
}

#[test]
fn a_name_cannot_steer_the_terminal_or_forge_a_line() {
    let text = SHOP.replace("{name: shop}", r#"{name: "a\e[2K\n./b"}"#);
    let found = findings(&Folder::of(&[("a.yaml", text)]));
    assert_says(&found[0], &[r"Project a\u001b[2K\n./b: metadata.name: use lower-case"]);
}

#[test]
fn a_credential_in_a_backend_is_an_error() {
    let bad = workspace("bad-dev", "  terraform: {backend: {config: {secret_key: canary}}}\n");
    let found = findings(&Folder::of(&[("shop.yaml", shop()), ("bad.yaml", bad)]));
    assert_each_starts(
        &found,
        &["bad.yaml:5: error: Workspace bad-dev: spec: terraform.backend.config has a credential in secret_key"],
    );
}

#[test]
fn only_a_number_that_may_be_text_must_not_lose_a_zero() {
    let more = "  variables: [{name: a, value: [0.50, 2.0, -1.50, 100, 0, '1.30', 012345678901]}]\n";
    let found = findings(&Folder::of(&[("shop.yaml", shop()), ("bad.yaml", workspace("bad-dev", more))]));
    assert_each_starts(
        &found,
        &["bad.yaml:8: error: Workspace bad-dev: spec.variables[0].value[6]: without quotes, 012345678901 is read"],
    );
}
