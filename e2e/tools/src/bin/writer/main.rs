//! Writes numbered keys one after another, repeating each until it is acknowledged.
//!
//! So the count of acknowledgements is the whole record, and any key below it that is missing was lost.
//! The harness drives it over HTTP, through the API server's pod proxy.

mod client;
mod cluster;
mod pool;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::client::Client;

const WRITTEN: &str = "w";
const PRELOADED: &str = "p";
const FLOODED: &str = "f";

#[derive(Default)]
struct Record {
    preloaded: u64,
    acknowledged: u64,
    last_acknowledged: Option<Instant>,
    longest_pause: Duration,
    error_reply: Option<String>,
    /// Writes a second, and how many keys they are spread over.
    flood: (u64, u64),
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Record>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (shared, client) = (Shared::default(), Client::from_environment()?);
    let record = shared.clone();
    std::thread::spawn(move || write(client, &record));
    let (record, client) = (shared.clone(), Client::from_environment()?);
    std::thread::spawn(move || flood(client, &record));
    let routes = Router::new()
        .route("/report", get(report))
        .route("/reset", get(reset))
        .route("/preload/{first}/{keys}", get(preload))
        .route("/flood/{per_second}/{keys}", get(set_flood))
        .route("/verify", get(verify));
    Ok(axum::serve(tokio::net::TcpListener::bind("[::]:8080").await?, routes.with_state(shared))
        .await?)
}

fn write(mut client: Client, shared: &Shared) {
    for number in 0.. {
        while let Err(error) = client.set(WRITTEN, number..number + 1) {
            println!("key {number}: {error:#}");
            if client::is_error_reply(&error) {
                shared.lock().error_reply.get_or_insert_with(|| format!("{error:#}"));
            }
            sleep(Duration::from_millis(20));
        }
        let mut record = shared.lock();
        let pause = record.last_acknowledged.replace(Instant::now()).map(|last| last.elapsed());
        (record.acknowledged, record.longest_pause) =
            (number + 1, record.longest_pause.max(pause.unwrap_or_default()));
        drop(record);
        sleep(Duration::from_millis(4));
    }
}

/// Nothing is recorded of these writes.
fn flood(mut client: Client, shared: &Shared) {
    const BATCHES_PER_SECOND: u32 = 100;
    let random = RandomState::new();
    for batch in 0u64.. {
        let (began, (per_second, keys)) = (Instant::now(), shared.lock().flood);
        let numbers = (0..per_second / u64::from(BATCHES_PER_SECOND))
            .map(|index| random.hash_one((batch, index)) % keys);
        let _the_server_may_be_paused =
            per_second > 0 && client.overwrite(FLOODED, numbers).is_ok();
        sleep(if per_second > 0 {
            (Duration::from_secs(1) / BATCHES_PER_SECOND).saturating_sub(began.elapsed())
        } else {
            Duration::from_millis(200)
        });
    }
}

async fn set_flood(State(shared): State<Shared>, Path(flood): Path<(u64, u64)>) -> Json<Value> {
    shared.lock().flood = flood;
    Json(json!({}))
}

async fn report(State(shared): State<Shared>) -> Json<Value> {
    let record = shared.lock();
    let pause = record
        .longest_pause
        .max(record.last_acknowledged.map(|last| last.elapsed()).unwrap_or_default());
    Json(
        json!({"acknowledged": record.acknowledged, "longest_pause": pause.as_secs_f64(), "error_reply": record.error_reply}),
    )
}

async fn reset(State(shared): State<Shared>) -> Json<Value> {
    let mut record = shared.lock();
    (record.longest_pause, record.error_reply) = (Duration::ZERO, None);
    Json(json!({}))
}

async fn preload(
    State(shared): State<Shared>,
    Path((first, keys)): Path<(u64, u64)>,
) -> Json<Value> {
    in_background(move |client| {
        batches(first..keys)
            .try_for_each(|batch| persistently(|| client.set(PRELOADED, batch.clone())))?;
        shared.lock().preloaded = keys;
        Ok(json!({}))
    })
    .await
}

async fn verify(State(shared): State<Shared>) -> Json<Value> {
    let (preloaded, acknowledged) = {
        let record = shared.lock();
        (record.preloaded, record.acknowledged)
    };
    in_background(move |client| {
        let mut lost = |prefix, keys| batches(0..keys).map(|batch| persistently(|| client.missing(prefix, batch.clone()))).sum::<Result<u64>>();
        Ok(json!({"preloaded": lost(PRELOADED, preloaded)?, "acknowledged": lost(WRITTEN, acknowledged)?}))
    })
    .await
}

async fn in_background(
    work: impl FnOnce(&mut Client) -> Result<Value> + Send + 'static,
) -> Json<Value> {
    let outcome =
        async { tokio::task::spawn_blocking(|| work(&mut Client::from_environment()?)).await? };
    Json(outcome.await.unwrap_or_else(|error| json!({"error": format!("{error:#}")})))
}

fn batches(keys: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    keys.clone().step_by(2000).map(move |first| first..keys.end.min(first + 2000))
}

fn persistently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
    }
}
