//! What the spec adds to `valkey.conf`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A setting's value as people type it: a string, a number or a boolean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Setting(pub serde_json::Value);

impl JsonSchema for Setting {
    fn schema_name() -> Cow<'static, str> {
        "Setting".into()
    }

    // A structural schema has no union of these three types, and YAML reads `yes` as a boolean.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
    }
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Module {
    /// The module's file in the server's image, in `image` or in `volume`, such as `/usr/lib/valkey/libjson.so`.
    #[schemars(length(min = 2, max = 512), regex(pattern = "^/"))]
    pub path: String,

    /// Another image to copy the file from when a pod starts. It needs no shell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512), regex(pattern = r"^[^\x00-\x20]+$"))]
    pub image: Option<String>,

    /// One of `pod.volumes` to copy the file from when a pod starts. `path` then begins at its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub volume: Option<String>,

    /// Its arguments: at most 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub args: Vec<String>,
}
