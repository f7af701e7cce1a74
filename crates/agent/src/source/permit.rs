//! Whether a sync from the outside primary would lose keys that this server has.

use std::time::{Duration, Instant};

use valkey_topology::Position;

use super::field;

/// Longer than one round of questions to the source.
const VALIDITY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct SyncPermit {
    /// When a sync was last found to lose nothing.
    pub checked_at: Option<Instant>,
    pub loss_accepted: bool,
}

impl SyncPermit {
    pub fn is_granted(&self) -> bool {
        self.loss_accepted || self.checked_at.is_some_and(|time| time.elapsed() < VALIDITY)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum History {
    /// The source has every write that this server has.
    Continued,
    /// It may lack some, for this reason.
    Broken(String),
    /// It does not answer, or is not ready to be copied.
    Unknown,
}

/// Judges by replication IDs, because a source that has restarted empty soon has keys again.
pub fn history(source_info: &str, ours: Option<&Position>) -> History {
    let text = |name| field(source_info, name).unwrap_or_default();
    if text("loading") == "1" || text("master_link_status") == "down" {
        return History::Unknown;
    }
    let reaches = |id, offset, beyond: u64| {
        ours.is_some_and(|ours| {
            text(id) == ours.replication_id
                && text(offset).parse().is_ok_and(|theirs: u64| theirs >= ours.offset + beyond)
        })
    };
    // The second offset is that of the first byte after the earlier history.
    if reaches("master_replid", "master_repl_offset", 0)
        || reaches("master_replid2", "second_repl_offset", 1)
    {
        return History::Continued;
    }
    let is_empty = !source_info.lines().any(|line| line.starts_with("db"));
    History::Broken(
        if is_empty {
            "it is empty now"
        } else {
            "it has restarted or been replaced, and may lack some of them"
        }
        .to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_source_that_has_all_of_our_writes_is_copied_again() {
        let ours = Position { replication_id: "ours".into(), offset: 100 };
        let is_continued = |info: &str| match history(&info.replace(' ', "\r\n"), Some(&ours)) {
            History::Continued => Some(true),
            History::Broken(_) => Some(false),
            History::Unknown => None,
        };
        let cases = [
            ("master_replid:ours master_repl_offset:100", Some(true)),
            ("master_replid:new master_replid2:ours second_repl_offset:101", Some(true)),
            // From an older snapshot.
            ("master_replid:new master_replid2:ours second_repl_offset:100", Some(false)),
            // A replica of the source that is behind us.
            ("master_replid:ours master_repl_offset:99", Some(false)),
            ("master_replid:new master_repl_offset:0", Some(false)),
            ("master_replid:new master_repl_offset:900 db0:keys=900", Some(false)),
            ("master_replid:new loading:1", None),
            ("master_replid:new master_link_status:down", None),
        ];
        for (info, wanted) in cases {
            assert_eq!(is_continued(info), wanted, "{info}");
        }
    }
}
