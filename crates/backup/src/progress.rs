//! Tells the operator how far a Job is. It has no rights in Kubernetes, so it is asked.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use valkey_operator_contract::port;

/// Returns the count of copied keys, for the caller to raise.
pub fn serve(total: u64) -> Arc<AtomicU64> {
    let copied = Arc::new(AtomicU64::new(0));
    let shown = copied.clone();
    answer_with(move || vec![(shown.load(Ordering::Relaxed) * 100 / total.max(1)).min(99) as u8]);
    copied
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
