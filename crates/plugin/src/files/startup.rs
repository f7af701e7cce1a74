//! Waits for a Job that serves files, and says why if it does not come.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod, Secret};
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};
use valkey_operator_api::Location;
use valkey_operator_resources::job::serve::START_SECONDS;

use super::client::Client;
use crate::session::{Session, explain};

const POLL: Duration = Duration::from_millis(250);
/// A pod that runs listens long before this.
const LISTENING: Duration = Duration::from_secs(20);
const HOPELESS: [&str; 4] =
    ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"];

/// Kubernetes would wait for them. A user who may not look is left to that.
pub async fn check_volumes(session: &Session, location: &Location) -> Result<()> {
    let namespace = &session.namespace;
    if let Some(claim) = &location.claim {
        let found = session.api::<PersistentVolumeClaim>().get_metadata_opt(&claim.name).await;
        ensure!(!matches!(found, Ok(None)), "namespace {namespace} has no PVC {}", claim.name);
    }
    if let Some(name) = &location.credentials_secret {
        let found = session.api::<Secret>().get_metadata_opt(name).await;
        ensure!(!matches!(found, Ok(None)), "namespace {namespace} has no Secret {name}");
    }
    Ok(())
}

pub async fn connect(session: &Session, job: &str, token: String) -> Result<Client> {
    let pod = running_pod(session, job).await?;
    let (client, began) = (Client { pods: session.api(), pod, token }, Instant::now());
    while let Err(error) = client.keep_alive().await {
        check_state(&client.pods.get(&client.pod).await?)?;
        ensure!(
            began.elapsed() < LISTENING,
            "cannot forward a port to the Job: {}",
            explain(&error)
        );
        sleep(POLL).await;
    }
    Ok(client)
}

async fn running_pod(session: &Session, job: &str) -> Result<String> {
    let its_pods = ListParams::default().labels(&format!("batch.kubernetes.io/job-name={job}"));
    let (began, mut shown) = (Instant::now(), Vec::new());
    // The Job's own deadline would take the pod away.
    while began.elapsed().as_secs() < u64::from(START_SECONDS - 10) {
        let Some(pod) = session.api::<Pod>().list(&its_pods).await?.items.pop() else {
            if let Some(refusal) = warnings(session, job).await.pop() {
                bail!("the Job's pod is refused: {refusal}");
            }
            sleep(POLL).await;
            continue;
        };
        check_state(&pod)?;
        if pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running")) {
            return Ok(pod.name_any());
        }
        // A new volume always makes the scheduler complain at first.
        if began.elapsed() > LISTENING {
            for warning in warnings(session, &pod.name_any()).await {
                if !shown.contains(&warning) {
                    eprintln!("The Job's pod waits: {warning}");
                    shown.push(warning);
                }
            }
        }
        sleep(POLL).await;
    }
    bail!("the Job's pod has not started in {} seconds", began.elapsed().as_secs())
}

fn check_state(pod: &Pod) -> Result<()> {
    let containers = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    for state in containers.flat_map(|container| &container.state) {
        if let Some(ended) = &state.terminated {
            let why = ended.message.as_deref().or(ended.reason.as_deref()).unwrap_or_default();
            ensure!(
                !why.contains("unknown variant `Serve`"),
                "the operator's image is older than this plugin: upgrade the operator"
            );
            bail!("the Job has ended: {why}");
        }
        if let Some(waiting) = &state.waiting {
            let is_hopeless = waiting.reason.as_deref().is_some_and(|it| HOPELESS.contains(&it));
            let why = waiting.message.as_deref().unwrap_or_default();
            ensure!(!is_hopeless, "the Job's pod cannot start: {why}");
        }
    }
    Ok(())
}

/// None for a user who may not read events.
async fn warnings(session: &Session, object: &str) -> Vec<String> {
    let about = ListParams::default().fields(&format!("involvedObject.name={object},type=Warning"));
    let events = session.api::<Event>().list(&about).await;
    events.into_iter().flatten().filter_map(|event| event.message).collect()
}
