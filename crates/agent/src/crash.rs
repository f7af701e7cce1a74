//! Reads the cause of a server's exit from its last lines.

use std::collections::BTreeSet;

use valkey_operator_agent_core::Damage;

const NODES_FILE: &[&str] = &["corrupted cluster config file"];
const DATA: &[&str] = &[
    "Bad file format reading the append only file",
    "Unexpected end of file reading the append only file",
    "Unrecoverable error reading the append only file",
    "Invalid AOF manifest",
    "Found an empty AOF manifest",
    "The AOF manifest file contains",
    "Error reading the RDB base file",
    "Error reading the RDB preamble",
    "the truncated file is not the last file",
    "doesn't exist: No such file or directory",
    "Internal error in RDB reading",
    "Wrong RDB checksum",
    "Wrong signature trying to load DB",
];
/// Sound files that this server cannot use. Another image or setting can, so they stay where they are.
const NOT_DAMAGE: &[&str] = &["Unknown command", "module", "databases"];
/// A full sync that is cut off reads like a damaged file, and the server lives on.
const BROKEN_SYNC: &[&str] = &["Failure loading rdb format from socket"];
const NEWER_FORMAT: &[&str] = &["Can't handle RDB format version"];
/// What Valkey 8 says to the files of Valkey 9, and any version to a damaged header.
const UNKNOWN_HEADER: &[&str] = &["Wrong signature trying to load DB", ".base.rdb: make a backup"];

pub fn damage(last_lines: &[String], has_valkey_9_header: bool) -> Option<Damage> {
    let mentions = |phrases: &[&str]| {
        warnings(last_lines).any(|line| phrases.iter().any(|phrase| line.contains(phrase)))
    };
    if mentions(NODES_FILE) {
        Some(Damage::NodesFile)
    } else if mentions(NEWER_FORMAT) || (has_valkey_9_header && mentions(UNKNOWN_HEADER)) {
        Some(Damage::NewerFormat)
    } else {
        (mentions(DATA) && !mentions(NOT_DAMAGE) && !mentions(BROKEN_SYNC)).then_some(Damage::Data)
    }
}

/// The last few complaints, on one line.
pub fn summary(last_lines: &[String]) -> String {
    let lines: Vec<_> = warnings(last_lines).collect();
    lines[lines.len().saturating_sub(3)..].join(" ")
}

/// Each recent complaint about a link once, in an order that holds while they repeat.
pub fn sync_complaints(last_lines: &[String]) -> Option<String> {
    // What came before the handshake that is now waiting for its snapshot has been overcome.
    let since =
        last_lines.iter().rposition(|line| line.contains("resynchronization")).unwrap_or_default();
    let distinct: BTreeSet<_> = warnings(&last_lines[since..]).collect();
    (!distinct.is_empty()).then(|| Vec::from_iter(distinct).join("; "))
}

pub fn has_too_few_databases(last_lines: &[String]) -> bool {
    warnings(last_lines).any(|line| line.contains("databases"))
}

pub fn replays_a_missing_database(last_lines: &[String]) -> bool {
    warnings(last_lines).any(|line| line.contains("AOF-loading-client: 'DB index is out of range'"))
}

/// Log lines marked `#`, without their prefix, and lines that are not log lines at all.
fn warnings(lines: &[String]) -> impl Iterator<Item = &str> {
    let warnings =
        lines.iter().filter_map(|line| match line.splitn(7, ' ').collect::<Vec<_>>()[..] {
            [process, _day, _month, _year, _time, level, text]
                if process.contains(':') && level.len() == 1 =>
            {
                (level == "#" && !text.starts_with("WARNING")).then_some(text)
            }
            _ => Some(line.as_str()),
        });
    warnings.map(str::trim).filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(lines: &[&str]) -> Vec<String> {
        lines.iter().map(|line| format!("7:M 25 Dec 2026 08:17:02.284 {line}")).collect()
    }

    #[test]
    fn files_from_a_newer_server_are_not_damaged() {
        let unreadable =
            "# Error reading the RDB base file appendonly.aof.1.base.rdb, AOF loading aborted";
        assert_eq!(damage(&log(&[unreadable]), true), Some(Damage::Data));
        assert_eq!(
            damage(&log(&["# Can't handle RDB format version 80", unreadable]), false),
            Some(Damage::NewerFormat)
        );
        let unsigned = log(&["# Wrong signature trying to load DB from file"]);
        assert_eq!(
            (damage(&unsigned, true), damage(&unsigned, false)),
            (Some(Damage::NewerFormat), Some(Damage::Data))
        );
    }

    #[test]
    fn a_full_sync_that_was_cut_off_says_nothing_about_the_files() {
        let lines = log(&[
            "# Short read or OOM loading DB. Unrecoverable error, aborting now.",
            "# Internal error in RDB reading offset 0, function at rdb.c:3600 -> Unexpected EOF reading RDB file. \
             Failure loading rdb format from socket, assuming connection error, resuming operation.",
        ]);
        assert_eq!(damage(&lines, true), None);
    }

    #[test]
    fn the_summary_keeps_complaints_and_drops_chatter() {
        let mut lines =
            log(&["* Server initialized", "# WARNING Memory overcommit must be enabled!"]);
        lines.extend([
            "".into(),
            ">>> 'foo \"bar\"'".into(),
            "Bad directive or wrong number of arguments".into(),
        ]);
        assert_eq!(summary(&lines), ">>> 'foo \"bar\"' Bad directive or wrong number of arguments");
    }
}
