//! The rules of a user in `spec.users`, and of a default user with limits.

use valkey_operator_api::{Preset, Rights};

/// Before the user's own rules: what client libraries send by themselves.
const CONNECT: &str = "+@connection -@admin -@dangerous";
/// After them, so that `-@all` leaves a client able to find the shards.
const ALWAYS: &str = "+ping +asking +readonly +client|setinfo +client|setname +cluster|slots +cluster|shards +cluster|nodes +cluster|info";
/// Likewise, unless the user's rules take one away by name. Clients check a server with these.
const CHECKS: [&str; 8] =
    ["info", "role", "time", "echo", "select", "readwrite", "client|id", "client|capa"];
/// No rule may give the means to lock the internal users out, and `requirepass` is a setting.
const NEVER: &str = "-acl|setuser -acl|deluser -acl|load -acl|save -config|set";

/// `@all` has the commands of modules too. `KEYS` and `SORT` count as dangerous only for being slow.
const READ_WRITE: &str = "+@all -@admin -@dangerous -script|debug +keys +sort +sort_ro";
/// Valkey checks each command of a script or a transaction by itself.
const READ_ONLY: &str = "+@read +@transaction -@dangerous +keys +sort_ro +eval +evalsha +eval_ro +evalsha_ro \
    +fcall +fcall_ro +script|load +script|exists";
const SUBSCRIBE: [&str; 7] = [
    "subscribe",
    "unsubscribe",
    "psubscribe",
    "punsubscribe",
    "ssubscribe",
    "sunsubscribe",
    "pubsub",
];
const PUBLISH: [&str; 2] = ["publish", "spublish"];

/// These show the replication password, and the hashes of the others.
const SHOW_PASSWORDS: &str = "config|get acl|list acl|getuser";
/// Valkey checks key patterns only for commands that take keys. These change or show data without.
const IGNORE_KEY_PATTERNS: &str = "flushall flushdb swapdb function|flush function|delete function|restore \
    function|load replicaof slaveof failover shutdown debug module|load module|loadex module|unload sync psync \
    monitor slowlog|get cluster";
/// Valkey 8 refuses the names of later subcommands, so all of `cluster` is withheld and these are given back.
const HARMLESS_IN_CLUSTER: [&str; 2] = ["+cluster|keyslot", "+cluster|myid"];

/// The schema has kept white space out of each, so each stays one rule.
pub fn rules(rights: &Rights) -> String {
    let or_all = |patterns: &[String]| match (rights.preset, patterns) {
        (Some(_), []) => vec!["*".to_owned()],
        _ => patterns.to_vec(),
    };
    let keys = prefixed(&or_all(&rights.keys), '~', &["~", "%R~", "%W~", "%RW~"]);
    let channels = prefixed(&or_all(&rights.channels), '&', &["&"]);
    let own = prefixed(&rights.commands, '+', &["+", "-"]);
    let implied = implied_commands(rights, &own);
    let commands = [of_preset(rights.preset), own].concat();
    let has_all_keys = keys.iter().any(|rule| ["~*", "%RW~*"].contains(&rule.as_str()));
    // They follow the last category, so that the user's later rules still have the last word.
    let last = commands.iter().rposition(|rule| rule.starts_with("+@"));
    let (first, later) = commands.split_at(last.map_or(0, |index| index + 1));
    let limits = limits_of_categories(first, has_all_keys);
    let commands = [first, &limits, later, &implied].concat();
    let one = |words: &str| vec![words.to_owned()];
    [one("resetchannels"), keys, channels, one(CONNECT), commands, one(ALWAYS), one(NEVER)]
        .concat()
        .join(" ")
}

fn of_preset(preset: Option<Preset>) -> Vec<String> {
    let (rules, subscribe) = match preset {
        None => ("", &[][..]),
        Some(Preset::ReadWrite) => (READ_WRITE, &[][..]),
        Some(Preset::ReadOnly) => (READ_ONLY, &SUBSCRIBE[..]),
    };
    let subscribe = subscribe.iter().map(|command| format!("+{command}"));
    rules.split_whitespace().map(str::to_owned).chain(subscribe).collect()
}

/// What the user gets without naming it. One that may only subscribe must not gain `PUBLISH` by its channels.
fn implied_commands(rights: &Rights, own: &[String]) -> Vec<String> {
    let own: Vec<_> = own.iter().map(|rule| rule.to_ascii_lowercase()).collect();
    // A rule about a command or a part of it has the last word. `-publish` also stands for `SPUBLISH`.
    let is_limited = |command: &str| {
        own.iter().any(|rule| {
            let (is_denial, name) = (rule.starts_with('-'), &rule[1..]);
            (is_denial && [command, parent(command), &command[1..]].contains(&name))
                || (name != command && parent(name) == command)
        })
    };
    let pub_sub = || SUBSCRIBE.into_iter().chain(PUBLISH);
    let chooses = |rule: &String| {
        &rule[1..] == "@pubsub"
            || (rule.starts_with('+') && pub_sub().any(|it| it == parent(&rule[1..])))
    };
    let chooses_pub_sub = rights.preset.is_some() || own.iter().any(chooses);
    let for_channels = pub_sub().filter(|_| !rights.channels.is_empty() && !chooses_pub_sub);
    let implied = CHECKS.into_iter().chain(for_channels).filter(|command| !is_limited(command));
    implied.map(|command| format!("+{command}")).collect()
}

fn parent(command: &str) -> &str {
    command.split('|').next().unwrap_or(command)
}

fn prefixed(rules: &[String], prefix: char, known: &[&str]) -> Vec<String> {
    let each = |rule: &String| match known.iter().any(|known| rule.starts_with(known)) {
        true => rule.clone(),
        false => format!("{prefix}{rule}"),
    };
    rules.iter().map(each).collect()
}

/// Takes back what a category gives and the user does not name.
fn limits_of_categories(commands: &[String], has_all_keys: bool) -> Vec<String> {
    if commands.is_empty() {
        return Vec::new();
    }
    let commands: Vec<_> = commands.iter().map(|rule| rule.to_ascii_lowercase()).collect();
    let is_named = |command: &str| {
        [command, parent(command)].iter().any(|name| commands.contains(&format!("+{name}")))
    };
    let beyond_keys = IGNORE_KEY_PATTERNS.split_whitespace().filter(|_| !has_all_keys);
    let withheld = SHOW_PASSWORDS.split(' ').chain(beyond_keys).filter(|name| !is_named(name));
    let mut limits: Vec<_> = withheld.map(|command| format!("-{command}")).collect();
    if !has_all_keys && !is_named("cluster") {
        let may_deny_any = |rule: &String| rule.starts_with("-@") || rule == "-cluster";
        let last_rules = commands.rsplit(may_deny_any).next().unwrap_or_default();
        limits.extend(HARMLESS_IN_CLUSTER.map(str::to_owned));
        limits.extend(last_rules.iter().filter(|rule| rule.contains("cluster|")).cloned());
    }
    limits
}
