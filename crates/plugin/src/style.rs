//! Output. Colour goes only to a terminal, and `NO_COLOR` is obeyed.

use std::fmt::Display;
use std::io::Write;

use anstyle::AnsiColor;
use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

pub const GOOD: AnsiColor = AnsiColor::Green;
pub const NOTABLE: AnsiColor = AnsiColor::Yellow;
pub const BAD: AnsiColor = AnsiColor::Red;

pub fn paint(colour: AnsiColor, text: impl Display) -> String {
    let style = colour.on_default();
    format!("{style}{text}{style:#}")
}

pub fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(anstream::stdout(), "{text}")?)
}

/// Prints a line only if it differs from the last.
#[derive(Default)]
pub struct Changes(String);

impl Changes {
    pub fn say(&mut self, line: &str) -> Result<()> {
        if line.is_empty() || std::mem::replace(&mut self.0, line.to_owned()) == line {
            Ok(())
        } else {
            say(line)
        }
    }
}

/// Lines up cells that are separated by tabs.
pub fn table(rows: impl IntoIterator<Item = String>) -> Result<String> {
    let mut writer = tabwriter::TabWriter::new(Vec::new()).ansi(true);
    rows.into_iter().try_for_each(|row| writeln!(writer, "{row}"))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub fn bar(done: u64, total: u64) -> String {
    const WIDTH: u64 = 30;
    let filled = (done.min(total) * WIDTH / total.max(1)) as usize;
    format!("[{:<width$}] {done}/{total}", "#".repeat(filled), width = WIDTH as usize)
}

pub fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        rank => format!(
            "{:.1} {}iB",
            bytes as f64 / (1u64 << (10 * rank)) as f64,
            ["K", "M", "G", "T", "P", "E"][rank as usize - 1]
        ),
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// Such as `1 pod` and `2 pods`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// In its largest whole unit.
pub fn span(seconds: u64) -> String {
    match seconds {
        ..60 => count(seconds, "second"),
        60..7200 => count(seconds / 60, "minute"),
        7200..172_800 => count(seconds / 3600, "hour"),
        _ => count(seconds / 86_400, "day"),
    }
}

/// With how far it is from `now`, but not to the second, or `status --watch` would print a page every second.
pub fn moment(Time(time): &Time, now: Timestamp) -> String {
    let distance = match time.as_second().abs_diff(now.as_second()) {
        ..60 => "less than a minute".to_owned(),
        seconds => span(seconds),
    };
    if *time > now { format!("{time} (in {distance})") } else { format!("{time} ({distance} ago)") }
}

/// Bytes that clients chose. As they are, they could move the cursor or forge a line.
pub fn printable(bytes: &[u8]) -> String {
    const LONGEST: usize = 80;
    let rest = if bytes.len() > LONGEST { "..." } else { "" };
    format!("{}{rest}", bytes[..bytes.len().min(LONGEST)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_cannot_reach_the_terminal_or_break_a_table() {
        let key = "a\x1b[2J\tb\n\u{9b}\u{202e}";
        assert_eq!(printable(key.as_bytes()), r"a\x1b[2J\tb\n\xc2\x9b\xe2\x80\xae");
        assert_eq!(printable(&[b'k'; 5000]), "k".repeat(80) + "...");
    }

    #[test]
    fn a_span_has_one_unit() {
        assert_eq!(
            [1, 59, 60, 7199, 7200, 172_800].map(span),
            ["1 second", "59 seconds", "1 minute", "119 minutes", "2 hours", "2 days"]
        );
    }
}
