//! Restoring a backup into a running cluster, or into a scratch server.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backup::PATH;
use crate::{Bootstrap, Location, NameRef};

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("has(self.backup) != has(self.location)").message("set either backup or location"),
    validation = Rule::new("!has(self.files) || has(self.location)").message("files needs location"),
)]
#[non_exhaustive]
pub struct Restore {
    /// Any name for this restore, such as the date. One that this cluster has had before does nothing, so
    /// applying a manifest again is safe. So does one that is there when the cluster is created.
    #[schemars(length(min = 1, max = 63), regex(pattern = "^[A-Za-z0-9][-_.:A-Za-z0-9]*$"))]
    pub id: String,
    /// A ValkeyBackup in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<NameRef>,
    /// The folder that holds a backup's `manifest.json`, or else `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Plain RDB files in the folder `location`, from Valkey or Redis: at most 256.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 255), regex(pattern = PATH)))]
    pub files: Vec<String>,
}

impl Restore {
    /// Where the data comes from.
    pub fn source(&self) -> Bootstrap {
        let Self { backup, location, files, id: _ } = self.clone();
        Bootstrap { backup, location, files }
    }
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreStatus {
    /// The `spec.restore.id` that this is about.
    pub id: String,
    /// `Checking` the backup, `BackingUp` the present data, `Loading`, and then `Complete`. `Failed` if it
    /// ended with the data as it was, and `Skipped` if it never began.
    pub phase: RestorePhase,
    /// The ValkeyBackup that has the data from before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safety_backup: Option<String>,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RestorePhase {
    Checking,
    BackingUp,
    Loading,
    Complete,
    Failed,
    Skipped,
}

impl RestorePhase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Skipped)
    }
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrillStatus {
    /// The ValkeyBackup that the last drill tried.
    pub backup: String,
    /// When that drill began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Why it failed. Absent if it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The last ValkeyBackup that a drill restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_proven: Option<String>,
    /// When that was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_proven_time: Option<Time>,
}
