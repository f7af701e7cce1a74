//! Whatever would give a user other rights or another password than it had blocks.

use serde_json::{Value, json};

use crate::draft::Draft;

#[derive(Default)]
struct Rights {
    commands: Vec<String>,
    keys: Vec<String>,
    channels: Vec<String>,
}

enum Password {
    /// The user is off, or has no password that works.
    Disabled,
    Any,
    Secret(Value),
}

pub fn translate(draft: &mut Draft<'_>) {
    let list = if draft.has("acl.users") { "acl.users" } else { "users" };
    if list != "users" {
        draft.ignore("users", "gives way to acl.users");
    }
    // Unless it is listed, the default user is open to all.
    draft.set("auth.anonymous", true);
    let mut users = Vec::new();
    for path in (0..draft.count(list)).map(|index| format!("{list}.{index}")) {
        let name: String = draft.take(&format!("{path}.name")).unwrap_or_default();
        let (password, rights) = (password(draft, &path, &name), rights(draft, &path));
        let has_all = rights.commands == ["+@all"] && rights.keys.iter().any(|keys| keys == "~*");
        if name == "default" && has_all && rights.channels != ["&*"] {
            draft.note(&path, "gets every Pub/Sub channel too");
        }
        match (name == "default", password) {
            (true, Password::Disabled) => draft.set("auth", json!({"disableDefaultUser": true})),
            (true, _) if !has_all => draft.block(
                &path,
                "limits the default user, which here has every right or none: declare another user",
            ),
            (true, Password::Secret(secret)) => {
                draft.set("auth", json!({"passwordSecret": secret}))
            }
            (true, Password::Any) | (false, Password::Disabled) => {}
            (false, Password::Any) => {
                draft.block(&path, "takes any password, and here only the default user can")
            }
            (false, Password::Secret(secret)) => {
                users.push(json!({"name": name, "commands": rights.commands, "keys": rights.keys, "channels": rights.channels, "passwordSecret": secret}));
            }
        }
    }
    if !users.is_empty() {
        draft.set("users", users);
    }
}

fn password(draft: &mut Draft<'_>, user: &str, name: &str) -> Password {
    let at = |field: &str| format!("{user}.{field}");
    let state = draft.choice(&at("state"), &["Enabled", "Disabled"]).unwrap_or_default();
    let kind =
        draft.choice(&at("password.type"), &["Secret", "Any", "Disabled"]).unwrap_or_default();
    let is_off = !draft.take(&at("enabled")).unwrap_or(true)
        | draft.flag(&at("resetpass"))
        | (state == "Disabled")
        | (kind == "Disabled");
    let takes_any = draft.flag(&at("nopass")) || kind == "Any";
    let secret = if draft.has(&at("password.secret")) {
        at("password.secret")
    } else {
        at("passwordSecret")
    };
    let secret_name =
        draft.take(&format!("{secret}.name")).unwrap_or(format!("{}-users", draft.name));
    let keys: Vec<String> = draft.take(&format!("{secret}.keys")).unwrap_or_default();
    match keys.as_slice() {
        _ if is_off => Password::Disabled,
        _ if takes_any => Password::Any,
        [] | [_] => Password::Secret(
            json!({"name": secret_name, "key": keys.first().map_or(name, String::as_str)}),
        ),
        _ => {
            draft.block(&format!("{secret}.keys"), "lists several passwords, and a user has one: keep one, and change its value to rotate");
            Password::Disabled
        }
    }
}

fn rights(draft: &mut Draft<'_>, user: &str) -> Rights {
    let lists = [
        ("keys.readWrite", "~"),
        ("keys.readOnly", "%R~"),
        ("keys.writeOnly", "%W~"),
        ("channels.patterns", "&"),
        ("commands.allow", "+"),
        ("commands.deny", "-"),
    ];
    let listed = lists.map(|(field, prefix)| {
        draft
            .take::<Vec<String>>(&format!("{user}.{field}"))
            .into_iter()
            .flatten()
            .map(move |item| format!("{prefix}{item}"))
    });
    let path = format!("{user}.permissions");
    let raw: String = draft.take(&path).unwrap_or_default();
    let mut rights = Rights::default();
    for rule in listed.into_iter().flatten().chain(raw.split_whitespace().map(str::to_owned)) {
        match rule.as_str() {
            "on" => {}
            "allkeys" => rights.keys = vec!["~*".into()],
            "allchannels" => rights.channels = vec!["&*".into()],
            "allcommands" | "+@all" => rights.commands = vec!["+@all".into()],
            "resetkeys" => rights.keys.clear(),
            "resetchannels" => rights.channels.clear(),
            "nocommands" | "-@all" => rights.commands.clear(),
            _ if rule.starts_with(['+', '-']) => rights.commands.push(rule),
            _ if rule.starts_with(['~', '%']) => rights.keys.push(rule),
            _ if rule.starts_with('&') => rights.channels.push(rule),
            // It is not quoted, because it may be a password.
            _ => draft.block(&path, "has a rule that is not about commands, keys or channels"),
        }
    }
    rights
}
