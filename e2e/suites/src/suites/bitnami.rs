//! The guide "Moving from Bitnami", from servers that are set up as each chart does it.

mod release;

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::release::{NAME, PASSWORD, Shape};
use super::follow::has_caught_up;
use crate::harness::{Cluster, World, eventually, mentions, refusal};

crate::runner::cases! {
    shared: [standalone, sentinel, cluster],
    alone: [],
}

fn standalone(world: &World) -> Result<()> {
    move_in(world, Shape::Standalone, "redis-23.0.0", "architecture: standalone")
}

fn sentinel(world: &World) -> Result<()> {
    move_in(world, Shape::Sentinel, "redis-23.0.0", "sentinel: {enabled: true, masterSet: orders}")
}

fn cluster(world: &World) -> Result<()> {
    move_in(world, Shape::Cluster, "redis-cluster-13.0.0", "cluster: {nodes: 6, replicas: 1}")
}

/// It knows only the old release's Service and password, before the move and after it.
struct Application<'a>(&'a World<'a>, Shape);

impl Application<'_> {
    fn cli(&self) -> String {
        let server = match self.1 {
            Shape::Standalone => format!("-h {NAME}-master"),
            Shape::Sentinel => {
                format!(
                    "-h $(valkey-cli -h {NAME} -p 26379 sentinel get-master-addr-by-name orders | head -n 1)"
                )
            }
            Shape::Cluster => format!("-c -h {NAME}-cluster"),
        };
        format!("valkey-cli -e {server}")
    }

    fn call(&self, command: &str) -> Result<String> {
        self.0.shell(&format!("export REDISCLI_AUTH={PASSWORD}; {} {command}", self.cli()))
    }

    fn start_writing(&self) -> Result<()> {
        let write = format!(
            "while [ ! -e /tmp/stop ]; do {} incr counter >/tmp/new && mv /tmp/new /tmp/last; sleep 0.05; done",
            self.cli()
        );
        self.0
            .shell(&format!(
                "export REDISCLI_AUTH={PASSWORD}; ({write}; touch /tmp/stopped) >/dev/null 2>&1 &"
            ))
            .map(drop)
    }

    /// Returns the last count that was acknowledged.
    fn stop_writing(&self) -> Result<u64> {
        Ok(self
            .0
            .shell("touch /tmp/stop; until [ -e /tmp/stopped ]; do sleep 0.1; done; cat /tmp/last")?
            .parse()?)
    }
}

fn move_in(world: &World, shape: Shape, chart: &str, values: &str) -> Result<()> {
    world.visitor("shell")?;
    release::install(world, shape)?;
    let application = Application(world, shape);
    for command in [
        "rpush list a b",
        "hset hash a 1 b 2",
        "hexpireat hash 4102444800 fields 1 a",
        "xadd stream 1-1 a 1",
    ] {
        eventually(|| application.call(command))?;
    }
    application.start_writing()?;

    let convert = ["convert", "-f", "-", "--chart", chart, "--release", "web"];
    // Its warnings follow the manifests.
    let said = world.plugin(&convert, values)?;
    let manifests = said.split("\nwarning: ").next().unwrap_or_default();
    world.site.kubectl(&world.namespace, &["apply", "-f", "-"], manifests)?;
    let copy = Cluster { world, name: format!("{}-vkc", shape.full_name()) };
    has_caught_up(&copy)?;
    copy.expect("Warning", "NameTaken", &[])?;
    if shape == Shape::Sentinel {
        release::fail_over(world)?;
    }

    let mut cutover =
        world.plugin_command(&["cutover", &copy.name]).stdout(Stdio::piped()).spawn()?;
    let waits = eventually(|| {
        let comparison =
            copy.status()?.follow.and_then(|it| it.comparison).context("no comparison")?;
        mentions(&comparison.message, &["stop writing"])
    });
    let count = waits.and_then(|()| application.stop_writing());
    if count.is_err() {
        cutover.kill()?;
    }
    let (output, count) = (cutover.wait_with_output()?, count?);
    let said = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{said}");
    mentions(&said, &["the copy has all 4 keys", "Writes work"])?;

    release::uninstall(world)?;
    world.store(&shape.full_name(), &json!({"redis-password": PASSWORD}))?;
    eventually(|| mentions(&application.call("info server")?, &["valkey_version"]))?;
    assert_eq!(eventually(|| application.call("incr counter"))?, (count + 1).to_string());
    assert_eq!(application.call("hexpiretime hash fields 2 a b")?, "4102444800\n-1");
    if shape != Shape::Cluster {
        mentions(&refusal(application.call("flushall"))?, &["NOPERM"])?;
    }
    copy.whole()
}
