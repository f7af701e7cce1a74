//! Times and sizes as status shows them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn time(unix_seconds: i64) -> Time {
    k8s_openapi::jiff::Timestamp::from_second(unix_seconds).unwrap_or_default().into()
}

pub fn mebibytes(bytes: u64) -> String {
    format!("about {} MiB", two_digits(bytes.div_ceil(1 << 20)))
}

pub fn share_of_keys(done: u64, total: u64) -> String {
    format!("{}% of about {} keys", percent(done, total), two_digits(total))
}

/// In steps of five. Like the next, that keeps a message from changing with every write.
pub fn percent(done: u64, total: u64) -> u64 {
    (done.saturating_mul(20) / total.max(1)).min(20) * 5
}

fn two_digits(exact: u64) -> u64 {
    let unit = 10u64.pow(exact.max(10).ilog10() - 1);
    exact.div_ceil(unit) * unit
}
