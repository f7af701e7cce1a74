use std::collections::HashSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use valkey_operator::plan::{Finding, Severity};
use valkey_operator::reconcile::{inventory, pipeline};
use valkey_operator_api::{ValkeyCluster, condition, reason};

use crate::session::{self, Session, explain};
use crate::style::{BAD, GOOD, NOTABLE, count, paint, say};
use crate::{Exit, operator};

/// The oldest that the operator supports.
const OLDEST_MINOR: u32 = 30;

enum Check {
    Fine(String),
    Notable(String),
    Broken(String),
}

pub async fn run(session: &Session, name: Option<String>) -> Result<Exit> {
    let mut is_well = true;
    let mut show = |check: Result<Check>| {
        // A user may well lack the right to look.
        let (colour, word, text) = match check
            .unwrap_or_else(|error| Check::Notable(format!("Not checked: {}", explain(&error))))
        {
            Check::Fine(text) => (GOOD, "ok  ", text),
            Check::Notable(text) => (NOTABLE, "note", text),
            Check::Broken(text) => (BAD, "FAIL", text),
        };
        is_well &= colour != BAD;
        say(format_args!("{} {}", paint(colour, word), text.replace('\n', "\n     ")))
    };
    show(Ok(kubernetes(session).await?))?;
    let definitions = definitions(session).await;
    let has_kinds = !matches!(definitions, Ok(Check::Broken(_)));
    let operator = operator(session).await;
    let has_operator = !matches!(operator, Ok(Check::Broken(_)));
    [definitions, operator, nodes(session).await, storage(session).await]
        .into_iter()
        .try_for_each(&mut show)?;
    for cluster in if has_kinds { session.clusters(name.as_deref()).await? } else { Vec::new() } {
        let checks = diagnose(session, &cluster, has_operator).await;
        checks.into_iter().chain(agents(&cluster).map(Ok)).try_for_each(&mut show)?;
    }
    Ok(is_well.into())
}

async fn kubernetes(session: &Session) -> Result<Check> {
    let version = session.client.apiserver_version().await?;
    Ok(
        match version
            .minor
            .trim_end_matches('+')
            .parse::<u32>()
            .is_ok_and(|minor| minor < OLDEST_MINOR)
        {
            true => Check::Notable(format!(
                "Kubernetes {} is older than 1.{OLDEST_MINOR}, which the operator needs.",
                version.git_version
            )),
            false => Check::Fine(format!("Kubernetes {} answers.", version.git_version)),
        },
    )
}

async fn definitions(session: &Session) -> Result<Check> {
    for name in valkey_operator_api::crds().iter().map(ResourceExt::name_any) {
        if Api::<CustomResourceDefinition>::all(session.client.clone())
            .get_metadata_opt(&name)
            .await?
            .is_none()
        {
            return Ok(Check::Broken(format!("The CRD {name} is missing. Install the operator.")));
        }
    }
    Ok(Check::Fine("The CRDs are installed.".to_owned()))
}

async fn operator(session: &Session) -> Result<Check> {
    let Some(deployment) = operator::deployments(session).await?.into_iter().next() else {
        return Ok(Check::Broken(format!(
            "No operator watches namespace {}. Install one, or add the namespace to its list.",
            session.namespace
        )));
    };
    let home = deployment.namespace().unwrap_or_default();
    Ok(
        match deployment
            .status
            .as_ref()
            .and_then(|status| status.ready_replicas)
            .unwrap_or_default()
        {
            0 => Check::Broken(format!(
                "The operator has no pod that is ready. See kubectl -n {home} describe pods."
            )),
            1 => Check::Notable(format!(
                "The operator runs in {home} with no second pod, so losing its node delays failovers."
            )),
            ready => Check::Fine(format!("The operator runs in {home} with {ready} pods.")),
        },
    )
}

async fn nodes(session: &Session) -> Result<Check> {
    let nodes = Api::<Node>::all(session.client.clone()).list(&ListParams::default()).await?;
    let usable: Vec<_> =
        nodes.iter().map(inventory::node).filter(|node| node.ready && !node.cordoned).collect();
    let zones = usable
        .iter()
        .filter_map(|node| node.zone.as_ref())
        .collect::<std::collections::BTreeSet<_>>()
        .len();
    let text = format!(
        "{} of {} nodes are schedulable, in {zones} zones.",
        usable.len(),
        nodes.items.len()
    );
    Ok(if usable.len() < 3 {
        Check::Notable(format!("{text} Surviving the loss of one takes three."))
    } else {
        Check::Fine(text)
    })
}

async fn storage(session: &Session) -> Result<Check> {
    let classes =
        Api::<StorageClass>::all(session.client.clone()).list(&ListParams::default()).await?;
    let default = classes.iter().find(|class| {
        class
            .annotations()
            .get("storageclass.kubernetes.io/is-default-class")
            .is_some_and(|value| value == "true")
    });
    Ok(match default {
        Some(class) => Check::Fine(format!("The default StorageClass is {}.", class.name_any())),
        None => Check::Notable(
            "There is no default StorageClass, so spec.persistence needs storageClassName."
                .to_owned(),
        ),
    })
}

fn agents(cluster: &ValkeyCluster) -> Option<Check> {
    let pods = Some(session::outdated_agents(cluster)).filter(|&pods| pods > 0)?;
    Some(Check::Notable(format!(
        "{} has old agents in {}. Its agents are from {}. kubectl valkey update-agents restarts it.",
        cluster.name_any(),
        count(pods, "pod"),
        cluster.status.as_ref()?.agent_images.join(" and ")
    )))
}

async fn diagnose(
    session: &Session,
    cluster: &ValkeyCluster,
    has_operator: bool,
) -> Vec<Result<Check>> {
    let name = cluster.name_any();
    let said = |kind| {
        session::condition(cluster, kind)
            .map(|found| format!("{name} ({}): {}", found.reason, found.message))
    };
    let ready = said(condition::READY).unwrap_or_default();
    let warning = said(condition::WARNING).map(Check::Notable);
    if session::is_ready(cluster) {
        return [Check::Fine(ready)].into_iter().chain(warning).map(Ok).collect();
    }
    let is_stale = cluster.status.as_ref().and_then(|status| status.observed_generation)
        != cluster.metadata.generation;
    let stale = is_stale
        .then(|| Check::Broken(format!("{name}: the operator has not seen its present spec.")));
    // Status has room for only the first of each kind, and none at all while no operator runs.
    let further = match session.inspector().facts(cluster).await {
        Err(error) => vec![Err(error)],
        Ok(facts) => {
            let plan = pipeline().plan(&facts);
            let findings =
                plan.findings_of(Severity::Blocked).chain(plan.findings_of(Severity::Waiting));
            let explains_outage = has_operator
                && session::condition(cluster, condition::AVAILABLE)
                    .is_some_and(|available| available.status == "False");
            not_in_status(findings, &ready, explains_outage)
                .map(|finding| {
                    Ok(Check::Notable(format!("{name} ({}): {finding}", finding.reason)))
                })
                .collect()
        }
    };
    stale.into_iter().chain([Check::Broken(ready)]).chain(warning).map(Ok).chain(further).collect()
}

/// The operator's account of an outage stands alone, because only it has seen which pods have ended.
fn not_in_status<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    status: &str,
    explains_outage: bool,
) -> impl Iterator<Item = &'a Finding> {
    let mut seen = HashSet::new();
    findings.filter(move |finding| {
        let is_outage = [reason::SHARD_UNAVAILABLE, reason::FAILING_OVER].contains(&finding.reason);
        !(is_outage && explains_outage || status.contains(&finding.evidence))
            && seen.insert(&finding.evidence)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_neither_repeat_nor_contradict_the_status() {
        let findings = [
            Finding::new(reason::UNSCHEDULABLE, "Pod a"),
            Finding::new(reason::UNSCHEDULABLE, "Pod b"),
            Finding::new(reason::SHARD_UNAVAILABLE, "Shard 0").fix("Bring it back."),
            Finding::new(reason::SHARD_UNAVAILABLE, "Shard 0"),
        ];
        let notes = |explains_outage| -> Vec<_> {
            not_in_status(findings.iter(), "Pod a.", explains_outage)
                .map(Finding::to_string)
                .collect()
        };
        assert_eq!(notes(true), ["Pod b."]);
        assert_eq!(notes(false), ["Pod b.", "Shard 0. Bring it back."]);
    }
}
