use serde::{Deserialize, Serialize};

use crate::MemberId;

/// Rises only when an old agent could not safely ignore a change.
pub const FORMAT: u32 = 1;

/// What every agent of one cluster is told. It changes without a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfig {
    pub format: u32,
    /// Changes with any of the mounted files. The agent reports it once they are in force.
    pub revision: String,
    pub cluster: String,
    /// A name in every node's certificate.
    pub server_name: String,
    /// A member's DNS name is its pod's name under this domain.
    pub peer_domain: String,
    /// How many members each shard has.
    pub members: Vec<u8>,
}

impl NodeConfig {
    /// The other members of `me`'s shard.
    pub fn siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        let count = self.members.get(usize::from(me.shard)).copied().unwrap_or_default();
        (0..count).map(move |ordinal| MemberId { ordinal, ..me }).filter(move |other| *other != me)
    }

    /// Places in `me`'s shard that a spare, or a member that is leaving, may hold.
    pub fn possible_siblings(&self, me: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        let count = self.members.get(usize::from(me.shard)).copied().unwrap_or_default();
        (count..MemberId::ORDINALS)
            .map(move |ordinal| MemberId { ordinal, ..me })
            .filter(move |other| *other != me)
    }

    /// A lone shard has no majority to lose, so its primary must stop when it loses its replicas.
    pub fn is_fenced(&self) -> bool {
        matches!(self.members[..], [members] if members > 1)
    }
}

/// Makes any bytes one argument of a `valkey.conf` line.
pub fn quote(value: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", value.iter().map(escape).collect::<String>())
}
