use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// Every object in YAML or JSON, in UTF-8 or UTF-16. Lists are unpacked, and empty documents are left out.
pub fn objects(bytes: &[u8]) -> Result<Vec<Value>> {
    // A byte order mark overrides UTF-8, and PowerShell redirects into UTF-16.
    let ((text, _, is_malformed), mut objects) = (encoding_rs::UTF_8.decode(bytes), Vec::new());
    ensure!(!is_malformed, "it is not text in UTF-8 or UTF-16");
    let json: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(&text).into_iter().collect();
    for (number, mut document) in
        (1..).zip(json.or_else(|_| yaml(&text))?).filter(|(_, document)| !document.is_null())
    {
        ensure!(
            document["kind"].is_string() && document["apiVersion"].is_string(),
            "document {number} has no kind or no apiVersion"
        );
        match document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
            true => objects
                .extend(document["items"].as_array_mut().into_iter().flat_map(std::mem::take)),
            false => objects.push(document),
        }
    }
    ensure!(objects.iter().all(Value::is_object), "a list holds something other than objects");
    Ok(objects)
}

fn yaml(text: &str) -> Result<Vec<Value>> {
    let each = |document| {
        let mut value = serde_yaml::Value::deserialize(document)?;
        value.apply_merge()?;
        Ok(serde_json::to_value(value)?)
    };
    serde_yaml::Deserializer::from_str(text).map(each).collect()
}

#[cfg(test)]
mod tests {
    use super::objects;

    #[test]
    fn manifests_are_read_however_they_were_saved() {
        let plain = "apiVersion: v1\nkind: A\nspec: {a: 1}\n";
        let wanted = objects(plain.as_bytes()).unwrap();
        let variants = [
            format!("\u{feff}# note\r\n---\r\n{}---\r\n", plain.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            b"apiVersion: v1\nkind: A\nspec: {<<: {a: 1}}".to_vec(),
            b"{\n\t\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{\"apiVersion\": \"v1\", \"kind\": \"A\", \"spec\": {\"a\": 1}}]}".to_vec(),
        ];
        variants.iter().for_each(|variant| assert_eq!(objects(variant).unwrap(), wanted));
    }

    #[test]
    fn what_is_no_manifest_is_named() {
        for (bytes, words) in [
            (&b"just text"[..], "no kind"),
            (b"a: [", "line 2"),
            (b"\xff\x00", "not text"),
            (b"kind: A\nkind: B", "duplicate"),
        ] {
            let error = objects(bytes).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
