//! Replies, and how each version of the protocol writes them.

use bytes::{Bytes, BytesMut};
use redis_protocol::{resp2, resp3};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

pub enum Reply {
    Status(&'static str),
    /// One line.
    Error(String),
    Integer(i64),
    Text(Bytes),
    Null,
    Array(Vec<Reply>),
    Map(Vec<(&'static str, Reply)>),
    Push(Vec<Reply>),
}

impl Reply {
    pub const OK: Self = Self::Status("OK");

    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string().into())
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::Error(message.into())
    }

    pub fn write(self, protocol: Protocol, output: &mut BytesMut) {
        let written = match protocol {
            Protocol::Resp2 => resp2::encode::extend_encode(output, &self.into_resp2(), false),
            Protocol::Resp3 => {
                resp3::encode::complete::extend_encode(output, &self.into_resp3(), false)
            }
        };
        written.expect("the codec makes room for what it writes");
    }

    fn into_resp2(self) -> resp2::types::BytesFrame {
        use resp2::types::BytesFrame as Frame;
        match self {
            Self::Status(text) => Frame::SimpleString(text.into()),
            Self::Error(text) => Frame::Error(text.into()),
            Self::Integer(number) => Frame::Integer(number),
            Self::Text(bytes) => Frame::BulkString(bytes),
            Self::Null => Frame::Null,
            Self::Array(items) | Self::Push(items) => {
                Frame::Array(items.into_iter().map(Self::into_resp2).collect())
            }
            Self::Map(fields) => {
                let items = fields.into_iter().flat_map(|(name, value)| [Self::text(name), value]);
                Self::Array(items.collect()).into_resp2()
            }
        }
    }

    fn into_resp3(self) -> resp3::types::BytesFrame {
        use resp3::types::BytesFrame as Frame;
        let all = |items: Vec<Self>| items.into_iter().map(Self::into_resp3).collect();
        let attributes = None;
        match self {
            Self::Status(text) => Frame::SimpleString { data: text.into(), attributes },
            Self::Error(text) => Frame::SimpleError { data: text.into(), attributes },
            Self::Integer(data) => Frame::Number { data, attributes },
            Self::Text(data) => Frame::BlobString { data, attributes },
            Self::Null => Frame::Null,
            Self::Array(items) => Frame::Array { data: all(items), attributes },
            Self::Push(items) => Frame::Push { data: all(items), attributes },
            Self::Map(fields) => {
                let pair =
                    |(name, value): (_, Self)| (Self::text(name).into_resp3(), value.into_resp3());
                Frame::Map { data: fields.into_iter().map(pair).collect(), attributes }
            }
        }
    }
}
