//! Values as Helm reads and combines them.

use serde::Deserialize;
use serde_json::{Value, json};

/// Every YAML document of a text. As in Helm, the last of two equal keys counts.
pub fn read(text: &str) -> Result<Vec<Value>, String> {
    let each = |document| {
        // The library's own message may quote the text, and so a password.
        let mut value = Value::deserialize(document).map_err(|error: serde_yaml::Error| {
            let line = error.location().map(|it| format!(" at line {}", it.line()));
            format!("is not valid YAML{}", line.unwrap_or_default())
        })?;
        expand_merge_keys(&mut value);
        Ok(value)
    };
    serde_yaml::Deserializer::from_str(text).map(each).collect()
}

fn expand_merge_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(expand_merge_keys),
        Value::Object(fields) => {
            fields.values_mut().for_each(expand_merge_keys);
            let bases = match fields.remove("<<") {
                Some(Value::Array(bases)) => bases,
                base => base.into_iter().collect(),
            };
            for (key, value) in bases.iter().filter_map(Value::as_object).flatten() {
                fields.entry(key).or_insert_with(|| value.clone());
            }
        }
        _ => {}
    }
}

/// A null stays, because it takes away the chart's default.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, _) => *base = over.clone(),
    }
}

pub fn merge_text(base: &mut Value, text: &str) -> Result<(), String> {
    for document in read(text)?.iter().filter(|document| !document.is_null()) {
        if !document.is_object() {
            return Err("is not a map of values".into());
        }
        merge(base, document);
    }
    Ok(())
}

/// As `--set path=text` does, or `--set-string`.
pub fn set(values: &mut Value, path: &str, text: &str, is_string: bool) {
    const LONGEST_LIST: usize = 1024;
    let mut place = values;
    for part in path.replace("\\.", "\0").split('.') {
        let mut pieces = part.split(['[', ']']).filter(|piece| !piece.is_empty());
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[pieces.next().unwrap_or_default().replace('\0', ".")];
        for index in pieces.filter_map(|it| it.parse().ok()).filter(|&it: &usize| it < LONGEST_LIST)
        {
            let mut list = place.as_array().cloned().unwrap_or_default();
            list.resize(list.len().max(index + 1), Value::Null);
            *place = list.into();
            place = &mut place[index];
        }
    }
    let typed = |text: &str| match serde_json::from_str::<Value>(text) {
        Ok(value) if !is_string && (value.is_i64() || value.is_boolean() || value.is_null()) => {
            value
        }
        _ => text.into(),
    };
    *place = match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(list) if !list.starts_with('{') => list.split_terminator(',').map(typed).collect(),
        _ => typed(text),
    };
}

/// Fills in the templates that are one of these expressions, and leaves the others.
pub fn render(value: &mut Value, known: &[(&str, &str)]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| render(item, known)),
        Value::Object(fields) => fields.values_mut().for_each(|field| render(field, known)),
        Value::String(text) => {
            let filled = |part: &str| {
                let (expression, rest) = part.split_once("}}")?;
                let expression = expression.trim_matches(['-', ' ', '$', '.']);
                let expression = expression.replacen("template ", "include ", 1);
                let (_, result) = known.iter().find(|(it, _)| *it == expression)?;
                Some(format!("{result}{rest}"))
            };
            let mut parts = text.split("{{");
            let first = parts.next().unwrap_or_default().to_owned();
            let others = parts.map(|part| filled(part).unwrap_or_else(|| format!("{{{{{part}")));
            *text = [first].into_iter().chain(others).collect();
        }
        _ => {}
    }
}
