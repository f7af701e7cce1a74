//! When planned work may disturb clients.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaintenanceWindow {
    /// When it opens: five cron fields, such as `0 2 * * sat`.
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,

    /// How long it stays open: from 5 minutes to 7 days.
    #[schemars(range(min = 5, max = 10_080))]
    pub duration_minutes: u16,

    /// The time zone of `schedule`, such as `Europe/Berlin`. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceStatus {
    /// When the window opens next. Absent while it is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_window: Option<Time>,

    /// The work that waits for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<String>,
}
