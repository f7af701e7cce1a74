//! The one choice of a replica for a switchover.

use std::cmp::Reverse;
use std::fmt;

use crate::NodeView;

/// Whether a replica's disk would keep its data, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiskState {
    Failing,
    /// After a full sync, the append-only file holds the data only once it has been rewritten.
    Rewriting,
    /// That of a server that keeps no files, too.
    Current,
}

/// Why no replica can take over, from the furthest off to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoCandidate {
    NotInSync,
    DiskFailing,
    /// One that joined beyond a partition would count only the votes on its side.
    UnknownPrimaries,
    Rewriting,
}

impl DiskState {
    pub fn of(replica: &NodeView) -> Self {
        match replica.info.persistence {
            files if !files.is_working() => Self::Failing,
            files if files.rewriting => Self::Rewriting,
            _ => Self::Current,
        }
    }
}

/// The replica in sync with the best disk, if that is no worse than `least`. Among equals the first wins.
pub fn choose_candidate<'a, T>(
    primary: &NodeView,
    replicas: impl IntoIterator<Item = (T, &'a NodeView, DiskState)>,
    least: DiskState,
) -> Result<T, NoCandidate> {
    let mut nearest = NoCandidate::NotInSync;
    let fit = replicas.into_iter().filter(|(_, view, disk)| {
        let is_in_sync = view.follows() == Some(primary.id()) && view.info.is_linked_replica();
        let flaw = match *disk {
            _ if !is_in_sync => NoCandidate::NotInSync,
            DiskState::Failing if *disk < least => NoCandidate::DiskFailing,
            _ if !view.knows_voters_of(primary) => NoCandidate::UnknownPrimaries,
            DiskState::Rewriting if *disk < least => NoCandidate::Rewriting,
            _ => return true,
        };
        nearest = nearest.max(flaw);
        false
    });
    let best = fit.min_by_key(|(.., disk)| Reverse(*disk));
    best.map(|(replica, ..)| replica).ok_or(nearest)
}

impl fmt::Display for NoCandidate {
    /// What a switchover waits for.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotInSync => "a replica is in sync",
            Self::DiskFailing | Self::Rewriting => "a replica has its data on disk",
            Self::UnknownPrimaries => "a replica has met every primary",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(own_line: &str, info: &str) -> NodeView {
        let (one, two) = ("1".repeat(40), "2".repeat(40));
        let nodes = own_line.replace("ONE", &one).replace("TWO", &two);
        let info = format!("valkey_version:9.1.0 run_id:r master_replid:h aof_enabled:1 {info}");
        NodeView::new(
            [10, 0, 0, 1].into(),
            info.replace(' ', "\n").parse().unwrap(),
            nodes.parse().unwrap(),
        )
    }

    #[test]
    fn the_best_disk_wins_and_the_nearest_miss_is_named() {
        let primary = view("ONE :0@0 myself,master - 0 0 1 connected 0-16383", "");
        let replicas = ["master_sync_in_progress:1", "aof_last_write_status:err", "aof_rewrite_scheduled:1", "", ""].map(|state| {
            let nodes = "TWO :0@0 myself,slave ONE 0 0 1 connected\nONE :0@0 master - 0 0 1 connected 0-16383";
            view(nodes, &format!("role:slave master_link_status:up {state}"))
        });
        let choices = |least| {
            [1, 2, 3, 5].map(|count| {
                let first = replicas[..count].iter().enumerate();
                choose_candidate(
                    &primary,
                    first.map(|(index, view)| (index, view, DiskState::of(view))),
                    least,
                )
            })
        };
        assert_eq!(choices(DiskState::Failing), [Err(NoCandidate::NotInSync), Ok(1), Ok(2), Ok(3)]);
        assert_eq!(
            choices(DiskState::Current)[1..],
            [Err(NoCandidate::DiskFailing), Err(NoCandidate::Rewriting), Ok(3)]
        );
    }
}
