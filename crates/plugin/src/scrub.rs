//! Hides what users are known to put secrets in.

use serde_json::Value;
use valkey_operator_resources::annotation;

const HIDDEN: &str = "(hidden)";

pub fn scrub(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(scrub),
        Value::Object(fields) => {
            fields.remove("managedFields");
            for (key, value) in fields {
                match (key.as_str(), value) {
                    ("env", Value::Array(variables)) => variables
                        .iter_mut()
                        .filter_map(|variable| variable.get_mut("value"))
                        .for_each(|value| *value = HIDDEN.into()),
                    ("annotations", Value::Object(notes)) => {
                        let is_safe = |key: &str| {
                            key.starts_with(valkey_operator_api::GROUP)
                                && ![annotation::FALLBACK, annotation::SETTINGS].contains(&key)
                        };
                        notes
                            .iter_mut()
                            .filter(|(key, _)| !is_safe(key))
                            .for_each(|(_, value)| *value = HIDDEN.into());
                    }
                    // A module's settings can hold a password, and their names have a dot.
                    ("config", Value::Object(settings)) => settings
                        .iter_mut()
                        .filter(|(name, _)| {
                            [".", "pass", "auth", "secret"]
                                .iter()
                                .any(|part| name.to_lowercase().contains(part))
                        })
                        .for_each(|(_, value)| *value = HIDDEN.into()),
                    ("settings", text @ Value::String(_))
                        if text.as_str().is_some_and(|text| text.contains('\n')) =>
                    {
                        *text = HIDDEN.into()
                    }
                    ("args" | "command" | "httpHeaders", value) => *value = HIDDEN.into(),
                    (_, value) => scrub(value),
                }
            }
        }
        _ => {}
    }
}
