//! One client's channels and patterns.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::reply::Reply;
use crate::request::Word;

/// Sentinel has about 40 channels.
const MOST_SUBSCRIPTIONS: usize = 64;
const LONGEST_NAME: usize = 64;

#[derive(Default)]
pub struct Subscriptions {
    channels: BTreeSet<Word>,
    patterns: BTreeSet<Word>,
}

impl Subscriptions {
    pub fn count(&self) -> usize {
        self.channels.len() + self.patterns.len()
    }

    /// `command` is `subscribe` or `psubscribe`.
    pub fn add(&mut self, command: &str, names: &[Word]) -> Vec<Reply> {
        let known = self.of(command);
        let new = names.iter().filter(|name| !known.contains(*name)).count();
        if self.count() + new > MOST_SUBSCRIPTIONS || names.iter().any(|it| it.len() > LONGEST_NAME)
        {
            return vec![Reply::error(format!(
                "ERR a connection may have {MOST_SUBSCRIPTIONS} subscriptions, with names of up to {LONGEST_NAME} bytes"
            ))];
        }
        let each = |name: &Word| {
            self.of(command).insert(name.clone());
            self.confirm(command, Reply::Text(name.clone().into()))
        };
        names.iter().map(each).collect()
    }

    /// `command` is `unsubscribe` or `punsubscribe`. No name means all.
    pub fn remove(&mut self, command: &str, names: &[Word]) -> Vec<Reply> {
        let names = match names {
            [] => self.of(command).iter().cloned().collect(),
            names => names.to_vec(),
        };
        if names.is_empty() {
            return vec![self.confirm(command, Reply::Null)];
        }
        let each = |name: Word| {
            self.of(command).remove(&name);
            self.confirm(command, Reply::Text(name.into()))
        };
        names.into_iter().map(each).collect()
    }

    pub fn deliver(&self, channel: &str, text: &str) -> Vec<Reply> {
        let push = |head: Vec<Reply>| {
            Reply::Push(head.into_iter().chain([channel, text].map(Reply::text)).collect())
        };
        let direct =
            self.channels.contains(channel.as_bytes()).then(|| push(vec![Reply::text("message")]));
        let matches =
            |pattern: &&Word| WildMatch::new(&String::from_utf8_lossy(pattern)).matches(channel);
        let by_pattern = (self.patterns.iter().filter(matches)).map(|pattern| {
            push(vec![Reply::text("pmessage"), Reply::Text(pattern.clone().into())])
        });
        direct.into_iter().chain(by_pattern).collect()
    }

    fn of(&mut self, command: &str) -> &mut BTreeSet<Word> {
        if command.starts_with('p') { &mut self.patterns } else { &mut self.channels }
    }

    fn confirm(&self, command: &str, name: Reply) -> Reply {
        Reply::Push(vec![Reply::text(command), name, Reply::Integer(self.count() as i64)])
    }
}
