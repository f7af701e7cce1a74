//! That operator has no field for modules. Its manual has them loaded by arguments of the server.

use serde_json::{Value, json};

use crate::directives::{self, Directive};
use crate::draft::Draft;

/// Takes the arguments at `path` if they only load modules and set them up.
pub fn from_arguments(draft: &mut Draft<'_>, path: &str) {
    let arguments = draft.peek(path).and_then(|list| serde_json::from_value(list.clone()).ok());
    // The dashes are often left out of an argument that holds a whole line.
    let dashed = |argument: String| match argument.split_once(' ') {
        Some((name, _)) if name == "loadmodule" || is_module_setting(name) => {
            format!("--{argument}")
        }
        _ => argument,
    };
    let arguments = arguments.map(|list: Vec<String>| list.into_iter().map(dashed).collect());
    let Some(directives) = arguments.and_then(|list: Vec<_>| directives::of_arguments(&list))
    else {
        return;
    };
    let is_known = |it: &Directive| {
        (it.name == "loadmodule" || is_module_setting(&it.name))
            && !it.words.is_empty()
            && it.words.iter().all(|word| !word.contains("$("))
    };
    if !directives.iter().all(is_known) {
        return;
    }
    draft.take::<Value>(path);
    for Directive { name, words } in directives {
        match name.as_str() {
            "loadmodule" => load(draft, path, &words),
            _ => draft.ours["config"][name] = words.join(" ").into(),
        }
    }
}

/// Its `config` is written into `valkey.conf` as it is, so this line works there too.
pub fn from_setting(draft: &mut Draft<'_>, value: &Value) {
    let line = format!("loadmodule {}", value.as_str().unwrap_or_default());
    directives::of_file(&line).iter().for_each(|it| load(draft, "config.loadmodule", &it.words));
}

fn load(draft: &mut Draft<'_>, field: &str, words: &[String]) {
    let module = match words {
        [path] if path.starts_with('/') => json!({"path": path}),
        [path, args @ ..] if path.starts_with('/') => json!({"path": path, "args": args}),
        _ => return draft.block(field, "must give each module's full path"),
    };
    draft.push("modules", module);
}

fn is_module_setting(name: &str) -> bool {
    name.contains('.') && name.starts_with(|first: char| first.is_ascii_alphabetic())
}
