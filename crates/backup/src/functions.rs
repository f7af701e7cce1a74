//! Libraries of functions belong to no slot, and shards need not have had the same ones.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use valkey_topology::SlotSet;

use crate::wire::{Rejection, Wire};

/// Gives a primary every library. Where two conflict, that of the file with most of its slots wins.
///
/// Returns the first line of each that the server refuses, which has its name.
pub fn load(
    wire: &mut Wire,
    slots: &SlotSet,
    mut files: Vec<(&SlotSet, &[Vec<u8>])>,
) -> Result<Vec<String>> {
    files.sort_by_key(|(theirs, _)| Reverse(theirs.intersection(slots).len()));
    let (mut tried, mut refused) = (BTreeSet::new(), Vec::new());
    for code in
        files.into_iter().flat_map(|(_, libraries)| libraries).filter(|code| tried.insert(*code))
    {
        match wire.call(&[&b"FUNCTION"[..], b"LOAD", code]) {
            Err(error)
                if error.downcast_ref().is_some_and(|Rejection(why)| why.starts_with("ERR")) =>
            {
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
