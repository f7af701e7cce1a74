//! Writes YAML that means the same to YAML 1.1 readers, which Kubernetes tools are.
//!
//! serde_yaml writes YAML 1.2, so it leaves `no` and `1_000` bare, and kubectl then reads a boolean
//! and a number. It has no switch for quoting, but it must quote a string that starts with NUL. So
//! such strings get that mark on the way in and lose it on the way out.

use anyhow::{Result, ensure};
use serde_json::Value;

/// One YAML document for each value.
pub fn documents(values: &[Value]) -> Result<String> {
    values.iter().map(|value| Ok(format!("---\n{}", document(value)?))).collect()
}

fn document(value: &Value) -> Result<String> {
    let text = serde_yaml::to_string(&marked(value))?.replace("\"\\0", "\"");
    ensure!(
        serde_yaml::from_str::<Value>(&text)? == *value,
        "a string holds a NUL or the text `\"\\0`, which this writer reserves; reword it"
    );
    Ok(text)
}

fn marked(value: &Value) -> Value {
    let mark = |text: &str| if is_ambiguous(text) { format!("\0{text}") } else { text.to_owned() };
    match value {
        Value::String(text) => mark(text).into(),
        Value::Array(items) => items.iter().map(marked).collect(),
        Value::Object(fields) => fields.iter().map(|(k, v)| (mark(k), marked(v))).collect(),
        other => other.clone(),
    }
}

/// Errs towards quoting: whatever is spelt like a number, a time or a date counts.
fn is_ambiguous(text: &str) -> bool {
    const KEYWORDS: [&str; 8] = ["y", "n", "yes", "no", "on", "off", "=", "<<"];
    let is_numeric = text.trim_start_matches(['+', '-', '.']).starts_with(char::is_numeric)
        && text.chars().all(|c| c.is_ascii_hexdigit() || "+-._:xoTZ ".contains(c));
    is_numeric || KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quotes_what_yaml_1_1_would_not_read_as_a_string() {
        for text in ["yes", "No", "OFF", "y", "1_000", "1:30", "0755", "2001-12-14", "="] {
            assert_eq!(document(&json!({text: text})).unwrap(), format!("{text:?}: {text:?}\n"));
        }
    }

    #[test]
    fn leaves_the_rest_bare() {
        let text = documents(&[json!(["note", "64Mi", true, 3])]).unwrap();
        assert_eq!(text, "---\n- note\n- 64Mi\n- true\n- 3\n");
    }

    #[test]
    fn refuses_to_change_a_string() {
        assert!(document(&json!("\0x")).is_err());
    }
}
