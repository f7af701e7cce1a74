//! Keeps copies of the user's Secrets that a cluster refers to. They lack our labels, so no shared cache has them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::{self, Event};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::AbortHandle;

use super::Source;
use crate::kubernetes::call;

#[derive(Default)]
pub struct Referenced {
    copies: BTreeMap<String, Option<Secret>>,
    watch: Option<Watch>,
}

/// On the metadata of the namespace's Secrets. It yields those of `names` that have changed.
struct Watch {
    names: BTreeSet<String>,
    changed: UnboundedReceiver<String>,
    task: AbortHandle,
}

impl Referenced {
    /// Those that exist.
    pub(super) async fn read(
        &mut self,
        source: &Source<'_>,
        names: BTreeSet<String>,
    ) -> Result<BTreeMap<&str, &Secret>> {
        if self.watch.as_ref().is_none_or(|watch| watch.names != names) {
            self.copies.clear();
            self.watch = (!names.is_empty()).then(|| Watch::start(source, names.clone()));
        }
        while let Some(name) = self.watch.as_mut().and_then(|watch| watch.changed.try_recv().ok()) {
            self.copies.remove(&name);
        }
        let fetch = async |name: String| {
            anyhow::Ok((name.clone(), call(source.api::<Secret>().get_opt(&name)).await?))
        };
        let fetched = try_join_all(
            names.into_iter().filter(|name| !self.copies.contains_key(name)).map(&fetch),
        )
        .await?;
        self.copies.extend(fetched);
        Ok(self
            .copies
            .iter()
            .filter_map(|(name, copy)| Some((name.as_str(), copy.as_ref()?)))
            .collect())
    }
}

impl Watch {
    fn start(source: &Source<'_>, names: BTreeSet<String>) -> Self {
        let (sender, changed) = unbounded_channel();
        let (wanted, passes) = (names.clone(), source.context.changed.clone());
        let cluster = ObjectRef::new(&source.blueprint.name).within(&source.blueprint.namespace);
        let api = kube::Api::<PartialObjectMeta<Secret>>::namespaced(
            source.context.client.clone(),
            &source.blueprint.namespace,
        );
        let mut events =
            watcher::watcher(api, watcher::Config::default()).default_backoff().boxed();
        let task = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let stale: Vec<_> = match event {
                    Ok(Event::Apply(secret) | Event::Delete(secret)) => {
                        wanted.get(&secret.name_any()).into_iter().collect()
                    }
                    // Anything may have happened before the watch began.
                    Ok(Event::InitDone) => wanted.iter().collect(),
                    Ok(Event::Init | Event::InitApply(_)) | Err(_) => Vec::new(),
                };
                for name in stale {
                    let _cluster_is_gone = sender.send(name.clone()).is_err()
                        || passes.unbounded_send(cluster.clone()).is_err();
                }
            }
        });
        Self { names, changed, task: task.abort_handle() }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
