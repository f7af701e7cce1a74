//! Who may sign in, and what each user may do.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::OBJECT_NAME;

/// White space would end the pattern and begin another rule.
const PATTERN: &str = r"^[^\x00-\x20\x7f]+$";
const COMMAND: &str = "^[+-]?@?[A-Za-z0-9_][-A-Za-z0-9_.|]*$";

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("[has(self.passwordSecret), has(self.anonymous) && self.anonymous, has(self.disableDefaultUser) && self.disableDefaultUser].filter(set, set).size() <= 1")
    .message("set only one of passwordSecret, anonymous and disableDefaultUser"))]
#[x_kube(validation = Rule::new("!(has(self.defaultUser) && has(self.disableDefaultUser) && self.disableDefaultUser)")
    .message("defaultUser gives rights to the user that disableDefaultUser turns off: set only one"))]
#[non_exhaustive]
pub struct Auth {
    /// Takes the default user's password from your own Secret in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,

    /// Lets any client that can reach the pods do anything, with no password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,

    /// Turns the default user off and closes its connections, so that only `users` can connect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disable_default_user: bool,

    /// Limits the default user, for clients that send only a password. Without this it is an administrator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_user: Option<Rights>,

    /// How long clients have to read a changed Secret: 5 seconds to 30 days. The default is 300. An old
    /// password works for this long, and a new CA is published this long before it is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 5, max = 2_592_000))]
    pub overlap_seconds: Option<u32>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,

    /// The key that holds the password: 1 to 512 bytes, used exactly. The default is `password`.
    #[serde(default = "password")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

impl Default for SecretKeyRef {
    fn default() -> Self {
        Self { name: String::new(), key: password() }
    }
}

fn password() -> String {
    "password".to_owned()
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct User {
    /// Lower-case letters and digits, with `-` or `_` between them. Its connection Secret is
    /// `<resource>.user.<name>`, with a dot for each `_`.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]+([-_][a-z0-9]+)*$"))]
    #[x_kube(validation = Rule::new("self != 'default'").message("the default user is set up in spec.auth"))]
    pub name: String,

    /// `ReadWrite` allows what an ordinary application does, such as transactions, scripts and Pub/Sub,
    /// and no administration. `ReadOnly` allows reading and subscribing. Either covers every key and
    /// channel, unless `keys` or `channels` lists some, and `commands` adds to it or takes from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,

    /// Commands and categories in order, such as `@read`, `set` or `-@dangerous`: at most 64. Every user
    /// starts with what a client needs to connect and check a server, and none can change ACLs. A category
    /// leaves out the commands that show passwords or reach beyond `keys`, such as `flushall`: name those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = COMMAND)))]
    pub commands: Vec<String>,

    /// Patterns of the keys that it may use, such as `orders:*`: at most 64. `%R~` or `%W~` in front
    /// allows only reading or writing. The default is none, or all with a `preset`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub keys: Vec<String>,

    /// Patterns of the Pub/Sub channels that it may use: at most 64. Listing any also allows the Pub/Sub
    /// commands, unless `preset` or `commands` says which. The default is none, or all with a `preset`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub channels: Vec<String>,

    /// Takes its password from your own Secret in this namespace. By default one is generated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKeyRef>,
}

/// What the default user may do.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rights {
    /// `ReadWrite` or `ReadOnly`, with the same meaning as in `users`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,

    /// Commands and categories in order: at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = COMMAND)))]
    pub commands: Vec<String>,

    /// Patterns of keys: at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub keys: Vec<String>,

    /// Patterns of Pub/Sub channels: at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = PATTERN)))]
    pub channels: Vec<String>,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preset {
    ReadWrite,
    ReadOnly,
}

impl User {
    pub fn rights(&self) -> Rights {
        let Self { preset, commands, keys, channels, .. } = self.clone();
        Rights { preset, commands, keys, channels }
    }
}
