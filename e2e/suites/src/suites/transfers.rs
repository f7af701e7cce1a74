//! Files between a user's machine and a store, through the plugin.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [
        a_backup_outlives_its_resources_and_comes_back_from_a_laptop,
        a_bucket_is_listed_read_and_written,
        an_interruption_leaves_no_half_file_and_no_job,
    ],
    alone: [],
}

const ITS_OWN: &str = "--selector=app.kubernetes.io/managed-by=kubectl-valkey";

fn text(path: &Path) -> String {
    path.display().to_string()
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Returns the `bootstrap` that it prints, and the upload's name.
fn upload(world: &World, arguments: &[&str]) -> Result<(Value, String)> {
    let output = world.plugin_command(&[&["upload"], arguments].concat()).output()?;
    let notes = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{notes}");
    let manifest = [b"apiVersion: v1\nkind: Part\n", &output.stdout[..]].concat();
    let bootstrap = valkey_operator_yaml::objects(&manifest)?[0]["spec"]["bootstrap"].clone();
    let name = notes.split_once("--remove ").and_then(|(_, rest)| rest.split('`').next());
    Ok((bootstrap, name.context("it does not say how to remove it")?.to_owned()))
}

fn is_gone(world: &World, kinds: &str) -> Result<()> {
    eventually(|| {
        let left = world.kubectl(&["get", kinds, ITS_OWN, "-o", "name"])?;
        ensure!(left.is_empty(), "{left} is left");
        Ok(())
    })
}

fn a_backup_outlives_its_resources_and_comes_back_from_a_laptop(world: &World) -> Result<()> {
    let valkey = |arguments: &[&str]| world.plugin(arguments, "");
    let policy = json!({"destination": world.backup_volume()?});
    let spec =
        json!({"shards": 2, "replicas": 0, "config": {"cluster-databases": 4}, "backup": policy});
    let source = world.create("db", spec)?;
    source.ready()?;
    source.fill("db-0-0", true)?;
    let contents = source.contents()?;
    valkey(&["backup", "db", "--name", "nightly"])?;
    let folder = world.finished("nightly")?.location.context("no location")?.path;

    world.kubectl(&["delete", "vkb/nightly", "vkc/db"])?;
    mentions(&refusal(valkey(&["backups", "db"]))?, &["pass --destination or --claim"])?;
    mentions(&refusal(valkey(&["backups", "--claim", "other"]))?, &["has no PVC other"])?;
    mentions(&valkey(&["backups", "--claim", "backups"])?, &["db ", "nightly.", "pvc/backups"])?;

    let laptop = tempfile::tempdir()?;
    let saved = laptop.path().join("saved");
    let download =
        |to: &Path| valkey(&["download", "db", "nightly", "--claim", "backups", "-o", &text(to)]);
    download(&saved)?;
    assert_eq!(names_in(&saved)?, ["manifest.json", "shard-0.rdb", "shard-1.rdb"]);
    mentions(&refusal(download(&saved))?, &["exists"])?;
    world.shell(&format!("echo more >>/files/{folder}/shard-1.rdb"))?;
    mentions(&refusal(download(&laptop.path().join("bad")))?, &["shard-1.rdb does not match"])?;
    assert_eq!(names_in(laptop.path())?, ["saved"]);

    let [manifest, first, second] =
        ["manifest.json", "shard-0.rdb", "shard-1.rdb"].map(|name| text(&saved.join(name)));
    mentions(&refusal(valkey(&["upload", "copy", &first, &manifest]))?, &["not an RDB file"])?;
    let (bootstrap, name) = upload(world, &["copy", &first, &second])?;
    let copy = world
        .create("copy", json!({"mode": "Replication", "replicas": 0, "bootstrap": bootstrap}))?;
    copy.ready()?;
    copy.holds(&contents)?;
    valkey(&["upload", "copy", "--remove", &name])?;
    // Its pod holds the PVC.
    world.kubectl(&["delete", "job", "copy-restore"])?;
    is_gone(world, "jobs,pods,pvc")
}

fn a_bucket_is_listed_read_and_written(world: &World) -> Result<()> {
    let valkey = |arguments: &[&str]| world.plugin(arguments, "");
    let destination = world.s3()?;
    let spec = json!({"mode": "Replication", "replicas": 0, "config": {"rdbcompression": false}, "backup": {"destination": destination}});
    let source = world.create("db", spec)?;
    world.start_s3()?;
    source.ready()?;
    // It takes several parts.
    source.cli("db-0-0", &["setrange", "large", "12000000", "end"])?;
    valkey(&["backup", "db", "--name", "nightly"])?;
    let listed: Value = serde_json::from_str(&valkey(&["backups", "db", "-o", "json"])?)?;
    assert_eq!(listed["location"], json!(world.finished("nightly")?.location));

    let laptop = tempfile::tempdir()?;
    let saved = laptop.path().join("saved");
    valkey(&["download", "db", listed["name"].as_str().context("no name")?, "-o", &text(&saved)])?;
    let file = text(&saved.join("shard-0.rdb"));
    let (bootstrap, name) = upload(world, &["db", &file])?;
    assert_eq!(bootstrap["location"]["s3"], destination["s3"]);
    let copy = world
        .create("copy", json!({"mode": "Replication", "replicas": 0, "bootstrap": bootstrap}))?;
    copy.ready()?;
    assert_eq!(copy.cli("copy-0-0", &["getrange", "large", "12000000", "-1"])?, "end");
    valkey(&["upload", "db", "--remove", &name])?;
    mentions(&refusal(valkey(&["upload", "db", "--remove", &name]))?, &["there is no upload"])?;

    world.s3_credentials("MARKER-wrong")?;
    let given = destination.to_string();
    for command in [&["backups", "--destination", &given][..], &["upload", "db", &file]] {
        let said = refusal(valkey(command))?;
        mentions(&said, &["refuses the credentials"])?;
        ensure!(!said.contains("MARKER"), "{said}");
    }
    is_gone(world, "jobs,pods,pvc")
}

/// One string of this length, and no checksum.
fn large_file(length: u32) -> Vec<u8> {
    let value = vec![b'v'; length as usize];
    [b"REDIS0011\x00\x01k\x80", &length.to_be_bytes()[..], &value, b"\xff", &[0; 8]].concat()
}

fn an_interruption_leaves_no_half_file_and_no_job(world: &World) -> Result<()> {
    world.backup_volume()?;
    let laptop = tempfile::tempdir()?;
    let (small, large) = (laptop.path().join("small.rdb"), laptop.path().join("large.rdb"));
    fs::write(&small, large_file(100))?;
    fs::write(&large, large_file(400 << 20))?;
    let stored = || world.shell("find /files -type f");
    let interrupt = |signal: &str| -> Result<Child> {
        let arguments = ["upload", "db", &text(&small), &text(&large), "--claim", "backups"];
        let plugin = world.plugin_command(&arguments).stderr(Stdio::piped()).spawn()?;
        let has_begun = eventually(|| mentions(&stored()?, &["large.rdb#"]));
        let kill = format!("kill -{signal} {}", plugin.id());
        ensure!(Command::new("sh").args(["-c", &kill]).status()?.success(), "it has ended");
        has_begun.map(|()| plugin)
    };

    let output = interrupt("INT")?.wait_with_output()?;
    mentions(&String::from_utf8(output.stderr)?, &["interrupted"])?;
    is_gone(world, "jobs,pods")?;
    assert_eq!(stored()?, "");

    interrupt("KILL")?.wait()?;
    is_gone(world, "jobs,pods")?;
    let left = stored()?;
    ensure!(left.ends_with("small.rdb") && !left.contains("large"), "{left}");
    Ok(())
}
