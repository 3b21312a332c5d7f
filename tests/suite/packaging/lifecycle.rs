//! `helm upgrade`, `uninstall` and `install` on the cluster's own release, each during an apply. A second release would
//! share its definitions, so this runs alone, and ends with Stepwell installed as it was.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::doctor::row;
use crate::servers::state::Op;
use crate::world::World;

const HOME: &str = "stepwell-system";

#[test]
#[ignore = "needs the local cluster to itself; run make test"]
fn applies_outlive_upgrade_and_removal_and_nothing_is_left_stuck() {
    assert!(std::env::var_os("STEPWELL_ALONE").is_some(), "this uninstalls Stepwell: run make test TEST=lifecycle");
    let (world, leaving) = (World::new(), World::new());
    let release = Release::found(&world);
    leaving.push_roots(&["doomed", "unsaved"]);
    world.push_roots(&["app"]);
    let destroy = json!({"projectRef": null, "deletionPolicy": "Destroy"});
    leaving.workspace("doomed", "dev", destroy.clone());
    leaving.state.refuse_writes("unsaved");
    leaving.workspace("unsaved", "dev", json!({"projectRef": null}));

    let applies = world.state.hold("app", Op::Write);
    world.workspace("app", "dev", destroy);
    applies.wait();
    leaving.until_status("doomed", "phase", "Applied");
    leaving.until_status("unsaved", "reason", "StateNotSaved");
    upgrade_to_a_later_version(&world, &release);
    applies.release();
    world.until_status("app", "phase", "Applied");
    assert_eq!(world.pods().len(), 2);

    leaving.delete("Workspace", "doomed");
    leaving.until_status("doomed", "reason", "ApprovalNeeded");
    let applies = world.state.hold("app", Op::Write);
    let commit = world.push_version("v1");
    applies.wait();
    assert!(world.admin().stepwell(&["detach"]).refused().contains("still installed"));
    assert!(is_held(&world));

    release.helm(&["uninstall", "stepwell"]);

    assert!(!is_held(&world));
    assert_eq!([spared(&world), spared(&leaving)], [["app"], ["unsaved"]]);
    only_the_definitions_and_their_guards_stay(&world);
    leaving.delete("Namespace", &leaving.namespace);
    applies.release();
    world.until("the apply has ended", || world.list("Pod").iter().all(|it| it["status"]["phase"] == "Succeeded"));
    leaving.until("the namespace is gone", || leaving.get("Namespace", &leaving.namespace).is_none());
    assert_eq!(leaving.state.output("doomed", "version"), "v0");

    release.install(&release.chart, &[]);

    world.until_status("app", "appliedRevision", commit.as_str());
    world.until("the finalizer is back", || is_held(&world));
    world.until("the volume that was spared has served", || spared(&world).is_empty());
    assert_eq!((world.versions("app"), world.pods().len()), (vec!["v0".into(), "v1".into()], 4));
    assert!(row(&world.admin().stepwell(&["doctor"]), "Definitions").starts_with("ok"));
}

/// The Workspaces whose volumes the manual's command for removal would not select.
fn spared(world: &World) -> Vec<String> {
    let labels = world.list("PersistentVolumeClaim").into_iter().map(|mut it| it["metadata"]["labels"].take());
    let spared = labels.filter(|it| it["stepwell.dev/workspace-uid"].is_null());
    spared.map(|it| it["stepwell.dev/workspace"].as_str().unwrap().into()).collect()
}

fn is_held(world: &World) -> bool {
    world.get("Workspace", "app").unwrap()["metadata"]["finalizers"] == json!(["stepwell.dev/clean-up"])
}

/// One whose Projects have another field, and whose operator is started anew.
fn upgrade_to_a_later_version(world: &World, release: &Release) {
    let (admin, later) = (world.admin(), release.folder.path().join("stepwell"));
    let paths = [release.chart.as_path(), release.folder.path()].map(|path| path.to_str().unwrap());
    admin.run("tar", &["-xf", paths[0], "-C", paths[1]], "").ok();
    let file = later.join("definitions/projects.yaml");
    let mut definition: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["later"] =
        json!({"type": "string"});
    std::fs::write(file, definition.to_string()).unwrap();
    let project = "{apiVersion: stepwell.dev/v1alpha1, kind: Project, metadata: {name: new}, spec: {later: field}}";
    assert!(world.try_apply(project).unwrap_err().contains("later"));

    release.install(&later, &["--set", "podAnnotations.version=later"]);

    world.until("the new field is accepted", || world.try_apply(project).is_ok());
    world.until("only the new operator is left", || {
        let pods = ["get", "pods", "-n", HOME, "-l", "app.kubernetes.io/name=stepwell", "-o"];
        admin.kubectl(&[&pods[..], &["jsonpath={range .items[*]}<{.metadata.annotations.version}>{end}"]].concat()).ok()
            == "<later><later>"
    });
    assert!(row(&admin.stepwell(&["doctor"]), "Definitions").starts_with("warning Not those of"));
}

fn only_the_definitions_and_their_guards_stay(world: &World) {
    let admin = world.admin();
    let names = |arguments: &[&str]| admin.kubectl(&[&["get", "-o", "name"], arguments].concat()).ok();
    let kinds = "deployments,jobs,services,leases,serviceaccounts,roles,clusterroles,clusterrolebindings";
    let left = names(&[kinds, "-n", HOME]);
    assert!(!left.contains("/stepwell"), "{left}");
    // As the manual selects them.
    let kinds = "crd,validatingadmissionpolicy,validatingadmissionpolicybinding";
    let (all, labelled) = (names(&[kinds]), names(&[kinds, "-l", "app.kubernetes.io/name=stepwell"]));
    assert_eq!(Vec::from_iter(all.lines().filter(|it| it.contains("stepwell"))), Vec::from_iter(labelled.lines()));

    let run = world.get("Workspace", "app").unwrap()["status"]["currentRun"].take();
    let forged = ["--subresource=status", "--type=merge", "-p", r#"{"status": {"phase": "Succeeded"}}"#];
    let said = admin.kubectl(&[&["patch", "runs.stepwell.dev", run.as_str().unwrap()], &forged[..]].concat()).refused();
    assert!(said.contains("only Stepwell's operator writes Runs"), "{said}");

    let doctor = admin.stepwell(&["doctor"]);
    assert_eq!((row(&doctor, "Operator"), doctor.code), ("failed There is none. Install the chart.".into(), Some(1)));
}

/// The packaged chart that `make up` installed, and its values.
struct Release<'a> {
    world: &'a World,
    chart: PathBuf,
    folder: TempDir,
}

impl<'a> Release<'a> {
    fn found(world: &'a World) -> Self {
        let cluster = PathBuf::from(std::env::var_os("STEPWELL_CLUSTER").unwrap());
        let chart = cluster.join(format!("chart/stepwell-{}.tgz", env!("CARGO_PKG_VERSION")));
        let release = Self { world, chart, folder: tempfile::tempdir().unwrap() };
        let values = release.helm(&["get", "values", "stepwell", "-o", "json"]);
        std::fs::write(release.folder.path().join("values.json"), values).unwrap();
        release
    }

    #[track_caller]
    fn helm(&self, arguments: &[&str]) -> String {
        self.world.admin().run("helm", &[arguments, &["-n", HOME]].concat(), "").ok()
    }

    #[track_caller]
    fn install(&self, chart: &Path, more: &[&str]) {
        let values = self.folder.path().join("values.json");
        let (chart, values) = (chart.to_str().unwrap(), values.to_str().unwrap());
        self.helm(&[&["upgrade", "--install", "stepwell", chart, "--wait", "--values", values], more].concat());
    }
}
