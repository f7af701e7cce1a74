//! One of the target's primaries, as the copier writes to it.

use anyhow::{Result, ensure};
use valkey_operator_contract::job::{CHECKPOINT_PREFIX, Refusal, refuse};
use valkey_operator_wire::{Connection, DOES_NOT_FIT, Rejection, words};
use valkey_topology::{SlotSet, Version};

use crate::checkpoint::Checkpoint;
use crate::{Pause, Primary, Servers};

/// Begins the name of each connection that writes.
pub const CLIENT_PREFIX: &str = "valkey-operator-copier-";
/// The first with `import-mode`. Without it keys would expire here while the source's writes to them are on their way.
const OLDEST: Version = Version(8, 1, 0);

pub struct Target {
    pub server: Connection,
    pub slots: SlotSet,
    pub version: Version,
    pub is_cluster: bool,
    /// As they were when it was opened.
    pub checkpoints: Vec<Checkpoint>,
    /// It has the source's writes up to here.
    pub offset: u64,
}

impl Target {
    /// Closes the connections of every writer that is not `is_live`, so that the checkpoints stay as they are read.
    pub fn open(
        servers: &dyn Servers,
        primary: &Primary,
        (copy, name): (&str, &str),
        is_live: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut server = servers.connect(&primary.endpoint)?;
        let info = server.info()?;
        let version = info.valkey_version().unwrap_or_default();
        if version < OLDEST {
            return refuse(format!(
                "Valkey {version} cannot take this copy: set spec.image to Valkey 8.1 or later"
            ));
        }
        // The operator turns it off when the copy ends, so a copier that has been forgotten writes nothing.
        let importing = server.call(&["CLIENT", "IMPORT-SOURCE", "ON"]);
        ensure!(importing.is_ok(), "its servers are not set up for a copy yet");
        // First, so that of two writers at least one sees the other.
        server.call(&["CLIENT", "SETNAME", name])?;
        for client in server.call(&["CLIENT", "LIST", "TYPE", "normal"])?.text().lines() {
            let field = |key| {
                client.split(' ').find_map(|it: &str| it.strip_prefix(key)).unwrap_or_default()
            };
            let theirs = field("name=");
            if theirs.starts_with(CLIENT_PREFIX) && theirs != name && !is_live(theirs) {
                server.call(&["CLIENT", "KILL", "ID", field("id=")])?;
            }
        }
        let checkpoints = Checkpoint::read_all(&mut server, copy)?;
        let (slots, is_cluster) = (primary.slots.clone(), info.is_cluster());
        Ok(Self { server, slots, version, is_cluster, checkpoints, offset: 0 })
    }

    pub fn empty(&mut self) -> Result<()> {
        self.server.call(&["FLUSHALL"])?;
        self.server.call(&["FUNCTION", "FLUSH"]).map(drop)
    }

    /// The source's own checkpoints, if it is a copy too, are left out.
    pub fn load_library(&mut self, code: &[u8]) -> Result<()> {
        let name = valkey_operator_rdb::library_name(code);
        if name.starts_with(CHECKPOINT_PREFIX) {
            return Ok(());
        }
        let loaded = self.server.call(&words!["FUNCTION", "LOAD", "REPLACE", code]);
        loaded.map(drop).map_err(|error| blame(|| format!("the library {name:.60}"), error))
    }

    /// Deletes those of the source's libraries whose names are `is_unwanted`.
    pub fn delete_libraries(&mut self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let libraries = self.server.call(&["FUNCTION", "LIST"])?;
        let names = libraries.list().iter().map(|library| library.field("library_name").text());
        for name in names.filter(|name| !name.starts_with(CHECKPOINT_PREFIX) && is_unwanted(name)) {
            match self.server.call(&["FUNCTION", "DELETE", &name]) {
                // Another shard's stream was first.
                Err(error) if Rejection::code(&error) == Some("ERR") => {}
                outcome => _ = outcome?,
            }
        }
        Ok(())
    }
}

/// Stores a checkpoint on each of the targets at once.
pub fn store<'a>(checkpoints: impl Iterator<Item = (&'a mut Target, Checkpoint)>) -> Result<()> {
    let send = |(target, checkpoint): (&'a mut Target, Checkpoint)| {
        target.server.queue(&checkpoint.command());
        target.server.send().map(|()| target)
    };
    let sent = checkpoints.map(send).collect::<Result<Vec<_>>>().map_err(unavailable)?;
    let confirm = |target: &mut Target| target.server.reply().map(drop);
    sent.into_iter().try_for_each(confirm).map_err(|error| blame(|| "a checkpoint".into(), error))
}

/// Tells an error that would repeat from one that passes.
pub fn blame(what: impl FnOnce() -> String, error: anyhow::Error) -> anyhow::Error {
    const PASSING: [&str; 12] = [
        "MOVED",
        "ASK",
        "TRYAGAIN",
        "CLUSTERDOWN",
        "REDIRECT",
        "READONLY",
        "NOREPLICAS",
        "MASTERDOWN",
        "LOADING",
        "BUSY",
        "MISCONF",
        "NOPERM",
    ];
    match Rejection::code(&error) {
        Some("OOM") => Refusal(DOES_NOT_FIT.to_owned()).into(),
        Some(code) if !PASSING.contains(&code) => {
            Refusal(format!("{} cannot be applied: {:.200}", what(), error.to_string())).into()
        }
        _ => unavailable(error),
    }
}

/// For any error that comes from a target.
pub fn unavailable(error: anyhow::Error) -> anyhow::Error {
    match error.is::<Refusal>() || error.is::<Pause>() {
        true => error,
        false => Pause::Waiting(format!("this cluster takes no writes now: {error:#}")).into(),
    }
}
