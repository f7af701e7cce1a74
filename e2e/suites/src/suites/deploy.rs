//! `cargo xtask deploy --context`, with the test cluster in the place of a user's own.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{World, mentions, refusal, run};

crate::runner::cases! {
    shared: [],
    alone: [a_cluster_that_is_there_gets_the_image_on_every_node],
}

fn a_cluster_that_is_there_gets_the_image_on_every_node(world: &World) -> Result<()> {
    let (site, xtask) = (world.site, Xtask::new(world)?);
    let cluster = world.create("db", json!({"shards": 1, "replicas": 0}))?;
    cluster.ready()?;
    let pods = cluster.pod_uids()?;

    world.afterwards_reinstall_operator();
    let removed = refusal(xtask.run(&site.target.kubeconfig, "undeploy"))?;
    mentions(
        &removed,
        &["the operator is removed", &format!("ValkeyCluster {}/db", world.namespace)],
    )?;
    assert_eq!(world.in_operator_namespace(&["get", "deployments", "-o", "name"])?, "");

    // Nothing is loaded into a cluster of an unknown maker, so it is as if a load had failed in silence.
    hide_the_operators_image(world, world.victim())?;
    let refused = refusal(xtask.run(&xtask.kubeconfig_of_unknown_maker()?, "deploy"))?;
    mentions(&refused, &[&format!("{} lacks valkey-operator:", world.victim()), "--registry"])?;
    assert_eq!(world.in_operator_namespace(&["get", "deployments", "-o", "name"])?, "");

    xtask.run(&site.target.kubeconfig, "deploy")?;
    assert_eq!(cluster.pod_uids()?, pods);
    cluster.patch(json!({"replicas": 2}))?;
    cluster.whole()
}

/// Until the case ends. `deploy` may load another build than the one that the later cases run, as
/// under `--release` or after an edit, so the names are put back here.
fn hide_the_operators_image(world: &World, node: &str) -> Result<()> {
    const IMAGES: &str = "ctr -n k8s.io images";
    const KEPT: &str = "docker.io/library/hidden:e2e";
    let listed =
        world.site.node_shell(node, &format!("{IMAGES} ls -q | grep /valkey-operator:"))?;
    let names = Vec::from_iter(listed.lines());
    let (first, names) = (names.first().context("the node has no such image")?, names.join(" "));
    world.site.node_shell(node, &format!("{IMAGES} tag --force {first} {KEPT}"))?;
    let restore = format!("{IMAGES} tag --force {KEPT} {names}; {IMAGES} rm {KEPT}");
    let name = node.to_owned();
    world.afterwards(move |site| site.node_shell(&name, &restore).map(drop));
    world.site.node_shell(node, &format!("{IMAGES} rm {names}")).map(drop)
}

/// The xtask in a workspace of its own, so that it leaves the developer's `target/bin/kubectl` alone.
struct Xtask<'a> {
    world: &'a World<'a>,
    workspace: TempDir,
}

impl<'a> Xtask<'a> {
    fn new(world: &'a World<'a>) -> Result<Self> {
        let (real, workspace) = (&world.site.target.workspace, tempfile::tempdir()?);
        symlink(real.join("deploy"), workspace.path().join("deploy"))?;
        let cargo = workspace.path().join("cargo");
        fs::write(&cargo, "#!/bin/sh\ncd \"$REAL_WORKSPACE\" && exec \"$REAL_CARGO\" \"$@\"\n")?;
        fs::set_permissions(cargo, fs::Permissions::from_mode(0o755))?;
        Ok(Self { world, workspace })
    }

    fn run(&self, kubeconfig: &Path, task: &str) -> Result<String> {
        let (target, workspace) = (&self.world.site.target, self.workspace.path());
        let mut path = vec![target.kubectl.with_file_name("")];
        path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let mut xtask = Command::new(&target.xtask);
        xtask
            .env("CARGO_MANIFEST_DIR", workspace.join("xtask"))
            .env("CARGO", workspace.join("cargo"))
            .env("REAL_CARGO", env::var_os("CARGO").context("CARGO is not set")?)
            .env("REAL_WORKSPACE", &target.workspace)
            .env("PATH", env::join_paths(path)?)
            .env("KUBECONFIG", kubeconfig);
        run(xtask.args([task, "--context", &target.context]), "")
    }

    fn kubeconfig_of_unknown_maker(&self) -> Result<PathBuf> {
        let view = ["config", "view", "--minify", "--flatten", "--output=json"];
        let mut config: Value = serde_json::from_str(&self.world.site.kubectl("", &view, "")?)?;
        config["contexts"][0]["context"]["cluster"] = "theirs".into();
        config["clusters"][0]["name"] = "theirs".into();
        config["clusters"][0]["cluster"]["extensions"] = json!([]);
        let path = self.workspace.path().join("kubeconfig");
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}
