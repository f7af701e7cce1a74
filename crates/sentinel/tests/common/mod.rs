use std::net::IpAddr;

use bytes::BytesMut;
use valkey_operator_contract::{Roles, Sentinel};
use valkey_operator_sentinel::{Group, Logins, Session};

/// The passwords are `a` for `default`, `b` for `shop` and `c` for the other two.
const USERS: &str = "\
user default on #ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb ~* +@all
user shop on #3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d ~nopass
user _agent on #2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6 +ping
user gone off #2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6 +ping
";

/// Pods are given by the last number of their address.
pub fn group(primary: Option<u8>, replicas: &[u8]) -> Group {
    let ip = |number: &u8| IpAddr::from([10, 0, 0, *number]);
    let config = Sentinel {
        group: "cache".into(),
        host: "db.svc".into(),
        read_host: "db-read.svc".into(),
        tls_service_port: 443,
        has_fixed_server_name: false,
    };
    let roles =
        Roles { primary: primary.as_ref().map(ip), replicas: replicas.iter().map(ip).collect() };
    Group { config: config.into(), members: 3, roles }
}

/// Everything that comes back for what is complete in `input`.
pub fn exchange(session: &mut Session, group: &Group, input: &mut BytesMut) -> Vec<u8> {
    let logins = Logins::from_acl_file(USERS);
    std::iter::from_fn(|| session.answer(input, group, &logins)).flatten().collect()
}

pub fn encode<T: AsRef<[u8]>>(words: &[T]) -> Vec<u8> {
    let string = |word: &[u8]| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat();
    let strings = words.iter().flat_map(|word| string(word.as_ref()));
    format!("*{}\r\n", words.len()).bytes().chain(strings).collect()
}
