//! Turns the old servers' `redis.conf`, arguments and variables into `config` and the users' rights.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{dropped, items, old, printed};
use valkey_operator_compat::directives::{self, Directive};
use valkey_operator_compat::draft::Draft;

/// Each line adds to these, and does not replace the last.
const CUMULATIVE: [&str; 2] = ["save", "client-output-buffer-limit"];

#[derive(Default)]
pub struct Settings {
    /// By name: the field that it is from, and its value.
    values: BTreeMap<String, (String, String)>,
    disabled: BTreeSet<String>,
}

impl Settings {
    pub fn set(&mut self, field: &str, name: &str, value: String) {
        self.values.insert(name.to_owned(), (field.to_owned(), value));
    }

    pub fn disable<'a>(&mut self, commands: impl IntoIterator<Item = &'a str>) {
        let names = commands.into_iter().flat_map(|list| list.split([',', ' ']));
        self.disabled.extend(names.filter(|name| !name.is_empty()).map(str::to_lowercase));
    }

    /// Takes the text of a `redis.conf`, or a list of its lines.
    pub fn take_file(&mut self, draft: &mut Draft<'_>, field: &str) {
        let lines = take_lines(draft, field);
        self.read_file(draft, field, &lines.join("\n"));
    }

    pub fn read_file(&mut self, draft: &mut Draft<'_>, field: &str, text: &str) {
        directives::of_file(text).into_iter().for_each(|it| self.add(draft, field, it));
    }

    pub fn take_arguments(&mut self, draft: &mut Draft<'_>, field: &str) {
        let arguments = take_lines(draft, field);
        self.read_arguments(draft, field, &arguments);
    }

    fn read_arguments(&mut self, draft: &mut Draft<'_>, field: &str, arguments: &[String]) {
        match directives::of_arguments(arguments) {
            Some(directives) => directives.into_iter().for_each(|it| self.add(draft, field, it)),
            None => draft.block(field, "must start with a flag, such as --maxmemory"),
        }
    }

    /// Takes the variables that Bitnami's images turn into settings. The others stay, to be listed as dropped.
    pub fn take_variables(&mut self, draft: &mut Draft<'_>, field: &str) {
        for path in (0..draft.count(field)).map(|index| format!("{field}.{index}")) {
            let variable = draft.peek(&path).cloned().unwrap_or_default();
            let name = variable["name"].as_str().unwrap_or_default();
            let name = name.trim_start_matches("REDIS_").trim_start_matches("VALKEY_");
            match (name, printed(&variable["value"])) {
                ("DISABLE_COMMANDS", Some(value)) => self.disable([value.as_str()]),
                ("EXTRA_FLAGS", Some(value)) => self.read_arguments(draft, field, &[value]),
                ("AOF_ENABLED", Some(value)) => self.set(field, "appendonly", value),
                ("PASSWORD" | "PASSWORD_FILE" | "ACLFILE", _) => refuse_login(draft, field, name),
                _ => continue,
            }
            draft.take::<Value>(&path);
        }
    }

    fn add(&mut self, draft: &mut Draft<'_>, field: &str, Directive { name, words }: Directive) {
        let mut value = words.join(" ");
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        match name.as_str() {
            _ if !name.chars().all(is_name) || words.is_empty() => {
                draft.block(field, "has a line that is not a setting with a value");
            }
            "requirepass" | "user" | "aclfile" => refuse_login(draft, field, &name),
            "include" => draft.block(field, "includes another file: put that file's lines here"),
            "rename-command" => {
                self.disable([words[0].as_str()]);
                if words.get(1).is_some_and(|other| !other.is_empty()) {
                    draft.note(
                        field,
                        format!("renames {:.40}, which is disabled instead", words[0]),
                    );
                }
            }
            "loadmodule" => {
                let why = format!(
                    "loads {:.120}, which is left out: add a build for Valkey to spec.modules. Keys of a Redis module's type cannot be copied",
                    words[0]
                );
                draft.note(field, why);
            }
            _ if dropped::suggests_password(&format!("{name} {value}")) => {
                draft.note(
                    field,
                    format!("sets {name}, which is left out because it may be secret"),
                );
            }
            _ if value.contains("$(") => {
                draft.block(field, format!("takes {name} from a variable: write its value"));
            }
            _ => {
                if let Some((_, earlier)) = self.values.get(&name)
                    && CUMULATIVE.contains(&name.as_str())
                    && !value.is_empty()
                {
                    value = format!("{earlier} {value}").trim().to_owned();
                }
                self.set(field, &name, value);
            }
        }
    }

    /// After the shape, the volumes and the users.
    pub fn apply(self, draft: &mut Draft<'_>) {
        let has_volumes = !draft.ours["persistence"].is_null();
        for (name, (field, value)) in self.values {
            let spec = json!({"shards": draft.ours["shards"].as_u64().unwrap_or(1), "metrics": {}, "config": {&name: value}});
            let refusal = old::blueprint("", spec).and_then(|it| it.desired_revision().err());
            match (name.as_str(), value.as_str(), refusal) {
                (_, _, Some(it)) => {
                    draft.note(&field, format!("sets {name}, which {}", it.problem))
                }
                ("save", "", _) | ("appendonly", "no", _) if !has_volumes => {}
                ("save" | "appendonly", ..) if !has_volumes => {
                    draft.note(
                        &field,
                        format!("sets {name}, which is left out: there is no volume"),
                    );
                }
                _ => draft.ours["config"][&name] = value.into(),
            }
        }
        // Our default, even from a LimitRange, would refuse or evict keys that fit today.
        if draft.ours["config"]["maxmemory"].is_null() {
            draft.set("config.maxmemory", "0");
            let why = "stays unlimited, so a server that outgrows its memory is killed. It is safer to remove it from config, which makes it 60% of the memory limit, and to set a limit that the data then fits";
            draft.note("maxmemory", why);
        }
        withhold(draft, &self.disabled);
    }
}

/// A renamed command was gone for every user.
fn withhold(draft: &mut Draft<'_>, disabled: &BTreeSet<String>) {
    if disabled.is_empty() {
        return;
    }
    let denials = || disabled.iter().map(|command| format!("-{command}"));
    let config = (!disabled.contains("config")).then(|| "+config|get".to_owned());
    if config.is_some() {
        let why = "keeps the disabled commands from clients, which then cannot run CONFIG SET either: put such settings in config";
        draft.note("auth.defaultUser", why);
    }
    let commands: Vec<_> =
        ["+@all".to_owned()].into_iter().chain(config).chain(denials()).collect();
    draft.set("auth.defaultUser", json!({"commands": commands, "keys": ["*"], "channels": ["*"]}));
    let users = draft.ours.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
    for commands in users.filter_map(|user| user["commands"].as_array_mut()) {
        commands.extend(denials().map(Value::from));
    }
}

fn refuse_login(draft: &mut Draft<'_>, field: &str, name: &str) {
    let why = format!(
        "sets {name}, which decides who can sign in: take it out, and name a Secret with the password"
    );
    draft.block(field, why);
}

/// Reading these by their type would quote a password in the error.
pub fn take_lines(draft: &mut Draft<'_>, field: &str) -> Vec<String> {
    let Some(value) = draft.take::<Value>(field).filter(|it| !dropped::is_blank(it)) else {
        return Vec::new();
    };
    let list = if value.is_array() { items(&value) } else { std::slice::from_ref(&value) };
    list.iter().map(printed).collect::<Option<_>>().unwrap_or_else(|| {
        draft.block(field, "must be text or a list of texts");
        Vec::new()
    })
}
