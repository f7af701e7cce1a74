use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
};

use crate::{Error, Identity, Summary, pem};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum algorithms, but builds in a fraction of aws-lc's time"
)]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Chooses the cryptography for libraries that make their own TLS configuration. Safe to repeat.
pub fn install_provider() {
    let _already_installed = provider().install_default();
}

/// Trusts `ca` alone, and presents `identity`.
pub fn client_config(ca: &str, identity: &Identity) -> Result<ClientConfig, Error> {
    Ok(ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(pem::roots(ca)?)
        .with_client_auth_cert(
            pem::certificates(&identity.certificate)?,
            pem::private_key(&identity.key)?,
        )?)
}

/// Also accepts the very certificates with these [fingerprints](Summary::fingerprint), whoever issued
/// them and even once they have expired. Their issuer gets no trust.
pub fn pinning_client_config(
    ca: &str,
    identity: &Identity,
    pins: &[String],
) -> Result<ClientConfig, Error> {
    client_config_with(ca, identity, Exception::Pins(pins.to_vec()))
}

/// Checks the chain and not the name, as a replica does with its primary.
pub fn replica_client_config(ca: &str, identity: &Identity) -> Result<ClientConfig, Error> {
    client_config_with(ca, identity, Exception::AnyName)
}

fn client_config_with(
    ca: &str,
    identity: &Identity,
    exception: Exception,
) -> Result<ClientConfig, Error> {
    let others =
        WebPkiServerVerifier::builder_with_provider(pem::roots(ca)?.into(), provider().into())
            .build()?;
    let mut config = client_config(ca, identity)?;
    config.dangerous().set_certificate_verifier(Arc::new(Verifier { exception, others }));
    // A resumed session would show the certificate of the time when it began.
    config.resumption = Resumption::disabled();
    Ok(config)
}

#[derive(Debug)]
enum Exception {
    Pins(Vec<String>),
    AnyName,
}

#[derive(Debug)]
struct Verifier {
    exception: Exception,
    others: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = || self.others.verify_server_cert(leaf, chain, name, ocsp, now);
        match &self.exception {
            Exception::Pins(pins) => {
                let is_pinned = Summary::of(leaf).is_some_and(|it| pins.contains(&it.fingerprint));
                if is_pinned { Ok(ServerCertVerified::assertion()) } else { verify() }
            }
            Exception::AnyName => match verify() {
                // The name is checked last, so this error shows that the chain is good.
                Err(rustls::Error::InvalidCertificate(
                    CertificateError::NotValidForNameContext { .. },
                )) => Ok(ServerCertVerified::assertion()),
                verdict => verdict,
            },
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.others.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.others.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.others.supported_verify_schemes()
    }
}

/// Presents `identity`, and admits only clients with a certificate from `ca`, if there is one.
pub fn server_config(ca: Option<&str>, identity: &Identity) -> Result<ServerConfig, Error> {
    let provider = Arc::new(provider());
    let verifier = match ca {
        Some(ca) => {
            WebPkiClientVerifier::builder_with_provider(pem::roots(ca)?.into(), provider.clone())
                .build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(
            pem::certificates(&identity.certificate)?,
            pem::private_key(&identity.key)?,
        )?)
}

/// Whether a certificate that a handshake has verified is for `name`.
pub fn has_name(certificate: &CertificateDer<'_>, name: &str) -> bool {
    let (Ok(parsed), Ok(name)) =
        (ParsedCertificate::try_from(certificate), ServerName::try_from(name))
    else {
        return false;
    };
    rustls::client::verify_server_name(&parsed, &name).is_ok()
}
