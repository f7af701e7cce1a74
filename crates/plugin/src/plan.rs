//! Runs the operator's own pipeline on the live cluster and a spec that is only proposed.

mod differences;
mod harms;
mod outline;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Resource, ResourceExt};
use serde_json::Value;
use valkey_operator::inspect::Inspector;
use valkey_operator::plan::Severity;
use valkey_operator::reconcile::{Facts, Plan, pipeline, status};
use valkey_operator_api::{ValkeyCluster, ValkeyClusterSpec, ValkeyClusterStatus};
use valkey_operator_resources::workload;

use self::harms::Harm;
use crate::Exit;
use crate::input::Files;
use crate::session::Session;
use crate::style::{BAD, GOOD, NOTABLE, paint, say};

const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    files: Files,
    /// Exit with 0 also for a change that loses data or locks clients out
    #[arg(long)]
    accept_harm: bool,
}

pub async fn run(session: &Session, options: &Options) -> Result<Exit> {
    let mut objects = options.files.objects()?;
    let secrets: Vec<_> = objects
        .iter()
        .filter(|object| object["kind"] == "Secret")
        .filter_map(|object| Some(format!("Secret {}, ", object["metadata"]["name"].as_str()?)))
        .collect();
    objects.retain(|object| {
        object["kind"] == *ValkeyCluster::kind(&())
            && object["apiVersion"] == *ValkeyCluster::api_version(&())
    });
    ensure!(
        !objects.is_empty(),
        "there is no ValkeyCluster of {} in it; convert turns other operators' into one",
        valkey_operator_api::GROUP
    );
    let mut exits = Vec::new();
    for object in objects {
        let namespace =
            object["metadata"]["namespace"].as_str().unwrap_or(&session.namespace).to_owned();
        exits.push(one(&session.within(namespace), object, &secrets).await?);
    }
    Ok(match () {
        () if exits.contains(&Exit::Unwell) => Exit::Unwell,
        () if exits.contains(&Exit::Harmful) && !options.accept_harm => Exit::Harmful,
        () => Exit::Well,
    })
}

/// `coming` is how a finding about each Secret in the same files would begin.
async fn one(session: &Session, object: Value, coming: &[String]) -> Result<Exit> {
    let name =
        object["metadata"]["name"].as_str().context("a ValkeyCluster has no name")?.to_owned();
    let verdict =
        |colour, word, text: &str| say(format_args!("{name}: {}. {text}", paint(colour, word)));
    let live = session.api::<ValkeyCluster>().get_opt(&name).await?;
    let mut proposed = match dry_run(session, object, live.as_ref()).await? {
        Ok(proposed) => proposed,
        Err(why) => return verdict(BAD, "refused", &why).map(|()| Exit::Unwell),
    };
    if live.as_ref().is_some_and(|live| live.spec == proposed.spec) {
        return verdict(GOOD, "unchanged", "The spec is the same.").map(|()| Exit::Well);
    }
    let mut inspector = session.inspector();
    let before = match &live {
        Some(live) => pipeline().plan(&inspector.facts(live).await?),
        None => Plan::default(),
    };
    // While it is paused the gate refuses every step, which would hide them.
    let is_paused = std::mem::take(&mut proposed.spec.paused);
    let facts = with_settings_tried(&mut inspector, &proposed).await?;
    let plan = pipeline().plan(&facts);
    if let Some(why) = refusal_of_pods(session, &facts).await {
        return verdict(BAD, "refused", &why).map(|()| Exit::Unwell);
    }
    let is_refused = plan
        .findings_of(Severity::Blocked)
        .filter(|finding| coming.iter().all(|secret| !finding.evidence.starts_with(secret)))
        .any(|finding| before.findings_of(Severity::Blocked).all(|old| old != finding));
    let outlook = outlook_in_window(&facts);
    let moves =
        outlook.slots_to_move.map(|slots| format!(" {slots} slots move.")).unwrap_or_default();
    match () {
        () if is_refused => {
            verdict(BAD, "refused", "The operator would not apply it, for the reason below.")?
        }
        () if live.is_none() => verdict(GOOD, "new", "It would be created.")?,
        () if proposed.spec.hibernated => {
            verdict(NOTABLE, "stopping", "Every pod is stopped, and the volumes are kept.")?
        }
        () if outlook.pods_to_replace.is_some() => verdict(
            NOTABLE,
            "rolling",
            &format!("A rolling update replaces the pods, replicas first.{moves}"),
        )?,
        () => verdict(GOOD, "live", &format!("No pod restarts.{moves}"))?,
    }
    let present = status(&facts, &plan, &[]);
    if let Some(wait) = outline::wait_for_window(&present, Timestamp::now()).filter(|_| !is_refused)
    {
        say(wait)?;
    }
    proposed.spec.paused = is_paused;
    let old = live.as_ref().map(|live| &live.spec);
    let is_harmful = old.map_or(Ok(false), |old| show_changes(old, &proposed.spec))?;
    show_outline(&plan, &facts, is_paused)?;
    let untried = [
        (
            "config and modules",
            old.is_none() && !(proposed.spec.config.is_empty() && proposed.spec.modules.is_empty()),
        ),
        (
            "the users' rules",
            !proposed.spec.users.is_empty()
                && old.is_none_or(|old| old.users != proposed.spec.users),
        ),
    ];
    for (what, _) in untried.iter().filter(|(_, is_untried)| *is_untried) {
        say(format_args!("Not checked: {what}, which only a server can judge."))?;
    }
    Ok(if is_harmful && !is_refused { Exit::Harmful } else { (!is_refused).into() })
}

/// Status counts only the work that is due, and the verdict is about all that the change takes.
fn outlook_in_window(facts: &Facts) -> ValkeyClusterStatus {
    let mut snapshot = facts.clone().into_snapshot();
    Arc::make_mut(&mut snapshot.blueprint).spec.maintenance_window = None;
    status(&Facts::new(snapshot), &Plan::default(), &[])
}

fn show_outline(plan: &Plan, facts: &Facts, is_paused: bool) -> Result<()> {
    let actions = outline::actions(plan.steps.iter().map(|it| &it.step), &facts.blueprint);
    if !actions.is_empty() {
        say(if is_paused {
            "Once it is no longer paused, the operator begins with this:"
        } else {
            "The operator begins with this:"
        })?;
    }
    actions.iter().try_for_each(|line| say(format_args!("  {line}")))?;
    outline::findings(plan).iter().try_for_each(say)
}

/// Says whether any of them does harm.
fn show_changes(old: &ValkeyClusterSpec, new: &ValkeyClusterSpec) -> Result<bool> {
    say("The fields that differ:")?;
    differences::between(old, new).iter().try_for_each(|line| say(format_args!("  {line}")))?;
    let harms = harms::between(old, new);
    for Harm { kind, why } in &harms {
        say(format_args!("{} {why}.", paint(BAD, format_args!("{kind}:"))))?;
    }
    Ok(!harms.is_empty())
}

/// The resource as the API server would store it, or why it would not.
async fn dry_run(
    session: &Session,
    mut object: Value,
    live: Option<&ValkeyCluster>,
) -> Result<Result<ValkeyCluster, String>> {
    let path = Request::new(session.api::<ValkeyCluster>().resource_url());
    let params = PostParams { dry_run: true, field_manager: None };
    object["metadata"]["resourceVersion"] = live.and_then(ResourceExt::resource_version).into();
    let body = serde_json::to_vec(&object)?;
    let mut request = match live {
        Some(live) => path.replace(&live.name_any(), &params, body)?,
        None => path.create(&params, body)?,
    };
    *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
    match session.client.request(request).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
            Ok(Err(status.message))
        }
        // The operator has written its status meanwhile.
        Err(kube::Error::Api(status))
            if status.code == 409
                && let Some(live) = live =>
        {
            Box::pin(dry_run(session, object, Some(&session.cluster(&live.name_any()).await?)))
                .await
        }
        outcome => Ok(Ok(outcome?)),
    }
}

/// What the API server has against the pods. A user who may not create StatefulSets learns nothing.
async fn refusal_of_pods(session: &Session, facts: &Facts) -> Option<String> {
    let mut set = workload::stateful_set(&facts.blueprint, 0, 1).ok()?;
    set.metadata = ObjectMeta { generate_name: Some("plan-".to_owned()), ..ObjectMeta::default() };
    match session.api().create(&PostParams { dry_run: true, field_manager: None }, &set).await {
        Err(kube::Error::Api(status)) if status.code == 422 => Some(status.message),
        _ => None,
    }
}

/// Only a server knows whether it takes a setting, and whether that needs a restart.
async fn with_settings_tried(inspector: &mut Inspector, proposed: &ValkeyCluster) -> Result<Facts> {
    let facts = inspector.facts(proposed).await?;
    let Ok(digest) = facts.desired.as_ref().map(|desired| desired.settings_digest.clone()) else {
        return Ok(facts);
    };
    let able = facts.members().filter(|member| {
        member.view().is_some()
            && member.agent.as_ref().is_some_and(|agent| agent.settings != digest)
    });
    let Some(member) = able
        .min_by_key(|member| member.view().is_some_and(|view| view.owns_slots()))
        .map(|member| member.id)
    else {
        return Ok(facts);
    };
    inspector.try_settings(&facts, member).await?;
    for _ in 0..DRY_RUN_TIMEOUT.as_millis() / POLL.as_millis() {
        tokio::time::sleep(POLL).await;
        let facts = inspector.facts(proposed).await?;
        if facts
            .member(member)
            .and_then(|member| member.agent.as_ref()?.dry_run.as_ref())
            .is_some_and(|dry_run| dry_run.settings == digest)
        {
            return Ok(facts);
        }
    }
    anyhow::bail!("the agent has not tried the new settings within {} s", DRY_RUN_TIMEOUT.as_secs())
}
