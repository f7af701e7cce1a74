use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::{Duration, OffsetDateTime};

/// A CA of the user's.
pub struct Issuer(CertifiedIssuer<'static, KeyPair>);

impl Issuer {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// The files of a TLS Secret, and the fingerprint. It is good for clients too, and for `days` more of its 90.
    pub fn issue(&self, names: &[String], days: i64) -> Result<(Value, String)> {
        let (mut params, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
        params.not_after = OffsetDateTime::now_utc() + Duration::days(days);
        params.not_before = params.not_after - Duration::days(90);
        let leaf = params.signed_by(&key, &self.0)?;
        Ok((
            json!({"tls.crt": leaf.pem(), "tls.key": key.serialize_pem(), "ca.crt": self.0.pem()}),
            hex::encode(Sha256::digest(leaf.der())),
        ))
    }
}
