//! The server's users: the ACL file that it starts with, and changes while it runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use valkey_operator_client::{Error, Node};
use valkey_operator_contract::{FENCE_KEY, user};
use valkey_topology::Version;

use crate::mounted::Mounted;
use crate::pod::Pod;

/// The users are given again this often, which undoes changes that were made by hand.
const REPEAT: Duration = Duration::from_secs(15);

// The agent adds these rules, so that they reach a cluster by a rolling update and not with a new operator.
/// A user that is made by hand would exist on one pod only, and outlast the default user.
const NO_USER_CHANGES: &str = " -acl|setuser -acl|deluser";
/// A Sentinel that has the password would undo what the operator does.
const NO_ROLE_CHANGES: &str = " -replicaof -slaveof -failover";
/// For snapshots, the fence's timer, pauses and switchovers. The next two are by mode.
const AGENT: &str =
    " +bgsave +xread +acl|users +client|list +client|pause +client|unpause +client|unblock";
const AGENT_OF_CLUSTER: &str = " +readonly +cluster|setslot";
const AGENT_OF_STANDALONE: &str = " +slaveof +failover";
/// To disconnect blocked clients before a switchover.
const OPERATOR_OF_CLUSTER: &str = " +client|list +client|kill +client|pause";
/// For the other shards' replication users. An atomic move replays a module's commands, which are often in no category.
const IMPORT_OF_MODULES: &str =
    " +@all -@admin -@dangerous -@read -@pubsub -@scripting +@write +cluster|syncslots";
/// From Valkey 8.1 on, the slow log has a second name, which earlier versions refuse in a rule.
const NO_SLOW_LOG: (&str, &str) = (" -slowlog|get", " -commandlog|get");

/// Lines of an ACL file, by user.
type Lines = BTreeMap<String, String>;

/// What a server has been given.
#[derive(Default)]
pub struct Users {
    proven: Lines,
    unverified: Lines,
    pub refused: BTreeMap<String, String>,
    given_at: Option<Instant>,
}

impl Users {
    /// For a server that is about to start. Its version is unknown, so it gets what every version reads.
    pub fn write(
        path: &Path,
        mounted: &Mounted,
        serves_replicas: bool,
        may_load_aof: bool,
    ) -> Result<Self> {
        let mut proven = proven(mounted, Version::default(), serves_replicas);
        // Valkey checks the transactions in an append-only file against this user's rights, and drops
        // what those forbid in silence. So a user with limits gets them only after the load.
        if may_load_aof && mounted.config.limited_default_user.is_some() {
            proven.insert(
                user::DEFAULT.to_owned(),
                format!("user {} off ~* &* +@all", user::DEFAULT),
            );
        }
        write_file(path, &proven).map(|()| Self { proven, ..Self::default() })
    }

    pub async fn load(
        &mut self,
        server: &Node,
        pod: &Pod,
        mounted: &Mounted,
        version: Version,
        serves_replicas: bool,
    ) -> Result<()> {
        let proven = proven(mounted, version, serves_replicas);
        let unverified = unverified(mounted);
        if (&proven, &unverified) == (&self.proven, &self.unverified)
            && self.given_at.get_or_insert_with(Instant::now).elapsed() < REPEAT
        {
            return Ok(());
        }
        write_file(&pod.acl_file(), &proven)?;
        let mut refused = BTreeMap::new();
        for (name, line) in &unverified {
            match server.set_user(line).await {
                Err(Error::Server(why)) => _ = refused.insert(name.clone(), why),
                outcome => outcome?,
            }
        }
        let has_new_rules =
            |name: &String| unverified.contains_key(name) && !refused.contains_key(name);
        for (_, line) in proven.iter().filter(|(name, _)| !has_new_rules(name)) {
            server.set_user(line).await?;
        }
        if let Some((new, old)) = proven.get(user::DEFAULT).zip(self.proven.get(user::DEFAULT))
            && is_stricter(new, old)
        {
            server.call("CLIENT", ["KILL", "USER", user::DEFAULT]).await?;
        }
        for name in self
            .proven
            .keys()
            .chain(self.unverified.keys())
            .filter(|name| !proven.contains_key(*name) && !has_new_rules(name))
        {
            server.delete_user(name).await?;
        }
        *self = Self { proven, unverified, refused, given_at: Some(Instant::now()) };
        Ok(())
    }
}

/// Whether those who signed in under the old line must go: the user is now off, or now needs a password.
fn is_stricter(new: &str, old: &str) -> bool {
    let has = |line: &str, rule| line.split(' ').any(|word| word == rule);
    (has(new, "off") && !has(old, "off")) || (has(old, "nopass") && !has(new, "nopass"))
}

fn unverified(mounted: &Mounted) -> Lines {
    let config = &mounted.config;
    let lines = config.unverified_users.iter();
    by_user(
        lines.filter(|line| config.limited_default_user.as_ref() != Some(line)).map(String::as_str),
    )
}

/// Only this shard's replication user may copy, and it is off until the server may serve replicas.
fn proven(mounted: &Mounted, version: Version, serves_replicas: bool) -> Lines {
    let shared = if version.migrates_atomically() { &mounted.users_9 } else { &mounted.users };
    let (name, state) =
        (user::replication(mounted.me.shard), if serves_replicas { "on" } else { "off" });
    let own = format!(
        "user {name} {state} {} +ping +psync +sync +replconf",
        mounted.config.replication_login
    );
    let limited = mounted.config.limited_default_user.as_deref();
    let mut lines = by_user(shared.lines().chain([own.as_str()]).chain(limited));
    let of_mode = match mounted.config.replication_mode {
        true => [(user::DEFAULT, NO_ROLE_CHANGES), (user::AGENT, AGENT_OF_STANDALONE)],
        false => [(user::OPERATOR, OPERATOR_OF_CLUSTER), (user::AGENT, AGENT_OF_CLUSTER)],
    };
    let fence_key = format!(" %R~{FENCE_KEY}");
    for (name, rules) in
        [(user::DEFAULT, NO_USER_CHANGES), (user::AGENT, AGENT), (user::AGENT, &fence_key)]
            .into_iter()
            .chain(of_mode)
    {
        lines.entry(name.to_owned()).and_modify(|line| line.push_str(rules));
    }
    for (_, line) in
        lines.iter_mut().filter(|(other, _)| user::is_replication(other) && **other != name)
    {
        line.push_str(IMPORT_OF_MODULES);
    }
    let lacks_slow_log =
        |line: &&mut String| line.contains(NO_SLOW_LOG.0) && !line.contains(" +commandlog");
    if version >= Version(8, 1, 0) {
        lines.values_mut().filter(lacks_slow_log).for_each(|line| line.push_str(NO_SLOW_LOG.1));
    }
    lines
}

/// Of two lines for one user, the later one counts.
fn by_user<'a>(lines: impl Iterator<Item = &'a str>) -> Lines {
    lines
        .map(|line| (line.split(' ').nth(1).unwrap_or_default().to_owned(), line.to_owned()))
        .collect()
}

fn write_file(path: &Path, lines: &Lines) -> Result<()> {
    let text: String = lines.values().flat_map(|line| [line, "\n"]).collect();
    fs::write(path, text).context("cannot write the ACL file")
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use valkey_operator_client::Access;
    use valkey_operator_test_servers::{Server, Subnet, with_each_version};

    use super::*;
    use crate::fixture::Sandbox;

    const READER: &str = "user default on nopass ~* +@read +@connection";

    async fn connect(address: SocketAddr, login: Option<(&str, &str)>) -> Result<Node> {
        let login = login.map(|(name, password)| (name.to_owned(), password.to_owned()));
        Ok(Node::connect(address, &Access { login, tls: None }, REPEAT).await?)
    }

    #[test]
    #[ignore = "needs valkey-server: run `cargo xtask test`"]
    fn limits_of_the_default_user_cost_no_transaction_in_the_append_only_file() -> Result<()> {
        with_each_version(|program| {
            let sandbox = Sandbox::new()?;
            sandbox.mount_with(0, |config| {
                (config.replication_mode, config.limited_default_user) =
                    (true, Some(READER.into()));
            })?;
            let (pod, mut server) = (&sandbox.pod, Server::new(program)?);
            let mut mounted = Mounted::read(pod)?;
            mounted.users += "user writer on >w ~* +@all\n";
            let (ip, acl_file) = (Subnet::unused().host(0), pod.acl_file());
            let settings = format!(
                "cluster-enabled no\nappendonly yes\nappendfsync always\naclfile {acl_file:?}"
            );
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                Users::write(&acl_file, &mounted, true, false)?;
                let writer = connect(server.start(ip, &settings)?, Some(("writer", "w"))).await?;
                // Valkey writes the effects of a script as a transaction.
                writer
                    .call(
                        "EVAL",
                        ["server.call('set', 'a', 1) return server.call('incr', 'a')", "0"],
                    )
                    .await?;

                let mut users = Users::write(&acl_file, &mounted, true, true)?;
                let address = server.start(ip, &settings)?;
                let agent = connect(address, Some((user::AGENT, "0"))).await?;
                while agent.observe().await?.info.loading.is_some() {}
                let read =
                    async || anyhow::Ok(connect(address, None).await?.call("GET", ["a"]).await?);
                assert!(read().await.is_err());
                users.load(&agent, pod, &mounted, Version::default(), true).await?;
                assert_eq!(read().await?, "2");
                assert!(connect(address, None).await?.call("DEL", ["a"]).await.is_err());
                Ok(())
            })
        })
    }
}
