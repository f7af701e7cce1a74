//! The limits that the schema enforces.

/// Leaves room for `-<shard>` and for the hash that Kubernetes appends to a StatefulSet's name in a label.
pub const NAME_LENGTH: usize = 48;
pub const SHARDS: u16 = 100;
/// Per shard, besides the primary.
pub const REPLICAS: u8 = 5;
pub const SETTINGS: usize = 128;
/// In bytes. The operator enforces this one, because the schema cannot bound an untyped value.
pub const SETTING_LENGTH: usize = 1024;
/// In bytes, of all settings and modules together. Pods carry them in an annotation.
pub const SETTINGS_TEXT: usize = 32 << 10;
/// In bytes. The operator enforces this one, because the password is in a Secret.
pub const PASSWORD_LENGTH: usize = 512;
/// Of a path in a store. That of a backup's own folder counts too.
pub const PATH_LENGTH: usize = 700;
