//! The newest entries of a server's slow log, without their values.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use valkey_operator_wire::{Connection, Info, Reply, words};

use super::sample::refusable;
use crate::style::printable;

/// Their first argument is no key, but is what tells one call from another.
const NAMED_BY_FIRST_ARGUMENT: [&str; 5] = ["evalsha", "evalsha_ro", "fcall", "fcall_ro", "keys"];

pub struct SlowCommand {
    pub seconds_ago: u64,
    pub took: Duration,
    /// Printable, like the next.
    pub summary: String,
    pub client: String,
}

pub fn newest(connection: &mut Connection, info: &Info, count: usize) -> Result<Vec<SlowCommand>> {
    let log = connection.call(&words!["SLOWLOG", "GET", count.to_string()])?;
    let names: BTreeSet<_> = log
        .list()
        .iter()
        .filter_map(|entry| entry.list().get(3)?.list().first())
        .map(Reply::bytes)
        .collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let question = Vec::from_iter(words!["COMMAND", "INFO"].into_iter().chain(names));
    let commands = refusable(connection.call(&question))?.unwrap_or(Reply::Nil);
    let now = info.field::<u64>("server_time_usec").unwrap_or_default() / 1_000_000;
    let read = |entry: &Reply| {
        let [_, time, microseconds, words, client, ..] = entry.list() else { return None };
        Some(SlowCommand {
            seconds_ago: now.saturating_sub(time.number()?.try_into().ok()?),
            took: Duration::from_micros(microseconds.number()?.try_into().ok()?),
            summary: summary(words.list(), commands.list()),
            client: printable(client.bytes()),
        })
    };
    Ok(log.list().iter().filter_map(read).collect())
}

/// Any other word may be a password, of a user or in a value, so this keeps only what is known to be
/// a command's name or its first key. `commands` is from `COMMAND INFO`.
fn summary(words: &[Reply], commands: &[Reply]) -> String {
    let lowercase = |index| words.get(index).map(Reply::text).unwrap_or_default().to_lowercase();
    let name = lowercase(0);
    let command = described(commands, &name);
    let subcommands = command.and_then(|command| command.get(9)).map_or(&[][..], Reply::list);
    let subcommand = described(subcommands, &format!("{name}|{}", lowercase(1)));
    let name_length = if subcommand.is_some() { 2 } else { 1 };
    let key = match NAMED_BY_FIRST_ARGUMENT.contains(&name.as_str()) {
        true => Some(1),
        false => subcommand.or(command).and_then(|it| it.get(3)?.number()?.try_into().ok()),
    };
    let shown = |(index, word): (usize, &Reply)| match index {
        _ if index < name_length => Some(printable(&word.bytes().to_ascii_uppercase())),
        _ if Some(index) == key => Some(printable(word.bytes())),
        _ => None,
    };
    let mut parts: Vec<_> = words.iter().enumerate().map(shown).collect();
    parts.dedup_by(|one, other| one.is_none() && other.is_none());
    Vec::from_iter(parts.iter().map(|part| part.as_deref().unwrap_or("..."))).join(" ")
}

fn described<'a>(commands: &'a [Reply], name: &str) -> Option<&'a [Reply]> {
    let has_name = |fields: &&[Reply]| {
        fields.first().is_some_and(|it| it.bytes().eq_ignore_ascii_case(name.as_bytes()))
    };
    commands.iter().map(Reply::list).find(has_name)
}

#[test]
fn only_the_name_is_shown_of_a_command_that_the_server_does_not_describe() {
    let words = ["login", "me", "secret"].map(|word| Reply::Bytes(word.into()));
    assert_eq!(summary(&words, &[Reply::Nil]), "LOGIN ...");
}
