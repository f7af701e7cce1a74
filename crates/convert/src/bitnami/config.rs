//! The places where a chart takes settings, in the order in which its servers read them.

use serde_json::Value;

use super::{Layout, switch};
use crate::settings::{Settings, take_lines};
use crate::{Input, missing, text};
use valkey_operator_compat::draft::Draft;

/// `values` is as it was given, where a null differs from an absent value.
pub fn translate(draft: &mut Draft<'_>, layout: &Layout, values: &Value, input: &mut Input<'_>) {
    let mut settings = Settings::default();
    if layout.chart.is_cluster() {
        settings.take_file(draft, &layout.at("defaultConfigOverride"));
        settings.take_file(draft, &layout.at("configmap"));
        let field = layout.at("useAOFPersistence");
        if !switch(draft, &field, true) {
            settings.set(&field, "appendonly", "no".into());
        }
    } else if let Some(name) = draft.take::<String>("existingConfigmap") {
        existing(draft, layout, &mut settings, &name, input);
    } else {
        let mut files = ["commonConfiguration".to_owned(), layout.at("configuration")];
        if layout.has_sentinel {
            files.reverse();
        }
        files.iter().for_each(|field| settings.take_file(draft, field));
        match values[layout.pods].get("disableCommands") {
            None => settings.disable(["FLUSHDB", "FLUSHALL"]),
            Some(_) => {
                let commands = take_lines(draft, &layout.at("disableCommands"));
                settings.disable(commands.iter().map(String::as_str));
            }
        }
    }
    settings.take_variables(draft, &layout.at("extraEnvVars"));
    settings.take_arguments(draft, &layout.at("extraFlags"));
    for field in ["command", "args"].map(|field| layout.at(field)) {
        let why = "is left out, because the agent starts the server";
        draft.ignore_unless(&field, &["--"], why);
    }
    for field in ["extraEnvVarsCM", "extraEnvVarsSecret"].map(|field| layout.at(field)) {
        match draft.ours["auth"]["anonymous"] == true {
            true => draft.refuse(&field, "may set a password: take it out if it does not"),
            false => draft.ignore(&field, "is not read: put any settings that it makes in config"),
        }
    }
    settings.apply(draft);
}

/// It replaces the chart's own, which would have the other settings and the disabled commands.
fn existing(
    draft: &mut Draft<'_>,
    layout: &Layout,
    settings: &mut Settings,
    name: &str,
    input: &mut Input<'_>,
) {
    const FIELD: &str = "existingConfigmap";
    let Some(map) = input.take_named("ConfigMap", name, draft.metadata["namespace"].as_str())
    else {
        return draft.block(FIELD, missing("ConfigMap", name));
    };
    let mut files = [layout.chart.server(), layout.pods];
    if layout.has_sentinel {
        files.reverse();
    }
    for file in files.iter().filter_map(|file| text(&map["data"][format!("{file}.conf")])) {
        settings.read_file(draft, FIELD, file);
    }
}
