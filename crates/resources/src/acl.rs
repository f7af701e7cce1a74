//! The users whose rights do not depend on the node.

use sha2::{Digest, Sha256};
use valkey_operator_contract::user;

use crate::secrets::Credentials;

const OBSERVE: &str = "+ping +info +client|id +cluster|info +cluster|nodes";
const OPERATOR: &str = "+cluster|meet +cluster|forget +cluster|replicate +cluster|failover +cluster|addslotsrange \
                        +cluster|delslotsrange +cluster|set-config-epoch +cluster|bumpepoch";
const ROLES: &str = "+replicaof +slaveof +failover +acl|users +client|kill";
/// The source of a move signs in to the target as the operator, too.
const KEY_MOVES: &str = "+cluster|setslot +cluster|getkeysinslot +migrate +restore-asking +select ~* \
                         +function|dump +function|restore";
const ATOMIC_MOVES: &str =
    "+cluster|migrateslots +cluster|getslotmigrations +cluster|cancelslotmigrations";
const AGENT: &str =
    "+cluster|meet +cluster|failover +replicaof +config|get +config|set +acl|setuser +acl|deluser";
/// With no `psync`, so that another shard's replica cannot copy this one.
const IMPORT: &str = "+ping +select +cluster|syncslots +@write ~*";

pub fn render(credentials: &Credentials) -> String {
    users(credentials, KEY_MOVES)
}

/// The source of an atomic move signs in as its shard's replication user.
pub fn render_9(credentials: &Credentials, shards: u16) -> String {
    let password = hashed(credentials.replication_password.as_bytes());
    let sources = (0..shards)
        .map(|shard| format!("user {} on {password} {IMPORT}\n", user::replication(shard)));
    [users(credentials, &format!("{KEY_MOVES} {ATOMIC_MOVES}"))]
        .into_iter()
        .chain(sources)
        .collect()
}

/// The `default` line is always written, because without one Valkey lets everyone in.
fn users(credentials: &Credentials, moves: &str) -> String {
    let default = credentials.default_password.as_deref().map_or("nopass".to_owned(), hashed);
    let operator = hashed(credentials.operator_password.as_bytes());
    let agent = hashed(credentials.agent_password.as_bytes());
    [
        format!("user default on {default} ~* &* +@all\n"),
        format!("user {} on {operator} {OBSERVE} {OPERATOR} {ROLES} {moves}\n", user::OPERATOR),
        format!("user {} on {agent} {OBSERVE} {AGENT}\n", user::AGENT),
    ]
    .concat()
}

/// Passwords appear as hashes, so any bytes are safe here.
fn hashed(password: &[u8]) -> String {
    format!("#{}", hex::encode(Sha256::digest(password)))
}
