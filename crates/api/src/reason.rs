//! Every reason that a condition can carry. docs/troubleshooting.md explains each.

macro_rules! reasons {
    ($($name:ident = $text:literal,)*) => {
        $(pub const $name: &str = $text;)*
        pub const ALL: &[&str] = &[$($name),*];
    };
}

reasons! {
    HEALTHY = "Healthy",
    SERVING = "Serving",
    WAITING_FOR_OPERATOR = "WaitingForOperator",
    PAUSED = "Paused",
    APPLYING = "Applying",
    PODS_STARTING = "PodsStarting",
    FORMING = "Forming",
    JOINING = "Joining",
    SYNCING = "Syncing",
    LOADING = "Loading",
    FAILING_OVER = "FailingOver",
    RESIZING = "Resizing",
    REQUEST_PENDING = "RequestPending",
    UNSAFE_STEP = "UnsafeStep",
    SHARD_UNAVAILABLE = "ShardUnavailable",
    UNREADABLE = "Unreadable",
    INVALID_SPEC = "InvalidSpec",
    CHANGE_HELD = "ChangeHeld",
    NAME_TAKEN = "NameTaken",
    PASSWORD_UNUSABLE = "PasswordUnusable",
    AUTHORITY_LOST = "AuthorityLost",
    STEP_FAILED = "StepFailed",
    OBSERVATION_FAILED = "ObservationFailed",
    STAGE_PANICKED = "StagePanicked",
    POD_REJECTED = "PodRejected",
    CLAIM_UNBOUND = "ClaimUnbound",
    UNSCHEDULABLE = "Unschedulable",
    IMAGE_PULL_FAILED = "ImagePullFailed",
    POD_STUCK = "PodStuck",
    VOLUME_NOT_WRITABLE = "VolumeNotWritable",
    CONTAINER_FAILING = "ContainerFailing",
    NODE_DOWN = "NodeDown",
    OPERATOR_PATH_BLOCKED = "OperatorPathBlocked",
    BUS_BLOCKED = "BusBlocked",
    REPLICATION_BLOCKED = "ReplicationBlocked",
    SERVER_UNUSABLE = "ServerUnusable",
    START_HELD = "StartHeld",
    PRIMARY_UNCONFIRMED = "PrimaryUnconfirmed",
    LAYOUT_MISMATCH = "LayoutMismatch",
    SYNC_REPEATING = "SyncRepeating",
    DISK_FAILING = "DiskFailing",
    DISK_FILLING = "DiskFilling",
    MEMORY_FULL = "MemoryFull",
    DRAIN_BLOCKED = "DrainBlocked",
    FILES_SET_ASIDE = "FilesSetAside",
    UNKNOWN_REQUEST = "UnknownRequest",
    DATA_LOST = "DataLost",
}
