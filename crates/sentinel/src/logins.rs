//! The passwords that applications sign in with.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use valkey_operator_contract::user;

/// By user: the rules of its line in the ACL file that say how it signs in.
#[derive(Clone, Default)]
pub struct Logins(BTreeMap<String, Vec<String>>);

const ANY_PASSWORD: &str = "nopass";

impl Logins {
    /// The internal users are left out, so that nobody can try their passwords here.
    pub fn from_acl_file(text: &str) -> Self {
        let login = |line: &str| {
            let mut words = line.split(' ').skip(1);
            let name = words.next().filter(|name| !user::is_internal(name))?;
            words.next().filter(|state| *state == "on")?;
            let rules = words.filter(|rule| rule.starts_with('#') || *rule == ANY_PASSWORD);
            Some((name.to_owned(), rules.map(str::to_owned).collect()))
        };
        Self(text.lines().filter_map(login).collect())
    }

    /// Many clients send a Sentinel no user's name, so `default` stands for any user.
    pub(crate) fn accept(&self, name: &[u8], password: &[u8]) -> bool {
        let hash = format!("#{}", hex::encode(Sha256::digest(password)));
        let is_meant =
            |known: &String| [known.as_bytes(), user::DEFAULT.as_bytes()].contains(&name);
        let mut rules = self.0.iter().filter(|(known, _)| is_meant(known)).flat_map(|(_, it)| it);
        rules.any(|rule| *rule == hash || rule == ANY_PASSWORD)
    }
}
