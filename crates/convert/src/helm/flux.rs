//! `helm.toolkit.fluxcd.io HelmRelease`.

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{Release, values};
use crate::{Hints, Input, is_named, items, missing, namespace_of, text};

/// `files` stand for the entries of `valuesFrom` that are not in the input, as when Kustomize generates them.
pub fn release(
    object: &Value,
    files: &[&Value],
    input: &mut Input<'_>,
    hints: &Hints,
) -> Result<Option<Release>, String> {
    let (spec, own_namespace) = (&object["spec"], namespace_of(object));
    let template = &spec["chart"]["spec"];
    let reference = spec.get("chartRef").unwrap_or(&template["sourceRef"]);
    let [kind, name] = ["kind", "name"].map(|field| text(&reference[field]).unwrap_or_default());
    let namespace = text(&reference["namespace"]).or(own_namespace);
    let source = input.documents.iter().find(|it| is_named(it, kind, name, namespace));
    let source = source.map_or(&Value::Null, |source| &source["spec"]);
    let url = text(&source["url"]);
    let chart = text(&template["chart"]).or(text(&source["chart"])).or(url).unwrap_or(name);
    let versions =
        [&template["version"], &source["version"], &source["ref"]["tag"], &source["ref"]["semver"]];
    let version = versions.into_iter().find(|it| !it.is_null()).unwrap_or(&Value::Null);
    let origin = format!("{chart} {} {}", url.unwrap_or(name), source["sourceRef"]["name"]);
    let Some(chart) = super::chart(chart, version, &origin, hints)? else { return Ok(None) };

    let mut values = json!({});
    let (whole, single): (Vec<_>, Vec<_>) =
        items(&spec["valuesFrom"]).iter().partition(|entry| entry["targetPath"].is_null());
    let mut stand_ins = files.iter();
    for entry in whole {
        match content(entry, input, own_namespace) {
            Ok(text) => values::merge_text(&mut values, &text)
                .map_err(|why| format!("has an entry in valuesFrom that {why}"))?,
            Err(why) => match stand_ins.next() {
                Some(file) => values::merge(&mut values, file),
                None if entry["optional"] == true => {}
                None => return Err(format!("{why}, or the file that it is made from")),
            },
        }
    }
    stand_ins.for_each(|file| values::merge(&mut values, file));
    if !spec["values"].is_null() {
        values::merge(&mut values, &spec["values"]);
    }
    for entry in single {
        let path = text(&entry["targetPath"]).unwrap_or_default();
        match content(entry, input, own_namespace) {
            Ok(text) => values::set(&mut values, path, &text, false),
            // The chart copies the password into its Secret, so it need not be known here.
            Err(_) if path.ends_with("password") || entry["optional"] == true => {}
            Err(why) => return Err(why),
        }
    }

    let (own_name, target) = (text(&object["metadata"]["name"]), text(&spec["targetNamespace"]));
    let own_name = own_name.ok_or("has no name")?;
    let usual = target.map_or(own_name.to_owned(), |target| format!("{target}-{own_name}"));
    let name = hints.release.as_deref().or(text(&spec["releaseName"]));
    // Flux shortens a longer one with a hash.
    if name.is_none() && usual.len() > 53 {
        return Err("has a release name that Flux has shortened: pass --release".into());
    }
    let unread = [("postRenderers", spec), ("valuesFiles", template)];
    Ok(Some(Release {
        chart,
        name: name.map_or(usual, str::to_owned),
        namespace: target.or(own_namespace).map(str::to_owned),
        values,
        is_manual: false,
        unread: unread
            .iter()
            .filter(|(it, of)| !items(&of[it]).is_empty())
            .map(|it| it.0)
            .collect(),
    }))
}

fn content(
    entry: &Value,
    input: &mut Input<'_>,
    namespace: Option<&str>,
) -> Result<String, String> {
    let [kind, name] = ["kind", "name"].map(|field| text(&entry[field]).unwrap_or_default());
    let key = text(&entry["valuesKey"]).unwrap_or("values.yaml");
    let object = input.take_named(kind, name, namespace).ok_or_else(|| missing(kind, name))?;
    let decoded = || {
        let secret: Secret = serde_json::from_value(object.clone()).ok()?;
        String::from_utf8(secret.data?.remove(key)?.0).ok()
    };
    let plain = &object[if kind == "Secret" { "stringData" } else { "data" }][key];
    // What SOPS has encrypted is of no use.
    let plain = plain.as_str().filter(|text| !text.starts_with("ENC[")).map(str::to_owned);
    plain.or_else(decoded).ok_or_else(|| format!("needs key {key} of {kind} {name} as plain text"))
}
