use std::fmt;
use std::net::IpAddr;
use std::time::SystemTime;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};
use x509_parser::extensions::GeneralName;

use crate::{Error, pem};

/// Long, because expiry would make the data depend on the operator running.
const LEAF_LIFETIME: Duration = Duration::days(3650);
const AUTHORITY_LIFETIME: Duration = Duration::days(3 * 3650);
const RENEW_BEFORE: Duration = Duration::days(365);
/// Nodes' clocks may run behind the operator's.
const BACKDATE: Duration = Duration::hours(1);

/// A certificate and its private key, as PEM.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Server and client: nodes dial each other.
    Node,
    Client,
}

#[derive(Clone, Debug)]
pub struct Authority(pub Identity);

impl Authority {
    pub fn generate(common_name: &str, now: SystemTime) -> Result<Self, Error> {
        let mut params = params(common_name, &[], now, AUTHORITY_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        Ok(Self(Identity {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        }))
    }

    pub fn issue(
        &self,
        names: &[String],
        usage: Usage,
        now: SystemTime,
    ) -> Result<Identity, Error> {
        let mut params =
            params(&format!("valkey {usage:?}").to_lowercase(), names, now, LEAF_LIFETIME)?;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = match usage {
            Usage::Node => {
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth]
            }
            Usage::Client => vec![ExtendedKeyUsagePurpose::ClientAuth],
        };
        let issuer =
            Issuer::from_ca_cert_pem(&self.0.certificate, KeyPair::from_pem(&self.0.key)?)?;
        let key = new_key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

impl Identity {
    /// Whether the certificate is unreadable, near its end, or not for exactly these names.
    pub fn needs_renewal(&self, names: &[String], now: SystemTime) -> bool {
        let is_current = || {
            let chain = pem::certificates(&self.certificate).ok()?;
            let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
            let held = &leaf.subject_alternative_name().ok()??.value.general_names;
            let spelling = |name: &GeneralName<'_>| match *name {
                GeneralName::DNSName(name) => Some(name.to_owned()),
                GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
                    .map(IpAddr::from)
                    .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                    .ok()
                    .map(|ip| ip.to_string()),
                _ => None,
            };
            let lasts =
                leaf.validity().not_after.to_datetime() > OffsetDateTime::from(now) + RENEW_BEFORE;
            Some(lasts && held.iter().filter_map(spelling).eq(names.iter().cloned()))
        };
        is_current() != Some(true)
    }
}

fn params(
    common_name: &str,
    names: &[String],
    now: SystemTime,
    lifetime: Duration,
) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::from(now) - BACKDATE;
    params.not_after = OffsetDateTime::from(now) + lifetime;
    Ok(params)
}

/// P-256, because forming a cluster takes a handshake for every pair of nodes.
fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_renewed_for_new_names_and_in_its_last_year() {
        let now = SystemTime::now();
        let names = [
            "a.ns.svc".to_owned(),
            "*.a-nodes.ns.svc.example.test".to_owned(),
            "192.0.2.1".to_owned(),
        ];
        let leaf = Authority::generate("a", now).unwrap().issue(&names, Usage::Node, now).unwrap();
        assert!(!leaf.needs_renewal(&names, now + Duration::days(8 * 365)));
        assert!(leaf.needs_renewal(&names, now + Duration::days(9 * 365 + 30)));
        assert!(leaf.needs_renewal(&names[..1], now));
        assert!(Identity { certificate: "junk".into(), ..leaf }.needs_renewal(&names, now));
    }

    #[test]
    fn debug_output_hides_the_key() {
        assert!(
            !format!("{:?}", Authority::generate("a", SystemTime::now()).unwrap()).contains("KEY")
        );
    }
}
