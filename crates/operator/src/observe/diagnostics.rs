//! Events and NetworkPolicies, which explain trouble. They are many, so they are listed only then.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use valkey_operator_reconcile::snapshot::{Event, Job, NameConflict, Shard};
use valkey_operator_resources::job::JobKind;

use super::Source;
use crate::events;
use crate::kubernetes::call;

/// Lists are repeated after a tenth of the time for which the same objects have been stuck, within these bounds.
const FRESH_FOR: RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_secs(60);
/// Turns have no queue, so a cluster that has missed them for this long lists without one.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Pods that are stuck are mostly stuck alike, and status shows only the first.
const MOST_OBJECTS: usize = 8;

#[derive(Default)]
pub struct Diagnostics {
    trouble: Option<Trouble>,
    events: HashMap<String, Event>,
    policies: Vec<String>,
}

struct Trouble {
    /// The UIDs of what is stuck.
    objects: Vec<String>,
    since: Instant,
    listed: Option<Instant>,
}

impl Trouble {
    fn due(&self) -> Instant {
        self.listed.map_or(self.since, |listed| {
            let age = listed.saturating_duration_since(self.since);
            listed + (age / 10).clamp(*FRESH_FOR.start(), *FRESH_FOR.end())
        })
    }
}

impl Diagnostics {
    /// Gives each object that is stuck its latest event, and returns the policies that select the pods.
    /// A diagnostic that cannot be fetched is left out: it must not hold up a repair.
    pub(super) async fn attach(
        &mut self,
        source: &Source<'_>,
        shards: &mut [Shard],
        jobs: &mut BTreeMap<JobKind, Result<Job, NameConflict>>,
    ) -> Vec<String> {
        let pods = shards.iter().flat_map(|shard| &shard.members);
        let pods: Vec<_> = pods
            .filter_map(|member| source.cached(&source.context.caches.pods, &member.name))
            .collect();
        let jobs: Vec<_> =
            jobs.values_mut().flatten().filter(|job| job.is_stuck_without_pod()).collect();
        let stuck = stuck(shards);
        let objects = jobs.iter().map(|job| &job.uid).chain(stuck.iter().map(|(uid, _)| uid));
        self.refresh(source, objects.take(MOST_OBJECTS).cloned().collect(), &pods).await;
        for (uid, event) in stuck {
            *event = self.events.get(&uid).cloned();
        }
        for job in jobs {
            self.events.get(&job.uid).into_iter().for_each(|event| job.quote_refusal(event));
        }
        self.policies.clone()
    }

    async fn refresh(&mut self, source: &Source<'_>, objects: Vec<String>, pods: &[Arc<Pod>]) {
        let now = Instant::now();
        let trouble =
            self.trouble.get_or_insert(Trouble { objects: Vec::new(), since: now, listed: None });
        if trouble.objects != objects {
            (trouble.objects, trouble.since) = (objects, now);
        }
        let due = trouble.due();
        if now >= due
            && let turn = source.context.diagnostics_turn.try_lock()
            && (turn.is_ok() || now >= due + LONGEST_WAIT)
        {
            let events =
                join_all(trouble.objects.iter().map(|uid| latest_event(source, uid.clone())));
            let fetch = tokio::time::timeout(Duration::from_secs(1), async {
                tokio::join!(events, policies(source, pods))
            });
            if let Ok((events, policies)) = fetch.await {
                (self.events, self.policies) = (events.into_iter().flatten().collect(), policies);
            }
            trouble.listed = Some(Instant::now());
        }
    }
}

fn stuck(shards: &mut [Shard]) -> Vec<(String, &mut Option<Event>)> {
    let mut stuck = Vec::new();
    for shard in shards {
        let lacks_pod = shard.kept().any(|member| member.pod.is_none());
        if let Some(stateful_set) = shard.stateful_set.iter_mut().flatten().find(|_| lacks_pod) {
            stuck.push((stateful_set.uid.clone(), &mut stateful_set.event));
        }
        for member in shard.members.iter_mut().filter(|member| !member.is_running()) {
            stuck.extend(
                member
                    .pvc
                    .iter_mut()
                    .filter(|pvc| !pvc.bound)
                    .map(|pvc| (pvc.uid.clone(), &mut pvc.event)),
            );
            stuck.extend(
                member
                    .pod
                    .iter_mut()
                    .filter(|pod| pod.error.is_none())
                    .map(|pod| (pod.uid.clone(), &mut pod.event)),
            );
        }
    }
    stuck
}

async fn latest_event(source: &Source<'_>, uid: String) -> Option<(String, Event)> {
    let event = events::latest(&source.context.client, &source.blueprint.namespace, &uid).await?;
    Some((uid, event))
}

async fn policies(source: &Source<'_>, pods: &[Arc<Pod>]) -> Vec<String> {
    let Ok(policies) = call(source.api::<NetworkPolicy>().list(&ListParams::default())).await
    else {
        return Vec::new();
    };
    let selects = |policy: &NetworkPolicy| {
        let selector =
            policy.spec.as_ref().and_then(|spec| spec.pod_selector.clone()).unwrap_or_default();
        Selector::try_from(selector)
            .is_ok_and(|selector| pods.iter().any(|pod| selector.matches(pod.labels())))
    };
    policies.into_iter().filter(selects).map(|policy| policy.name_any()).collect()
}
