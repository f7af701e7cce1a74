//! The users whose rights do not depend on the node.

use sha2::{Digest, Sha256};
use valkey_operator_contract::user;

use crate::secrets::Credentials;

const OBSERVE: &str = "+ping +info +client|id +cluster|info +cluster|nodes";
const OPERATOR: &str = "+cluster|meet +cluster|forget +cluster|replicate +cluster|failover +cluster|addslotsrange \
                        +cluster|set-config-epoch +cluster|bumpepoch";
const AGENT: &str = "+cluster|meet +cluster|failover +config|set +acl|setuser";

/// Passwords appear as hashes, so any bytes are safe here. The `default` line is always written,
/// because without one Valkey lets everyone in.
pub fn render(credentials: &Credentials) -> String {
    let hashed = |password: &[u8]| format!("#{}", hex::encode(Sha256::digest(password)));
    let default = credentials.default_password.as_deref().map_or("nopass".to_owned(), hashed);
    [
        format!("user default on {default} ~* &* +@all\n"),
        format!(
            "user {} on {} {OBSERVE} {OPERATOR}\n",
            user::OPERATOR,
            hashed(credentials.operator_password.as_bytes())
        ),
        format!(
            "user {} on {} {OBSERVE} {AGENT}\n",
            user::AGENT,
            hashed(credentials.agent_password.as_bytes())
        ),
    ]
    .concat()
}
