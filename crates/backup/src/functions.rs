//! Libraries of functions belong to no slot, and shards need not have had the same ones.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use valkey_operator_wire::{Connection, Rejection};
use valkey_topology::SlotSet;

/// Gives a primary every library. Where two conflict, that of the file with most of its slots wins.
///
/// Returns the first line of each that the server refuses, which has its name.
pub fn load(
    server: &mut Connection,
    slots: &SlotSet,
    mut files: Vec<(&SlotSet, &[Vec<u8>])>,
) -> Result<Vec<String>> {
    files.sort_by_key(|(theirs, _)| Reverse(theirs.intersection(slots).len()));
    let (mut tried, mut refused) = (BTreeSet::new(), Vec::new());
    for code in
        files.into_iter().flat_map(|(_, libraries)| libraries).filter(|code| tried.insert(*code))
    {
        match server.call(&[&b"FUNCTION"[..], b"LOAD", code]) {
            Err(error) if Rejection::code(&error) == Some("ERR") => {
                refused.push(format!(
                    "{:.60}",
                    String::from_utf8_lossy(code).lines().next().unwrap_or_default()
                ));
            }
            outcome => _ = outcome?,
        }
    }
    Ok(refused)
}
