use valkey_topology::{Liveness, NodeView};

use crate::config::Config;

/// Whether a server may call an election by itself, once it is a replica.
///
/// A primary that is back stays marked as failed for up to two node timeouts. A replica that gets a
/// copy in that time, or has sat out its stall, would vote it out while it takes writes. And Valkey counts the votes among the
/// primaries that a replica knows, so one that has yet to meet some would win with a minority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailoverEligibility {
    /// It has no copy, its primary is stalled or has just come back, or it knows no owner of some slots. Every server starts so.
    #[default]
    Ineligible,
    Eligible,
}

impl FailoverEligibility {
    #[must_use]
    pub fn after(self, config: &Config, node: &NodeView) -> Self {
        let is_fit = match node.owns_slots() {
            // One that is out of touch may be demoted, and get its copy, before it is seen again.
            true => node.info.cluster_ok,
            false => node.info.is_synced_replica(),
        };
        let is_back = node.primary().is_some_and(|primary| {
            primary.liveness == Liveness::Failed && config.has_just_heard(node, primary)
        });
        if !is_fit || !node.nodes.covers_all_slots() {
            Self::Ineligible
        } else if is_back {
            self
        } else {
            Self::Eligible
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_replica_does_not_stand_against_the_primary_that_gave_it_its_first_copy() {
        let after =
            |flags, info| FailoverEligibility::default().after(&config(), &replica(2, flags, info));
        assert_eq!(
            after("master", "master_link_down_since_seconds:-1"),
            FailoverEligibility::Ineligible
        );
        assert_eq!(after("master,fail", "master_link_status:up"), FailoverEligibility::Ineligible);
        assert_eq!(after("master", "master_link_status:up"), FailoverEligibility::Eligible);
        assert_eq!(
            after("master,fail", "master_link_down_since_seconds:1 server_time_usec:2000000"),
            FailoverEligibility::Eligible
        );
        // After a power cut the link stays up for a minute, which must not delay an election.
        let cut_off = replica(2, "master,fail", "master_link_status:up server_time_usec:2000000");
        assert_eq!(
            FailoverEligibility::Ineligible.after(&config(), &cut_off),
            FailoverEligibility::Eligible
        );
    }

    #[test]
    fn a_former_primary_does_not_stand_against_its_successor() {
        let primary = |info| view(1, line(1, "myself,master -", "5 connected 0-16383"), info);
        assert_eq!(
            FailoverEligibility::default().after(&config(), &primary("cluster_state:ok")),
            FailoverEligibility::Eligible
        );
        assert_eq!(
            FailoverEligibility::Eligible.after(&config(), &primary("cluster_state:fail")),
            FailoverEligibility::Ineligible
        );
        let demoted = replica(2, "master", "master_link_down_since_seconds:-1");
        assert_eq!(
            FailoverEligibility::Eligible.after(&config(), &demoted),
            FailoverEligibility::Ineligible
        );
    }
}
