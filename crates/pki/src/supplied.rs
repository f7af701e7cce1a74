//! A server certificate that the user brings, and what can be wrong with one.

use std::time::{SystemTime, UNIX_EPOCH};

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;

use crate::tls::provider;
use crate::{Error, Identity, has_name, pem};

/// Its leaf comes first, and it holds nothing but PEM blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supplied {
    pub identity: Identity,
    pub ca: String,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    #[error("its {0} is unusable: {1}")]
    Unreadable(&'static str, Error),
    #[error("its tls.key is not the key of any certificate in its tls.crt")]
    WrongKey,
    #[error("it has no ca.crt, and nodes need the issuer's root to trust each other")]
    NoAuthority,
    #[error("its certificate expired on {}", .0.date())]
    Expired(OffsetDateTime),
    #[error("its certificate is not valid before {0}")]
    NotYetValid(OffsetDateTime),
    #[error("its certificate is not a server's from its ca.crt: {0}")]
    Untrusted(rustls::Error),
    #[error("the CA in its ca.crt has expired, is not valid yet, or may not sign certificates")]
    UnfitAuthority,
    #[error("its ca.crt holds no root certificate that is valid now")]
    NoRoot,
    #[error("its certificate lacks the names {:.300}", .0.join(", "))]
    MissingNames(Vec<String>),
}

/// What tells one certificate from another. Times are in seconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The SHA-256 digest in hexadecimal.
    pub fingerprint: String,
    pub begins: i64,
    pub expires: i64,
}

impl Summary {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let validity = parsed.validity();
        Some(Self {
            fingerprint: hex::encode(Sha256::digest(certificate)),
            begins: validity.not_before.timestamp(),
            expires: validity.not_after.timestamp(),
        })
    }
}

impl Supplied {
    /// From the three files of a TLS Secret. It must be good for each of `names` at `now`.
    pub fn vet(
        certificate: &str,
        key: &str,
        ca: Option<&str>,
        names: &[String],
        now: SystemTime,
    ) -> Result<Self, Flaw> {
        let mut chain =
            pem::certificates(certificate).map_err(|error| Flaw::Unreadable("tls.crt", error))?;
        let key = pem::private_key(key).map_err(|error| Flaw::Unreadable("tls.key", error))?;
        let signer = provider()
            .key_provider
            .load_private_key(key.clone_key())
            .map_err(|error| Flaw::Unreadable("tls.key", error.into()))?;
        let has_key = |leaf: &CertificateDer<'static>| {
            CertifiedKey::new(vec![leaf.clone()], signer.clone()).keys_match().is_ok()
        };
        let position = chain.iter().position(has_key).ok_or(Flaw::WrongKey)?;
        chain[..=position].rotate_right(1);

        let in_chain = || {
            chain
                .iter()
                .find(|certificate| is_root(certificate))
                .map(|root| pem::write_certificates(std::slice::from_ref(root)))
        };
        let ca = ca.map(str::to_owned).or_else(in_chain).ok_or(Flaw::NoAuthority)?;
        let ca = pem::authorities(&ca).map_err(|error| Flaw::Unreadable("ca.crt", error))?;
        check_issuer(&chain, &ca, now)?;
        let missing: Vec<_> =
            names.iter().filter(|name| !has_name(&chain[0], name)).cloned().collect();
        match missing.is_empty() {
            true => Ok(Self {
                identity: Identity {
                    certificate: pem::write_certificates(&chain),
                    key: pem::write_key(&key),
                },
                ca,
            }),
            false => Err(Flaw::MissingNames(missing)),
        }
    }

    /// Of its leaf, but it expires when anything that it depends on does.
    pub fn summary(&self) -> Option<Summary> {
        let summaries = |text| {
            pem::certificates(text)
                .into_iter()
                .flatten()
                .filter_map(|certificate| Summary::of(&certificate))
        };
        let authority = summaries(&self.ca).map(|summary| summary.expires).max();
        let expires = summaries(&self.identity.certificate)
            .map(|summary| summary.expires)
            .chain(authority)
            .min()?;
        Some(Summary { expires, ..summaries(&self.identity.certificate).next()? })
    }

    pub fn has_name(&self, name: &str) -> bool {
        pem::certificates(&self.identity.certificate).is_ok_and(|chain| has_name(&chain[0], name))
    }
}

/// The certificates of a CA for clients. OpenSSL takes a client's chain only if it ends in a root.
pub fn vet_client_authority(ca: &str, now: SystemTime) -> Result<String, Flaw> {
    let ca = pem::authorities(ca).map_err(|error| Flaw::Unreadable("ca.crt", error))?;
    let has_root = pem::certificates(&ca)
        .into_iter()
        .flatten()
        .any(|certificate| is_root(&certificate) && is_valid(&certificate, now));
    if has_root { Ok(ca) } else { Err(Flaw::NoRoot) }
}

fn is_valid(certificate: &CertificateDer<'_>, now: SystemTime) -> bool {
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
    Summary::of(certificate)
        .is_some_and(|summary| (summary.begins..=summary.expires).contains(&now))
}

/// OpenSSL, which Valkey uses, checks this of a trusted CA. webpki does not.
fn may_sign(certificate: &CertificateDer<'_>) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
        let is_allowed = parsed
            .key_usage()
            .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        is_allowed && (parsed.is_ca() || parsed.extensions().is_empty())
    })
}

fn is_root(certificate: &CertificateDer<'_>) -> bool {
    x509_parser::parse_x509_certificate(certificate)
        .is_ok_and(|(_, parsed)| parsed.subject() == parsed.issuer())
}

fn check_issuer(chain: &[CertificateDer<'_>], ca: &str, now: SystemTime) -> Result<(), Flaw> {
    let (leaf, since_1970) = (&chain[0], now.duration_since(UNIX_EPOCH).unwrap_or_default());
    let summary =
        Summary::of(leaf).ok_or(Flaw::Unreadable("tls.crt", Error::Pem("certificate")))?;
    let time = |seconds| {
        OffsetDateTime::from_unix_timestamp(seconds).unwrap_or(OffsetDateTime::UNIX_EPOCH)
    };
    match since_1970.as_secs().cast_signed() {
        now if now > summary.expires => return Err(Flaw::Expired(time(summary.expires))),
        now if now < summary.begins => return Err(Flaw::NotYetValid(time(summary.begins))),
        _ => {}
    }
    // `openssl req -x509` makes a certificate that is its own CA, which only OpenSSL takes for a server's.
    if pem::certificates(ca).is_ok_and(|authorities| authorities.contains(leaf)) {
        return Ok(());
    }
    let all = pem::roots(ca).map_err(|error| Flaw::Unreadable("ca.crt", error))?;
    let mut fit = rustls::RootCertStore::empty();
    fit.add_parsable_certificates(
        pem::certificates(ca).into_iter().flatten().filter(|ca| is_valid(ca, now) && may_sign(ca)),
    );
    let algorithms = provider().signature_verification_algorithms.all;
    let leaf = ParsedCertificate::try_from(leaf).map_err(Flaw::Untrusted)?;
    let verify = |roots| {
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            roots,
            &chain[1..],
            UnixTime::since_unix_epoch(since_1970),
            algorithms,
        )
    };
    verify(&all).map_err(Flaw::Untrusted)?;
    verify(&fit).map_err(|_| Flaw::UnfitAuthority)
}
