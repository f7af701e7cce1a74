//! Works out the next state of a cluster's keyring. What is stored is kept, and only what is missing is made.

mod adopt;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use k8s_openapi::ByteString;
use rand::distr::{Alphanumeric, SampleString};
use valkey_operator_api::SecretKeyRef;
use valkey_operator_client::Access;
use valkey_operator_contract::job::Report;
use valkey_operator_contract::{OPERATOR_NAME, Source, user};
use valkey_operator_pki::{Authority, Identity, Supplied, Usage, pinning_client_config};
use valkey_operator_resources::keyring::{Account, Internal, Keyring, Pki, Restore, Staged, Waits};
use valkey_operator_resources::{Blueprint, acl_rules};

pub use self::adopt::adopt;

const DEFAULT_OVERLAP_SECONDS: u32 = 300;
const INTERNAL: &str = "_internal";
const AUTHORITY: &str = "_authority";

/// What the user's Secrets hold. `Err` is why one cannot be used, and leaves what it last gave in force.
pub type Given<T> = Result<Option<T>, String>;

pub struct Inputs {
    /// By user, the default one too.
    pub passwords: BTreeMap<String, Given<Vec<u8>>>,
    /// The passwords in the connection Secrets, which people edit too.
    pub published: BTreeMap<String, Vec<u8>>,
    pub certificate: Given<Supplied>,
    pub client_ca: Given<String>,
    pub source: Given<Source>,
    /// The value of the request to rotate.
    pub request: Option<String>,
    /// The report of a restore that has just been found whole.
    pub restored: Option<Report>,
}

/// How far the stored keyring has spread.
#[derive(Default)]
pub struct Spread {
    /// Every agent that answers has it.
    pub to_those_in_reach: bool,
    /// So does every pod that runs.
    pub to_all: bool,
    /// The users on trial that some server refused, if any server has tried them.
    pub refused: Option<BTreeSet<String>>,
}

pub fn generate(blueprint: &Blueprint, begins_restore: bool, now: SystemTime) -> Result<Keyring> {
    Ok(Keyring {
        pki: Staged::new(new_pki(blueprint, now)?),
        internal: Staged::new(new_internal()),
        exporter: new_password(),
        restore: begins_restore.then_some(Restore::Pending),
        resource_uid: blueprint.uid.clone(),
        ..Keyring::default()
    })
}

pub fn evolve(
    blueprint: &Blueprint,
    stored: &Keyring,
    inputs: &Inputs,
    spread: &Spread,
    now: SystemTime,
) -> Result<Keyring> {
    let mut keyring = stored.clone();
    // First, because only what is stored has spread.
    advance(
        blueprint,
        &mut keyring,
        inputs,
        spread,
        now.duration_since(UNIX_EPOCH)?.as_secs().cast_signed(),
    );
    take_passwords(&mut keyring, inputs);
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
    keyring.source = inputs.source.clone().unwrap_or(keyring.source);
    keyring.pki.all_mut().try_for_each(|pki| renew(blueprint, pki, now))?;
    let request = inputs.request.clone().filter(|value| refusal(blueprint, value).is_none());
    match request.as_deref().filter(|_| request != stored.request) {
        Some(AUTHORITY) => keyring.pki.aim(new_pki(blueprint, now)?),
        Some(INTERNAL) => keyring.internal.aim(new_internal()),
        Some(name) => keyring
            .accounts
            .get_mut(name)
            .into_iter()
            .for_each(|account| account.password.aim(ByteString(new_password().into()))),
        None => {}
    }
    keyring.request = request;
    if let Some(Report { keys, skipped, .. }) = inputs.restored.clone() {
        keyring.restore = Some(Restore::Done { keys, skipped });
    }
    keyring.serial += u64::from(keyring != *stored);
    Ok(keyring)
}

/// Why this cannot be rotated, if it cannot.
pub fn refusal(blueprint: &Blueprint, value: &str) -> Option<&'static str> {
    let auth = blueprint.auth();
    match users(blueprint).remove(value) {
        _ if [INTERNAL, AUTHORITY].contains(&value) => None,
        None => Some("its value must be a user's name, _internal or _authority"),
        Some(Some(_)) => Some("that user's password is from your own Secret, so change it there"),
        Some(None) => (value == user::DEFAULT && (auth.anonymous || auth.disable_default_user))
            .then_some("the default user has no password"),
    }
}

/// Each user, and the Secret that its password is from.
pub fn users(blueprint: &Blueprint) -> BTreeMap<String, Option<SecretKeyRef>> {
    let declared =
        blueprint.spec.users.iter().map(|user| (user.name.clone(), user.password_secret.clone()));
    declared.chain([(user::DEFAULT.to_owned(), blueprint.auth().password_secret)]).collect()
}

fn advance(
    blueprint: &Blueprint,
    keyring: &mut Keyring,
    inputs: &Inputs,
    spread: &Spread,
    now: i64,
) {
    let overlap = blueprint.auth().overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS).into();
    // A node that is down must not keep a leaked password alive. It gets the new files when it returns.
    if spread.to_those_in_reach {
        keyring
            .accounts
            .values_mut()
            .for_each(|account| account.password.advance(now, Waits { before: 0, after: overlap }));
        let is_accepted =
            |name| spread.refused.as_ref().is_some_and(|refused| !refused.contains(name));
        for user in blueprint.spec.users.iter().filter(|user| is_accepted(&user.name)) {
            keyring
                .accounts
                .entry(user.name.clone())
                .and_modify(|account| account.rules = Some(acl_rules(user)));
        }
    }
    // One that missed a step of these would be locked out by the next.
    if spread.to_all {
        let notice = |is_news: bool| Waits {
            before: if is_news && keyring.is_published { overlap } else { 0 },
            after: 0,
        };
        let ca = |served: &Option<Supplied>| served.as_ref().map(|supplied| supplied.ca.clone());
        let has_expired = keyring
            .serving
            .current
            .as_ref()
            .and_then(Supplied::summary)
            .is_some_and(|served| served.expires < now);
        let has_new_issuer =
            keyring.serving.next().is_some_and(|next| ca(next) != ca(&keyring.serving.current));
        let waits =
            (notice(keyring.serving.current.is_none()), notice(has_new_issuer && !has_expired));
        keyring.internal.advance(now, Waits::default());
        keyring.pki.advance(now, waits.0);
        keyring.serving.advance(now, waits.1);
        keyring.is_published |= inputs.certificate.as_ref() == Ok(&keyring.serving.current);
    }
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
    let tls =
        pinning_client_config(&keyring.own_ca(), &keyring.pki.current.operator, &keyring.pins())?;
    Ok(Access {
        login: Some((user::OPERATOR.to_owned(), keyring.internal.current.operator.clone())),
        tls: Some((tls.into(), blueprint.server_name())),
    })
}
