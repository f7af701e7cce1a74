//! The HTTP routes of a Job that [serves](super::Work::Serve) its folder to the plugin.
//!
//! The body of an answer that is no success says why, as text.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The variable with the [`digest`](crate::digest) of the token that each request has in [`TOKEN_HEADER`].
/// Whoever may read the pod or forward its ports does not get the store with that.
pub const TOKEN_DIGEST: &str = "TOKEN_DIGEST";
pub const TOKEN_HEADER: &str = "authorization";
/// With an upload: its SHA-256, in hexadecimal. A file that arrives with another is not stored.
pub const SHA256_HEADER: &str = "x-sha256";

/// `GET` keeps the Job running, and answers with why the last transfer failed, if it did.
pub const ALIVE: &str = "/v1/alive";
/// `GET` with `/<depth>`: each [`Backup`] that is so many folders down, as a list in JSON.
pub const BACKUPS: &str = "/v1/backups";
/// `GET` and `PUT` with `/<name>`: a file of the folder. `DELETE` alone stops any upload, deletes every file
/// unless they are a backup, and answers with their number.
pub const FILES: &str = "/v1/files";

/// The Job ends once it has not been asked for this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MANIFEST: &str = "manifest.json";

/// A folder that has a manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Backup {
    /// From the Job's folder.
    pub path: String,
    /// In milliseconds since 1970.
    pub taken_at: u64,
    pub valkey_version: String,
    pub files: Vec<File>,
    /// Why the manifest cannot be read. Then only the path is known.
    pub flaw: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    pub keys: u64,
}
