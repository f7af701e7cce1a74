//! Everything that `top` asks of one server.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use valkey_operator_wire::{Connection, Rejection, Tls, words};

use super::keys::{self, Keys};
use super::load::Load;
use super::slots::{Slots, Survey};
use super::slow_log::{self, SlowCommand};

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: Vec<u8>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Between the two readings that rates come from.
    pub interval: Duration,
    pub keys: u64,
    pub scan_time: Duration,
    /// The length of each list.
    pub rows: usize,
}

/// A part that the server refuses or is too slow for leaves the others.
pub struct Sample {
    pub load: Load,
    pub slow_commands: Result<Vec<SlowCommand>>,
    /// Only from a primary in cluster mode.
    pub slots: Option<Result<Slots>>,
    /// Only from a primary.
    pub keys: Option<Result<Keys>>,
}

impl Sample {
    pub fn take(address: SocketAddr, login: Login, bounds: Bounds) -> Result<Self> {
        let mut connection = sign_in(address, login)?;
        let info = match connection.info() {
            Err(error) if Rejection::code(&error) == Some("NOAUTH") => {
                bail!("the user is turned off: name another with --user")
            }
            info => info?,
        };
        let mut server = Server { connection, is_lost: false };
        // First, so that the commands below cannot push the clients' out of the log.
        let slow_commands = server.ask(|it| slow_log::newest(it, &info, bounds.rows));
        let survey = (info.is_primary() && info.is_cluster())
            .then(|| server.ask(|it| Survey::begin(it, bounds.rows)));
        // Nothing else is asked meanwhile, so the load is the clients' own.
        let load = server.ask(|it| Load::measure(it, bounds.interval))?;
        let slots = survey.map(|survey| server.ask(|it| survey?.finish(it, bounds.rows)));
        let keys = (info.is_primary() && bounds.keys > 0)
            .then(|| server.ask(|it| keys::scan(it, &info, bounds)));
        Ok(Self { load, slow_commands, slots, keys })
    }
}

fn sign_in(address: SocketAddr, Login { user, password, tls }: Login) -> Result<Connection> {
    let mut connection = Connection::open(address, tls)?;
    connection.set_timeout(REPLY_TIMEOUT)?;
    if !password.is_empty() {
        connection.call(&words!["AUTH", user, password])?;
    }
    Ok(connection)
}

struct Server {
    connection: Connection,
    is_lost: bool,
}

impl Server {
    /// After a timeout, the late reply would be taken for that of the next command.
    fn ask<T>(&mut self, part: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        if self.is_lost {
            return Err(anyhow!("it has stopped answering"));
        }
        let outcome = part(&mut self.connection);
        self.is_lost = outcome.as_ref().is_err_and(|error| !error.is::<Rejection>());
        outcome
    }
}

/// The server's refusal as a value, apart from the errors that end a connection.
pub fn refusable<T>(outcome: Result<T>) -> Result<Result<T, Rejection>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}
