//! The page of Helm values, made from the comments in `values.yaml`.

use anyhow::{Result, ensure};
use serde_json::Value;

const INTRODUCTION: &str = "\
These are the values of the chart in [`deploy/chart`](../../deploy/chart). The chart refuses a value that is not listed here.
[Installing](../start/install.md#with-helm) shows how to use it.

| Value | Default | Description |
|---|---|---|
";

pub fn page(values: &str) -> Result<String> {
    Ok(format!("# Helm values\n\n{}\n{INTRODUCTION}{}", crate::MARKDOWN_HEADER, rows(values)?))
}

/// Each value is one line with a comment above it. A key with nothing after its colon groups the values below it.
fn rows(values: &str) -> Result<String> {
    let (mut rows, mut comment, mut group) = (String::new(), Vec::new(), "");
    let parsed: Value = serde_yaml::from_str(values)?;
    for line in values.lines() {
        if let Some(words) = line.trim_start().strip_prefix("# ") {
            comment.push(words);
        } else if let Some(key) = line.strip_suffix(':') {
            group = key;
        } else if let Some((key, _)) = line.trim_start().split_once(": ") {
            let (name, default) = match line.starts_with(' ') {
                true => (format!("{group}.{key}"), &parsed[group][key]),
                false => (key.to_owned(), &parsed[key]),
            };
            ensure!(!comment.is_empty(), "{name} has no comment in values.yaml");
            rows += &format!("| `{name}` | `{default}` | {} |\n", comment.join(" "));
            comment.clear();
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_has_its_path_its_default_and_its_comment() {
        let values =
            "image:\n  # The tag,\n  # such as: 1.\n  tag: \"\"\n\n# How many.\nreplicas: 2\n";
        assert_eq!(
            rows(values).unwrap(),
            "| `image.tag` | `\"\"` | The tag, such as: 1. |\n| `replicas` | `2` | How many. |\n"
        );
    }

    #[test]
    fn a_value_needs_a_comment() {
        let error = rows("image:\n  # The tag.\n  tag: a\n  digest: b\n").unwrap_err();
        assert_eq!(error.to_string(), "image.digest has no comment in values.yaml");
    }
}
