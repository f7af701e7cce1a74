//! Leader election.
//!
//! Every write carries a resource version, and expiry is judged by how long this process has seen
//! the Lease unchanged, so no two clocks need agree. A lease cannot fence a command that is already
//! on its way to Valkey, which is why steps carry their own preconditions.

use std::time::Duration;
use valkey_operator_contract::timing::{LEADER_GIVE_UP, LEADER_LEASE, LEADER_RENEWAL};

use anyhow::anyhow;
use k8s_openapi::api::coordination::v1::Lease as Object;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::kubernetes::{CallError, call};
use crate::options::Options;

const POLL: Duration = Duration::from_secs(1);

pub struct Lease {
    api: Api<Object>,
    name: &'static str,
    identity: String,
    /// The version last seen, and when it was first seen.
    seen: (Option<String>, Instant),
    renewed: Instant,
    /// As this process last wrote it, so that a renewal takes one request.
    written: Option<Object>,
}

impl Lease {
    pub fn new(client: Client, options: &Options) -> Self {
        let (api, now) = (Api::namespaced(client, &options.lease_namespace), Instant::now());
        Self {
            api,
            name: options.program().name,
            identity: options.identity.clone(),
            seen: (None, now),
            renewed: now,
            written: None,
        }
    }

    pub async fn acquire(&mut self) {
        tracing::info!("waiting to lead");
        while !self.try_claim().await.unwrap_or(false) {
            sleep(POLL).await;
        }
    }

    /// Renews for ever, and returns only when leadership is lost.
    pub async fn hold(&mut self) -> anyhow::Error {
        loop {
            let deadline = self.renewed + LEADER_GIVE_UP;
            let renewal = async {
                sleep(LEADER_RENEWAL).await;
                self.try_claim().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Some(true) | None) => {}
                Ok(Some(false)) => return anyhow!("another replica has taken the lease"),
                Err(_) => return anyhow!("the lease could not be renewed for {LEADER_GIVE_UP:?}"),
            }
        }
    }

    /// Lets the next leader start at once.
    pub async fn release(&self) {
        let release = async {
            let mut lease = call(self.api.get(self.name)).await?;
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take_if(|holder| *holder == self.identity)
                .is_some()
            {
                call(self.api.replace(self.name, &PostParams::default(), &lease)).await?;
            }
            Ok::<_, CallError>(())
        };
        if !matches!(timeout(LEADER_RENEWAL, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the lease; it expires in {LEADER_LEASE:?}");
        }
    }

    /// Whether we lead, or `None` if that is unknown.
    async fn try_claim(&mut self) -> Option<bool> {
        let outcome = self.claim().await;
        if let Err(CallError::Failed(error)) = &outcome {
            tracing::warn!("cannot read or write the lease: {error}");
        }
        outcome.ok()
    }

    async fn claim(&mut self) -> Result<bool, CallError> {
        let began = Instant::now();
        let stored = match self.written.take() {
            None => call(self.api.get_opt(self.name)).await?,
            written => written,
        };
        let fresh = || Object {
            metadata: ObjectMeta { name: Some(self.name.to_owned()), ..ObjectMeta::default() },
            spec: None,
        };
        let (exists, mut lease) = (stored.is_some(), stored.unwrap_or_else(fresh));
        if lease.metadata.resource_version != self.seen.0 {
            self.seen = (lease.metadata.resource_version.clone(), Instant::now());
        }

        let spec = lease.spec.get_or_insert_default();
        let now = Some(Timestamp::now().into());
        match spec.holder_identity.as_deref().filter(|holder| !holder.is_empty()) {
            Some(holder) if holder == self.identity => {}
            Some(_) if self.seen.1.elapsed() < LEADER_LEASE => return Ok(false),
            _ => {
                spec.holder_identity = Some(self.identity.clone());
                spec.acquire_time.clone_from(&now);
                *spec.lease_transitions.get_or_insert(0) += 1;
            }
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(LEADER_LEASE.as_secs() as i32));
        self.written = Some(match exists {
            true => call(self.api.replace(self.name, &PostParams::default(), &lease)).await?,
            false => call(self.api.create(&PostParams::default(), &lease)).await?,
        });
        self.renewed = began;
        Ok(true)
    }
}
