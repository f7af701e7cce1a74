//! The users whose rights do not depend on the node.

mod declared;

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use valkey_operator_contract::user;

use crate::Blueprint;
use crate::keyring::{Account, Internal, Keyring};

const OBSERVE: &str = "+ping +info +client|id";
const AGENT: &str = "+config|get +config|set +acl|setuser +acl|deluser +client|kill";
const AGENT_OF_CLUSTER: &str = "+cluster|info +cluster|nodes +cluster|meet +cluster|failover";
const AGENT_OF_STANDALONE: &str = "+replicaof";
const OPERATOR_OF_STANDALONE: &str = "+replicaof +slaveof +failover +acl|users +client|kill";
const OPERATOR_OF_CLUSTER: &str = "+cluster|info +cluster|nodes +cluster|meet +cluster|forget +cluster|replicate \
    +cluster|failover +cluster|addslotsrange +cluster|delslotsrange +cluster|set-config-epoch +cluster|bumpepoch";
/// The source of a move signs in to the target as the operator, too.
const KEY_MOVES: &str = "+cluster|setslot +cluster|getkeysinslot +migrate +restore-asking +select ~* \
    +function|dump +function|restore";
const ATOMIC_MOVES: &str =
    "+cluster|migrateslots +cluster|getslotmigrations +cluster|cancelslotmigrations";
/// With no `psync`, so that another shard's replica cannot copy this one.
const IMPORT: &str = "+ping +select +cluster|syncslots +@write ~*";
const JOB: &str = "+client|info +cluster|info +cluster|nodes +replconf +sync";
const JOB_WHILE_RESTORING: &str =
    "+select +flushall +restore +msetnx +unlink +wait +function|flush +function|load ~*";
/// Before the other rules. A module's commands are often in no category.
const JOB_WHILE_COPYING: &str = "+@all -@admin +client|list +client|kill &*";
/// To compare the keys with the source's.
const JOB_WHILE_FOLLOWING: &str = "+@read +select +function|list ~*";
/// To remove the copier's checkpoints.
const OPERATOR_OF_COPY: &str = " +function|list +function|delete";
/// The default user's in the ACL file, because Valkey checks them when it loads an append-only file.
const ALL: &str = "~* &* +@all";
const EXPORTER: &str =
    "+ping +info +client|setname +cluster|info +latency|latest +latency|histogram +slowlog|len";

/// A Sentinel that has the password would undo what the operator does.
const NO_ROLE_CHANGES: &str = " -replicaof -slaveof -failover";

impl Blueprint {
    /// By user: the rules that the spec asks for. The default user is there only if it has limits.
    #[doc(hidden)]
    pub fn acl_rules(&self) -> BTreeMap<String, String> {
        let of_mode = if self.is_replication_mode() { NO_ROLE_CHANGES } else { "" };
        let default = (self.auth().default_user)
            .map(|rights| (user::DEFAULT.to_owned(), declared::rules(&rights) + of_mode));
        let users = self.spec.users.iter();
        users
            .map(|user| (user.name.clone(), declared::rules(&user.rights())))
            .chain(default)
            .collect()
    }
}

pub fn render(blueprint: &Blueprint, keyring: &Keyring) -> String {
    users(blueprint, keyring, KEY_MOVES, "")
}

/// The source of an atomic move signs in as its shard's replication user.
pub fn render_9(blueprint: &Blueprint, keyring: &Keyring, shards: u16) -> String {
    let login = replication_login(keyring);
    let sources = (0..shards)
        .filter(|_| !blueprint.is_replication_mode())
        .map(|shard| format!("user {} on {login} {IMPORT}\n", user::replication(shard)));
    [users(
        blueprint,
        keyring,
        &format!("{KEY_MOVES} {ATOMIC_MOVES}"),
        " +cluster|getslotmigrations",
    )]
    .into_iter()
    .chain(sources)
    .collect()
}

pub fn replication_login(keyring: &Keyring) -> String {
    internal_login(keyring, |passwords| &passwords.replication)
}

/// The lines of users whose rules have yet to be accepted, and always that of a default user with limits.
pub fn unverified(blueprint: &Blueprint, keyring: &Keyring) -> Vec<String> {
    let line = |(name, rules): (String, String)| match keyring.accounts.get(&name)? {
        _ if name == user::DEFAULT => default_line(blueprint, keyring, &limited(keyring, &rules))
            .or_else(|| Some(format!("user {name} off {rules}"))),
        account => (account.rules.as_ref() != Some(&rules)).then(|| {
            format!(
                "user {name} {} {} {}",
                state(keyring),
                login(account),
                limited(keyring, &rules)
            )
        }),
    };
    blueprint.acl_rules().into_iter().filter_map(line).collect()
}

pub fn limited_default_user(blueprint: &Blueprint, keyring: &Keyring) -> Option<String> {
    let rules = keyring.accounts.get(user::DEFAULT).and_then(|account| account.rules.as_deref());
    default_line(
        blueprint,
        keyring,
        &limited(keyring, rules.or(keyring.has_copier().then_some(ALL))?),
    )
}

/// The copier's servers are primaries, so only their rules make them read-only.
fn limited(keyring: &Keyring, rules: &str) -> String {
    if keyring.has_copier() { format!("{rules} -@write") } else { rules.to_owned() }
}

/// Absent while that user is off.
fn default_line(blueprint: &Blueprint, keyring: &Keyring, rules: &str) -> Option<String> {
    let auth = blueprint.auth();
    let login = match keyring.accounts.get(user::DEFAULT) {
        _ if keyring.is_closed() || auth.disable_default_user => return None,
        _ if auth.anonymous => "nopass".to_owned(),
        account => login(account?),
    };
    Some(format!("user {} on {login} {rules}", user::DEFAULT))
}

/// The `default` line is always written, because without one Valkey lets everyone in.
fn users(blueprint: &Blueprint, keyring: &Keyring, moves: &str, sees_moves: &str) -> String {
    let default = default_line(blueprint, keyring, ALL)
        .unwrap_or_else(|| format!("user {} off {ALL}", user::DEFAULT));
    let (operator, agent) = match blueprint.is_replication_mode() {
        true => (OPERATOR_OF_STANDALONE.to_owned(), AGENT_OF_STANDALONE),
        false => (format!("{OPERATOR_OF_CLUSTER} {moves}"), AGENT_OF_CLUSTER),
    };
    // A user that is deleted loses its connections, and one that is off keeps them.
    let declared =
        keyring.accounts.iter().filter(|(name, _)| *name != user::DEFAULT && !keyring.is_closed());
    let declared = declared.filter_map(|(name, account)| {
        Some(format!(
            "user {name} on {} {}\n",
            login(account),
            limited(keyring, account.rules.as_ref()?)
        ))
    });
    let operator = operator + if keyring.copy.is_some() { OPERATOR_OF_COPY } else { "" };
    let job = [
        (keyring.has_copier(), JOB_WHILE_COPYING),
        (true, JOB),
        (keyring.source.is_some(), JOB_WHILE_FOLLOWING),
        (keyring.is_restoring(), JOB_WHILE_RESTORING),
    ];
    let job =
        Vec::from_iter(job.into_iter().filter_map(|(applies, rules)| applies.then_some(rules)))
            .join(" ");
    let exporter = blueprint.spec.metrics.as_ref().map(|_| {
        format!(
            "user {} on {} {EXPORTER}\n",
            user::EXPORTER,
            hashed([keyring.exporter.as_bytes()].into_iter())
        )
    });
    [
        format!("{default}\n"),
        format!(
            "user {} on {} {OBSERVE} {operator}\n",
            user::OPERATOR,
            internal_login(keyring, |passwords| &passwords.operator)
        ),
        format!(
            "user {} on {} {OBSERVE} {AGENT} {agent}\n",
            user::AGENT,
            internal_login(keyring, |passwords| &passwords.agent)
        ),
        format!(
            "user {} on {} {OBSERVE} {job}{sees_moves}\n",
            user::JOB,
            internal_login(keyring, |passwords| &passwords.job)
        ),
    ]
    .into_iter()
    .chain(exporter)
    .chain(declared)
    .collect()
}

fn state(keyring: &Keyring) -> &'static str {
    if keyring.is_closed() { "off" } else { "on" }
}

fn login(account: &Account) -> String {
    hashed(account.password.all().map(|password| password.0.as_slice()))
}

fn internal_login(keyring: &Keyring, of: fn(&Internal) -> &String) -> String {
    hashed(keyring.internal.all().map(|passwords| of(passwords).as_bytes()))
}

/// Passwords appear as hashes, so any bytes are safe here. They are sorted, so that a switch changes no file.
fn hashed<'a>(passwords: impl Iterator<Item = &'a [u8]>) -> String {
    let hashes: BTreeSet<_> =
        passwords.map(|password| format!("#{}", hex::encode(Sha256::digest(password)))).collect();
    Vec::from_iter(hashes).join(" ")
}
