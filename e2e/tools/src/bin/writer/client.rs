//! Numbered keys, over either kind of client. Timeouts are short and there is no back-off, so that the pauses seen are the servers'.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use redis::{Connection, FromRedisValue, Pipeline, RedisError};

use crate::cluster::Cluster;
use crate::pool::Pool;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(200);
const REPLY_TIMEOUT: Duration = Duration::from_millis(400);

/// Adds one key's command to a pipeline.
pub type Command = fn(&mut Pipeline, &str);

pub enum Client {
    Cluster(Cluster),
    Plain(Pool),
}

impl Client {
    pub fn from_environment() -> Result<Self> {
        let (service, password) = (std::env::var("SERVICE")?.parse()?, std::env::var("PASSWORD")?);
        Ok(match std::env::var("MODE")?.as_str() {
            "Cluster" => Self::Cluster(Cluster::new(service, password)),
            _ => Self::Plain(Pool::new(service, password)),
        })
    }

    pub fn set(&mut self, prefix: &str, numbers: Range<u64>) -> Result<()> {
        self.for_keys::<()>(prefix, numbers, |pipeline, key| _ = pipeline.set(key, value_of(key)))
            .map(drop)
    }

    /// With keys that a `volatile-lru` policy may evict.
    pub fn overwrite(&mut self, prefix: &str, numbers: impl Iterator<Item = u64>) -> Result<()> {
        self.for_keys::<()>(prefix, numbers, |pipeline, key| {
            _ = pipeline.set_ex(key, ".".repeat(100), 100_000)
        })
        .map(drop)
    }

    /// How many of the keys are gone or have another value.
    pub fn missing(&mut self, prefix: &str, numbers: Range<u64>) -> Result<u64> {
        let values = self
            .for_keys::<Option<String>>(prefix, numbers, |pipeline, key| _ = pipeline.get(key))?;
        Ok(values.into_iter().filter(|(key, value)| value.as_ref() != Some(&value_of(key))).count()
            as u64)
    }

    fn for_keys<T: FromRedisValue>(
        &mut self,
        prefix: &str,
        numbers: impl Iterator<Item = u64>,
        command: Command,
    ) -> Result<Vec<(String, T)>> {
        let keys = numbers.map(|number| format!("{prefix}:{number}")).collect();
        match self {
            Self::Cluster(cluster) => cluster.for_keys(keys, command),
            Self::Plain(pool) => pool.for_keys(keys, command),
        }
    }
}

pub fn is_error_reply(error: &anyhow::Error) -> bool {
    let is_of_server = |error: &RedisError| !error.is_io_error() && !error.is_unrecoverable_error();
    error.downcast_ref().is_some_and(is_of_server) && !format!("{error:#}").contains("Moved")
}

pub fn pipeline(keys: &[String], command: Command) -> Pipeline {
    let mut pipeline = redis::pipe();
    keys.iter().for_each(|key| command(&mut pipeline, key));
    pipeline
}

pub fn connect(address: SocketAddr, password: &str) -> Result<Connection> {
    let mut connection = redis::Client::open(format!("redis://{address}"))?
        .get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    if !password.is_empty() {
        redis::cmd("AUTH").arg(password).exec(&mut connection)?;
    }
    Ok(connection)
}

fn value_of(key: &str) -> String {
    format!("{key:.<100}")
}
