//! Checks every file, and then sends each key to whichever primary has its slot.
//!
//! No client can sign in, so an attempt begins by emptying the servers.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use valkey_operator_contract::job::{Report, Target, refuse};
use valkey_operator_wire::{Connection, DOES_NOT_FIT, Existing, Load, Tally};
use valkey_topology::{NodeView, Slot};

use crate::files::{self, FILES_AT_ONCE, File};
use crate::layout::{self, Valkey, patiently};
use crate::progress::Phases;
use crate::store::Folder;
use crate::{functions, parallel};

/// They must fit a termination message.
const MOST_SKIPPED_NAMED: usize = 8;

pub fn run(valkey: &Valkey, folder: &Folder, names: &[String], target: Target) -> Result<Report> {
    let phases = Phases::serve();
    let files = files::inspect(folder, names, target.largest_value, &phases)?;
    tracing::info!("the files are sound");
    phases.begin("waits for the cluster to form", None);
    // The resource's status says what keeps the cluster from forming.
    let primaries = patiently(Duration::MAX, || formed(valkey, target))?;
    tracing::info!("the cluster has formed");
    parallel::each(&primaries, FILES_AT_ONCE, |_, primary| {
        let (mut server, slots) = (valkey.connect(primary.ip)?, layout::slots(primary));
        files.iter().try_for_each(|file| file.needs.check(&mut server, &slots))
    })?;
    let (evictions, conflicts): (Vec<_>, Vec<_>) =
        parallel::each(&primaries, FILES_AT_ONCE, |_, primary| {
            prepare(valkey, primary, &files, target)
        })?
        .into_iter()
        .unzip();
    let modules = files
        .iter()
        .flat_map(|file| &file.modules)
        .map(|name| format!("the data that module {name} keeps outside any key"));
    let skipped = BTreeSet::from_iter(conflicts.concat().iter().map(|library| format!("library {library:?} on each shard, because it conflicts with another or does not load")).chain(modules));
    phases.begin("is loading the files", Some(files.iter().map(|file| file.content.keys).sum()));
    let tallies = parallel::each(&files, FILES_AT_ONCE, |_, file| {
        load(valkey, folder, file, &primaries, target, &phases)
    })?;
    let loaded = parallel::each(&primaries, FILES_AT_ONCE, |index, primary| {
        verify(
            valkey,
            primary,
            tallies.iter().map(|of_file| of_file[index]).sum(),
            evictions[index],
        )
    })?;
    Ok(Report {
        keys: loaded.iter().map(|view| view.info.keys).sum(),
        bytes: files.iter().map(|file| file.content.bytes).sum(),
        shards: target.shards,
        histories: loaded
            .iter()
            .map(|view| format!("{:.10}", view.info.position.replication_id))
            .collect(),
        skipped: skipped.into_iter().take(MOST_SKIPPED_NAMED).collect(),
        ..Report::default()
    })
}

fn formed(valkey: &Valkey, target: Target) -> Result<Vec<NodeView>> {
    let primaries = valkey.primaries()?;
    ensure!(
        primaries.len() == usize::from(target.shards),
        "{} of {} shards have slots",
        primaries.len(),
        target.shards
    );
    let is_whole = |view: &NodeView| {
        view.owns_slots()
            && view.info.prompt_replicas >= usize::from(target.replicas)
            && view.info.good_replicas != Some(0)
    };
    ensure!(primaries.iter().all(is_whole), "a shard lacks replicas, or takes no writes yet");
    Ok(primaries)
}

/// Returns the server's count of evictions, and the libraries that it refuses.
fn prepare(
    valkey: &Valkey,
    primary: &NodeView,
    files: &[File],
    target: Target,
) -> Result<(u64, Vec<String>)> {
    let mut server = valkey.connect(primary.ip)?;
    server.call(&["FLUSHALL"])?;
    server.call(&["FUNCTION", "FLUSH"])?;
    let libraries = files.iter().map(|file| (&file.slots, file.libraries.as_slice()));
    let refused = functions::load(&mut server, &layout::slots(primary), libraries.collect())?;
    wait_for_replicas(&mut server, target.replicas)?;
    Ok((evictions(&mut server)?, refused))
}

fn evictions(server: &mut Connection) -> Result<u64> {
    server.info()?.field("evicted_keys").context("the server does not count evictions")
}

/// Returns once that many have everything that this connection has written.
fn wait_for_replicas(server: &mut Connection, replicas: u8) -> Result<()> {
    let confirmed = server.call(&["WAIT", &replicas.to_string(), "100000"])?.number().unwrap_or(0);
    ensure!(
        confirmed >= replicas.into(),
        "only {confirmed} of {replicas} replicas have confirmed the keys"
    );
    Ok(())
}

/// Returns what each primary got.
fn load(
    valkey: &Valkey,
    folder: &Folder,
    file: &File,
    primaries: &[NodeView],
    target: Target,
    phases: &Phases,
) -> Result<Vec<Tally>> {
    let (mut owners, mut servers) = (vec![None; Slot::COUNT.into()], Vec::new());
    for (index, primary) in primaries.iter().enumerate() {
        let slots = layout::slots(primary).intersection(&file.slots);
        slots.iter().for_each(|slot| owners[usize::from(slot.number())] = Some(index));
        servers.push((!slots.is_empty()).then(|| valkey.connect(primary.ip)).transpose()?);
    }
    let is_cluster = primaries.iter().any(|primary| !primary.info.standalone);
    let mut loads: Vec<_> = (servers.iter_mut())
        .map(|server| server.as_mut().map(|server| Load::new(server, is_cluster, Existing::Refuse)))
        .collect();
    file.read_keys(folder, |key| {
        phases.count_key();
        let slot = Slot::of_key(&key.name);
        let load = owners[usize::from(slot.number())].and_then(|owner| loads[owner].as_mut());
        load.map_or(Ok(()), |load| load.add(key, slot))
    })?;
    let finish = |load: &mut Load| {
        wait_for_replicas(load.drain()?, target.replicas).map(|()| load.take_tally())
    };
    loads
        .iter_mut()
        .map(|load| load.as_mut().map_or_else(|| Ok(Tally::default()), finish))
        .collect()
}

fn verify(
    valkey: &Valkey,
    primary: &NodeView,
    sent: Tally,
    evictions_before: u64,
) -> Result<NodeView> {
    let now = valkey.view(primary.ip)?;
    ensure!(
        now.info.run_id == primary.info.run_id && now.owns_slots(),
        "the primary at {} was replaced meanwhile",
        primary.ip
    );
    if evictions(&mut valkey.connect(primary.ip)?)? != evictions_before {
        return refuse(DOES_NOT_FIT);
    }
    ensure!(
        (sent.lasting..=sent.keys).contains(&now.info.keys),
        "the primary at {} has {} keys of {}",
        primary.ip,
        now.info.keys,
        sent.keys
    );
    Ok(now)
}
