//! `argoproj.io Application`.

use serde_json::{Value, json};

use super::{Release, values};
use crate::{Hints, items, printed, text};

/// `files` stand for its `valueFiles`, in order.
pub fn release(object: &Value, files: &[&Value], hints: &Hints) -> Result<Option<Release>, String> {
    let spec = &object["spec"];
    let mut found = Vec::new();
    let sources = Some(items(&spec["sources"])).filter(|sources| !sources.is_empty());
    for source in sources.unwrap_or(std::slice::from_ref(&spec["source"])) {
        let url = text(&source["repoURL"]).unwrap_or_default();
        let in_git = text(&source["path"]).filter(|path| path.contains("bitnami/"));
        let (chart, version) = match (text(&source["chart"]), in_git) {
            (Some(chart), _) => (chart, &source["targetRevision"]),
            (None, Some(path)) => (path, &Value::Null),
            (None, None) if url.starts_with("oci://") => (url, &source["targetRevision"]),
            (None, None) => continue,
        };
        let chart = super::chart(chart, version, &format!("{url} {chart}"), hints)?;
        found.extend(chart.map(|chart| (chart, &source["helm"])));
    }
    if found.len() > 1 {
        return Err("has several releases among its sources: convert them one at a time".into());
    }
    let Some((chart, helm)) = found.pop() else { return Ok(None) };

    // The chart's own file has only the defaults.
    let wanted = items(&helm["valueFiles"]).iter().filter_map(text);
    let wanted: Vec<_> = wanted.filter(|file| *file != "values.yaml").collect();
    if files.len() < wanted.len() {
        return Err(format!(
            "takes values from {}: add each with -f, in that order",
            wanted.join(", ")
        ));
    }
    let mut values = json!({});
    files.iter().for_each(|file| values::merge(&mut values, file));
    match (&helm["valuesObject"], &helm["values"]) {
        (object @ Value::Object(_), _) | (_, object @ Value::Object(_)) => {
            values::merge(&mut values, object)
        }
        (_, inline) => values::merge_text(&mut values, text(inline).unwrap_or_default())
            .map_err(|why| format!("has a helm.values that {why}"))?,
    }
    for parameter in items(&helm["parameters"]) {
        let (path, value) = (text(&parameter["name"]), printed(&parameter["value"]));
        let path = path.ok_or("has a parameter with no name")?;
        values::set(
            &mut values,
            path,
            &value.unwrap_or_default(),
            parameter["forceString"] == true,
        );
    }
    let name = hints.release.as_deref().or(text(&helm["releaseName"]));
    let name = name.or(text(&object["metadata"]["name"])).ok_or("has no name")?;
    let namespace = text(&helm["namespace"]).or(text(&spec["destination"]["namespace"]));
    Ok(Some(Release {
        chart,
        name: name.to_owned(),
        namespace: namespace.map(str::to_owned),
        values,
        is_manual: false,
        unread: ["fileParameters"].into_iter().filter(|it| !items(&helm[it]).is_empty()).collect(),
    }))
}
