#![cfg(test)]

mod model;

use std::collections::{BTreeMap, BTreeSet};

use model::{Model, id};
use proptest::prelude::*;
use valkey_topology::{
    Action, Cluster, ClusterNodes, Failover, GossipMismatch, Liveness, Migration, MigrationState,
    NodeEntry, NodeId, NodeView, OldPrimary, OpenSlot, Operation, Place, Plan, Problem, Refusal,
    Role, Slot, SlotSet, Upstream, Version, Wait,
};

const VALKEY_8: Version = Version(8, 0, 1);

fn places(numbers: &[(u8, u8)]) -> BTreeMap<NodeId, Place> {
    let place =
        |(zone, host): &(u8, u8)| Place { zone: format!("z{zone}"), host: format!("h{host}") };
    (0..).map(id).zip(numbers.iter().map(place)).collect()
}

fn on(number: usize, operation: Operation) -> Action {
    Action::Run { node: id(number), operation }
}

fn edit_peers(view: &mut NodeView, edit: impl FnOnce(&mut Vec<NodeEntry>)) {
    let mut peers = view.nodes.peers().cloned().collect();
    edit(&mut peers);
    view.nodes = ClusterNodes::new(view.myself().clone(), peers);
}

fn job(state: MigrationState, outgoing: bool) -> Migration {
    let mut job = Migration::default();
    (job.name, job.slots, job.target) = ("job".into(), SlotSet::all(), Some(id(1)));
    (job.state, job.outgoing) = (state, outgoing);
    job
}

fn migrating(to: usize) -> Vec<OpenSlot> {
    vec![OpenSlot::Migrating { slot: Slot::new(7).unwrap(), to: id(to) }]
}

#[test]
fn check_names_each_fault_of_slots_and_gossip() {
    let mut model = Model::formed(3, 1);
    model.stop(id(5));
    model.servers[0].entry.slots = "1-5461".parse().unwrap();
    model.servers[0].entry.open_slots = migrating(1);
    let mut views = model.views();
    edit_peers(&mut views[0], |peers| {
        peers[0].address.bus_port = 1;
        peers[1].connected = false;
        peers[2].role = Role::Primary;
        peers.remove(3);
    });
    views[3].info.upstream = Some(Upstream::default());
    views[2].info.cluster_ok = false;
    let problems: Vec<_> = Cluster::new(&views).check().iter().map(Problem::to_string).collect();
    let expected = [
        "no node that answered owns slots 0",
        "00000000 and 00000001 both claim slots 5461",
        "00000000 has open slots 7",
        "00000005 is listed, and was not observed",
        "00000005 is marked as failed",
        "00000001 is listed at another address by 00000000",
        "00000002 is not heard by 00000000",
        "00000003 is listed with another role or other slots by 00000000",
        "00000004 is unknown to 00000000",
        "00000002 says that the cluster is down",
        "00000003 is not in sync with its primary",
        "00000000 has no replica in sync",
        "00000002 has no replica in sync",
    ];
    assert_eq!(problems, expected);
}

#[test]
fn check_finds_shards_that_one_outage_would_take() {
    let (views, places) =
        (Model::formed(3, 1).views(), places(&[(0, 0), (1, 1), (2, 2), (0, 0), (1, 3), (0, 4)]));
    let expected = [
        Problem::SharedHost { primary: id(0), host: "h0".into() },
        Problem::SharedZone { primary: id(1), zone: "z1".into() },
    ];
    assert_eq!(Cluster::new(&views).placed(&places).check(), expected);
    assert_eq!(
        Cluster::new(&Model::formed(1, 1).on_one_ip().views()).check(),
        [Problem::SharedHost { primary: id(0), host: "127.0.0.1".into() }]
    );
}

#[test]
fn create_refuses_what_it_cannot_form_or_would_overwrite() {
    let mut views = Model::blank(3).views();
    for shards in [0, 4] {
        let refusal = Refusal::ShardCount { shards, nodes: 3 };
        assert_eq!(Cluster::new(&views).create(shards), Err(refusal));
    }
    views[2].info.keys = 1;
    assert_eq!(Cluster::new(&views).create(1), Err(Refusal::InUse(id(2))));
    assert_eq!(Cluster::new(&Model::formed(3, 0).views()).create(2), Err(Refusal::InUse(id(0))));

    let mut model = Model::blank(2);
    model.servers[1].circle = 0;
    assert_eq!(Cluster::new(&model.views()[..1]).create(1), Err(Refusal::Unobserved(id(1))));
}

#[test]
fn a_meeting_with_one_port_does_not_stand_for_the_whole_ip() {
    let mut model = Model::blank(3).on_one_ip();
    model.run(&Cluster::new(&model.views()).create(3).unwrap());
    let mut views = model.views();
    let handshake = NodeEntry { id: id(9), role: Role::Handshake, ..views[1].myself().clone() };
    edit_peers(&mut views[0], |peers| peers.push(handshake));
    let meet = Operation::Meet { ip: views[2].ip, port: 7002, bus_port: 17002 };
    assert_eq!(
        Cluster::new(&views).create(3),
        Ok(Plan::Run(vec![on(0, meet.clone()), on(1, meet)]))
    );
}

#[test]
fn a_replica_joins_the_shard_that_has_no_copy_in_its_zone() {
    let (mut model, places) = (Model::formed(2, 0), places(&[(0, 0), (1, 1), (0, 2)]));
    let new = model.start();
    let add = |views: &[NodeView], node, primary| Cluster::new(views).add_replica(node, primary);
    assert_eq!(add(&model.views(), new, Some(new)), Err(Refusal::OwnReplica(new)));
    assert_eq!(add(&model.views(), id(0), Some(id(1))), Err(Refusal::InUse(id(0))));

    loop {
        match Cluster::new(&model.views()).placed(&places).add_replica(new, None).unwrap() {
            plan @ Plan::Run(_) => model.run(&plan),
            plan => break assert_eq!(plan, Plan::Done),
        }
    }
    let mut views = model.views();
    assert_eq!(views[2].follows(), Some(id(1)));
    views[2].info.upstream = Some(Upstream::default());
    assert_eq!(add(&views, new, None), Ok(Plan::Wait(Wait::Sync(new))));
}

#[test]
fn a_replica_is_not_added_to_a_primary_that_it_would_vote_out() {
    let mut model = Model::formed(3, 0);
    let new = model.start();
    model.servers[3].circle = 0;
    let add = |views: &[NodeView]| Cluster::new(views).add_replica(new, Some(id(0))).unwrap();
    let mut views = model.views();
    assert!(matches!(add(&views), Plan::Run(_)));

    let mut peers: Vec<_> = views[3].nodes.peers().cloned().collect();
    peers[0].liveness = Liveness::Failed;
    views[3].nodes = ClusterNodes::new(views[3].myself().clone(), peers);
    assert!(matches!(add(&views), Plan::Wait(_)));
}

#[test]
fn a_new_shard_is_met_and_gets_functions_and_then_slots_by_the_best_means() {
    for (version, moving) in [(Version(9, 0, 3), "MIGRATESLOTS"), (VALKEY_8, "key by key")] {
        let mut model = Model::formed(1, 0);
        model.servers[0].version = version;
        let weights = [(model.start(), 1)].into();
        let actions = model.converge(|cluster| cluster.rebalance(&weights)).unwrap();
        assert_eq!(actions.len(), 3);
        for (action, words) in actions.iter().zip(["MEET", "copy functions", moving]) {
            assert!(action.to_string().contains(words), "{action}");
        }
    }
}

#[test]
fn impossible_moves_are_refused() {
    let mut model = Model::formed(2, 1);
    model.servers[1].version = VALKEY_8;
    let views = model.views();
    let cluster = Cluster::new(&views);
    assert_eq!(cluster.drain(&[id(0), id(1)]), Err(Refusal::NoTaker));
    assert_eq!(cluster.drain(&[id(9)]), Err(Refusal::Unobserved(id(9))));
    assert_eq!(cluster.drain(&[id(0)]), Err(Refusal::OlderVersion { from: id(0), to: id(1) }));
    assert_eq!(cluster.rebalance(&[(id(2), 1)].into()), Err(Refusal::NotPrimary(id(2))));
    assert_eq!(Cluster::new(&views[1..]).drain(&[id(1)]), Err(Refusal::Unobserved(id(0))));
    assert_eq!(
        Cluster::new(&Model::blank(1).views()).rebalance(&[(id(0), 1)].into()),
        Err(Refusal::Uncovered(SlotSet::all()))
    );
}

#[test]
fn a_running_job_is_waited_for_and_a_failed_one_is_reported_until_it_is_acknowledged() {
    let mut views = Model::formed(2, 0).views();
    views[0].migrations = vec![job(MigrationState::Running, true)];
    assert_eq!(Cluster::new(&views).drain(&[id(0)]), Ok(Plan::Wait(Wait::Migration(id(0)))));

    views[0].migrations = vec![job(MigrationState::Failed("link lost".into()), true)];
    views[1].migrations = vec![job(MigrationState::Failed("OOM".into()), false)];
    assert_eq!(
        Cluster::new(&views).drain(&[id(0)]).unwrap_err().to_string(),
        "moving slots 0-16383 from 00000000 to 00000001 failed: link lost; the target says: OOM"
    );
    let again = on(0, Operation::Migrate { slots: SlotSet::share(0, 2), to: id(1) });
    assert_eq!(Cluster::new(&views).retrying(["job"]).drain(&[id(0)]), Ok(Plan::Run(vec![again])));
    assert_eq!(Cluster::new(&views).rebalance(&BTreeMap::new()), Ok(Plan::Done));
}

#[test]
fn open_slots_are_closed_before_any_other_move() {
    let mut model = Model::formed(3, 0);
    model.servers[0].entry.open_slots = migrating(1);
    let plan = Cluster::new(&model.views()).drain(&[id(2)]).unwrap();
    assert_eq!(plan.to_string(), "00000000: move slots 7 to 00000001, key by key");
}

#[test]
fn nothing_is_done_until_every_node_has_heard() {
    let mut views = Model::formed(2, 1).views();
    edit_peers(&mut views[3], |peers| peers[0].slots = SlotSet::all());
    let wait =
        Wait::Gossip { observer: id(3), node: id(0), mismatch: GossipMismatch::Disagreement };
    assert_eq!(Cluster::new(&views).rebalance(&BTreeMap::new()), Ok(Plan::Wait(wait)));
}

#[test]
fn a_live_primary_switches_over_to_a_synced_replica_in_a_free_zone() {
    let mut model = Model::formed(2, 2);
    let mut views = model.views();
    let request =
        |number| Ok(Plan::Run(vec![on(number, Operation::Failover(Failover::Coordinated))]));
    let switch_over = |cluster: Cluster<'_>| cluster.fail_over(id(0), OldPrimary::Alive);
    views[4].info.position.offset = 9;
    assert_eq!(switch_over(Cluster::new(&views)), request(4));
    let places = places(&[(0, 0), (1, 1), (2, 2), (0, 3), (1, 4), (2, 5)]);
    assert_eq!(switch_over(Cluster::new(&views).placed(&places)), request(2));
    for number in [2, 4] {
        views[number].info.upstream = Some(Upstream::default());
    }
    assert_eq!(switch_over(Cluster::new(&views)), Ok(Plan::Wait(Wait::Sync(id(4)))));
    assert_eq!(switch_over(Cluster::new(&views[..2])), Err(Refusal::NoCopy(id(0))));
    assert_eq!(switch_over(Cluster::new(&views[1..])), Err(Refusal::Unobserved(id(0))));
    assert_eq!(model.converge(switch_over).unwrap().len(), 1);
}

#[test]
fn a_takeover_needs_a_silent_primary_and_the_best_of_all_its_replicas() {
    let mut model = Model::formed(1, 2);
    let take_over = |cluster: Cluster<'_>| cluster.fail_over(id(0), OldPrimary::Dead);
    assert_eq!(model.converge(take_over), Err(Refusal::StillAnswers(id(0))));
    model.stop(id(0));
    let mut views = model.views();
    assert_eq!(take_over(Cluster::new(&views[..1])), Err(Refusal::Unobserved(id(2))));
    let request = |number| vec![on(number, Operation::Failover(Failover::Takeover))];
    views[0].info.upstream = Some(Upstream::default());
    assert_eq!(take_over(Cluster::new(&views)), Ok(Plan::Run(request(2))));
    views[1].info.upstream = Some(Upstream::default());
    assert_eq!(take_over(Cluster::new(&views)), Err(Refusal::NoCopy(id(0))));
    assert_eq!(model.converge(take_over), Ok(request(1)));
}

#[test]
fn repair_gives_up_a_shard_only_when_all_of_it_is_declared_gone() {
    let mut model = Model::formed(2, 1);
    let repair = |model: &Model, gone: &[NodeId]| Cluster::new(&model.views()).repair(gone);
    assert_eq!(repair(&model, &[]), Ok(Plan::Done));
    assert_eq!(repair(&model, &[id(1)]), Err(Refusal::StillAnswers(id(1))));
    model.stop(id(1));
    assert_eq!(
        repair(&model, &[id(1)]),
        Err(Refusal::StillFollowed { gone: id(1), replica: id(3) })
    );
    model.stop(id(3));
    assert_eq!(repair(&model, &[id(1)]), Err(Refusal::Unobserved(id(3))));

    model.servers[0].entry.open_slots = migrating(1);
    let actions = model.converge(|cluster| cluster.repair(&[id(1), id(3)])).unwrap();
    assert!(actions.contains(&on(0, Operation::Stabilize(Slot::new(7).unwrap()))));
    assert_eq!(Cluster::new(&model.views()).check(), []);
}

#[test]
fn repair_corrects_a_port_and_never_joins_two_clusters() {
    let mut views = Model::formed(2, 0).on_one_ip().views();
    edit_peers(&mut views[1], |peers| peers[0].address.bus_port = 1);
    let meet = Operation::Meet { ip: views[0].ip, port: 7000, bus_port: 17000 };
    assert_eq!(Cluster::new(&views).repair(&[]), Ok(Plan::Run(vec![on(1, meet)])));

    let mut model = Model::blank(3);
    for server in &mut model.servers[1..] {
        server.entry.slots = SlotSet::all();
    }
    assert_eq!(Cluster::new(&model.views()).repair(&[]), Err(Refusal::TwoClusters(id(1), id(2))));
}

proptest! {
    #[test]
    fn create_keeps_copies_and_primaries_as_far_apart_as_zones_allow(
        numbers in prop::collection::vec((0..4u8, 0..3u8), 1..20),
        shards in any::<prop::sample::Index>(),
    ) {
        let (places, shards) = (places(&numbers), shards.index(numbers.len()) + 1);
        let mut model = Model::blank(numbers.len()).on_one_ip();
        for _ in 0..3 {
            model.run(&Cluster::new(&model.views()).placed(&places).create(shards as u16).unwrap());
        }
        let views = model.views();
        let cluster = Cluster::new(&views).placed(&places);
        prop_assert_eq!(cluster.create(shards as u16), Ok(Plan::Done));
        prop_assert_eq!((model.sizes().len(), model.sizes().values().sum::<usize>()), (shards, 16384));

        for primary in cluster.owners() {
            let copies: Vec<_> =
                cluster.replicas_of(primary.id()).chain([primary]).map(|node| &places[&node.id()]).collect();
            prop_assert!(copies.len().abs_diff(numbers.len() / shards) <= 1);
            for copy in &copies {
                let in_zone = |place: &&Place| place.zone == copy.zone;
                let unavoidable = places.values().filter(in_zone).count().div_ceil(shards);
                prop_assert!(copies.iter().copied().filter(in_zone).count() <= unavoidable);
                let unavoidable = places.values().filter(|place| place == copy).count().div_ceil(shards);
                prop_assert!(copies.iter().filter(|place| *place == copy).count() <= unavoidable);
            }
        }
        let zones: BTreeSet<_> = places.values().map(|place| &place.zone).collect();
        let led: BTreeSet<_> = cluster.owners().map(|node| &places[&node.id()].zone).collect();
        if numbers.len().is_multiple_of(shards) {
            prop_assert_eq!(led.len(), zones.len().min(shards));
        }
    }

    #[test]
    fn a_drain_moves_only_its_own_slots_and_fills_the_smallest_shards(
        weights in prop::collection::vec(1..9u32, 2..7),
    ) {
        let mut model = Model::formed(weights.len(), 1);
        let weights = (0..).map(id).zip(weights).collect();
        model.converge(|cluster| cluster.rebalance(&weights)).unwrap();
        let before = model.sizes();
        // One move a round, as if each plan were interrupted.
        while let Plan::Run(actions) = Cluster::new(&model.views()).drain(&[id(0)]).unwrap() {
            let is_ours = matches!(actions[0], Action::Run { node, .. } if node == id(0));
            prop_assert!(is_ours);
            model.run(&Plan::Run(actions[..1].to_vec()));
        }
        let after = model.sizes();
        prop_assert!(!after.contains_key(&id(0)));
        let smallest = *after.values().min().unwrap();
        prop_assert!(after.iter().all(|(id, size)| *size == before[id] || *size <= smallest + 1));
    }
}
