//! Private repositories, with one Secret for the poller, the checkout and `init`.

use super::*;
use crate::servers::github::{APP, GitHub, INSTALLATION};
use crate::servers::sshd::Sshd;
use crate::servers::tls::Authority;
use crate::world::HOST;
use crate::world::shop::module;

/// Pushes the tag `release`, which takes a module from a relative submodule and one from the repository `remote`,
/// at `url`. Its `version` is "vendored remote".
fn push_with_modules(world: &World, url: &str) {
    let [vendored, remote] = ["vendored", "remote"].map(|name| world.git.repo(name));
    remote.annotated_tag("v1", &remote.push(&[("main.tf", &module("remote"))]));
    let code = format!(
        "module \"a\" {{ source = \"../../vendor\" }}\nmodule \"b\" {{ source = \"git::{url}?ref=v1\" }}\n\
         output \"version\" {{ value = \"${{module.a.version}} ${{module.b.version}}\" }}\n"
    );
    world.repo.push(&[("roots/app/main.tf", &(world.state.block("app") + &code))]);
    let commit = world.repo.pin("vendor", "../vendored.git", &vendored.push(&[("main.tf", &module("vendored"))]));
    world.repo.annotated_tag("release", &commit);
    [&world.repo, &vendored, &remote].iter().for_each(|repo| repo.require_password("git", "a-token"));
}

#[test]
#[ignore = "needs the local cluster and sshd; run make test"]
fn ssh_needs_the_host_key() {
    let (world, sshd) = (World::new(), Sshd::on(HOST, ""));
    push_with_modules(&world, &sshd.url(&world.git.repo("remote")));
    let url = sshd.url(&world.repo);
    let key = sshd.key(&["-t", "ed25519"]);
    let mut data = json!({"repoURL": url.trim_end_matches("/infra.git"), "sshPrivateKey": key});
    data["knownHosts"] = json!(sshd.known_host("ed25519").replace(HOST, "git.example.com"));
    secret(&world, data.clone());
    adopt(&world, json!({"source": {"repoURL": url, "targetRevision": "release", "pollInterval": "1h"}}));

    let fix = format!("ssh-keyscan -p {} {HOST}", sshd.address().port());
    until_stopped(&world, "GitUntrustedHost", &["SHA256:", "is not in knownHosts of Secret team", &fix]);
    assert!(world.pods().is_empty());

    data["knownHosts"] = json!(sshd.known_host("ed25519"));
    secret(&world, data);
    world.until_version("app", "vendored remote");
}

#[test]
#[ignore = "needs the local cluster and openssl; run make test"]
fn https_needs_the_private_authority() {
    let (world, authority) = (World::new(), Authority::new());
    let front = authority.front(world.git.address());
    let server = format!("https://{}", front.address);
    push_with_modules(&world, &format!("{server}/remote.git"));
    secret(&world, json!({"repoURL": server, "password": "a-token"}));
    let source = json!({"repoURL": format!("{server}/infra.git"), "targetRevision": "release", "pollInterval": "1h"});
    adopt(&world, json!({"source": source, "terraform": {"engine": "Terraform", "version": "1.15.5"}}));

    until_stopped(&world, "GitUntrustedHost", &["certificate", "ca.crt"]);

    secret(&world, json!({"repoURL": server, "password": "a-token", "ca.crt": authority.pem()}));
    world.until_version("app", "vendored remote");
}

#[test]
#[ignore = "needs the local cluster; run make test"]
fn a_large_file_pointer_is_refused() {
    let world = World::new();
    world.push_roots(&["app"]);
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12345\n", "a".repeat(64));
    world.repo.push(&[("roots/app/lambda.zip", &pointer), (".gitattributes", "*.zip filter=lfs\n")]);
    adopt(&world, json!({"terraform": {"engine": "Terraform", "version": "1.15.5"}}));

    until_stopped(&world, "LfsUnsupported", &["roots/app/lambda.zip"]);

    // Elsewhere it stops only code that reads it, even code that finds it by listing a folder.
    world.repo.git(&["mv", "roots/app/lambda.zip", "lambda.zip"]);
    let code = "output \"sums\" { value = [for name in fileset(\"../../assets\", \"**\") : filemd5(\"../../assets/${name}\")] }";
    world.repo.push(&[("assets/site/app.zip", &pointer), ("roots/app/sums.tf", code)]);
    until_stopped(&world, "PlanFailed", &[]);
    let log = world.admin().stepwell(&["logs", "app"]).ok();
    assert!(log.contains("kept in Git LFS") && log.contains("filemd5"), "{log}");

    world.repo.push(&[("assets/site/app.zip", "itself")]);
    world.until_version("app", "v0");
}

#[test]
#[ignore = "needs the local cluster and openssl; run make test"]
fn a_github_app_gets_its_own_tokens() {
    let (world, authority) = (World::new(), Authority::new());
    world.push_roots(&["app"]);
    let hub = GitHub::on(HOST, &world.repo);
    let [git, api] = [world.git.address(), hub.address].map(|server| authority.front(server));
    let url = format!("https://{}/infra.git", git.address);
    let data = json!({
        "repoURL": url, "ca.crt": authority.pem(), "githubAppEnterpriseBaseUrl": format!("https://{}/api/v3", api.address),
        "githubAppID": APP, "githubAppInstallationID": INSTALLATION, "githubAppPrivateKey": hub.key,
    });
    secret(&world, data);
    // The mock takes only its newest token, so a poll during the checkout would revoke the pod's.
    adopt(&world, json!({"source": {"repoURL": url, "pollInterval": "1h"}}));

    world.until_version("app", "v0");
}
