//! Times and sizes as status shows them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn time(unix_seconds: i64) -> Time {
    k8s_openapi::jiff::Timestamp::from_second(unix_seconds).unwrap_or_default().into()
}

/// To two digits, so that a message does not change with every write.
pub fn mebibytes(bytes: u64) -> String {
    let exact = bytes.div_ceil(1 << 20);
    let unit = 10u64.pow(exact.max(10).ilog10() - 1);
    format!("about {} MiB", exact.div_ceil(unit) * unit)
}
