//! Work that takes two nodes.

use std::time::{Duration, Instant};

use fred::types::Value;
use futures::future::try_join_all;
use valkey_topology::{NodeId, Slot, SlotSet};

use crate::{Error, Node};

/// Slots that are open at once. Commands on several keys of an open slot may have to be tried again.
const SLOTS_AT_ONCE: usize = 32;
/// Keys of one slot in one `MIGRATE`, for which the source serves nobody else.
const KEYS_AT_ONCE: u32 = 100;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// After this long no more is begun. A slot may then be left open, for the next call to finish.
    pub budget: Duration,
    /// How long the source waits for a silent target. It answers nobody meanwhile, so keep this
    /// under `cluster-node-timeout`.
    pub stall: Duration,
}

/// Moves slots key by key, as Valkey 8 requires, and returns those that it has finished.
///
/// Any interruption is safe: call it again with the same slots. The source reaches the target at the
/// address and with the login that `target` was connected with.
pub async fn move_keys(
    source: &Node,
    target: &Node,
    slots: &SlotSet,
    limits: Limits,
) -> Result<SlotSet, Error> {
    let deadline = Instant::now() + limits.budget;
    let (from, to) = tokio::try_join!(source.observe(), target.observe())?;
    let mut done = SlotSet::default();
    let mut pending = slots.iter().peekable();
    // Until the target owns a slot its peers do not count it as a shard, so that goes quickly.
    let mut width = if to.myself().slots.is_empty() { 1 } else { SLOTS_AT_ONCE };
    while pending.peek().is_some() {
        let batch: SlotSet = pending.by_ref().take(width).collect();
        let unclaimed = batch.difference(&to.myself().slots);
        // The target first, or clients would be sent where they are refused.
        set_slots(target, &unclaimed, "IMPORTING", from.id()).await?;
        set_slots(source, &unclaimed, "MIGRATING", to.id()).await?;
        let mut filled: Vec<_> = batch.iter().collect();
        while !filled.is_empty() {
            let sent =
                try_join_all(filled.iter().map(|&slot| send_some(source, target, slot, limits)))
                    .await?;
            filled = filled
                .into_iter()
                .zip(sent)
                .filter_map(|(slot, more)| more.then_some(slot))
                .collect();
            if Instant::now() >= deadline {
                break;
            }
        }
        let emptied = batch.difference(&filled.into_iter().collect());
        // The target first again, or for a moment nobody would claim them.
        set_slots(target, &emptied, "NODE", to.id()).await?;
        set_slots(source, &emptied, "NODE", to.id()).await?;
        (done, width) = (done.union(&emptied), SLOTS_AT_ONCE);
        if Instant::now() >= deadline {
            break;
        }
    }
    Ok(done)
}

/// Gives a new shard the functions that the others have. They belong to no slot, so no move brings them.
pub async fn copy_functions(source: &Node, target: &Node) -> Result<(), Error> {
    let functions = source.exchange("FUNCTION", vec!["DUMP".into()], source.time_limit).await?;
    target
        .exchange(
            "FUNCTION",
            vec!["RESTORE".into(), functions, "REPLACE".into()],
            target.time_limit,
        )
        .await
        .map(drop)
}

/// Deletes the libraries of functions whose names begin with `prefix`.
pub async fn delete_libraries(node: &Node, prefix: &str) -> Result<(), Error> {
    let arguments = vec!["LIST".into(), "LIBRARYNAME".into(), format!("{prefix}*").into()];
    for library in node.exchange("FUNCTION", arguments, node.time_limit).await?.into_array() {
        let name =
            library.into_array().get(1).and_then(|name| name.as_string()).unwrap_or_default();
        node.call("FUNCTION", ["DELETE".to_owned(), name]).await?;
    }
    Ok(())
}

async fn set_slots(node: &Node, slots: &SlotSet, state: &str, id: NodeId) -> Result<(), Error> {
    let set = |slot: Slot| {
        node.call("CLUSTER", ["SETSLOT", &slot.to_string(), state, id.as_str()].map(str::to_owned))
    };
    try_join_all(slots.iter().map(set)).await.map(drop)
}

/// Says whether the slot may have more. An open slot gets no new keys at the source.
async fn send_some(
    source: &Node,
    target: &Node,
    slot: Slot,
    limits: Limits,
) -> Result<bool, Error> {
    let time_limit = source.time_limit + 2 * limits.stall;
    let asked = vec!["GETKEYSINSLOT".into(), slot.number().into(), KEYS_AT_ONCE.into()];
    let keys = source.exchange("CLUSTER", asked, time_limit).await?.into_array();
    if keys.is_empty() {
        return Ok(false);
    }
    let may_have_more = keys.len() >= KEYS_AT_ONCE as usize;
    let (ip, port) = (target.address.ip().to_string(), target.address.port().to_string());
    let stall = limits.stall.as_millis().to_string();
    // A key at both ends is from an attempt that timed out, and clients have used the source's since.
    let head = [ip.as_str(), &port, "", "0", &stall, "REPLACE"];
    let login = target.login.iter().flat_map(|(user, password)| ["AUTH2", user, password]);
    let arguments = head.into_iter().chain(login).chain(["KEYS"]).map(Value::from).chain(keys);
    source.exchange("MIGRATE", arguments.collect(), time_limit).await?;
    Ok(may_have_more)
}
