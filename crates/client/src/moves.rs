//! Work that takes two nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fred::types::Value;
use futures::future::{join_all, try_join_all};
use tokio::sync::Mutex;
use valkey_topology::{Info, NodeId, Slot, SlotSet};

use crate::{Error, Node};

/// Slots that are open at once. Commands on several keys of an open slot may have to be tried again.
const SLOTS_AT_ONCE: usize = 32;
/// Keys of one slot in one `MIGRATE`, for which the source serves nobody else.
const KEYS_AT_ONCE: u32 = 100;
/// `CLUSTER SETSLOT` blocks its connection until the replicas have it, and every node then saves its
/// configuration. Those that arrive together share the wait and the save, which halves a move's time.
const EXTRA_CONNECTIONS: usize = 7;
/// A server with less room than this under `maxclients` gets none of those.
const SPARE_CLIENTS: u64 = 100;
const KEPT_FOR: Duration = Duration::from_secs(5);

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
    let (sources, targets) = tokio::join!(
        Connections::open(source, &from.info, slots),
        Connections::open(target, &to.info, slots)
    );
    let mut done = SlotSet::default();
    let mut pending = slots.iter().peekable();
    // Until the target owns a slot its peers do not count it as a shard, so that goes quickly.
    let mut width = if to.myself().slots.is_empty() { 1 } else { SLOTS_AT_ONCE };
    while pending.peek().is_some() {
        let batch: SlotSet = pending.by_ref().take(width).collect();
        let unclaimed = batch.difference(&to.myself().slots);
        // The target first, or clients would be sent where they are refused.
        targets.set_slots(&unclaimed, "IMPORTING", from.id()).await?;
        sources.set_slots(&unclaimed, "MIGRATING", to.id()).await?;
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
        targets.set_slots(&emptied, "NODE", to.id()).await?;
        sources.set_slots(&emptied, "NODE", to.id()).await?;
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

/// Kept between moves, because their handshakes cost a fifth of one.
#[derive(Default)]
pub(crate) struct ExtraConnections(Mutex<Option<(Arc<[Node]>, Instant)>>);

impl ExtraConnections {
    pub(crate) fn close_if_idle(&self) {
        if let Ok(mut kept) = self.0.try_lock() {
            kept.take_if(|(_, used)| used.elapsed() > KEPT_FOR);
        }
    }
}

/// All to the same run of one server.
struct Connections<'a> {
    first: &'a Node,
    extra: Arc<[Node]>,
}

impl<'a> Connections<'a> {
    /// Any that cannot be opened is done without.
    async fn open(first: &'a Node, info: &Info, slots: &SlotSet) -> Self {
        let has_room = info.clients.connections + SPARE_CLIENTS <= info.clients.limit;
        let open = async |_| {
            let node = Node::connect(first.address, &first.access, first.time_limit).await.ok()?;
            node.call("INFO", ["server"]).await.ok()?.contains(&info.run_id).then_some(node)
        };
        let mut kept = first.extra.0.lock().await;
        let extra = match kept.take() {
            Some((extra, _)) => extra,
            None if has_room && slots.len() > SLOTS_AT_ONCE => {
                join_all((0..EXTRA_CONNECTIONS).map(&open)).await.into_iter().flatten().collect()
            }
            None => return Self { first, extra: Arc::default() },
        };
        *kept = Some((extra.clone(), Instant::now()));
        Self { first, extra }
    }

    async fn set_slots(&self, slots: &SlotSet, state: &str, id: NodeId) -> Result<(), Error> {
        let connections: Vec<_> = [self.first].into_iter().chain(&*self.extra).collect();
        let set = |(index, slot): (usize, Slot)| {
            let arguments = ["SETSLOT", &slot.to_string(), state, id.as_str()].map(str::to_owned);
            connections[index % connections.len()].call("CLUSTER", arguments)
        };
        let outcome = try_join_all(slots.iter().enumerate().map(set)).await;
        if outcome.is_err() {
            self.first.extra.0.lock().await.take();
        }
        outcome.map(drop)
    }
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
    let login = target.access.login.iter().flat_map(|(user, password)| ["AUTH2", user, password]);
    let arguments = head.into_iter().chain(login).chain(["KEYS"]).map(Value::from).chain(keys);
    source.exchange("MIGRATE", arguments.collect(), time_limit).await?;
    Ok(may_have_more)
}
