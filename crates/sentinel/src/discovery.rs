//! What is said about a group: the replies to `SENTINEL`, and the events between two of its states.

use valkey_topology::Endpoint;

use crate::group::{Addresses, Group};
use crate::reply::Reply;
use crate::request::{Word, keyword};

/// The version of Redis that Valkey reports, which clients choose their commands by.
pub const REDIS_VERSION: &str = "7.2.4";

pub fn answer(group: &Group, is_tls: bool, subcommand: &[u8], arguments: &[Word]) -> Reply {
    let Addresses { primary, replicas } = &group.addresses(is_tls);
    let name = &group.config.group;
    let of_primary = || {
        let fields = [
            ("num-slaves", replicas.len()),
            ("num-other-sentinels", group.members.saturating_sub(1).into()),
            ("quorum", 1),
        ];
        entry(name, primary, "master", fields.map(|(field, count)| (field, count.to_string())))
    };
    let of_replica = |replica: &Endpoint| {
        let fields = [
            ("master-link-status", "ok".to_owned()),
            ("master-host", primary.host.clone()),
            ("master-port", primary.port.to_string()),
        ];
        entry(&replica.to_string(), replica, "slave", fields)
    };
    let subcommand = keyword(subcommand);
    let about_group = |reply| match arguments {
        [asked] if asked == name.as_bytes() => reply,
        // Clients tell this from a Sentinel that is broken.
        [_] if subcommand.starts_with("get-") => Reply::Null,
        [_] => Reply::error(format!("ERR No such master with that name; the one here is {name}")),
        _ => Reply::error(format!(
            "ERR wrong number of arguments for 'sentinel|{subcommand}' command"
        )),
    };
    match subcommand.as_str() {
        "masters" | "primaries" => Reply::Array(vec![of_primary()]),
        "master" | "primary" => about_group(of_primary()),
        "get-master-addr-by-name" | "get-primary-addr-by-name" => {
            about_group(Reply::Array(vec![Reply::text(&primary.host), Reply::text(primary.port)]))
        }
        "replicas" | "slaves" => {
            about_group(Reply::Array(replicas.iter().map(of_replica).collect()))
        }
        // Clients would keep every pod's address for ever. The Service is the one that lasts.
        "sentinels" => about_group(Reply::Array(Vec::new())),
        _ => Reply::error(format!(
            "ERR unknown subcommand '{subcommand}': this endpoint serves discovery only, and the operator changes roles"
        )),
    }
}

fn entry(name: &str, at: &Endpoint, role: &str, more: [(&'static str, String); 3]) -> Reply {
    let common = [
        ("name", name.to_owned()),
        ("ip", at.host.clone()),
        ("port", at.port.to_string()),
        ("flags", role.to_owned()),
        ("role-reported", role.to_owned()),
    ];
    Reply::Map(
        common.into_iter().chain(more).map(|(field, text)| (field, Reply::text(text))).collect(),
    )
}

pub fn info(group: &Group, is_tls: bool) -> Reply {
    let Addresses { primary, replicas } = group.addresses(is_tls);
    let (name, replicas, sentinels) = (&group.config.group, replicas.len(), group.members);
    Reply::text(format_args!(
        "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:sentinel\r\nserver_mode:sentinel\r\n\r\n\
         # Sentinel\r\nsentinel_masters:1\r\n\
         master0:name={name},status=ok,address={primary},slaves={replicas},sentinels={sentinels}\r\n"
    ))
}

/// Each with its channel. A new primary is announced even where a Service's name stands for both.
pub fn events(before: &Group, now: &Group, is_tls: bool) -> Vec<(&'static str, String)> {
    let (old, new) = (before.addresses(is_tls), now.addresses(is_tls));
    let name = &now.config.group;
    let words = |at: &Endpoint| format!("{} {}", at.host, at.port);
    let has_switched = old.primary != new.primary
        || (now.roles.primary.is_some() && now.roles.primary != before.roles.primary);
    let switch = has_switched.then(|| {
        ("+switch-master", format!("{name} {} {}", words(&old.primary), words(&new.primary)))
    });
    let about = |channel, replica: &Endpoint| {
        (channel, format!("slave {replica} {} @ {name} {}", words(replica), words(&new.primary)))
    };
    let added = new.replicas.iter().filter(|replica| !old.replicas.contains(replica));
    let is_gone = |replica: &&Endpoint| !new.replicas.contains(replica) && **replica != new.primary;
    let gone = old.replicas.iter().filter(is_gone);
    let added = added.map(|replica| about("+slave", replica));
    switch.into_iter().chain(added).chain(gone.map(|replica| about("+sdown", replica))).collect()
}
