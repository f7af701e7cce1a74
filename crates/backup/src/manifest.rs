//! The file that makes a folder a backup. docs/reference/backup-format.md describes it, and fields are only ever added.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use valkey_operator_contract::job::{Origin, Report, refuse};
use valkey_operator_rdb::Content;
use valkey_topology::{Slot, SlotSet};

pub const NAME: &str = "manifest.json";
/// Rises only when an older reader would restore wrongly.
pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format: u64,
    pub cluster: Origin,
    pub cluster_mode: bool,
    #[serde(flatten)]
    pub series: Series,
    pub shards: Vec<Snapshot>,
}

/// Only the retention of its own series removes a backup. One in neither stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    pub scheduled: bool,
    /// The `keep` of one that was made by hand. A lower one must not remove what asked for a higher.
    #[serde(default, rename = "manualKeep", skip_serializing_if = "Option::is_none")]
    pub manual_keep: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub file: String,
    pub slots: SlotSet,
    /// In milliseconds since 1970.
    pub taken_at: u64,
    pub from_replica: bool,
    pub valkey_version: String,
    pub rdb_version: u16,
    #[serde(flatten)]
    pub content: Content,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let damaged = |why: String| refuse(format!("{NAME} is damaged: {why}"));
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let format = serde_json::from_slice::<serde_json::Value>(text)
            .ok()
            .and_then(|value| value["format"].as_u64());
        if let Some(format) = format.filter(|&format| format > FORMAT) {
            return refuse(format!(
                "{NAME} has format {format}, and this operator reads up to {FORMAT}: upgrade it"
            ));
        }
        let manifest: Self = match serde_json::from_slice(text) {
            Ok(manifest) => manifest,
            Err(error) => return damaged(error.to_string()),
        };
        if !is_partition(manifest.shards.iter().map(|shard| &shard.slots)) {
            return damaged("its shards do not hold each slot exactly once".to_owned());
        }
        let is_plain = |name: &str| name.ends_with(".rdb") && !name.contains('/');
        match manifest.shards.iter().find(|shard| !is_plain(&shard.file)) {
            Some(shard) => damaged(format!("{:.80?} is not an RDB file in its folder", shard.file)),
            None => Ok(manifest),
        }
    }

    pub fn taken_at(&self) -> u64 {
        self.shards.iter().map(|shard| shard.taken_at).max().unwrap_or_default()
    }

    pub fn report(&self) -> Report {
        let total = |of: fn(&Content) -> u64| {
            self.shards.iter().map(|shard| of(&shard.content)).fold(0, u64::saturating_add)
        };
        Report {
            keys: total(|content| content.keys),
            bytes: total(|content| content.bytes),
            shards: self.shards.len() as u16,
            ..Report::default()
        }
    }
}

pub fn is_partition<'a>(sets: impl Iterator<Item = &'a SlotSet> + Clone) -> bool {
    sets.clone().map(SlotSet::len).sum::<usize>() == usize::from(Slot::COUNT)
        && sets.collect::<SlotSet>() == SlotSet::all()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Format 1 as it was released. It must stay readable.
    pub const FIRST_FORMAT: &str = include_str!("../fixtures/manifest-1.json");

    #[test]
    fn the_first_format_is_read_as_people_store_it() {
        let manifest = Manifest::parse(FIRST_FORMAT.as_bytes()).unwrap();
        assert_eq!(
            (manifest.report().keys, manifest.report().bytes, manifest.taken_at()),
            (30, 700, 1_798_200_000_250)
        );
        let edited = format!(
            "\u{feff}{}",
            FIRST_FORMAT.replace('\n', "\r\n").replace("\"format\"", "\"later\": 1, \"format\"")
        );
        assert_eq!(Manifest::parse(edited.as_bytes()).unwrap(), manifest);
    }

    #[test]
    fn flaws_are_named() {
        let flaws = [
            ("\"format\": 1", "\"format\": 2, \"shards\": 0", "has format 2"),
            ("8192-16383", "8193-16383", "exactly once"),
            ("8192-16383", "8191-16383", "exactly once"),
            ("shard-1.rdb", "../other/shard-1.rdb", "not an RDB file in its folder"),
            ("\"keys\"", "\"kays\"", "missing field `keys`"),
        ];
        for (old, new, words) in flaws {
            let error = Manifest::parse(FIRST_FORMAT.replace(old, new).as_bytes()).unwrap_err();
            assert!(error.is::<crate::Refusal>() && error.to_string().contains(words), "{error}");
        }
    }
}
