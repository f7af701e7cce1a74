//! A replica copies whatever answers at its primary's address and lets it in.

use std::net::IpAddr;

use super::server::Link;
use super::{Network, Server};
use crate::{Millis, TICK};

/// `repl-timeout`.
const LINK_TIMEOUT: Millis = 60_000;

impl Network {
    pub(super) fn replicate(&mut self, ip: IpAddr) {
        let replica = self.server(ip);
        let Some(primary) = replica.follows() else { return };
        let address = replica.file.entries.get(&primary).and_then(|entry| entry.ip);
        if address.is_some() && address != replica.upstream {
            (replica.upstream, replica.link) = (address, Link::Down);
        }
        let (now, replica) = (self.now, &self.servers[&ip]);
        let can_feed = |source: &&Server| {
            !source.is_loading(now)
                && (source.follows().is_none() || matches!(source.link, Link::Up { .. }))
        };

        match replica.link {
            Link::Down => {
                let Some(source) = self
                    .dial(ip, replica.upstream)
                    .filter(can_feed)
                    .filter(|source| source.user_on && source.user == replica.user)
                else {
                    return;
                };
                let continues = source.history == replica.history
                    || source.earlier_history == Some(replica.history);
                let (run, can_resume) =
                    (source.run, continues && (replica.keys - source.keys).is_empty());
                let from = source.ip;
                let until = now + TICK * self.rng.u64(1..5);
                self.server(from).sync_requests += 1;
                self.server(ip).link =
                    if can_resume { Link::Up { run } } else { Link::Syncing { run, until } };
                if can_resume {
                    self.copy(ip);
                }
            }
            Link::Syncing { run, until }
                if until <= now
                    && self.source(ip).is_some_and(|source| self.reaches(ip, source.ip)) =>
            {
                self.server(ip).link = Link::Up { run };
                self.copy(ip);
                let replica = self.server(ip);
                replica.loading_until = now + replica.load_time.next_multiple_of(TICK);
                replica.synced_at = Some(replica.loading_until);
                replica.rewriting_until =
                    replica.loading_until + (replica.loading_until - now).max(TICK);
            }
            Link::Syncing { .. } | Link::Up { .. } => match self.source(ip) {
                None => self.server(ip).link = Link::Down,
                Some(_) if matches!(replica.link, Link::Syncing { .. }) => {}
                Some(_) => self.copy(ip),
            },
        }
    }

    pub(super) fn drop_closed_links(&mut self, ip: IpAddr) {
        let mut links = std::mem::take(&mut self.server(ip).acknowledged);
        let ours = Link::Up { run: self.servers[&ip].run };
        links.retain(|other, (when, _)| {
            let is_closed = self
                .servers
                .get(other)
                .is_some_and(|replica| replica.link != ours && self.connects(*other, ip));
            !is_closed && self.now - *when < LINK_TIMEOUT
        });
        self.server(ip).acknowledged = links;
    }

    /// The process at the other end of a link. One that was demoted has dropped its replicas.
    fn source(&self, ip: IpAddr) -> Option<&Server> {
        let (Link::Up { run } | Link::Syncing { run, .. }) = self.servers[&ip].link else {
            return None;
        };
        self.servers.values().find(|source| {
            source.run == run
                && (source.follows().is_none() || matches!(source.link, Link::Up { .. }))
        })
    }

    /// Across a partition the link stays up, and nothing flows.
    pub(super) fn copy(&mut self, ip: IpAddr) {
        let Some(source) = self.source(ip).filter(|source| self.reaches(ip, source.ip)) else {
            return;
        };
        let (now, from, state) =
            (self.now, source.ip, (source.keys, source.history, source.offset));
        let open = source.file.open.clone();
        self.server(from).acknowledged.insert(ip, (now, state.2));
        let replica = self.server(ip);
        (replica.keys, replica.history, replica.offset) = state;
        (replica.last_linked, replica.file.open) = (Some(now), open);
    }

    /// A primary that is stopped normally first lets its replicas catch up.
    pub fn flush_replicas(&mut self) {
        let linked: Vec<_> = self
            .servers
            .values()
            .filter(|server| {
                matches!(server.link, Link::Up { .. })
                    && !server.is_stalled()
                    && !server.is_loading(self.now)
            })
            .map(|server| server.ip)
            .collect();
        linked.into_iter().for_each(|ip| self.copy(ip));
    }
}
