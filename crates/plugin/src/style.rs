//! Output. Colour goes only to a terminal, and `NO_COLOR` is obeyed.

use std::fmt::Display;
use std::io::Write;

use anstyle::AnsiColor;
use anyhow::Result;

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
