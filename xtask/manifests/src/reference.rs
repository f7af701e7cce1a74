//! The API reference, made from the CRDs.

use serde_json::Value;

const INTRODUCTION: &str = "\
This page lists every field of the resources in `valkey-operator.rs/v1alpha1`. `kubectl explain valkeycluster.spec` prints the
same descriptions. A field that has one of Kubernetes' own types, such as `resources`, takes what that type takes.
";
const TABLE: &str = "\n| Field | Type | Description |\n|---|---|---|\n";

pub fn page(crds: &[Value]) -> String {
    let mut page = format!("# API reference\n\n{}\n{INTRODUCTION}", crate::MARKDOWN_HEADER);
    for crd in crds {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let kind = text(&crd["spec"]["names"]["kind"]);
        page += &format!("\n## {kind}\n\n{}\n", text(&schema["description"]));
        for part in ["spec", "status"] {
            page += &sections(&kind, part, &schema["properties"][part]);
        }
    }
    page
}

/// One table of the top-level fields, and then a section for each that has fields of its own.
fn sections(kind: &str, part: &str, object: &Value) -> String {
    let mut overview = format!("\n### {kind} {part}\n{TABLE}");
    let mut details = String::new();
    for field in fields(object) {
        let nested = nested_rows(&field, "");
        if nested.is_empty() {
            overview += &field.row(&format!("`{}`", field.name));
        } else {
            overview +=
                &field.row(&format!("[`{0}`](#{part}{1})", field.name, field.name.to_lowercase()));
            details += &format!("\n#### {part}.{}\n{TABLE}{nested}", field.name);
        }
    }
    overview + &details
}

/// A type that recurs is listed each time. A schema has no type names, and equal shapes can mean different things.
fn nested_rows(parent: &Field, prefix: &str) -> String {
    let (object, brackets) = parent.element();
    let prefix = format!("{prefix}{}{brackets}.", parent.name);
    fields(object)
        .map(|field| {
            field.row(&format!("`{prefix}{}`", field.name)) + &nested_rows(&field, &prefix)
        })
        .collect()
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

/// Kubernetes' own types have no descriptions below their top, and so end there.
fn fields(object: &Value) -> impl Iterator<Item = Field<'_>> {
    let described = object["properties"].as_object().into_iter().flatten();
    described.filter(|(_, schema)| schema["description"].is_string()).map(|(name, schema)| Field {
        name,
        schema,
        is_required: object["required"].as_array().into_iter().flatten().any(|it| it == name),
    })
}

impl Field<'_> {
    /// The field's schema or, for a list, that of its items with the brackets that say so.
    fn element(&self) -> (&Value, &'static str) {
        if self.schema["type"] == "array" {
            (&self.schema["items"], "[]")
        } else {
            (self.schema, "")
        }
    }

    fn row(&self, label: &str) -> String {
        let (element, brackets) = self.element();
        let required = if self.is_required { ", required" } else { "" };
        let description = text(&self.schema["description"]);
        format!("| {label} | {}{brackets}{required} | {description} |\n", type_name(element))
    }
}

fn type_name(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices = choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`"));
        return Vec::from_iter(choices).join(", ");
    }
    match schema["type"].as_str() {
        Some("object") if schema["additionalProperties"].is_object() => "map",
        Some("string") if schema["format"] == "date-time" => "time",
        Some(name) => name,
        None => "quantity",
    }
    .to_owned()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(description: &str, properties: Value) -> Value {
        json!({"type": "object", "description": description, "properties": properties})
    }

    #[test]
    fn types_of_one_shape_are_not_taken_for_each_other() {
        let name = json!({"name": {"type": "string", "description": "Its name."}});
        let both =
            json!({"claim": object("A PVC.", name.clone()), "backup": object("A backup.", name)});
        let spec = object("", json!({"from": object("Where from.", both)}));
        assert_eq!(
            sections("Kind", "spec", &spec),
            format!(
                "\n### Kind spec\n{TABLE}\
                 | [`from`](#specfrom) | object | Where from. |\n\
                 \n#### spec.from\n{TABLE}\
                 | `from.backup` | object | A backup. |\n\
                 | `from.backup.name` | string | Its name. |\n\
                 | `from.claim` | object | A PVC. |\n\
                 | `from.claim.name` | string | Its name. |\n"
            )
        );
    }

    #[test]
    fn a_row_has_the_choices_and_says_what_is_required() {
        let modes =
            json!({"type": "array", "description": "a|b", "items": {"enum": ["A", "B", null]}});
        let spec = json!({"required": ["modes"], "properties": {"modes": modes}});
        let rows = Vec::from_iter(fields(&spec).map(|field| field.row(field.name)));
        assert_eq!(rows, ["| modes | `A`, `B`[], required | a\\|b |\n"]);
    }
}
