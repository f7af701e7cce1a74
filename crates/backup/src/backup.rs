//! Streams each shard's snapshot into the store, and then writes the manifest.
//!
//! Shards are captured at different instants. Each must own exactly its slots of one map at its own
//! instant, with none moving, so every slot is captured whole and once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use valkey_operator_contract::job::Origin;
use valkey_operator_rdb as rdb;
use valkey_topology::SlotSet;

use crate::layout::{self, Valkey, patiently};
use crate::manifest::{self, FORMAT, Manifest, Series, Snapshot};
use crate::store::{self, Folder};
use crate::{parallel, progress};

/// Longer than a failover takes.
const TIMEOUT: Duration = Duration::from_secs(30);
/// For all uploads together, each of which holds two parts.
const BUFFERS: u64 = 30 << 20;

/// Held while the manifest is written, and for ever once the backup is given up.
static OUTCOME: Mutex<()> = Mutex::new(());

pub fn take(valkey: &Valkey, folder: &Folder, origin: &Origin, series: Series) -> Result<Manifest> {
    // An attempt may have been killed after its last write.
    if let Some(manifest) = folder.manifest()? {
        return Ok(manifest);
    }
    folder.remove_snapshots()?;
    let primaries = patiently(TIMEOUT, || valkey.primaries())?;
    let copied = progress::serve(primaries.iter().map(|view| view.info.keys).sum());
    let largest = primaries.iter().map(|view| view.info.used_memory).max();
    let part_size = store::part_size(largest.unwrap_or_default());
    let (cluster_mode, map): (_, Vec<_>) = (
        primaries.iter().any(|view| !view.info.standalone),
        primaries.iter().map(layout::slots).collect(),
    );
    drop(primaries);
    let capture = Capture { valkey, folder, part_size: part_size as usize, copied: &copied };
    let shards = parallel::each(&map, (BUFFERS / 2 / part_size).max(1) as usize, |index, slots| {
        capture
            .shard(file_name(index), slots)
            .with_context(|| format!("slots {:.40}", slots.to_string()))
    });
    let shards = shards?;
    let manifest =
        Manifest { format: FORMAT, cluster: origin.clone(), cluster_mode, series, shards };
    let _not_given_up = OUTCOME.lock();
    folder.write_manifest(&manifest).map(|()| manifest)
}

/// Removes the files of a backup that has no manifest, and keeps this process from writing one.
pub fn give_up(folder: &Folder) -> Result<()> {
    std::mem::forget(OUTCOME.lock());
    if folder.size(manifest::NAME)?.is_none() { folder.remove_snapshots() } else { Ok(()) }
}

fn file_name(index: usize) -> String {
    format!("shard-{index}.rdb")
}

struct Capture<'a> {
    valkey: &'a Valkey,
    folder: &'a Folder,
    part_size: usize,
    copied: &'a AtomicU64,
}

impl Capture<'_> {
    fn shard(&self, file: String, slots: &SlotSet) -> Result<Snapshot> {
        let primary = patiently(TIMEOUT, || self.valkey.primary_of(slots))?
            .context("they have moved since the backup began")?;
        let replica = self.valkey.replica_of(&primary)?;
        let source = replica.as_ref().unwrap_or(&primary);
        let valkey_version = source.info.version.to_string();
        let (rdb_version, content) = self.folder.upload(&file, self.part_size, |upload| {
            let mut server = self.valkey.connect(source.ip)?;
            let stream = server.snapshot().context("the server gives no snapshot")?;
            let now = self.valkey.view(primary.ip)?;
            layout::check_settled(&now)?;
            ensure!(
                now.info.run_id == primary.info.run_id && layout::slots(&now) == *slots,
                "they moved or changed primary as the snapshot began"
            );
            let count_key = || _ = self.copied.fetch_add(1, Ordering::Relaxed);
            // What is final for a file is worth another attempt from a server.
            rdb::copy(stream, upload, source.info.keys, count_key)
                .map_err(|error| anyhow!("copying the snapshot of {} failed: {error:#}", source.ip))
        })?;
        ensure!(
            self.folder.size(&file)? == Some(content.bytes),
            "the store does not have all of {file}"
        );
        tracing::info!(file, from = %source.ip, content.keys, content.bytes, "copied");
        Ok(Snapshot {
            file,
            slots: slots.clone(),
            taken_at: source.info.clock_ms,
            from_replica: replica.is_some(),
            valkey_version,
            rdb_version,
            content,
        })
    }
}
