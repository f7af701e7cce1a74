//! Nothing panics, whatever it is given, and what comes back is well formed.
#![cfg(test)]

#[allow(dead_code, reason = "other tests use the rest")]
mod model;

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use model::{Model, id};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::Serialize;
use serde::de::DeserializeOwned;
use valkey_topology::planner::{self, Closing, Ports};
use valkey_topology::{
    Action, Address, Cluster, ClusterNodes, Info, Liveness, Migration, MigrationState, NodeEntry,
    NodeId, NodeView, OldPrimary, OpenSlot, Place, Plan, Role, Slot, SlotSet, Upstream, Version,
};

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug + Display>(value: &T) {
    assert_eq!(&serde_json::from_str::<T>(&serde_json::to_string(value).unwrap()).unwrap(), value);
    assert!(!value.to_string().is_empty());
}

/// Mostly what a field might hold, since random text fails at the first check.
fn words() -> impl Strategy<Value = String> {
    let edges =
        ["", "-", "-1", "0", "1", "16383", "65535", "18446744073709551615", "NaN%", "9.1.0"];
    prop_oneof![
        select(edges.to_vec()).prop_map(str::to_owned),
        "[0-9]{1,5}(-[0-9]{1,5})?( [0-9]{1,4})?",
        "\\[[0-9]{1,5}-[<>]-[0-9a-f]{39,40}\\]",
        "(keys|calls|lag)=[0-9]{1,20},state=online",
        "[0-9:.]{0,9}@[0-9]{0,6},?",
        ".{0,8}",
    ]
}

fn ids() -> impl Strategy<Value = NodeId> {
    (0..7usize).prop_map(id)
}

fn slots() -> impl Strategy<Value = SlotSet> {
    (0..4u16, 0..4u16).prop_map(|(index, count)| SlotSet::share(index, count))
}

fn entries() -> impl Strategy<Value = NodeEntry> {
    let role = prop_oneof![
        3 => Just(Role::Primary),
        2 => prop::option::of(ids()).prop_map(Role::Replica),
        1 => Just(Role::Handshake),
    ];
    let open = (select(vec![0, 9000, 16383]), ids(), any::<bool>()).prop_map(|(slot, id, out)| {
        let slot = Slot::new(slot).unwrap();
        if out {
            OpenSlot::Migrating { slot, to: id }
        } else {
            OpenSlot::Importing { slot, from: id }
        }
    });
    let liveness = select(vec![Liveness::Alive, Liveness::Suspected, Liveness::Failed]);
    let epoch = select(vec![0, 1, 2, u64::MAX]);
    (ids(), 0..8u8, role, liveness, epoch, slots(), vec(open, 0..3)).prop_map(
        |(id, host, role, liveness, epoch, slots, open_slots)| {
            let ip = (host > 0).then(|| [10, 0, 0, host].into());
            let address = Address { ip, port: 6379, bus_port: 16379, hostname: None };
            let connected = host % 4 > 0;
            NodeEntry {
                id,
                address,
                role,
                liveness,
                connected,
                answered_ms: 0,
                epoch,
                slots,
                open_slots,
            }
        },
    )
}

fn damage(view: &mut NodeView, kind: u8, entry: NodeEntry) {
    let (mut myself, mut peers) =
        (view.myself().clone(), view.nodes.peers().cloned().collect::<Vec<_>>());
    match kind {
        0 => myself = entry,
        1 => myself.role = entry.role,
        2 => myself.slots = entry.slots,
        3 => myself.open_slots = entry.open_slots,
        4 => peers.push(entry),
        5 => peers.retain(|peer| peer.id != entry.id),
        6 => peers = vec![entry],
        7 => view.info.loading = Some(0),
        8 => view.info.keys = u64::MAX,
        9 => view.info.version = Version(8, 0, 1),
        10 => view.info.upstream = Some(Upstream::default()),
        11 => view.info.cluster_ok = false,
        _ => {
            let mut job = Migration::default();
            (job.outgoing, job.target, job.slots) = (true, Some(entry.id), entry.slots);
            if entry.connected {
                job.state = MigrationState::Failed("OOM".into());
            }
            view.migrations.push(job);
        }
    }
    view.nodes = ClusterNodes::new(myself, peers);
}

/// From sound to senseless, so that the late steps of each planner are reached too.
fn views() -> impl Strategy<Value = Vec<NodeView>> {
    let faults = || (any::<Index>(), 0..14u8, entries());
    let faults = prop_oneof![vec(faults(), 0..3), vec(faults(), 0..30)];
    (0..4usize, 0..2usize, 0..3usize, 0..12usize, faults).prop_map(
        |(shards, replicas, blank, stopped, faults)| {
            let mut model = Model::formed(shards, replicas);
            for _ in 0..blank {
                model.start();
            }
            if stopped < model.servers.len() {
                model.stop(id(stopped));
            }
            let mut views = model.views();
            for (index, kind, entry) in faults {
                if !views.is_empty() {
                    damage(index.get_mut(&mut views), kind, entry);
                }
            }
            views
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn ids_sort_as_their_text_does(one in "0{30}[0-9a-f]{10}|[0-9a-f]{40}", other in "0{30}[0-9a-f]{10}") {
        prop_assert_eq!(one.parse::<NodeId>()?.cmp(&other.parse()?), one.cmp(&other));
    }

    #[test]
    fn small_parsers(text in words()) {
        if let Ok(slots) = text.parse::<SlotSet>() {
            prop_assert_eq!(slots.to_string().parse(), Ok(slots));
        }
        prop_assert!(text.parse::<Slot>().ok().is_none_or(|slot| slot.number() < Slot::COUNT));
        prop_assert!(text.parse::<NodeId>().ok().is_none_or(|id| id.as_str() == text));
        if let Ok(version) = text.parse::<Version>() {
            prop_assert_eq!(version.to_string().parse(), Ok(version));
        }
        prop_assert!(serde_json::from_str::<Slot>(&text).ok().is_none_or(|slot| slot.number() < Slot::COUNT));
    }

    #[test]
    fn node_lines(changes in vec((any::<Index>(), words()), 0..3)) {
        let text = include_str!("fixtures/migrating-marker.txt").replace('\n', " \n ");
        let mut fields: Vec<_> = text.split(' ').map(str::to_owned).collect();
        for (index, word) in changes {
            *index.get_mut(&mut fields) = word;
        }
        match fields.join(" ").parse::<ClusterNodes>() {
            Ok(nodes) => prop_assert!(nodes.all().all(|entry| nodes.get(entry.id).is_some())),
            Err(error) => prop_assert!(error.to_string().starts_with("expected ")),
        }
    }

    #[test]
    fn info(fields in vec((select(vec![
        "valkey_version", "used_memory", "mem_not_counted_for_evict", "used_memory_startup", "maxmemory",
        "loading_loaded_perc", "db0", "db1", "slave0", "master_link_down_since_seconds",
        "server_time_usec", "cmdstat_cluster|failover", "min_slaves_good_slaves",
    ]), words()), 0..12)) {
        let lines: Vec<_> = fields.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        let head = "valkey_version:9.1.0\nrun_id:r\nmaster_replid:h\nloading:1\nrole:slave";
        match format!("{head}\n{}", lines.join("\n")).parse::<Info>() {
            Ok(info) => prop_assert!(info.loading <= Some(100) && info.data_memory <= info.used_memory),
            Err(error) => prop_assert!(error.to_string().starts_with("expected a version")),
        }
    }

    #[test]
    fn migrations(values in vec(prop::option::weighted(0.9, words()), 7)) {
        let names = ["name", "operation", "state", "slot_ranges", "target_node", "message", "last_update_time"];
        let fields: BTreeMap<_, _> = names.into_iter().zip(values.iter().cloned()).collect();
        let is_complete = values[..4].iter().all(Option::is_some)
            && values[3].iter().all(|slots| slots.parse::<SlotSet>().is_ok());
        prop_assert_eq!(Migration::from_fields(|name| fields[name].clone()).is_ok(), is_complete);
    }

    #[test]
    fn single_steps(views in views(), slots in slots(), dead in ids()) {
        let nodes: Vec<_> = views.iter().collect();
        let meetings = planner::meet(&nodes, Ports { client: 1, bus: 2 }, |_, _| true);
        let sent = meetings.into_iter().chain(planner::forget(&nodes, dead));
        prop_assert!(sent.into_iter().all(|(node, _)| node.info.loading.is_none()));
        prop_assert_eq!(planner::best_copy(&views).is_some(), !views.is_empty());
        for node in &views {
            prop_assert!(!planner::absent_ids(&nodes).contains(&node.id()));
            prop_assert!(planner::bootstrap(node, 1, &slots).len() <= 2);
            prop_assert!(!planner::reclaim(node, &slots).is_empty());
            prop_assert!(planner::replicate(node, &views[0]).is_none() || node.locates(&views[0]));
        }
        for closing in planner::close_open_slots(&nodes) {
            if let Closing::Finish(rest) = closing {
                prop_assert!(rest.from != rest.to && !rest.slots.is_empty());
            }
        }
    }

    #[test]
    fn whole_clusters(
        views in views(),
        places in btree_map(ids(), ("[ab]", "[xy]").prop_map(|(zone, host)| Place { zone, host }), 0..7),
        weights in btree_map(ids(), select(vec![0, 1, 2, u32::MAX]), 0..3),
        shards in select(vec![0, 1, 2, 3, u16::MAX]),
        (node, other, several) in (ids(), prop::option::of(ids()), vec(ids(), 0..3)),
    ) {
        let cluster = Cluster::new(&views).placed(&places);
        cluster.check().iter().for_each(round_trip);
        let answers = [
            cluster.create(shards),
            cluster.add_replica(node, other),
            cluster.rebalance(&weights),
            cluster.drain(&several),
            cluster.fail_over(node, OldPrimary::Alive),
            cluster.fail_over(node, OldPrimary::Dead),
            cluster.repair(&several),
        ];
        for answer in answers {
            let Ok(plan) = answer.inspect_err(round_trip) else { continue };
            round_trip(&plan);
            prop_assert_ne!(&plan, &Plan::Run(Vec::new()));
            let ends = plan.actions().iter().flat_map(|action| match action {
                Action::Run { node, .. } => [*node; 2],
                Action::MoveKeys(keys) => [keys.from, keys.to],
                Action::CopyFunctions { from, to } => [*from, *to],
            });
            prop_assert!(ends.into_iter().all(|end| views.iter().any(|view| view.id() == end)));
        }
    }
}
