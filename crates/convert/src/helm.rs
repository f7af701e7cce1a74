//! Finds the releases of Bitnami's charts, each with all its values.

mod argo;
mod flux;
pub mod values;

use serde_json::{Value, json};

use crate::bitnami::Chart;
use crate::{Hints, Input, is_of_group};

pub struct Release {
    pub chart: Chart,
    pub name: String,
    pub namespace: Option<String>,
    pub values: Value,
    /// Whether `helm uninstall` is the way to remove it.
    pub is_manual: bool,
    /// What may change the objects too, and is not read.
    pub unread: Vec<&'static str>,
}

pub fn releases(input: &mut Input<'_>, hints: &Hints) -> Result<Vec<Release>, String> {
    let files = input.take(|it| !(it["kind"].is_string() && it["apiVersion"].is_string()));
    let mut releases = Vec::new();
    for (index, object) in input.documents.iter().enumerate() {
        let found = match object["kind"].as_str() {
            Some("HelmRelease") if is_of_group(object, "helm.toolkit.fluxcd.io") => {
                flux::release(object, &files, input, hints)
            }
            Some("Application") if is_of_group(object, "argoproj.io") => {
                argo::release(object, &files, hints)
            }
            _ => continue,
        };
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
        let (kind, name) = (kind.unwrap_or_default(), name.unwrap_or_default());
        let found = found.map_err(|why| format!("{kind} {name} {why}"))?;
        input.is_used[index] |= found.is_some();
        releases.extend(found);
    }
    // A file with no values stands for the chart's defaults only if a chart is named.
    let is_unused = |file: &&Value| hints.chart.is_none() && **file == json!({});
    match (releases.len(), files.iter().all(is_unused)) {
        (_, true) | (1, _) => Ok(releases),
        (0, _) => Ok(vec![of_files(&files, hints)?]),
        _ => Err("a values file can go with only one release: convert them one at a time".into()),
    }
}

fn of_files(files: &[&Value], hints: &Hints) -> Result<Release, String> {
    let (Some(chart), Some(name)) = (&hints.chart, &hints.release) else {
        return Err("a document has no kind or no apiVersion. If it holds values for a Bitnami chart, pass --chart and --release, as `helm list` shows them".into());
    };
    let chart = Chart::parse(chart)?;
    let mut values = json!({});
    files.iter().for_each(|file| values::merge(&mut values, file));
    // The values of a chart that has this one as a dependency.
    let is_dependency = values[chart.name()].is_object();
    if is_dependency {
        let mut own = json!({"global": values["global"]});
        values::merge(&mut own, &values[chart.name()]);
        values = own;
    }
    let (name, is_manual) = (name.clone(), !is_dependency);
    let unread = Vec::from_iter(is_dependency.then_some("The parent chart's part of the file"));
    Ok(Release { chart, name, namespace: None, values, is_manual, unread })
}

/// Others publish charts of these names too, with other values. `origin` is all that is known of the repository.
fn chart(
    name: &str,
    version: &Value,
    origin: &str,
    hints: &Hints,
) -> Result<Option<Chart>, String> {
    let name = name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let version = super::printed(version).unwrap_or_default();
    let Some(chart) = Chart::named(name, &version) else { return Ok(None) };
    match &hints.chart {
        Some(hint) => Ok(Some(chart.with(Chart::parse(hint)?))),
        None if origin.to_lowercase().contains("bitnami") => Ok(Some(chart)),
        None => Err(format!("may not be of Bitnami's chart {name}. If it is, pass --chart {name}")),
    }
}
