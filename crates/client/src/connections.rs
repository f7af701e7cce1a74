//! Pauses and closes the connections of a server's clients.

use std::time::Duration;

use fred::types::Value;

use crate::{Error, Node};

/// Long enough for a switchover to begin its own pause.
const UNTIL_SWITCHOVER: Duration = Duration::from_millis(200);

/// One line of `CLIENT LIST`.
struct Connection<'a>(&'a str);

impl Connection<'_> {
    fn field(&self, name: &str) -> &str {
        let mut values =
            self.0.split(' ').filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        values.next().unwrap_or_default()
    }
}

impl Node {
    /// Writes wait, and get no error. A longer pause that is in force stays.
    pub async fn pause_writes(&self, time: Duration) -> Result<(), Error> {
        self.call("CLIENT", ["PAUSE", &time.as_millis().to_string(), "WRITE"]).await.map(drop)
    }

    pub async fn resume_writes(&self) -> Result<(), Error> {
        self.call("CLIENT", ["UNPAUSE"]).await.map(drop)
    }

    /// Closes the connections of every user that `is_spared` does not pick.
    pub async fn disconnect_users(&self, is_spared: impl Fn(&str) -> bool) -> Result<(), Error> {
        let users = self.exchange("ACL", vec!["USERS".into()], self.time_limit).await?.into_array();
        for user in users.iter().filter_map(Value::as_string).filter(|user| !is_spared(user)) {
            self.call("CLIENT", ["KILL", "USER", &user]).await?;
        }
        Ok(())
    }

    /// Likewise, only for those that were opened within `time`.
    pub async fn disconnect_newcomers(
        &self,
        time: Duration,
        is_spared: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let is_new = |connection: &Connection<'_>| {
            connection.field("age").parse().is_ok_and(|age: u64| age <= time.as_secs())
        };
        self.disconnect_where(is_new, is_spared).await
    }

    /// Likewise, only for those that have input waiting, are not blocked, and have been idle for `time`.
    pub async fn disconnect_stuck(
        &self,
        time: Duration,
        is_spared: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let is_stuck = |connection: &Connection<'_>| {
            connection.field("qbuf") != "0"
                && !connection.field("flags").contains('b')
                && connection.field("idle").parse().is_ok_and(|idle: u64| idle >= time.as_secs())
        };
        self.disconnect_where(is_stuck, is_spared).await
    }

    /// For a cluster node that is about to be demoted, and does not [redirect](valkey_topology::Version::redirects_blocked_clients)
    /// its blocked clients. The pause keeps them from blocking again.
    pub async fn disconnect_blocked(&self, is_spared: impl Fn(&str) -> bool) -> Result<(), Error> {
        self.pause_writes(UNTIL_SWITCHOVER).await?;
        let is_waiting_for_keys = |connection: &Connection<'_>| {
            let command = connection.field("cmd");
            connection.field("flags").contains('b')
                && ["bl", "br", "bz", "xread"].iter().any(|prefix| command.starts_with(prefix))
        };
        self.disconnect_where(is_waiting_for_keys, is_spared).await?;
        self.pause_writes(UNTIL_SWITCHOVER).await
    }

    async fn disconnect_where(
        &self,
        is_chosen: impl Fn(&Connection<'_>) -> bool,
        is_spared: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let list = self.call("CLIENT", ["LIST", "TYPE", "normal"]).await?;
        let chosen: Vec<_> = list
            .lines()
            .map(Connection)
            .filter(|one| is_chosen(one) && !is_spared(one.field("user")))
            .collect();
        let kills: Vec<_> = chosen
            .iter()
            .map(|one| self.call("CLIENT", ["KILL", "ID", one.field("id")].map(str::to_owned)))
            .collect();
        futures::future::try_join_all(kills).await.map(drop)
    }
}
