//! Reads PEM as people store it, and writes it as OpenSSL is sure to read it.

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;

/// OpenSSL's suffix to a certificate: trusted for `serverAuth`, and rejected for `clientAuth`.
const FOR_SERVERS: &[u8] = b"\x30\x18\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01\xa0\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x02";

/// Without the indentation and byte order marks that editors leave.
fn tidy(text: &str) -> String {
    text.lines().flat_map(|line| [line.trim_start_matches('\u{feff}').trim(), "\n"]).collect()
}

pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Result<Vec<_>, _> = rustls_pemfile::certs(&mut tidy(text).as_bytes()).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or(Error::Pem("certificate"))
}

pub(crate) fn private_key(text: &str) -> Result<PrivateKeyDer<'static>, Error> {
    rustls_pemfile::private_key(&mut tidy(text).as_bytes())
        .ok()
        .flatten()
        .ok_or(Error::Pem("private key without a passphrase"))
}

pub(crate) fn roots(text: &str) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    certificates(text)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

/// The certificates alone, once they have been found usable as CAs.
pub fn authorities(text: &str) -> Result<String, Error> {
    roots(text)?;
    Ok(write_certificates(&certificates(text)?))
}

/// A bundle for Valkey, which has one for both directions. A certificate from `for_servers` cannot join the bus.
pub fn trust_bundle(for_both: &str, for_servers: &str) -> String {
    let both = certificates(for_both).unwrap_or_default();
    let limited = certificates(for_servers).into_iter().flatten().filter(|ca| !both.contains(ca));
    write_certificates(&both)
        + &limited
            .map(|ca| write("TRUSTED CERTIFICATE", &[&ca, FOR_SERVERS].concat()))
            .collect::<String>()
}

pub(crate) fn write_certificates(chain: &[CertificateDer<'_>]) -> String {
    chain.iter().map(|certificate| write("CERTIFICATE", certificate)).collect()
}

pub(crate) fn write_key(key: &PrivateKeyDer<'_>) -> String {
    let label = match key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    write(label, key.secret_der())
}

fn write(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
