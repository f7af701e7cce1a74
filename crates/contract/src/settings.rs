//! The settings that follow from the spec, and how they change on a running server.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::digest;

const MODULE: &str = "loadmodule";

/// Lines of `valkey.conf`, each a name and [quoted](quote) values. Later lines win.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(pub String);

impl Settings {
    pub fn digest(&self) -> String {
        digest([&self.0])
    }

    /// The value under any of a setting's names. Escapes are left as they are.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        self.lines()
            .rfind(|(name, _)| names.contains(name))
            .map(|(_, value)| value.trim_matches('"'))
    }

    /// Everything but the modules.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.lines().map(|(name, _)| name).filter(|name| *name != MODULE)
    }

    pub fn modules(&self) -> impl Iterator<Item = &str> {
        self.lines().filter_map(|(name, module)| (name == MODULE).then_some(module))
    }

    pub fn uses_aof(&self) -> bool {
        self.get(&["appendonly"]).is_some_and(|value| value.eq_ignore_ascii_case("yes"))
    }

    pub fn has_save_points(&self) -> bool {
        self.get(&["save"]).is_some_and(|points| !points.is_empty())
    }

    /// How long a node must be silent on the bus before it is suspected.
    pub fn node_timeout(&self) -> Option<Duration> {
        self.get(&["cluster-node-timeout"])?.parse().ok().map(Duration::from_millis)
    }

    /// How many numbered databases a server has.
    pub fn databases(&self, standalone: bool) -> u32 {
        let (name, default) = if standalone { ("databases", 16) } else { ("cluster-databases", 1) };
        self.get(&[name]).and_then(|count| count.parse().ok()).unwrap_or(default)
    }

    fn lines(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' '))
    }
}

/// Asks an agent to try settings on a scratch server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DryRunRequest {
    pub settings: Settings,
    /// Whether to put them in force if that needs no restart.
    pub apply: bool,
}

/// What came of the last [`DryRunRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DryRun {
    /// Their [digest](Settings::digest).
    pub settings: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// They need no restart.
    Live,
    /// This one does.
    NeedsRestart(String),
    /// The server does not start with them, and says this.
    Refused(String),
    /// Likewise, for a setting or module that another image may have.
    Unsupported(String),
}

/// Makes any bytes one argument of a `valkey.conf` line.
pub fn quote(value: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", value.iter().map(escape).collect::<String>())
}
