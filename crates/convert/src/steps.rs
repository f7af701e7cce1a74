//! The steps of a move, with this one's names.

use crate::old::Old;
use valkey_operator_compat::draft::Draft;

pub fn list(old: &Old, draft: &Draft<'_>) -> Vec<String> {
    let name = draft.name;
    let namespace = draft.metadata["namespace"].as_str();
    let namespace = namespace.map(|name| format!(" -n {name}")).unwrap_or_default();
    let removal = match &old.removal {
        Some(command) => format!("{command}{namespace}"),
        None => "# remove the release from Git or from its parent chart, and wait until its Services have gone".to_owned(),
    };
    let removal = match old.own_secrets.join(" ").as_str() {
        "" => format!(":\n{removal}"),
        secrets => format!(
            ". That deletes Secret {secrets}, so put it back:\n\
             saved=$(kubectl get secret {secrets} -o json{namespace})\n\
             {removal}\n\
             printf %s \"$saved\" | kubectl create -f -"
        ),
    };
    vec![
        format!(
            "Apply this while the old servers run, and wait for the copy:\n\
             kubectl wait vkc/{name} --for=jsonpath={{.status.follow.state}}=Streaming --timeout=1h{namespace}"
        ),
        format!(
            "Make the copy writable, and stop the writers when this says so. Take `follow` out of this manifest too:\n\
             kubectl valkey cutover {name}{namespace}"
        ),
        format!("Remove the old servers, whose Services' names then lead here{removal}"),
        format!("Start the writers, and delete Service {name}-source."),
    ]
}
