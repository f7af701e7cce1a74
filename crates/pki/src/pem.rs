use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;

pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let chain: Result<Vec<_>, _> = rustls_pemfile::certs(&mut pem.as_bytes()).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or(Error::Pem("certificate"))
}

pub fn private_key(pem: &str) -> Result<PrivateKeyDer<'static>, Error> {
    rustls_pemfile::private_key(&mut pem.as_bytes()).ok().flatten().ok_or(Error::Pem("private key"))
}

pub fn roots(pem: &str) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}
