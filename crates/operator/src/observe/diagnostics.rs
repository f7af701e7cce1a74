//! Events and NetworkPolicies, which explain trouble. They are many, so they are listed only then.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use valkey_operator_reconcile::snapshot::{Event, Shard};

use super::Source;
use crate::events;
use crate::kubernetes::call;

const FRESH_FOR: Duration = Duration::from_secs(3);
/// Turns have no queue, so a cluster that has missed them for this long lists without one.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Pods that are stuck are mostly stuck alike, and status shows only the first.
const MOST_OBJECTS: usize = 8;

#[derive(Default)]
pub struct Diagnostics {
    due: Option<Instant>,
    events: HashMap<String, Event>,
    policies: Vec<String>,
}

impl Diagnostics {
    /// Gives each object that is stuck its latest event, and returns the policies that select the pods.
    /// A diagnostic that cannot be fetched is left out: it must not hold up a repair.
    pub(super) async fn attach(
        &mut self,
        source: &Source<'_>,
        shards: &mut [Shard],
    ) -> Vec<String> {
        let pods = shards
            .iter()
            .flat_map(|shard| &shard.members)
            .filter_map(|member| source.cached(&source.context.caches.pods, &member.name));
        let labels: Vec<_> = pods.map(|pod| pod.labels().clone()).collect();
        let stuck = stuck(shards);
        let now = Instant::now();
        let due = *self.due.get_or_insert(now);
        if now >= due
            && let turn = source.context.diagnostics_turn.try_lock()
            && (turn.is_ok() || now >= due + LONGEST_WAIT)
        {
            let events = join_all(
                stuck.iter().take(MOST_OBJECTS).map(|(uid, _)| latest_event(source, uid.clone())),
            );
            let fetch = tokio::time::timeout(Duration::from_secs(1), async {
                tokio::join!(events, policies(source, &labels))
            });
            if let Ok((events, policies)) = fetch.await {
                (self.events, self.policies) = (events.into_iter().flatten().collect(), policies);
            }
            self.due = Some(Instant::now() + FRESH_FOR);
        }
        for (uid, event) in stuck {
            *event = self.events.get(&uid).cloned();
        }
        self.policies.clone()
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

async fn policies(source: &Source<'_>, pods: &[BTreeMap<String, String>]) -> Vec<String> {
    let Ok(policies) = call(source.api::<NetworkPolicy>().list(&ListParams::default())).await
    else {
        return Vec::new();
    };
    let selects = |policy: &NetworkPolicy| {
        let selector =
            policy.spec.as_ref().and_then(|spec| spec.pod_selector.clone()).unwrap_or_default();
        Selector::try_from(selector)
            .is_ok_and(|selector| pods.iter().any(|labels| selector.matches(labels)))
    };
    policies.into_iter().filter(selects).map(|policy| policy.name_any()).collect()
}
