#![cfg(test)]

use std::net::IpAddr;
use std::time::Duration;

use valkey_topology::guard::{
    Candidacy, DataState, Hold, NotReady, Peer, Probation, PromotionKind, PromotionTracker, Start,
    StartFacts, candidate, decide_start, readiness, replica_buffer,
};
use valkey_topology::{ClusterNodes, Failover, NodeView, Position};

fn id(number: u8) -> String {
    number.to_string().repeat(40)
}

fn ip(number: u8) -> IpAddr {
    IpAddr::from([10, 0, 0, number])
}

/// `role` is the flags and the primary's ID, and `claim` the epoch, link and slots.
fn line(number: u8, role: &str, claim: &str) -> String {
    format!("{} {}:6379@16379 {role} 0 0 {claim}\n", id(number), ip(number))
}

fn view(number: u8, nodes: String, info: &str) -> NodeView {
    let info = format!(
        "valkey_version:9.1.0\nrun_id:r\nmaster_replid:history\n{}",
        info.replace(' ', "\n")
    );
    NodeView::new(ip(number), info.parse().unwrap(), nodes.parse().unwrap())
}

fn replica(number: u8, primary_flags: &str, info: &str) -> NodeView {
    let nodes = line(number, &format!("myself,slave {}", id(1)), "5 connected")
        + &line(1, &format!("{primary_flags} -"), "5 connected 0-99");
    view(number, nodes, &format!("role:slave {info}"))
}

fn synced(number: u8, offset: u64) -> Peer {
    Peer::Answered(
        replica(number, "master", &format!("master_repl_offset:{offset} db0:keys=9")).into(),
    )
}

fn restarted(keys: u64) -> Peer {
    Peer::Answered(
        replica(2, "master", &format!("master_link_down_since_seconds:-1 db0:keys={keys}")).into(),
    )
}

fn primary(epoch: u64) -> Peer {
    Peer::Answered(
        view(2, line(2, "myself,master -", &format!("{epoch} connected 0-99")), "db0:keys=9")
            .into(),
    )
}

fn aof_at(offset: u64) -> DataState {
    DataState::CrashedAof(Some(Position { replication_id: "history".into(), offset }))
}

/// For node 1, which was primary in epoch 5.
fn decide(disk: DataState, peers: &[Peer], change: impl Fn(&mut StartFacts)) -> Start {
    let known: ClusterNodes = line(1, "myself,master -", "5 connected 0-99").parse().unwrap();
    let mut facts = StartFacts {
        myself: Some(known.myself()),
        disk,
        persistent: false,
        peers,
        vote_failed: false,
        released: false,
    };
    change(&mut facts);
    decide_start(&facts)
}

#[test]
fn the_start_table() {
    let promote = |number, how| Start::Promote { replica: ip(number), how };
    let rows = [
        (DataState::NoData, vec![], Start::Empty),
        (aof_at(9), vec![primary(6)], Start::Rejoin { primary: ip(2) }),
        (
            DataState::NoData,
            vec![synced(2, 7), synced(3, 8), Peer::Refused],
            promote(3, Failover::Takeover),
        ),
        (DataState::NoData, vec![synced(2, 7), Peer::Unknown], promote(2, Failover::Force)),
        (aof_at(7), vec![synced(2, 7)], promote(2, Failover::Takeover)),
        (DataState::Damaged, vec![synced(2, 1)], promote(2, Failover::Takeover)),
        (aof_at(8), vec![synced(2, 7)], Start::AsPrimary),
        (aof_at(8), vec![Peer::Unknown], Start::AsPrimary),
        (DataState::CleanShutdown, vec![synced(2, 7)], Start::AsPrimary),
        (DataState::NoData, vec![primary(4)], Start::Anew),
        (DataState::NoData, vec![Peer::Refused, restarted(0)], Start::Empty),
        (DataState::NoData, vec![restarted(3)], Start::Hold(Hold::PeerHasData)),
        (DataState::NoData, vec![Peer::Unknown], Start::Hold(Hold::PeerUnknown)),
        (DataState::Damaged, vec![], Start::Hold(Hold::OnlyCopyDamaged)),
    ];
    for (row, (disk, peers, wanted)) in rows.into_iter().enumerate() {
        assert_eq!(decide(disk, &peers, |_| ()), wanted, "row {row}");
    }
}

#[test]
fn what_changes_a_row() {
    assert_eq!(
        decide(DataState::NoData, &[synced(2, 7)], |facts| facts.myself = None),
        Start::Plain
    );
    assert_eq!(
        decide(aof_at(7), &[synced(2, 7), Peer::Unknown], |facts| facts.vote_failed = true),
        Start::AsPrimary
    );
    assert_eq!(
        decide(DataState::NoData, &[Peer::Refused], |facts| facts.persistent = true),
        Start::Hold(Hold::PeerUnknown)
    );
    assert_eq!(
        decide(DataState::NoData, &[Peer::Unknown], |facts| facts.released = true),
        Start::Empty
    );
    assert_eq!(
        decide(DataState::NoData, &[restarted(3)], |facts| facts.released = true),
        Start::Hold(Hold::PeerHasData)
    );
}

#[test]
fn a_replica_stays_ready_when_its_primary_dies_but_not_when_only_its_link_does() {
    let (unlinked, minute) =
        ("master_link_status:down master_link_down_since_seconds:60", Duration::from_secs(60));
    assert_eq!(readiness(&replica(2, "master,fail", unlinked), true, minute), Ok(()));
    assert_eq!(readiness(&replica(2, "master", unlinked), true, minute), Err(NotReady::CutOff));
    assert_eq!(
        readiness(&replica(2, "master", "master_sync_in_progress:1"), true, minute),
        Err(NotReady::Syncing)
    );
}

#[test]
fn a_replica_that_knows_of_no_slots_is_not_promoted() {
    let me: ClusterNodes = line(1, "myself,master -", "5 connected 0-99").parse().unwrap();
    let nodes = line(2, &format!("myself,slave {}", id(1)), "4 connected")
        + &line(1, "master -", "4 connected");
    let facts = StartFacts {
        myself: Some(me.myself()),
        disk: DataState::NoData,
        persistent: false,
        peers: &[Peer::Answered(view(2, nodes, "role:slave db0:keys=9").into())],
        vote_failed: false,
        released: false,
    };
    assert_eq!(decide_start(&facts), Start::Hold(Hold::PeerHasData));
}

#[test]
fn a_stopping_primary_prefers_a_replica_whose_data_is_on_disk() {
    let me = view(1, line(1, "myself,master -", "5 connected 0-99"), "");
    let peer = |number, disk: &str| {
        let info = format!("master_link_status:up master_repl_offset:{} {disk}", 9 - number);
        Peer::Answered(replica(number, "master", &format!("aof_enabled:1 {info}")).into())
    };
    let peers =
        [peer(2, "aof_last_write_status:err"), peer(3, "aof_rewrite_scheduled:1"), peer(4, "")];
    let chosen = [1, 2, 3].map(|count| candidate(&me, &peers[..count]).map(|view| view.ip));
    assert_eq!(chosen, [2, 3, 4].map(|number| Some(ip(number))));
}

#[test]
fn probation_ends_with_an_answer_from_the_majority() {
    let me = line(1, "myself,master -", "1 connected 0-5460");
    let others = line(2, "master -", "2 connected 5461-10921")
        + &line(3, "master -", "3 connected 10922-16383");
    let alone = Probation::at(&Start::AsPrimary).after(&view(
        1,
        me.clone() + &others,
        "server_time_usec:5000",
    ));
    assert_eq!(alone, Probation::Restarted(Some(5)));
    assert_eq!(
        alone.after(&view(1, me.clone() + &others.replacen("- 0 0", "- 0 6", 1), "")),
        Probation::Over
    );
    assert_eq!(Probation::Over.after(&view(1, me, "")), Probation::Uninformed);
}

#[test]
fn a_replica_does_not_stand_against_the_primary_that_gave_it_its_first_copy() {
    let after = |flags, info| Candidacy::default().after(&replica(2, flags, info));
    assert_eq!(after("master", "master_link_down_since_seconds:-1"), Candidacy::Barred);
    assert_eq!(after("master,fail", "master_link_status:up"), Candidacy::Barred);
    assert_eq!(after("master", "master_link_status:up"), Candidacy::Open);
    assert_eq!(after("master,fail", "master_link_down_since_seconds:1"), Candidacy::Open);
    // After a power cut the link stays up for a minute, which must not delay an election.
    let cut_off = replica(2, "master,fail", "master_link_status:up");
    assert_eq!(Candidacy::Open.after(&cut_off), Candidacy::Open);
}

#[test]
fn a_former_primary_does_not_stand_against_its_successor() {
    let primary = |info| view(1, line(1, "myself,master -", "5 connected 0-99"), info);
    assert_eq!(Candidacy::default().after(&primary("cluster_state:ok")), Candidacy::Open);
    assert_eq!(Candidacy::Open.after(&primary("cluster_state:fail")), Candidacy::Barred);
    let demoted = replica(2, "master", "master_link_down_since_seconds:-1");
    assert_eq!(Candidacy::Open.after(&demoted), Candidacy::Barred);
}

#[test]
fn the_replica_buffer_follows_data_and_memory() {
    const GIB: u64 = 1 << 30;
    assert_eq!(replica_buffer(0, 64 * GIB), GIB);
    assert_eq!(replica_buffer(8 * GIB, 64 * GIB), 16 * GIB);
    assert_eq!(replica_buffer(6 * GIB, 10 * GIB), 2 * GIB);
}

#[test]
fn a_replica_that_was_cut_off_with_its_primary_passes_the_doubt_on() {
    let follows = format!("slave {}", id(1));
    let others =
        line(4, "master -", "4 connected 100-199") + &line(5, "master -", "5 connected 200-16383");
    let as_replica = |mate: &str, state: &str| {
        let nodes = line(1, "master -", "1 connected 0-99")
            + &line(2, &format!("myself,{follows}"), "1 connected")
            + &line(3, &format!("{mate}{follows}"), "1 connected");
        view(2, nodes + &others, &format!("role:slave master_link_status:up cluster_state:{state}"))
    };
    let mut promoted = view(
        2,
        line(2, "myself,master -", "6 connected 0-99")
            + &line(3, &follows, "1 connected")
            + &others,
        "cluster_state:ok",
    );
    (promoted.info.failover_requests, promoted.info.coordinated_failovers) = (1, 1);
    for (mate_afterwards, promotion) in
        [("", PromotionKind::Switchover), ("fail?,", PromotionKind::Partitioned)]
    {
        let mut watch = PromotionTracker::new(PromotionKind::Bootstrap);
        for (mate, state) in [("", "ok"), ("", "ok"), ("fail?,", "fail"), (mate_afterwards, "ok")] {
            assert_eq!(watch.observe(&as_replica(mate, state)), None);
        }
        assert_eq!(watch.observe(&promoted), Some(promotion));
    }
}
