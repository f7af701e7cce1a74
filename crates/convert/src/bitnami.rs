//! Bitnami's charts `redis`, `valkey`, `redis-cluster` and `valkey-cluster`. A value that is not set has the chart's default.

mod access;
mod chart;
mod config;
mod network;
mod shape;
mod workload;

use serde_json::{Value, json};
use valkey_operator_api::label;

pub use self::chart::Chart;
use crate::helm::{Release, values};
use crate::old::{self, Old};
use crate::{Hints, Input, Migration, printed, text};
use valkey_operator_compat::draft::Draft;

/// What all parts of the conversion go by.
struct Layout {
    chart: Chart,
    /// The start of every object's name.
    fullname: String,
    /// The labels that all its pods have.
    labels: Value,
    /// The section of the values that describes a primary's pod.
    pods: &'static str,
    has_sentinel: bool,
}

impl Layout {
    fn at(&self, field: &str) -> String {
        format!("{}.{field}", self.pods)
    }

    fn labels_of(&self, component: &str) -> Value {
        let mut labels = self.labels.clone();
        labels["app.kubernetes.io/component"] = component.into();
        labels
    }
}

pub fn convert(
    release: Release,
    input: &mut Input<'_>,
    hints: &Hints,
) -> Result<Migration, String> {
    let Release { chart, name, namespace, mut values, is_manual, unread } = release;
    let description = format!("Helm release {name} of bitnami/{}", chart.name());
    check_version(chart, &values).map_err(|why| format!("{description} {why}"))?;
    let namespace = text(&values["namespaceOverride"]).map(str::to_owned).or(namespace);
    let namespace = namespace.or(hints.namespace.clone());
    let short_name = text(&values["nameOverride"]).unwrap_or(chart.name()).to_owned();
    let fullname = fullname(&name, &short_name, &values);
    let mut known = vec![
        ("Release.Name", name.as_str()),
        ("include \"common.names.fullname\"", &fullname),
        ("include \"common.names.name\"", &short_name),
    ];
    known.extend(namespace.as_deref().map(|namespace| ("Release.Namespace", namespace)));
    values::render(&mut values, &known);

    let resource = old::resource(&fullname, namespace.as_deref(), values, hints);
    let mut draft = Draft::new(&resource, &hints.domain);
    for used in
        ["nameOverride", "fullnameOverride", "namespaceOverride", "enabled", "USER-SUPPLIED VALUES"]
    {
        draft.take::<Value>(used);
    }
    unread.into_iter().for_each(|field| draft.note(field, "is not read"));

    let has_sentinel = !chart.is_cluster() && section(&mut draft, "sentinel", false);
    let pods = match (chart.is_cluster(), has_sentinel) {
        (true, _) => chart.server(),
        (_, true) => "replica",
        _ => chart.primary(),
    };
    let mut labels = json!({label::NAME: short_name, label::INSTANCE: name});
    for key in [label::NAME, label::INSTANCE] {
        let own = [&resource["spec"][pods]["podLabels"], &resource["spec"]["commonLabels"]];
        own.iter().find_map(|it| text(&it[key])).into_iter().for_each(|it| labels[key] = it.into());
    }
    // The chart's selectors would match pods that have the release's name as their instance.
    let instance = text(&labels[label::INSTANCE]).unwrap_or_default().to_owned();
    let mut old = Old {
        description,
        names: vec![fullname.clone(), instance],
        removal: is_manual.then(|| format!("helm uninstall {name} --wait")),
        ..Old::default()
    };
    let layout = Layout { chart, fullname, labels, pods, has_sentinel };
    shape::translate(&mut draft, &layout, &mut old);
    access::translate(&mut draft, &layout, &mut old);
    workload::translate(&mut draft, &layout);
    network::translate(&mut draft, &layout);
    config::translate(&mut draft, &layout, &resource["spec"], input);
    Ok(old.replace(draft))
}

fn fullname(release: &str, short_name: &str, values: &Value) -> String {
    let whole = match text(&values["fullnameOverride"]) {
        Some(name) => name.to_owned(),
        None if release.contains(short_name) => release.to_owned(),
        None => format!("{release}-{short_name}"),
    };
    whole.chars().take(63).collect::<String>().trim_end_matches('-').to_owned()
}

/// A chart ignores the values of its other versions, so they can be read only if it is clear which one runs.
fn check_version(chart: Chart, values: &Value) -> Result<(), String> {
    let has = |keys: &[&str]| keys.iter().any(|key| !values[key].is_null());
    let is_doubtful = match chart.name() {
        _ if !values.is_object() => return Err("has values that are not a map".into()),
        "redis" if chart.major.is_some_and(|major| major < 14) => {
            return Err("is from before version 14, whose values and labels differ".into());
        }
        "redis" => {
            has(&["usePassword", "password", "existingSecret", "cluster", "slave"])
                && !has(&["auth", "architecture", "replica"])
        }
        "valkey" => has(&["master"]) && !has(&["primary"]),
        _ => false,
    };
    match is_doubtful && chart.major.is_none() {
        true => Err(format!(
            "has values that only early versions of the chart read: pass its version as `helm list` shows it, as in --chart {}-1.2.3",
            chart.name()
        )),
        false => Ok(()),
    }
}

/// Helm reads YAML 1.1. To its templates, the text "false" is true, which its writer cannot have meant.
fn switch(draft: &mut Draft<'_>, path: &str, default: bool) -> bool {
    let Some(value) = draft.take::<Value>(path) else { return default };
    match (&value, printed(&value).unwrap_or_default().to_lowercase().as_str()) {
        (_, "true" | "yes" | "on") => true,
        (Value::Bool(_), _) | (_, "no" | "off") => false,
        _ => {
            draft.block(path, "must be true or false, with no quotes");
            default
        }
    }
}

/// From the first of these paths that is set.
fn number(draft: &mut Draft<'_>, paths: &[String], default: u16) -> u16 {
    let each = |path: &String| {
        let number = printed(&draft.take::<Value>(path)?).and_then(|text| text.parse().ok());
        if number.is_none() {
            draft.block(path, "must be a whole number");
        }
        number
    };
    paths.iter().find_map(each).unwrap_or(default)
}

/// Whether a section is on. One that is off had no effect, so all of it is taken.
fn section(draft: &mut Draft<'_>, path: &str, default: bool) -> bool {
    let is_on = switch(draft, &format!("{path}.enabled"), default);
    if !is_on {
        draft.take::<Value>(path);
    }
    is_on
}
