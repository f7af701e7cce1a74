//! Which words of a command are keys. The target is asked, so that its modules' commands are known too.

use std::collections::HashMap;

use anyhow::Result;
use valkey_operator_contract::job::refuse;
use valkey_operator_wire::{Reply, Words, words};
use valkey_topology::Slot;

use crate::target::{Target, blame, unavailable};

#[derive(Default)]
pub struct Commands(HashMap<Vec<u8>, Keys>);

enum Keys {
    /// A negative `last` counts from the end.
    Range {
        first: usize,
        last: i64,
        step: usize,
    },
    /// They depend on the arguments.
    Movable,
    BySubcommand(HashMap<Vec<u8>, Keys>),
}

impl Keys {
    /// From an entry of `COMMAND INFO`.
    fn new(info: &[Reply]) -> Option<Self> {
        let [_, _, flags, first, last, step, _, _, _, subcommands, ..] = info else { return None };
        let subcommand = |info: &Reply| {
            let name = info.list().first()?.bytes().rsplit(|&byte| byte == b'|').next()?;
            Some((name.to_ascii_uppercase(), Self::new(info.list())?))
        };
        Some(match () {
            () if !subcommands.list().is_empty() => {
                Self::BySubcommand(subcommands.list().iter().filter_map(subcommand).collect())
            }
            () if flags.list().iter().any(|flag| flag.bytes() == b"movablekeys") => Self::Movable,
            () => Self::Range {
                first: first.number()?.try_into().ok()?,
                last: last.number()?,
                step: step.number()?.try_into().ok()?,
            },
        })
    }
}

impl Commands {
    /// The slot of each key. The command's name is in capitals.
    pub fn slots(&mut self, command: &Words, target: &mut Target) -> Result<Vec<Slot>> {
        if !self.0.contains_key(&command[0]) {
            let reply =
                target.server.call(&words!["COMMAND", "INFO", command[0]]).map_err(unavailable)?;
            let keys = reply.list().first().and_then(|info| Keys::new(info.list()));
            self.0.extend(keys.map(|keys| (command[0].clone(), keys)));
        }
        let keys = match self.0.get(&command[0]) {
            Some(Keys::BySubcommand(all)) => {
                command.get(1).and_then(|name| all.get(&name.to_ascii_uppercase()))
            }
            keys => keys,
        };
        match keys {
            Some(Keys::Range { first: 0, .. }) => Ok(Vec::new()),
            Some(&Keys::Range { first, last, step }) => {
                let last =
                    usize::try_from(if last < 0 { command.len() as i64 + last } else { last })?;
                let keys = command.iter().take(last + 1).skip(first).step_by(step.max(1));
                Ok(keys.map(|key| Slot::of_key(key)).collect())
            }
            Some(Keys::Movable) => {
                let question: Vec<&[u8]> = words!["COMMAND", "GETKEYS"]
                    .into_iter()
                    .chain(command.iter().map(Vec::as_slice))
                    .collect();
                let keys = target
                    .server
                    .call(&question)
                    .map_err(|error| blame(|| describe(command), error))?;
                Ok(keys.list().iter().map(|key| Slot::of_key(key.bytes())).collect())
            }
            Some(Keys::BySubcommand(_)) | None => refuse(format!(
                "{} cannot be applied: Valkey {} has no such command",
                describe(command),
                target.version
            )),
        }
    }
}

/// With its first argument, which is usually the key, and no value.
pub fn describe(command: &Words) -> String {
    let argument = command.get(1).map(|word| format!(" {}", valkey_operator_rdb::quoted(word)));
    format!(
        "the source's {:.40}{}",
        command[0].escape_ascii().to_string(),
        argument.unwrap_or_default()
    )
}
