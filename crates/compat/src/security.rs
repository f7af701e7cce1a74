//! The security context of a server's container. Ours is hardened already, and takes its user from the pod's.

use serde_json::{Value, json};

use crate::draft::{Draft, REPLACED_SECURITY_CONTEXT};

/// After the pod's context, over which the container's prevails.
pub fn container(draft: &mut Draft<'_>, path: &str) {
    let at = |field: &str| format!("{path}.{field}");
    let ours = [
        ("allowPrivilegeEscalation", json!(false)),
        ("privileged", json!(false)),
        ("readOnlyRootFilesystem", json!(true)),
        ("runAsNonRoot", json!(true)),
        ("procMount", json!("Default")),
        ("capabilities.add", json!([])),
    ];
    for (field, own) in ours {
        if draft.take::<Value>(&at(field)).is_some_and(|value| value != own) {
            draft.note(&at(field), REPLACED_SECURITY_CONTEXT);
        }
    }
    // All are dropped here.
    draft.take::<Vec<String>>(&at("capabilities.drop"));
    for field in ["runAsUser", "runAsGroup", "seccompProfile", "seLinuxOptions", "appArmorProfile"]
    {
        match draft.take::<Value>(&at(field)) {
            Some(user) if field == "runAsUser" && user == 0 => {
                draft.note(&at(field), REPLACED_SECURITY_CONTEXT);
            }
            Some(value) if value != json!({}) => {
                draft.set(&format!("pod.securityContext.{field}"), value);
            }
            _ => {}
        }
    }
}
