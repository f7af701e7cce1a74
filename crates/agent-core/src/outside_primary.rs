//! Whether a sync from the outside primary would lose keys that this server has.

use std::time::Duration;

use valkey_topology::{NodeView, Position};

use crate::context::Context;

/// Longer than one round of questions to the source.
const VALIDITY: Duration = Duration::from_secs(3);

/// The server has its source's login only while this allows a sync, because it reconnects and drops its keys by itself.
#[derive(Default)]
pub(crate) struct SourcePermit {
    /// When a sync was last found to lose nothing.
    checked_at: Option<Duration>,
}

impl SourcePermit {
    pub fn note_check(&mut self, has_our_writes: bool, now: Duration) {
        self.checked_at = has_our_writes.then_some(now);
    }

    /// A check, or a person's word, is good for one sync.
    pub fn allows_sync(&mut self, context: &mut Context, view: &NodeView) -> bool {
        let is_connected = view.info.upstream.is_some_and(|link| link.linked || link.syncing);
        if is_connected || !context.config.follows_source(view) {
            (self.checked_at, context.commands.may_resync) = (None, false);
        }
        context.commands.may_resync
            || self.checked_at.is_some_and(|time| context.since(time) < VALIDITY)
    }
}

/// The value of a field in a reply to `INFO`.
pub fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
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

/// What the source says to `INFO`.
#[derive(Clone, Copy, Debug)]
pub enum Answer<'a> {
    Info(&'a str),
    Refusal,
    Silence,
}

impl History {
    /// `follower` is the server, if it follows the source. `None` means that only `PSYNC` can tell.
    pub fn after(
        self,
        follower: Option<&NodeView>,
        ours: Option<&Position>,
        answer: Answer<'_>,
    ) -> Option<Self> {
        let waiting = follower.filter(|view| !view.info.is_linked_replica() && !view.is_copying());
        match (waiting, answer, self) {
            (None, ..) => Some(Self::Unknown),
            (Some(view), ..) if view.info.keys == 0 => Some(Self::Continued),
            (_, Answer::Info(info), _) => Some(history(info, ours)),
            // Each such question can cost the source a fork.
            (.., broken @ Self::Broken(_)) => Some(broken),
            (_, Answer::Refusal, _) => None,
            (_, Answer::Silence, _) => Some(Self::Unknown),
        }
    }
}

/// Judges by replication IDs, because a source that has restarted empty soon has keys again.
fn history(source_info: &str, ours: Option<&Position>) -> History {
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
    fn a_source_that_refuses_info_is_asked_once_and_only_for_the_sake_of_keys() {
        let after = |last: History, info| {
            last.after(Some(&crate::fixtures::replica(2, "master", info)), None, Answer::Refusal)
        };
        let broken = History::Broken("it is empty now".into());
        assert_eq!(
            after(History::Unknown, "master_link_down_since_seconds:1"),
            Some(History::Continued)
        );
        assert_eq!(after(History::Unknown, "master_link_down_since_seconds:1 db0:keys=1"), None);
        assert_eq!(
            after(broken.clone(), "master_link_down_since_seconds:1 db0:keys=1"),
            Some(broken)
        );
    }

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
