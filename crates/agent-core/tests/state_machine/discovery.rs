//! Whom the Sentinel endpoint names.

use valkey_operator_contract::{Notice, Sentinel};

use super::hand_over::{primary, successor};
use super::*;

impl Pod {
    /// The primary and the replicas, by the last number of their address.
    fn named(&mut self) -> (Option<u8>, Vec<u8>) {
        let roles = self.agent.roles(self.now());
        let number =
            |ip: std::net::IpAddr| ip.to_string().rsplit('.').next().unwrap().parse().unwrap();
        (roles.primary.map(number), roles.replicas.into_iter().map(number).collect())
    }

    fn with_sentinel(mut self) -> Self {
        self.config.node =
            NodeConfig { sentinel: Some(Sentinel::default()), ..replication_mode() }.into();
        self.handle(Event::ConfigChanged(self.config.clone()));
        self.wait(2000);
        self
    }

    fn replica_of_sibling() -> Self {
        let mut pod = Self::running(replication_mode(), false, standalone(SYNCED));
        pod.note_primary(successor());
        pod.sibling = primary(successor(), 3000, "");
        let mut pod = pod.with_sentinel();
        assert_eq!(pod.named(), (Some(2), vec![1]));
        pod
    }
}

#[test]
fn a_primary_that_is_cut_off_stops_naming_itself() {
    let mut pod = Pod::with_replica().with_sentinel();
    assert_eq!(pod.named(), (Some(1), vec![2]));
    (pod.server, pod.sibling) = (standalone("role:master cmdstat_psync:calls=1"), silence());
    pod.wait(valkey_operator_contract::timing::FENCE_DELAY.as_millis() as u64);
    assert_eq!(pod.named(), (None, vec![]));
}

#[test]
fn a_primary_is_not_named_once_it_hands_over() {
    let mut pod = Pod::with_replica().with_sentinel();
    assert!(pod.command(|boot, clock_ms| Command::SwitchOver { boot, clock_ms, candidate: 1 }));
    assert_eq!(pod.named().0, None);

    let mut pod = Pod::replica_of_sibling();
    assert!(pod.agent.hear(pod.now(), Notice::Primary { known: successor().handing_over_to(0) }));
    assert_eq!(pod.named().0, None);
}

#[test]
fn a_replica_names_no_primary_that_it_has_lost_or_that_has_no_lease() {
    let mut pod = Pod::replica_of_sibling();
    pod.server = standalone(DETACHED);
    pod.handle(Event::OperatorCalled);
    assert_eq!(pod.named().0, None);

    let mut pod = Pod::replica_of_sibling();
    pod.sibling = primary(successor(), 0, "");
    pod.wait(2000);
    assert_eq!(pod.named().0, None);
}

#[test]
fn a_dead_primary_is_not_named() {
    let mut pod = Pod::with_replica().with_sentinel();
    pod.exit(false);
    assert_eq!(pod.named().0, None);
}
