//! Makes a cluster's next keyring from the stored one, the user's Secrets and the planned changes.
//!
//! What is stored is kept, and only what is missing is made.

mod adopt;
mod stored;

use anyhow::bail;
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use k8s_openapi::ByteString;
use rand::distr::{Alphanumeric, SampleString};
use valkey_operator_api::{Auth, RestorePhase, RestoreStatus};
use valkey_operator_client::Access;
use valkey_operator_contract::{OPERATOR_NAME, Source, user};
use valkey_operator_pki::{Authority, Identity, Supplied, Usage, pinning_client_config};
use valkey_operator_reconcile::KeyringChange;
use valkey_operator_reconcile::snapshot::Credential;
use valkey_operator_resources::Blueprint;
use valkey_operator_resources::keyring::{
    Account, InPlaceRestores, Internal, Keyring, Pki, Restore, Staged,
};

pub use self::stored::Material;

/// What the user's Secrets hold. `Err` is why one cannot be used, and leaves what it last gave in force.
pub type FromUser<T> = Result<Option<T>, String>;

pub struct Inputs {
    /// By user, the default one too.
    pub passwords: BTreeMap<String, FromUser<Vec<u8>>>,
    /// The passwords in the connection Secrets, which people edit too.
    pub published: BTreeMap<String, Vec<u8>>,
    pub certificate: FromUser<Supplied>,
    pub client_ca: FromUser<String>,
    pub source: FromUser<Source>,
}

pub fn generate(blueprint: &Blueprint, begins_restore: bool, now: SystemTime) -> Result<Keyring> {
    Ok(Keyring {
        pki: Staged::new(new_pki(blueprint, now)?),
        internal: Staged::new(new_internal()),
        exporter: new_password(),
        restore: begins_restore.then_some(Restore::Pending),
        in_place_restores: skip_restore(blueprint, InPlaceRestores::default()),
        resource_uid: blueprint.uid.clone(),
        ..Keyring::default()
    })
}

/// A manifest that still has its last `spec.restore` must not undo later writes when it makes the resource again.
fn skip_restore(blueprint: &Blueprint, mut restores: InPlaceRestores) -> InPlaceRestores {
    if let Some(wanted) =
        blueprint.spec.restore.as_ref().filter(|it| !restores.ids.contains(&it.id))
    {
        let message = Some(
            "it was there when the cluster was created; a new one starts from spec.bootstrap"
                .to_owned(),
        );
        restores.record(RestoreStatus {
            id: wanted.id.clone(),
            phase: RestorePhase::Skipped,
            safety_backup: None,
            message,
        });
    }
    restores
}

pub fn evolve(
    blueprint: &Blueprint,
    stored: &Keyring,
    inputs: &Inputs,
    changes: &[KeyringChange],
    now: SystemTime,
) -> Result<Keyring> {
    let mut keyring = stored.clone();
    // First, because the changes were planned for what is stored.
    changes.iter().try_for_each(|change| apply(blueprint, &mut keyring, change, now))?;
    take_passwords(&mut keyring, inputs);
    if let Some(default) = keyring.accounts.get_mut(user::DEFAULT) {
        default.rules =
            default_user_rules(&blueprint.auth(), default.rules.take(), stored.serial == 0);
    }
    match inputs.certificate.clone() {
        Ok(certificate) if stored.serial == 0 => keyring.serving = Staged::new(certificate),
        Ok(certificate) => keyring.serving.aim(certificate),
        Err(_) => {}
    }
    // A new cluster lets no client in until its CA is usable. One that serves goes on as it is.
    keyring.client_ca = inputs.client_ca.clone().unwrap_or(if stored.serial == 0 {
        Some(String::new())
    } else {
        keyring.client_ca
    });
    keyring.source = match inputs.source.clone() {
        // The copier catches up after `spec.follow` is removed.
        Ok(None) if keyring.has_copier() => keyring.source,
        source => source.unwrap_or(keyring.source),
    };
    keyring.pki.all_mut().try_for_each(|pki| renew(blueprint, pki, now))?;
    keyring.serial += u64::from(keyring != *stored);
    Ok(keyring)
}

/// The rules that hold until those of the spec are accepted. None are an administrator's.
///
/// A typing error must not lock out the clients that have the password, nor make an administrator of anyone else.
fn default_user_rules(auth: &Auth, accepted: Option<String>, is_new: bool) -> Option<String> {
    let no_rights = || "-@all".to_owned();
    match auth.default_user {
        _ if auth.disable_default_user => Some(no_rights()),
        Some(_) => accepted.or_else(|| (is_new || auth.anonymous).then(no_rights)),
        None => None,
    }
}

fn apply(
    blueprint: &Blueprint,
    keyring: &mut Keyring,
    change: &KeyringChange,
    now: SystemTime,
) -> Result<()> {
    let seconds = now.duration_since(UNIX_EPOCH)?.as_secs().cast_signed();
    let mut change_account = |name: &str, change: &dyn Fn(&mut Account)| {
        keyring.accounts.get_mut(name).into_iter().for_each(change)
    };
    match change.clone() {
        KeyringChange::BeginRotation { credential, request } => {
            match credential {
                Credential::Authority => keyring.pki.aim(new_pki(blueprint, now)?),
                Credential::Internal => keyring.internal.aim(new_internal()),
                Credential::Password(name) => change_account(&name, &|account| {
                    account.password.aim(ByteString(new_password().into()))
                }),
                Credential::Certificate => bail!("only its issuer can make a new certificate"),
            }
            keyring.request = Some(request);
        }
        KeyringChange::ForgetRequest => keyring.request = None,
        KeyringChange::Advance(credential, waits) => match credential {
            Credential::Authority => keyring.pki.advance(seconds, waits),
            Credential::Certificate => keyring.serving.advance(seconds, waits),
            Credential::Internal => keyring.internal.advance(seconds, waits),
            Credential::Password(name) => {
                change_account(&name, &|account| account.password.advance(seconds, waits))
            }
        },
        KeyringChange::AcceptRules(name) => {
            let rules = blueprint.acl_rules().remove(&name);
            change_account(&name, &|account| account.rules.clone_from(&rules));
        }
        KeyringChange::MarkPublished => keyring.is_published = true,
        KeyringChange::FinishRestore { keys, skipped } => {
            keyring.restore = Some(Restore::Done { keys, skipped });
            let last = keyring.in_place_restores.last.iter_mut();
            last.filter(|last| last.phase == RestorePhase::Loading)
                .for_each(|last| last.phase = RestorePhase::Complete);
        }
        KeyringChange::RecordRestore(status) => {
            if status.phase == RestorePhase::Loading {
                keyring.restore = Some(Restore::Pending);
            }
            keyring.in_place_restores.record(status);
        }
        KeyringChange::AcceptFiles(files) => keyring.in_place_restores.checked = Some(*files),
        KeyringChange::SetCopy(copy) => keyring.copy = copy,
    }
    Ok(())
}

fn take_passwords(keyring: &mut Keyring, inputs: &Inputs) {
    keyring.accounts.retain(|name, _| inputs.passwords.contains_key(name));
    for (name, given) in &inputs.passwords {
        let Ok(supplied) = given.clone().map(|supplied| supplied.map(ByteString)) else { continue };
        let published = inputs.published.get(name).cloned().map(ByteString);
        let first = || {
            supplied
                .clone()
                .or(published.clone())
                .unwrap_or_else(|| ByteString(new_password().into()))
        };
        let Account { password, shown, .. } =
            keyring.accounts.entry(name.clone()).or_insert_with(|| Account {
                password: Staged::new(first()),
                rules: None,
                shown: Some(first()),
            });
        // A Secret that merely lags behind a rotation has not changed.
        let edited = published.filter(|published| {
            shown.replace(published.clone()).as_ref() != Some(published)
                && *published != password.current
        });
        match (supplied, edited) {
            (Some(supplied), _) => password.aim(supplied),
            (None, Some(edited)) => password.switch_to(edited),
            (None, None) => {}
        }
    }
}

fn renew(blueprint: &Blueprint, pki: &mut Pki, now: SystemTime) -> Result<()> {
    let Some(key) = pki.ca_key.clone() else { return Ok(()) };
    let authority = Authority(Identity { certificate: pki.ca.clone(), key });
    let leaves = [
        (&mut pki.node, blueprint.certificate_names(), Usage::Node),
        (&mut pki.operator, vec![OPERATOR_NAME.to_owned()], Usage::Client),
    ];
    for (leaf, names, usage) in leaves {
        if leaf.needs_renewal(&names, now) {
            *leaf = authority.issue(&names, usage, now)?;
        }
    }
    Ok(())
}

fn new_pki(blueprint: &Blueprint, now: SystemTime) -> Result<Pki> {
    // Clients tell two CAs apart by their names.
    let name = format!("valkey {} {:.8}", blueprint.name, new_password());
    let Authority(Identity { certificate, key }) = Authority::generate(&name, now)?;
    let mut pki = Pki { ca: certificate, ca_key: Some(key), ..Pki::default() };
    renew(blueprint, &mut pki, now).map(|()| pki)
}

fn new_internal() -> Internal {
    Internal {
        operator: new_password(),
        agent: new_password(),
        replication: new_password(),
        job: new_password(),
    }
}

/// Letters and digits only, so that it needs no quoting anywhere: 190 bits.
fn new_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

pub fn access(blueprint: &Blueprint, keyring: &Keyring) -> Result<Access> {
    let mut tls =
        pinning_client_config(&keyring.own_ca(), &keyring.pki.current.operator, &keyring.pins())?;
    tls.alpn_protocols = vec![valkey_operator_contract::DIRECT_ALPN.to_vec()];
    Ok(Access {
        login: Some((user::OPERATOR.to_owned(), keyring.internal.current.operator.clone())),
        tls: Some((tls.into(), blueprint.server_name())),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn untried_limits_leave_an_administrator_only_where_there_was_one() {
        let after = |specs: &[Value]| {
            specs.iter().enumerate().fold(None, |rules, (index, auth)| {
                default_user_rules(&from_value(auth.clone()).unwrap(), rules, index == 0)
            })
        };
        let (limited, off) = (|| json!({"defaultUser": {}}), json!({"disableDefaultUser": true}));
        let open = json!({"defaultUser": {}, "anonymous": true});
        for specs in [vec![limited()], vec![off.clone(), limited()], vec![json!({}), open]] {
            assert_eq!(after(&specs).as_deref(), Some("-@all"), "{specs:?}");
        }
        assert_eq!([after(&[json!({}), limited()]), after(&[off, json!({})])], [None, None]);
    }
}
