//! One client's connection.

use bytes::{Buf, BytesMut};
use valkey_operator_contract::user;

use crate::discovery::{self, REDIS_VERSION};
use crate::group::Group;
use crate::logins::Logins;
use crate::reply::{Protocol, Reply};
use crate::request::{self, Request, Word, keyword};
use crate::subscriptions::Subscriptions;

const WRONG_PASSWORD: &str = "WRONGPASS invalid username-password pair or user is disabled.";

pub struct Session {
    id: i64,
    is_tls: bool,
    protocol: Protocol,
    subscriptions: Subscriptions,
    /// What the client was last told, which its next events start from.
    told: Option<Group>,
    has_ended: bool,
}

impl Session {
    pub fn new(id: i64, is_tls: bool) -> Self {
        let (protocol, subscriptions) = Default::default();
        Self { id, is_tls, protocol, subscriptions, told: None, has_ended: false }
    }

    /// Whether the connection is to be closed once its output is written.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes one request out of `input` and answers it. There is no answer while it is incomplete.
    pub fn answer(
        &mut self,
        input: &mut BytesMut,
        group: &Group,
        logins: &Logins,
    ) -> Option<BytesMut> {
        let replies = match request::parse(input) {
            _ if self.has_ended => return None,
            Request::Incomplete => return None,
            Request::Invalid(why) => {
                self.has_ended = true;
                vec![Reply::error(format!("ERR Protocol error: {why}"))]
            }
            Request::Complete(words, length) => {
                input.advance(length);
                match words.split_first() {
                    Some((command, arguments)) => {
                        self.run(&keyword(command), arguments, group, logins)
                    }
                    None => Vec::new(),
                }
            }
        };
        Some(self.encode(replies))
    }

    /// The messages that a change of the group brings this client.
    pub fn announce(&mut self, group: &Group) -> BytesMut {
        let events = self.events(group);
        self.encode(events)
    }

    fn events(&mut self, group: &Group) -> Vec<Reply> {
        if self.subscriptions.count() == 0 {
            return Vec::new();
        }
        let before = self.told.replace(group.clone());
        let events =
            before.into_iter().flat_map(|before| discovery::events(&before, group, self.is_tls));
        events.flat_map(|(channel, text)| self.subscriptions.deliver(channel, &text)).collect()
    }

    fn encode(&self, replies: Vec<Reply>) -> BytesMut {
        let mut output = BytesMut::new();
        replies.into_iter().for_each(|reply| reply.write(self.protocol, &mut output));
        output
    }

    fn run(
        &mut self,
        command: &str,
        arguments: &[Word],
        group: &Group,
        logins: &Logins,
    ) -> Vec<Reply> {
        // Such a client cannot tell a reply from a message.
        let only_listens = self.protocol == Protocol::Resp2 && self.subscriptions.count() > 0;
        let sign_in = |name: &[u8], password: &Word| match logins.accept(name, password) {
            true => Reply::OK,
            false => Reply::error(WRONG_PASSWORD),
        };
        let reply = match (command, arguments) {
            ("subscribe" | "psubscribe", [_, ..]) => {
                let mut replies = self.subscriptions.add(command, arguments);
                // Jedis asks, then subscribes, and never asks again. The primary may have changed in between.
                if self.told.is_none() || group.roles.primary.is_some() {
                    replies.extend(self.events(group));
                }
                return replies;
            }
            ("unsubscribe" | "punsubscribe", _) => {
                return self.subscriptions.remove(command, arguments);
            }
            ("quit", _) => {
                self.has_ended = true;
                Reply::OK
            }
            ("ping", [] | [_]) if only_listens => {
                let text = arguments.first().cloned().unwrap_or_default();
                Reply::Array(vec![Reply::text("pong"), Reply::Text(text.into())])
            }
            _ if only_listens => Reply::error(format!(
                "ERR Can't execute '{command}': only (P)SUBSCRIBE, (P)UNSUBSCRIBE, PING and QUIT are allowed in this context"
            )),
            ("ping", []) => Reply::Status("PONG"),
            ("ping" | "echo", [text]) => Reply::Text(text.clone().into()),
            ("auth", [password]) => sign_in(user::DEFAULT.as_bytes(), password),
            ("auth", [name, password]) => sign_in(name, password),
            ("hello", _) => self.hello(arguments, logins).unwrap_or_else(Reply::error),
            ("client", [subcommand, ..]) => match keyword(subcommand).as_str() {
                "setname" | "setinfo" => Reply::OK,
                "id" => Reply::Integer(self.id),
                other => Reply::error(format!("ERR unknown subcommand '{other}'")),
            },
            ("info", _) => discovery::info(group, self.is_tls),
            ("role", []) => {
                let groups = Reply::Array(vec![Reply::text(&group.config.group)]);
                Reply::Array(vec![Reply::text("sentinel"), groups])
            }
            ("sentinel", [subcommand, arguments @ ..]) => {
                if self.subscriptions.count() == 0 {
                    self.told = Some(group.clone());
                }
                discovery::answer(group, self.is_tls, subcommand, arguments)
            }
            (
                "subscribe" | "psubscribe" | "ping" | "echo" | "auth" | "client" | "role"
                | "sentinel",
                _,
            ) => Reply::error(format!("ERR wrong number of arguments for '{command}' command")),
            _ => Reply::error(format!(
                "ERR unknown command '{command}': this is the Sentinel endpoint, which holds no data"
            )),
        };
        vec![reply]
    }

    fn hello(&mut self, arguments: &[Word], logins: &Logins) -> Result<Reply, &'static str> {
        let protocol = match arguments.first().map(Vec::as_slice) {
            None => self.protocol,
            Some(b"2") => Protocol::Resp2,
            Some(b"3") => Protocol::Resp3,
            Some(_) => return Err("NOPROTO unsupported protocol version"),
        };
        let mut options = arguments.get(1..).unwrap_or_default();
        while let [option, rest @ ..] = options {
            options = match (keyword(option).as_str(), rest) {
                ("auth", [name, password, rest @ ..]) if logins.accept(name, password) => rest,
                ("auth", [_, _, ..]) => return Err(WRONG_PASSWORD),
                ("setname", [_, rest @ ..]) => rest,
                _ => return Err("ERR Syntax error in HELLO option"),
            };
        }
        self.protocol = protocol;
        Ok(Reply::Map(vec![
            ("server", Reply::text("redis")),
            ("version", Reply::text(REDIS_VERSION)),
            ("proto", Reply::Integer(protocol as i64)),
            ("id", Reply::Integer(self.id)),
            ("mode", Reply::text("sentinel")),
            ("modules", Reply::Array(Vec::new())),
        ]))
    }
}
