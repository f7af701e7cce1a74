//! Tells the operator how far a Job is. It has no rights in Kubernetes, so it is asked.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use valkey_operator_contract::job::Activity;
use valkey_operator_contract::port;

/// Returns the count of copied keys, for the caller to raise.
pub fn serve(total: u64) -> Arc<AtomicU64> {
    let copied = Arc::new(AtomicU64::new(0));
    let shown = copied.clone();
    answer_with(move || vec![(shown.load(Ordering::Relaxed) * 100 / total.max(1)).min(99) as u8]);
    copied
}

/// The phase of a restore, and how many of its keys that has been through.
#[derive(Default)]
pub struct Phases {
    current: Mutex<(&'static str, Option<u64>)>,
    done: AtomicU64,
}

impl Phases {
    pub fn serve() -> Arc<Self> {
        let phases = Arc::new(Self::default());
        let shown = phases.clone();
        answer_with(move || serde_json::json!(shown.activity()).to_string().into_bytes());
        phases
    }

    /// `text` follows the Job's name in a sentence.
    pub fn begin(&self, text: &'static str, keys: Option<u64>) {
        self.done.store(0, Ordering::Relaxed);
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = (text, keys);
    }

    pub fn count_key(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    fn activity(&self) -> Activity {
        let (text, total) = *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let keys = total.map(|total| (self.done.load(Ordering::Relaxed), total));
        Activity { text: text.to_owned(), keys }
    }
}

pub fn answer_with(answer: impl Fn() -> Vec<u8> + Send + 'static) {
    let addresses = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()]
        .map(|ip| SocketAddr::new(ip, port::PROGRESS));
    match TcpListener::bind(&addresses[..]) {
        Ok(listener) => drop(std::thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let _it_asks_again = caller.write_all(&answer());
            }
        })),
        Err(error) => tracing::warn!("status will show no progress: {error}"),
    }
}
