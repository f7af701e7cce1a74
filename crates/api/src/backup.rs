//! Backups, where they go, and starting from one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::OBJECT_NAME;
use crate::condition;

/// No part is empty, `.` or `..`.
pub(crate) const PATH: &str = r"^/?(\.?[-_A-Za-z0-9=+@][-_.A-Za-z0-9=+@:]*(/|$))*$";
const BUCKET: &str = "^[A-Za-z0-9][-_.A-Za-z0-9]*$";
const KMS_KEY: &str = "^[A-Za-z0-9][-_.:/A-Za-z0-9]*$";
const ENDPOINT: &str = r"^https?://[-_.:\[\]A-Za-z0-9]+(/[-_./A-Za-z0-9]*)?$";

/// What to back up, and where to.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "valkey-operator.rs",
    version = "v1alpha1",
    kind = "ValkeyBackup",
    doc = "One backup of a ValkeyCluster, taken when this is created. Deleting this leaves the files, and creating it again finds them.",
    namespaced,
    shortname = "vkb",
    status = "ValkeyBackupStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Percent", type_ = "integer", json_path = ".status.percent"),
    printcolumn(name = "Keys", type_ = "integer", json_path = ".status.keys"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message", priority = 1),
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name must have at most 63 characters, because it becomes a label"),
    validation = Rule::new("self.spec == oldSelf.spec").message("a backup cannot be changed: create another"),
)]
#[serde(rename_all = "camelCase")]
pub struct ValkeyBackupSpec {
    /// The name of a ValkeyCluster in this namespace.
    #[schemars(length(min = 1, max = 48), regex(pattern = "^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub cluster: String,
    /// Where the files go, under `<path>/<namespace>/<cluster>/`. The default is the cluster's
    /// `spec.backup.destination`. An `endpoint` must be that destination's, with the same credentials, or be
    /// in the annotation `valkey-operator.rs/endpoint` of the `credentialsSecret`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<Location>,
    /// Makes this one of a series: the cluster's backups at this destination with the same `keep`. Once it is
    /// complete, all but this many of them are removed: 1 to 1000. Scheduled backups are a series of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: Option<u16>,
    /// How long it may wait and run before it fails: 10 seconds to 7 days. The default is 6 hours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 604_800))]
    pub deadline_seconds: Option<u32>,
}

/// How the backup gets on.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValkeyBackupStatus {
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// It ends with `Complete` or `Failed`, like a Job. `Ready` says what is going on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    pub conditions: Vec<Condition>,
    /// The `metadata.uid` of the ValkeyCluster that it is of, which a later one of that name does not share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// The backup's own folder, as `spec.bootstrap.location` takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What percentage of the keys has been copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub percent: Option<u8>,
    /// The size of the files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<i64>,
    /// How many keys the backup holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<i64>,
    /// How many shards the backup has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shards: Option<u16>,
}

impl ValkeyBackup {
    /// The condition of this type, if it is there.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn is_finished(&self) -> bool {
        self.condition(condition::COMPLETE).or(self.condition(condition::FAILED)).is_some()
    }
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("[has(self.s3), has(self.gcs), has(self.azure), has(self.claim)].filter(set, set).size() == 1")
        .message("set exactly one of s3, gcs, azure and claim"),
    validation = Rule::new("has(self.claim) || has(self.credentialsSecret) || has(self.serviceAccountName)")
        .message("a bucket needs credentialsSecret, or serviceAccountName for a workload identity"),
    validation = Rule::new("!(has(self.claim) && has(self.credentialsSecret))").message("a claim takes no credentialsSecret"),
)]
pub struct Location {
    /// A bucket of Amazon S3, or of a server that is compatible with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// A bucket of Google Cloud Storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gcs: Option<Gcs>,
    /// A container of Azure Blob Storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub azure: Option<Azure>,
    /// A PVC in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<NameRef>,
    /// A folder in that bucket, container or PVC, such as `backups/valkey`. The default is its
    /// root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = crate::limit::PATH_LENGTH), regex(pattern = PATH))]
    pub path: String,
    /// A Secret in this namespace. S3: `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. GCS:
    /// `GOOGLE_SERVICE_ACCOUNT_KEY`. Azure: `AZURE_STORAGE_ACCOUNT_KEY` or `AZURE_STORAGE_SAS_KEY`. Its
    /// `ca.crt`, if it has one, is trusted besides the public CAs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub credentials_secret: Option<String>,
    /// The Job's ServiceAccount. Without `credentialsSecret`, its workload identity is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub service_account_name: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct S3 {
    /// The bucket's name.
    #[schemars(length(max = 255), regex(pattern = BUCKET))]
    pub bucket: String,
    /// Its region. The default is `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = BUCKET))]
    pub region: Option<String>,
    /// The URL of a server other than Amazon's, such as `https://minio.example.com:9000`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), regex(pattern = ENDPOINT))]
    pub endpoint: Option<String>,
    /// The ID, ARN or alias of a KMS key that the store is to encrypt new files with (SSE-KMS). The default is the
    /// bucket's own encryption. Reading needs no setting.
    #[serde(default, rename = "kmsKeyId", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = KMS_KEY))]
    pub kms_key_id: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gcs {
    /// The bucket's name.
    #[schemars(length(max = 255), regex(pattern = BUCKET))]
    pub bucket: String,
    /// The URL of the XML API, if it is not `https://storage.googleapis.com`, as with Private Service Connect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), regex(pattern = ENDPOINT))]
    pub endpoint: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Azure {
    /// The storage account.
    #[schemars(length(max = 63), regex(pattern = BUCKET))]
    pub account: String,
    /// The container's name.
    #[schemars(length(max = 63), regex(pattern = BUCKET))]
    pub container: String,
    /// The account's URL, if it is not in the public cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), regex(pattern = ENDPOINT))]
    pub endpoint: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("!has(self.keep) || has(self.schedule)").message("keep needs schedule"))]
#[non_exhaustive]
pub struct BackupPolicy {
    /// Where scheduled backups go, and any ValkeyBackup that names no destination.
    pub destination: Location,
    /// When to take a backup: five cron fields in UTC, such as `0 3 * * *`, or `@daily`. The first
    /// is taken at once. One that is missed is made up for, and none starts while another runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub schedule: Option<String>,
    /// How many scheduled backups to keep: 1 to 1000. The default is 7.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: Option<u16>,
    /// When to restore the newest backup into a temporary server as a test: five cron fields in
    /// UTC, or `@weekly`. The first drill runs once there is a backup.
    #[serde(default, rename = "drillSchedule", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub drill_schedule: Option<String>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("has(self.backup) != has(self.location)").message("set either backup or location"),
    validation = Rule::new("!has(self.files) || has(self.location)").message("files needs location"),
)]
#[non_exhaustive]
pub struct Bootstrap {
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

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupSummary {
    /// The newest ValkeyBackup that is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success: Option<String>,
    /// When it was completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_time: Option<Time>,
    /// When the last scheduled one was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    /// The last 100 times that a shard lost its data. Retention keeps the last backup before each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<Time>,
}
