//! What the output says above a cluster that is to replace another.

use valkey_operator_convert::Migration;

const WIDTH: usize = 110;

pub fn of(migration: &Migration) -> String {
    let mut lines = vec![format!("Converted from {}.", migration.source), String::new()];
    for (number, step) in (1..).zip(&migration.steps) {
        let mut parts = step.lines();
        lines.extend(wrapped(&format!("{number}. "), parts.next().unwrap_or_default()));
        lines.extend(parts.map(|command| format!("     {command}")));
    }
    let notes: Vec<_> = migration.notes.iter().map(ToString::to_string).collect();
    for (title, items) in [("Mind:", &notes), ("Dropped:", &migration.dropped)] {
        if !items.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(items.iter().flat_map(|item| wrapped("- ", item)));
        }
    }
    // A line break in a name would end the comment.
    let breaks = |c: char| c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c);
    lines
        .iter()
        .map(|line| format!("# {}", line.replace(breaks, " ")).trim_end().to_owned() + "\n")
        .collect()
}

fn wrapped(marker: &str, text: &str) -> Vec<String> {
    let mut lines = vec![marker.to_owned()];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() == marker.len() => *line += word,
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(" ".repeat(marker.len()) + word),
        }
    }
    lines
}
