//! A plan says when what it takes from outside its commit has moved, and only then.

use std::fs;

use stepwell::api::Digest;
use stepwell::report::Mounted;

use super::fixture::{Fixture, tools};

on_both_engines! {
    a_module_a_provider_and_a_mounted_config_map_count_and_nothing_else_does,
}

#[track_caller]
fn planned(it: &mut Fixture) -> Digest {
    it.plan().ok().report.dependencies.unwrap()
}

fn a_module_a_provider_and_a_mounted_config_map_count_and_nothing_else_does(mut it: Fixture) {
    let (mirror, provider) = (it.folder.path().join("mirror"), "registry.terraform.io/hashicorp/null");
    it.job.platform.provider_mirror = Some(mirror.display().to_string());
    let release = |version: &str| {
        let folder = mirror.join(provider).join(version);
        fs::create_dir_all(&folder).unwrap();
        let real = tools().join("plugins").join(provider).join("3.3.0/linux_amd64");
        std::os::unix::fs::symlink(real, folder.join("linux_amd64")).unwrap();
    };
    release("1.0.0");
    let library = it.git.repo("library");
    library.push(&[("db/main.tf", "output \"o\" { value = file(\"${path.module}/../size\") }"), ("size", "1")]);
    let root = format!(
        "terraform {{\nrequired_providers {{\nnull = {{ source = \"{provider}\" }}\n}}\n}}\n\
         module \"db\" {{ source = \"git::{}//db?ref=main\" }}\n",
        library.url()
    );
    it.module(&root);
    it.mount("settings", Mounted::ConfigMap, &[("size", "1")]);
    let key = it.mount("key", Mounted::Secret, &[("key", "first")]);
    // As in a projected volume.
    it.job.mounts.extend([(key.clone(), Mounted::ConfigMap), (key.join("key"), Mounted::Secret)]);
    let first = planned(&mut it);

    let local = root + "module \"near\" { source = \"./near\" }";
    it.push(&[("app/main.tf", &local), ("app/near/main.tf", "output \"o\" { value = 1 }")]);
    it.mount("settings", Mounted::ConfigMap, &[("size", "1")]);
    fs::write(key.join("key"), "rotated").unwrap();
    assert_eq!(planned(&mut it), first);

    library.push(&[("size", "2")]);
    let moved = planned(&mut it);
    assert_ne!(moved, first);
    release("1.1.0");
    let released = planned(&mut it);
    assert_ne!(released, moved);
    it.mount("settings", Mounted::ConfigMap, &[("size", "2")]);
    assert_ne!(planned(&mut it), released);
}
