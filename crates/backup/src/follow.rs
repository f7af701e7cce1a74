//! Runs the copier, or its comparison, between the source of `spec.follow` and this cluster.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::Handle;
use valkey_operator_contract::job::{Activity, CopyTask, Refusal, Report, STOPPED, refuse};
use valkey_operator_contract::port;
use valkey_operator_copier::{Copier, Outside, Primary, Servers};
use valkey_operator_pki::Identity;
use valkey_operator_wire::{Connection, Rejection};
use valkey_topology::Endpoint;

use crate::layout::{self, Valkey};
use crate::progress;

const INTERVAL: Duration = Duration::from_millis(100);

/// For threads that the copier starts.
struct Cluster<'a>(&'a Valkey, Handle);

impl Servers for Cluster<'_> {
    fn primaries(&self) -> Result<Vec<Primary>> {
        let _entered = self.1.enter();
        let primary = |view| Primary {
            slots: layout::slots(&view),
            endpoint: Endpoint { host: view.ip.to_string(), port: port::TLS },
        };
        Ok(self.0.primaries()?.into_iter().map(primary).collect())
    }

    fn connect(&self, endpoint: &Endpoint) -> Result<Connection> {
        self.0.connect(endpoint.host.parse()?)
    }
}

/// With a `name`, no other source is used.
fn source(name: Option<String>) -> Outside {
    Outside::new(move || {
        let login = layout::login()?;
        let source = login.source.context("the Job has no login for it yet")?;
        ensure!(
            name.as_ref().is_none_or(|name| *name == source.name()),
            "spec.follow names another source now"
        );
        Ok((source, Some(Identity { certificate: login.certificate, key: login.key })))
    })
}

/// Ends only with an error: a refusal, or that it had to stop.
pub fn copy(valkey: &Valkey, task: &CopyTask, must_stop: &AtomicBool) -> Result<Report> {
    let (source, target) = (source(Some(task.source.clone())), Cluster(valkey, Handle::current()));
    let (copier, shown) = (Copier::new(&source, &target, task), shown());
    std::thread::scope(|scope| {
        let running = scope.spawn(|| copier.run());
        while !running.is_finished() {
            shown(serde_json::json!(copier.progress()));
            if must_stop.load(Ordering::Relaxed) {
                copier.stop();
            }
            std::thread::sleep(INTERVAL);
        }
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Err(anyhow!(STOPPED))
    })
}

pub fn compare(valkey: &Valkey, copy: Option<&str>, compares_keys: bool) -> Result<Report> {
    let (source, target, shown) = (source(None), Cluster(valkey, Handle::current()), shown());
    let report = |activity: Activity| shown(serde_json::json!(activity));
    loop {
        match valkey_operator_copier::compare((&source, &target), copy, compares_keys, &report) {
            Ok(keys) => return Ok(Report { keys, ..Report::default() }),
            Err(error) if error.is::<Refusal>() => return Err(error),
            Err(error) if Rejection::code(&error) == Some("NOPERM") => {
                return refuse(format!(
                    "the source's user needs +info, and +@read ~* to compare keys: {error:#}"
                ));
            }
            Err(error) => report(Activity {
                text: format!("trying again, after this: {error:#}"),
                keys: None,
            }),
        }
        std::thread::sleep(10 * INTERVAL);
    }
}

/// Returns the function that changes what the operator is told.
fn shown() -> impl Fn(serde_json::Value) {
    let latest = Arc::new(Mutex::new(Vec::new()));
    let answer = latest.clone();
    progress::answer_with(move || answer.lock().unwrap_or_else(PoisonError::into_inner).clone());
    move |value| {
        *latest.lock().unwrap_or_else(PoisonError::into_inner) = value.to_string().into_bytes()
    }
}
