//! A support bundle. It holds no Secret, and nothing that users are known to put secrets in.

mod subjects;

use std::fmt::Debug;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ListParams, LogParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use valkey_operator::reconcile::pipeline;
use valkey_operator_api::{ValkeyBackup, label};
use valkey_operator_resources::{Blueprint, OperatorConfig, SERVER_CONTAINER};

use self::subjects::Subjects;
use crate::scrub::scrub;
use crate::session::{Session, explain};
use crate::style::say;
use crate::{Exit, operator};

const LOG_LINES: i64 = 5000;

/// Whatever cannot be had is replaced by the reason, because a broken cluster is when a report is wanted.
pub async fn run(session: &Session, name: &str, output: Option<PathBuf>) -> Result<Exit> {
    let cluster = session.cluster(name).await?;
    let path = output.unwrap_or_else(|| format!("{name}-report.tar.gz").into());
    let file =
        File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let facts =
        session.inspector().facts(&cluster).await.map_err(|error| anyhow::anyhow!(explain(&error)));
    let (ours, jobs) = (format!("{}={name}", label::CLUSTER), format!("{}={name}", label::JOB_OF));
    let backups = list::<ValkeyBackup>(session, "", |backup| backup.spec.cluster == name).await;
    let names = Blueprint::new(&cluster, OperatorConfig::default());
    let mut subjects = Subjects::new(&names, backups.as_deref().unwrap_or_default());
    let mut files = vec![
        (
            "version.txt".to_owned(),
            session
                .client
                .apiserver_version()
                .await
                .map(|version| {
                    format!(
                        "plugin {}\nKubernetes {}\n",
                        env!("CARGO_PKG_VERSION"),
                        version.git_version
                    )
                })
                .map_err(Into::into),
        ),
        ("valkeycluster.json".to_owned(), Ok(scrubbed(&cluster))),
        (
            "plan.txt".to_owned(),
            Ok(facts.as_ref().map(|facts| pipeline().plan(facts).to_string()).unwrap_or_default()),
        ),
        ("snapshot.json".to_owned(), facts.map(|facts| scrubbed(&facts.into_snapshot()))),
        owned(list::<Pod>(session, &ours, |_| true).await, &mut subjects),
        owned(list::<StatefulSet>(session, &ours, |_| true).await, &mut subjects),
        owned(list::<Service>(session, &ours, |_| true).await, &mut subjects),
        owned(list::<PersistentVolumeClaim>(session, &ours, |_| true).await, &mut subjects),
        owned(list::<PodDisruptionBudget>(session, &ours, |_| true).await, &mut subjects),
        owned(list::<Job>(session, &jobs, |_| true).await, &mut subjects),
        owned(backups, &mut subjects),
        // Any of them may be what keeps the pods apart.
        entry(list::<NetworkPolicy>(session, "", |_| true).await),
        entry(list::<Event>(session, "", |event| subjects.has(&event.involved_object)).await),
    ];
    let labelled = |selector: &str| ListParams::default().labels(selector);
    files.extend(
        logs(session, session.api(), labelled(&ours), Some(SERVER_CONTAINER), |_| true).await,
    );
    files.extend(logs(session, session.api(), labelled(&jobs), None, |_| true).await);
    // Other clusters are none of this report's business.
    let (everywhere, concerns_it) =
        (Api::all(session.client.clone()), |line: &str| subjects.concern(line));
    files.extend(logs(session, everywhere, operator::selector(), None, concerns_it).await);

    let mut archive = tar::Builder::new(GzEncoder::new(file, flate2::Compression::default()));
    for (file, text) in &files {
        let text = text
            .as_ref()
            .map_or_else(|error| format!("Not collected: {}\n", explain(error)), String::clone);
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(k8s_openapi::jiff::Timestamp::now().as_second().try_into()?);
        archive.append_data(&mut header, format!("{name}-report/{file}"), text.as_bytes())?;
    }
    archive.into_inner()?.finish()?;
    let missing = files.iter().filter(|(_, text)| text.is_err()).count();
    say(format_args!(
        "Wrote {} with {} files, of which {missing} could not be collected.",
        path.display(),
        files.len()
    ))
    .map(|()| Exit::Well)
}

type Entry = (String, Result<String>);

async fn list<K>(
    session: &Session,
    selector: &str,
    is_wanted: impl Fn(&K) -> bool,
) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    let found = session.api::<K>().list(&ListParams::default().labels(selector)).await?;
    Ok(found.into_iter().filter(is_wanted).collect())
}

fn entry<K: Resource<DynamicType = ()> + Serialize>(objects: Result<Vec<K>>) -> Entry {
    (format!("{}.json", K::plural(&())), objects.map(|objects| scrubbed(&objects)))
}

/// Likewise, for objects whose events belong in the report.
fn owned<K>(objects: Result<Vec<K>>, subjects: &mut Subjects) -> Entry
where
    K: Resource<DynamicType = ()> + Serialize,
{
    subjects.add(objects.as_deref().unwrap_or_default());
    entry(objects)
}

async fn logs(
    session: &Session,
    pods: Api<Pod>,
    selector: ListParams,
    container: Option<&str>,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Entry> {
    let pods = match pods.list(&selector).await {
        Ok(pods) => pods,
        Err(error) => {
            return vec![(
                format!(
                    "logs/{}.txt",
                    selector.label_selector.unwrap_or_default().replace('/', "_")
                ),
                Err(error.into()),
            )];
        }
    };
    let mut entries = Vec::new();
    for pod in pods {
        let api =
            Api::<Pod>::namespaced(session.client.clone(), &pod.namespace().unwrap_or_default());
        let has_restarted = pod
            .status
            .iter()
            .flat_map(|status| status.container_statuses.iter().flatten())
            .any(|status| status.restart_count > 0);
        for previous in [false].into_iter().chain(has_restarted.then_some(true)) {
            let params = LogParams {
                container: container.map(str::to_owned),
                previous,
                tail_lines: Some(LOG_LINES),
                ..LogParams::default()
            };
            let log = api
                .logs(&pod.name_any(), &params)
                .await
                .map(|log| log.split_inclusive('\n').filter(|line| is_wanted(line)).collect());
            entries.push((
                format!("logs/{}{}.log", pod.name_any(), if previous { ".previous" } else { "" }),
                log.map_err(Into::into),
            ));
        }
    }
    entries
}

fn scrubbed(object: &impl Serialize) -> String {
    let mut value = json!(object);
    scrub(&mut value);
    format!("{value:#}\n")
}
