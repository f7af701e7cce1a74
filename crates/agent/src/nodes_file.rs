//! Keeps a copy of `nodes.conf`, and mends the file from it.
//!
//! A node that lost its ID would come back as a stranger, and the cluster would make it drop its keys.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use valkey_topology::ClusterNodes;

use crate::data_dir::{DataDir, replace};
use crate::nodes_folder::FILE;

const COPY: &str = "nodes.conf.copy";
const ZONE: &str = ",availability-zone=";

pub fn read(data: &DataDir) -> Option<ClusterNodes> {
    readable(data, FILE)?.parse().ok()
}

pub fn keep_copy(data: &DataDir) {
    if let Some(text) =
        readable(data, FILE).filter(|text| readable(data, COPY).as_ref() != Some(text))
    {
        let _tried_again_soon = replace(&data.path.join(COPY), text.as_bytes());
    }
}

/// Mends the file if it is unreadable or missing, or if the server `refused` it.
pub fn mend(data: &DataDir, refused: bool) -> Result<()> {
    let current = readable(data, FILE);
    if let Some(text) = current.as_ref().filter(|_| !refused) {
        if text.contains(ZONE) {
            let _a_full_volume_must_not_stop_the_start =
                replace(&path(data, FILE), without_zones(text).as_bytes());
        }
        return Ok(());
    }
    data.set_aside(&[FILE])?;
    data.nodes().forget();
    let Some(source) = current.or_else(|| readable(data, COPY)) else { return Ok(()) };
    replace(&path(data, FILE), simplified(&without_zones(&source)).as_bytes())
        .context("cannot restore nodes.conf")
}

/// Valkey 9.1 writes them, and 9.0 then refuses the file, so an upgrade could not be taken back. Gossip restores them.
fn without_zones(text: &str) -> String {
    let rest = |after: &str| after.trim_start_matches(|c| c != ',' && c != ' ').to_owned();
    let mut parts = text.split(ZONE);
    parts.next().map(str::to_owned).into_iter().chain(parts.map(rest)).collect()
}

/// For a primary that has been replaced. On hearing that a slot it was importing has left its source,
/// Valkey claims it with a new epoch. That would win the whole shard back, and erase the new primary.
pub fn close_open_slots(data: &DataDir) -> Result<()> {
    let Some(text) = readable(data, FILE).filter(|text| text.contains(" [")) else { return Ok(()) };
    replace(&path(data, FILE), without_markers(&text).as_bytes()).context("cannot write nodes.conf")
}

fn without_markers(text: &str) -> String {
    let closed = |line: &str| {
        line.split(' ').filter(|word| !word.starts_with('[')).collect::<Vec<_>>().join(" ") + "\n"
    };
    text.lines().map(closed).collect()
}

/// For a volume that was copied from another namespace. Its peers' addresses are the original's, and
/// clients would be redirected there. The operator introduces the copies to each other.
pub fn forget_addresses(data: &DataDir) -> Result<()> {
    let Some(text) = readable(data, FILE) else { return Ok(()) };
    replace(&path(data, FILE), without_addresses(&text).as_bytes())
        .context("cannot write nodes.conf")
}

fn without_addresses(text: &str) -> String {
    // Valkey never dials a node with no address again, so this is one where nothing listens.
    const NOWHERE: &str = "127.0.0.1:1@1";
    let each = |line: &str| match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [id, address, rest] if id != "vars" && !rest.starts_with("myself") => {
            let shard = address.split(',').find(|field| field.starts_with("shard-id="));
            let shard = shard.map(|shard| format!(",,{shard}")).unwrap_or_default();
            format!("{id} {NOWHERE}{shard} {rest}\n")
        }
        _ => format!("{line}\n"),
    };
    text.lines().map(each).collect()
}

/// Makes the server start with a new ID.
pub fn discard(data: &DataDir) -> Result<()> {
    data.nodes().forget();
    data.set_aside(&[FILE, COPY])
}

fn path(data: &DataDir, name: &str) -> PathBuf {
    if name == FILE { data.nodes().file() } else { data.path.join(name) }
}

fn readable(data: &DataDir, name: &str) -> Option<String> {
    let text = fs::read_to_string(path(data, name)).ok()?;
    // Valkey writes the epochs last, so a file without them was cut short.
    (text.parse::<ClusterNodes>().is_ok() && text.contains("\nvars ")).then_some(text)
}

/// Drops shard IDs, which Valkey 8.0 can write in a state that it then refuses, and which gossip
/// restores. If there are none left to drop, keeps only the node's own line.
fn simplified(text: &str) -> String {
    let without_shard_id = |line: &str| match line.split_once(",shard-id=") {
        Some((before, after)) => {
            format!("{before}{}\n", after.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
        }
        None => format!("{line}\n"),
    };
    let is_kept = |line: &&str| {
        text.contains(",shard-id=") || line.contains("myself") || line.starts_with("vars ")
    };
    text.lines().filter(is_kept).map(without_shard_id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_its_peers_and_not_their_addresses() {
        let file = |peer: &str| {
            format!(
                "a 10.0.0.1:6380@16379 myself,master - 0 0 1 connected 0-9\nb {peer} master - 0 0 2 connected 10-19\nvars currentEpoch 2 lastVoteEpoch 0\n"
            )
        };
        let original = file("10.0.0.2:6380@16379,db-1-0.shop,tcp-port=6379,shard-id=c");
        assert_eq!(without_addresses(&original), file("127.0.0.1:1@1,,shard-id=c"));
    }

    #[test]
    fn an_earlier_version_gets_a_file_without_zones() {
        let file = |one: &str, two: &str| {
            format!(
                "a 10.0.0.1:6379@16379,db{one},tls-port=6380 myself\nb 10.0.0.2:6379@16379,{two} master\n"
            )
        };
        let zoned = file(",availability-zone=eu-1a", ",availability-zone=eu-1b");
        assert_eq!(without_zones(&zoned), file("", ""));
    }

    #[test]
    fn a_replaced_primary_forgets_what_it_was_importing() {
        let (me, source) = ("a".repeat(40), "b".repeat(40));
        let file = |markers: &str| {
            format!(
                "{me} 10.0.0.1:6379@16379 myself,master - 0 0 12 connected 0-9{markers}\nvars currentEpoch 12 lastVoteEpoch 0\n"
            )
        };
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), file(&format!(" [10-<-{source}] [9->-{source}]")))
            .unwrap();
        close_open_slots(&DataDir::open(folder.path(), folder.path()).unwrap()).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join(FILE)).unwrap(), file(""));
    }
}
