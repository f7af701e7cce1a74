use fred::error::ErrorKind;
use valkey_topology::ParseError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The host is up and nothing listens.
    #[error("connection refused")]
    Refused,
    /// The command may or may not have run.
    #[error("no answer in time")]
    TimedOut,
    /// There is no route, or the connection broke. A command may or may not have run.
    #[error("{0}")]
    Transport(String),
    /// The certificate or the password was not accepted, by one side or the other.
    #[error("{0}")]
    Denied(String),
    /// The server answered with this error.
    #[error("{0}")]
    Server(String),
    #[error("unreadable reply: {0}")]
    Reply(#[from] ParseError),
}

impl Error {
    /// Whether the connection can still be used.
    pub fn keeps_connection(&self) -> bool {
        matches!(self, Self::Server(_) | Self::Reply(_))
    }

    /// fred keeps only the text of I/O and server errors, so that is what tells them apart.
    pub(crate) fn from_fred(error: &fred::error::Error) -> Self {
        let text = error.details().to_owned();
        match error.kind() {
            ErrorKind::Timeout => Self::TimedOut,
            ErrorKind::Auth | ErrorKind::Tls => Self::Denied(text),
            _ if text.contains("ConnectionRefused") => Self::Refused,
            ErrorKind::IO if text.contains("UnexpectedEof") => {
                Self::Transport("the server closed the connection".to_owned())
            }
            ErrorKind::IO if let Some((_, message)) = text.split_once("message: \"") => {
                Self::Transport(message.trim_end_matches(['"', ' ', '}']).to_lowercase())
            }
            _ if text.contains("Certificate") || text.starts_with("WRONGPASS") => {
                Self::Denied(text)
            }
            ErrorKind::IO | ErrorKind::Canceled | ErrorKind::Protocol | ErrorKind::Routing => {
                Self::Transport(text)
            }
            _ => Self::Server(text),
        }
    }
}
