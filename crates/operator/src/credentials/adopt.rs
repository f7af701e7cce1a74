//! A keyring can be older than its resource: it stays with the volumes, and is copied with the namespace.

use std::time::SystemTime;

use anyhow::Result;
use valkey_operator_pki::{has_name, pem};
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::keyring::{Keyring, Restore};

use super::{generate, skip_restore};

/// Makes it this resource's.
pub fn adopt(
    blueprint: &Blueprint,
    mut keyring: Keyring,
    may_have_data: bool,
    now: SystemTime,
) -> Result<Keyring> {
    if keyring.resource_uid == blueprint.uid {
        return Ok(keyring);
    }
    let previous_uid = std::mem::replace(&mut keyring.resource_uid, blueprint.uid.clone());
    keyring.serial += 1;
    let chain = pem::certificates(&keyring.pki.current.node.certificate).unwrap_or_default();
    let is_copy = chain.first().is_some_and(|leaf| !has_name(leaf, &blueprint.server_name()));
    if is_copy {
        // The volumes have the original's node IDs and peers, so only these keep the two apart.
        let Keyring { serial, accounts, client_ca, restore, in_place_restores, copy, .. } = keyring;
        let own = generate(blueprint, false, now)?;
        keyring = Keyring {
            serial,
            accounts,
            client_ca,
            restore,
            in_place_restores,
            copy,
            was_copied: true,
            ..own
        };
    }
    if is_copy || !previous_uid.is_empty() {
        let is_to_restore =
            if may_have_data { keyring.is_restoring() } else { blueprint.spec.bootstrap.is_some() };
        (keyring.restore, keyring.request) = (is_to_restore.then_some(Restore::Pending), None);
        if !may_have_data {
            (keyring.in_place_restores, keyring.copy) = Default::default();
        }
        keyring.in_place_restores = skip_restore(blueprint, keyring.in_place_restores);
    }
    Ok(keyring)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use valkey_operator_api::ValkeyCluster;
    use valkey_operator_resources::OperatorConfig;
    use valkey_operator_resources::keyring::Account;

    use super::*;

    #[test]
    fn a_restore_that_is_in_the_manifest_of_a_new_resource_is_not_run() {
        let (mut again, now) = (blueprint("shop", "second"), SystemTime::now());
        again.spec.restore =
            from_value(json!({"id": "monday", "backup": {"name": "old"}})).unwrap();
        let kept = generate(&blueprint("shop", "first"), false, now).unwrap();
        for keyring in [generate(&again, false, now), adopt(&again, kept, true, now)] {
            assert_eq!(keyring.unwrap().in_place_restores.ids, ["monday"]);
        }
    }

    fn blueprint(namespace: &str, uid: &str) -> Blueprint {
        let spec = from_value(json!({"bootstrap": {"backup": {"name": "old"}}})).unwrap();
        let operator =
            OperatorConfig { cluster_domain: "corp.test".into(), ..OperatorConfig::default() };
        let named = Blueprint::new(&ValkeyCluster::new("db", spec), operator);
        Blueprint { namespace: namespace.into(), uid: uid.into(), ..named }
    }

    fn restored() -> Keyring {
        Keyring {
            accounts: [("app".to_owned(), Account::default())].into(),
            restore: Some(Restore::Done { keys: 1, skipped: Vec::new() }),
            ..generate(&blueprint("shop", "first"), false, SystemTime::now()).unwrap()
        }
    }

    #[test]
    fn only_a_copy_in_another_namespace_gets_its_own_ca_and_internal_passwords() {
        for stored_uid in ["first", ""] {
            let old = Keyring { resource_uid: stored_uid.into(), ..restored() };
            let kept = |namespace| {
                let new =
                    adopt(&blueprint(namespace, "second"), old.clone(), true, SystemTime::now());
                let new = new.unwrap();
                let trusts_old = new.own_ca().contains(&old.pki.current.ca);
                [new.accounts == old.accounts, trusts_old, new.internal == old.internal]
            };
            assert_eq!([kept("shop"), kept("shop-copy")], [[true; 3], [true, false, false]]);
        }
    }

    #[test]
    fn a_new_resource_restores_only_where_no_data_is_left() {
        let restore = |old: Keyring, may_have_data| {
            adopt(&blueprint("shop", "second"), old, may_have_data, SystemTime::now())
                .unwrap()
                .restore
        };
        assert_eq!(restore(restored(), true), None);
        assert_eq!(restore(restored(), false), Some(Restore::Pending));
        // As 0.1.0 stored it, for the resource that is there now.
        let released = Keyring { resource_uid: String::new(), ..restored() };
        assert_eq!(restore(released, false), restored().restore);
    }
}
