use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, ServerConfig};

use crate::{Error, Identity, pem};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum algorithms, but builds in a fraction of aws-lc's time"
)]
fn provider() -> CryptoProvider {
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

/// Presents `identity`, and admits only clients with a certificate from `ca`.
pub fn server_config(ca: &str, identity: &Identity) -> Result<ServerConfig, Error> {
    let provider = Arc::new(provider());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(pem::roots(ca)?.into(), provider.clone())
            .build()?;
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
