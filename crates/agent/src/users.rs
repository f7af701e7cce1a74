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
    pub fn write(path: &Path, mounted: &Mounted, serves_replicas: bool) -> Result<Self> {
        let proven = proven(mounted, Version::default(), serves_replicas);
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
        let unverified = by_user(mounted.config.unverified_users.iter().map(String::as_str));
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
        for (name, line) in proven.iter().filter(|(name, _)| !has_new_rules(name)) {
            server.set_user(line).await?;
            if name == user::DEFAULT
                && self.proven.get(name).is_some_and(|old| is_stricter(line, old))
            {
                server.call("CLIENT", ["KILL", "USER", name]).await?;
            }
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

/// Only this shard's replication user may copy, and it is off until the server may serve replicas.
fn proven(mounted: &Mounted, version: Version, serves_replicas: bool) -> Lines {
    let shared = if version.migrates_atomically() { &mounted.users_9 } else { &mounted.users };
    let (name, state) =
        (user::replication(mounted.me.shard), if serves_replicas { "on" } else { "off" });
    let own = format!(
        "user {name} {state} {} +ping +psync +sync +replconf",
        mounted.config.replication_login
    );
    let mut lines = by_user(shared.lines().chain([own.as_str()]));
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
