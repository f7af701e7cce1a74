use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use valkey_operator_api::{condition, reason};
use valkey_operator_contract::timing::OVERDUE;
use valkey_operator_plan::{Finding, Severity};

use super::Failure;
use crate::availability::outage;
use crate::facts::Facts;
use crate::snapshot::Timer;
use crate::step::Plan;
use crate::text::time;

/// A step can fail once or twice just because the world moved on.
const LASTING_FAILURES: u32 = 3;
const SHOWN_REASONS: usize = 3;
const EVIDENCE_LENGTH: usize = 600;
/// Room after clipped evidence to say how many more there are like it.
const COUNT_LENGTH: usize = 40;

pub struct Stamp<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub unix_seconds: i64,
}

impl Stamp<'_> {
    pub fn condition(
        &self,
        kind: &str,
        status: &str,
        (reason, message): (&str, String),
    ) -> Condition {
        let unchanged = self.previous.iter().find(|old| old.type_ == kind && old.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: Some(self.generation),
            last_transition_time: unchanged
                .map_or_else(|| time(self.unix_seconds), |old| old.last_transition_time.clone()),
        }
    }
}

pub fn of_plan(
    facts: &Facts,
    plan: &Plan,
    failures: &[Failure],
    data_loss: Option<Finding>,
) -> Vec<Condition> {
    let stamp = Stamp {
        previous: &facts.previous.conditions,
        generation: facts.generation,
        unix_seconds: facts.unix_seconds,
    };
    let failed: Vec<_> = failures
        .iter()
        .filter(|failure| failure.count >= LASTING_FAILURES)
        .map(step_failed)
        .collect();
    let applying = plan.steps.iter().find(|planned| !planned.step.is_passive()).map(|planned| {
        Finding::new(
            reason::APPLYING,
            format!("The operator is about to {}, because {}", planned.step, planned.why),
        )
    });

    // The gate cannot tell whether a refusal will pass. One that outlasts every timer will not.
    let is_overdue = facts.has_lasted(Timer::Degraded, OVERDUE);
    let refused = plan
        .findings_of(Severity::Waiting)
        .filter(|finding| is_overdue && finding.reason == reason::UNSAFE_STEP);
    let stalled = summarize(
        failed.iter().chain(plan.findings_of(Severity::Blocked)).chain(refused),
        SHOWN_REASONS,
    );
    let mut waiting: Vec<_> = plan.findings_of(Severity::Waiting).collect();
    // The troubles of single pods are only its symptoms.
    waiting.sort_by_key(|finding| {
        ![reason::SERVER_STALLED, reason::FAILING_OVER].contains(&finding.reason)
    });
    let working = summarize(waiting.into_iter().chain(&applying), 1);
    let warning =
        summarize(data_loss.iter().chain(plan.findings_of(Severity::Warning)), SHOWN_REASONS);

    let ready = match stalled.clone().or_else(|| working.clone()) {
        Some(why) => stamp.condition(condition::READY, "False", why),
        None if facts.is_hibernating() => stamp.condition(condition::READY, "False", hibernated()),
        None => stamp.condition(condition::READY, "True", (reason::HEALTHY, healthy(facts))),
    };
    let progress = match (stalled, working) {
        (Some(why), _) => Some(stamp.condition(condition::STALLED, "True", why)),
        (None, why) => why.map(|why| stamp.condition(condition::RECONCILING, "True", why)),
    };
    let warning = warning.map(|why| stamp.condition(condition::WARNING, "True", why));
    [ready, available(facts, &stamp)].into_iter().chain(progress).chain(warning).collect()
}

pub fn of_failure(stamp: &Stamp<'_>, finding: &Finding) -> Vec<Condition> {
    let kinds = [
        (condition::READY, "False"),
        (condition::AVAILABLE, "Unknown"),
        (condition::STALLED, "True"),
    ];
    kinds
        .map(|(kind, status)| stamp.condition(kind, status, (finding.reason, sentence(finding))))
        .into()
}

fn available(facts: &Facts, stamp: &Stamp<'_>) -> Condition {
    if facts.is_hibernating() {
        return stamp.condition(condition::AVAILABLE, "False", hibernated());
    }
    if let Some((reason, until)) = facts.closure() {
        return stamp.condition(
            condition::AVAILABLE,
            "False",
            (reason, format!("Clients cannot connect until {until}.")),
        );
    }
    let outages: Vec<_> =
        facts.voting_shards().filter_map(|shard| Some((shard, outage(facts, shard)?))).collect();
    // The shard may be serving well where the operator cannot see it.
    let is_hidden = |shard| {
        facts.primary(shard).is_none()
            && shard.members.iter().any(|member| !facts.is_reachable_or_down(member))
    };
    let is_unknown = facts.is_formed() && outages.iter().all(|(shard, _)| is_hidden(*shard));
    match summarize(outages.iter().map(|(_, finding)| finding), 1) {
        Some(why) => {
            stamp.condition(condition::AVAILABLE, if is_unknown { "Unknown" } else { "False" }, why)
        }
        None => stamp.condition(condition::AVAILABLE, "True", (reason::SERVING, serving(facts))),
    }
}

fn hibernated() -> (&'static str, String) {
    (
        reason::HIBERNATED,
        "The pods are stopped and the volumes kept. Remove spec.hibernated to start them."
            .to_owned(),
    )
}

fn serving(facts: &Facts) -> String {
    let followed =
        facts.shard(0).and_then(|shard| shard.recorded_primary()?.1.info.source.as_ref());
    let copied = facts.secrets.copy.as_ref().filter(|_| facts.is_copier_allowed());
    match followed.map(ToString::to_string).or(copied.map(|copy| copy.source.clone())) {
        Some(source) => format!("This is a read-only copy of {source}."),
        None if facts.is_replication_mode() => "Writes work.".to_owned(),
        None => "Writes work on every shard.".to_owned(),
    }
}

fn healthy(facts: &Facts) -> String {
    let blueprint = &facts.blueprint;
    format!("{} Connect to {} with Secret {}.", serving(facts), blueprint.host(), blueprint.name)
}

fn step_failed(Failure { step, error, .. }: &Failure) -> Finding {
    Finding::new(reason::STEP_FAILED, format!("Cannot {step}: {error}"))
        .fix("It is retried. Correct the spec or whatever refuses it.")
}

/// The first finding of each of the first few reasons. Thirty pods with one trouble make one sentence.
fn summarize<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    reasons: usize,
) -> Option<(&'static str, String)> {
    let mut groups: Vec<(&Finding, usize)> = Vec::new();
    for finding in findings {
        match groups.iter_mut().find(|(first, _)| first.reason == finding.reason) {
            Some((first, more)) => *more += usize::from(*first != finding),
            None => groups.push((finding, 0)),
        }
    }
    let text = |&(finding, more): &(&Finding, usize)| match more {
        0 => sentence(finding),
        _ => sentence(&reworded(
            finding,
            format!("{} (and {more} more like it)", clip(&finding.evidence)),
        )),
    };
    Some((
        groups.first()?.0.reason,
        groups.iter().take(reasons).map(text).collect::<Vec<_>>().join("\n"),
    ))
}

fn sentence(finding: &Finding) -> String {
    reworded(finding, format!("{:.*}", EVIDENCE_LENGTH + COUNT_LENGTH, finding.evidence))
        .to_string()
}

fn reworded(finding: &Finding, evidence: String) -> Finding {
    let mut finding = finding.clone();
    finding.evidence = evidence;
    finding
}

fn clip(evidence: &str) -> String {
    format!("{:.EVIDENCE_LENGTH$}", evidence.trim_end_matches(['.', ' ', '\n']))
}
