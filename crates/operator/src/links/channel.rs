//! One kept connection, which is dialled in the background and tells a slow peer from a blocked path.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use valkey_operator_client::{Access, Error};

/// How long a pass waits for an address that was silent last time. The dial goes on without it.
const GLANCE: Duration = Duration::from_millis(30);
/// For a handshake with a port that accepts connections. To start again sooner would add to the load that delays it.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Dial {
    pub address: SocketAddr,
    pub access: Access,
    /// How long a pass waits for the connection, and then for each answer.
    pub time_limit: Duration,
}

pub trait Connection: Sized + Send + Sync + 'static {
    /// What need not be asked again.
    type Known: Sync;
    type Answer;

    fn dial(to: Dial, dial_limit: Duration) -> impl Future<Output = Result<Self, Error>> + Send;
    fn ask(&self, known: &Self::Known) -> impl Future<Output = Result<Self::Answer, Error>> + Send;
}

pub struct Channel<C> {
    pub open: Option<C>,
    dialling: Option<JoinHandle<Result<C, Error>>>,
    /// Why the address was silent last time.
    silence: Option<Error>,
}

impl<C: Connection> Channel<C> {
    pub fn new() -> Self {
        Self { open: None, dialling: None, silence: None }
    }

    /// Whether the last answer was late, and nothing shows that the path is blocked.
    pub fn is_slow(&self) -> bool {
        matches!(self.silence, Some(Error::TimedOut))
    }

    pub async fn ask(&mut self, to: &Dial, known: &C::Known) -> Result<C::Answer, Error> {
        let was_open = self.open.is_some();
        let mut answer = self.ask_once(to, known).await;
        // A kept connection also breaks when the server merely restarts.
        if was_open && matches!(answer, Err(Error::Transport(_))) {
            answer = self.ask_once(to, known).await;
        }
        self.silence = answer
            .as_ref()
            .err()
            .filter(|error| matches!(error, Error::TimedOut | Error::Transport(_)))
            .cloned();
        answer
    }

    async fn ask_once(&mut self, to: &Dial, known: &C::Known) -> Result<C::Answer, Error> {
        let connection = match self.open.take() {
            Some(connection) => connection,
            None => self.connect(to).await?,
        };
        let answer = connection.ask(known).await;
        self.open = answer.as_ref().err().is_none_or(Error::keeps_connection).then_some(connection);
        answer
    }

    async fn connect(&mut self, to: &Dial) -> Result<C, Error> {
        let dial = self.dialling.get_or_insert_with(|| tokio::spawn(dial(to.clone())));
        let wait = if self.silence.is_some() { GLANCE } else { to.time_limit };
        let outcome = timeout(wait, dial)
            .await
            .map_err(|_| self.silence.clone().unwrap_or(Error::TimedOut))?;
        self.dialling = None;
        outcome.map_err(|error| Error::Transport(error.to_string()))?
    }
}

async fn dial<C: Connection>(to: Dial) -> Result<C, Error> {
    let (address, time_limit) = (to.address, to.time_limit);
    // The kernel accepts a connection however busy the pod is, so this tests the path alone.
    let is_blocked = async {
        sleep(time_limit / 4).await;
        timeout(time_limit * 3 / 4, TcpStream::connect(address)).await.is_err()
    };
    tokio::select! {
        biased;
        outcome = C::dial(to, HANDSHAKE_LIMIT) => outcome,
        true = is_blocked => Err(Error::Transport("no answer to a connection attempt".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    /// Its handshake is one byte from the other end.
    struct Greeted;

    impl Connection for Greeted {
        type Known = ();
        type Answer = ();

        async fn dial(to: Dial, _: Duration) -> Result<Self, Error> {
            let greeting = async { TcpStream::connect(to.address).await?.read_u8().await };
            greeting.await.map(|_| Self).map_err(|_| Error::Refused)
        }

        async fn ask(&self, (): &()) -> Result<(), Error> {
            Ok(())
        }
    }

    fn dial_to(listener: &TcpListener) -> Dial {
        let address = listener.local_addr().unwrap();
        Dial { address, access: Access::default(), time_limit: Duration::from_millis(200) }
    }

    #[tokio::test]
    async fn a_slow_handshake_is_not_begun_again() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (to, mut channel) = (dial_to(&listener), Channel::<Greeted>::new());
        for _ in 0..5 {
            assert!(channel.ask(&to, &()).await.is_err() && channel.is_slow());
        }
        let (mut first, _) = listener.accept().await.unwrap();
        first.write_u8(0).await.unwrap();
        while channel.ask(&to, &()).await.is_err() {
            assert!(channel.is_slow());
        }
    }

    #[tokio::test]
    async fn a_port_that_drops_connection_attempts_is_not_slow() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        // The kernel drops attempts once the backlog is full.
        let listener = socket.listen(1).unwrap();
        let (to, mut channel) = (dial_to(&listener), Channel::<Greeted>::new());
        let mut backlog = Vec::new();
        while let Ok(stream) = timeout(to.time_limit, TcpStream::connect(to.address)).await {
            backlog.push(stream);
        }
        let verdict = async { while channel.ask(&to, &()).await.is_ok() || channel.is_slow() {} };
        timeout(HANDSHAKE_LIMIT, verdict).await.unwrap();
    }
}
