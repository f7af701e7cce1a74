//! A client that knows nothing of roles. Like most pools, it keeps a connection for as long as that stays open.

use std::collections::VecDeque;
use std::net::SocketAddr;

use anyhow::Result;
use redis::{Connection, FromRedisValue};

use crate::client::{Command, connect, pipeline};

const SIZE: usize = 4;

pub struct Pool {
    service: SocketAddr,
    password: String,
    /// Used in turn.
    idle: VecDeque<Connection>,
}

impl Pool {
    pub fn new(service: SocketAddr, password: String) -> Self {
        Self { service, password, idle: VecDeque::new() }
    }

    pub fn for_keys<T: FromRedisValue>(
        &mut self,
        keys: Vec<String>,
        command: Command,
    ) -> Result<Vec<(String, T)>> {
        let kept = if self.idle.len() < SIZE { None } else { self.idle.pop_front() };
        let mut connection = kept.map_or_else(|| connect(self.service, &self.password), Ok)?;
        let replies = pipeline(&keys, command).query::<Vec<T>>(&mut connection);
        if !replies
            .as_ref()
            .is_err_and(|error| error.is_io_error() || error.is_unrecoverable_error())
        {
            self.idle.push_back(connection);
        }
        Ok(keys.into_iter().zip(replies?).collect())
    }
}
