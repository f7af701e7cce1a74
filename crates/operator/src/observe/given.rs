//! Reads passwords and certificates from the user's Secrets.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use k8s_openapi::api::core::v1::Secret;
use valkey_operator_api::{SecretKeyRef, limit};
use valkey_operator_contract::{Source, SourceSentinel, file, user};
use valkey_operator_pki::{Flaw, Identity, Supplied, client_config, pem, vet_client_authority};
use valkey_operator_resources::Blueprint;

use crate::credentials::FromUser;

/// Certificates travel in the Secret that pods mount, and a Secret holds 1 MiB.
const LARGEST_PEM: usize = 48 << 10;

pub fn bytes<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(secret.data.as_ref()?.get(key)?.0.as_slice()).filter(|value| !value.is_empty())
}

/// The Secrets that the spec refers to, by name.
pub fn names(blueprint: &Blueprint) -> impl Iterator<Item = String> {
    let (tls, follow) = (
        blueprint.spec.tls.clone().unwrap_or_default(),
        blueprint.spec.follow.clone().unwrap_or_default(),
    );
    let passwords = blueprint
        .password_secrets()
        .into_values()
        .chain([follow.password_secret, follow.sentinel.and_then(|it| it.password_secret)])
        .map(|reference| Some(reference?.name));
    passwords
        .chain([blueprint.certificate_secret_name(), tls.ca_secret_name])
        .chain([tls.client_ca_secret_name, follow.tls_secret])
        .flatten()
}

/// Those of them that exist.
pub struct UserSecrets<'a> {
    pub blueprint: &'a Blueprint,
    pub found: BTreeMap<&'a str, &'a Secret>,
}

impl UserSecrets<'_> {
    pub fn passwords(&self) -> BTreeMap<String, FromUser<Vec<u8>>> {
        let each = |(name, reference): (String, Option<SecretKeyRef>)| {
            let field = if name == user::DEFAULT {
                "spec.auth.passwordSecret".to_owned()
            } else {
                format!("spec.users for {name}")
            };
            (name, self.password(reference.as_ref(), &field))
        };
        self.blueprint.password_secrets().into_iter().map(each).collect()
    }

    pub fn certificate(&self, now: SystemTime) -> FromUser<Supplied> {
        let Some(name) = self.blueprint.certificate_secret_name() else { return Ok(None) };
        let [mut ca, certificate, key] = self.tls_files(&name, "spec.tls")?;
        let tls = self.blueprint.spec.tls.clone().unwrap_or_default();
        if let Some(other) = &tls.ca_secret_name {
            let [given, ..] = self.tls_files(other, "spec.tls.caSecretName")?;
            ca = Some(authorities(other, given.as_ref())?);
        }
        let names = self.blueprint.announced_names();
        let vetted = Supplied::vet(
            &certificate.unwrap_or_default(),
            &key.unwrap_or_default(),
            ca.as_deref(),
            &names,
            now,
        );
        vetted.map(Some).map_err(|flaw| {
            let remedy = match flaw {
                Flaw::NoAuthority => {
                    ". Put that root in the ca.crt of another Secret, and name it in spec.tls.caSecretName"
                }
                Flaw::MissingNames(_) if tls.server_name.is_none() => {
                    ". Have them added, or set spec.tls.serverName to a name that it has"
                }
                _ => "",
            };
            unusable(&name, format!("{flaw}{remedy}"))
        })
    }

    pub fn client_ca(&self, now: SystemTime) -> FromUser<String> {
        let name =
            self.blueprint.spec.tls.as_ref().and_then(|tls| tls.client_ca_secret_name.as_ref());
        name.map(|name| {
            let ca = authorities(
                name,
                self.tls_files(name, "spec.tls.clientCaSecretName")?[0].as_ref(),
            )?;
            vet_client_authority(&ca, now).map_err(|flaw| unusable(name, flaw))
        })
        .transpose()
    }

    pub fn source(&self) -> FromUser<Source> {
        let (Some(follow), Some(endpoint)) =
            (&self.blueprint.spec.follow, self.blueprint.source_endpoint())
        else {
            return Ok(None);
        };
        if self
            .blueprint
            .certificate_names()
            .iter()
            .any(|own| own.eq_ignore_ascii_case(follow.host.trim_end_matches('.')))
        {
            return Err(format!("spec.follow.host {} is this cluster itself", follow.host));
        }
        let text = |reference, field| {
            let password = self.password(reference, field)?.map(String::from_utf8).transpose();
            password.map_err(|_| format!("The password in {field} is not UTF-8"))
        };
        let password = text(follow.password_secret.as_ref(), "spec.follow.passwordSecret")?;
        let sentinel = follow.sentinel.as_ref().map(|sentinel| {
            let password =
                text(sentinel.password_secret.as_ref(), "spec.follow.sentinel.passwordSecret");
            password.map(|password| SourceSentinel { group: sentinel.group.clone(), password })
        });
        let mut source = Source {
            endpoint,
            user: follow.username.clone(),
            password,
            ca: None,
            identity: None,
            sentinel: sentinel.transpose()?,
        };
        if let Some(name) = &follow.tls_secret {
            let [ca, certificate, key] = self.tls_files(name, "spec.follow.tlsSecret")?;
            let ca = source.ca.insert(authorities(name, ca.as_ref())?);
            source.identity = certificate.zip(key);
            if let Some((certificate, key)) = source.identity.clone() {
                client_config(ca, &Identity { certificate, key })
                    .map_err(|error| unusable(name, error))?;
            }
        }
        Ok(Some(source))
    }

    fn password(&self, reference: Option<&SecretKeyRef>, field: &str) -> FromUser<Vec<u8>> {
        let Some(SecretKeyRef { name, key }) = reference else { return Ok(None) };
        match bytes(self.named(name, field)?, key) {
            None => Err(format!("Secret {name} has no key {key:?}, or it is empty")),
            Some(password) if password.len() > limit::PASSWORD_LENGTH => Err(format!(
                "The password in Secret {name} is longer than {} bytes",
                limit::PASSWORD_LENGTH
            )),
            // Taken as it is, the hash would become the password.
            Some([b'#', digits @ ..])
                if digits.len() == 64 && digits.iter().all(u8::is_ascii_hexdigit) =>
            {
                Err(format!("Secret {name} holds a password's hash, and must hold the password"))
            }
            Some(password) => Ok(Some(password.to_vec())),
        }
    }

    /// Its CA, certificate and key. Text between the blocks may be in any encoding.
    fn tls_files(&self, name: &str, field: &str) -> Result<[Option<String>; 3], String> {
        let secret = self.named(name, field)?;
        let files = [file::CA, file::CERTIFICATE, file::KEY].map(|key| bytes(secret, key));
        match files.iter().flatten().any(|file| file.len() > LARGEST_PEM) {
            true => Err(unusable(name, "one of its files is over 48 KiB")),
            false => Ok(files.map(|file| Some(String::from_utf8_lossy(file?).into_owned()))),
        }
    }

    fn named(&self, name: &str, field: &str) -> Result<&Secret, String> {
        self.found
            .get(name)
            .copied()
            .ok_or_else(|| format!("Secret {name}, for {field}, does not exist"))
    }
}

fn authorities(secret: &str, ca: Option<&String>) -> Result<String, String> {
    let ca = ca.ok_or_else(|| unusable(secret, "it has no ca.crt"))?;
    pem::authorities(ca)
        .map_err(|error| unusable(secret, format!("its ca.crt is unusable: {error}")))
}

fn unusable(secret: &str, why: impl Display) -> String {
    format!("Secret {secret} cannot be used: {why}")
}
