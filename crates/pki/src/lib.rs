//! A certificate authority for each Valkey cluster, and TLS configurations made from its certificates.
//!
//! This crate is public only for the other crates of valkey-operator. Its Rust API may change in any release.

mod authority;
pub mod pem;
mod supplied;
mod tls;

pub use authority::{Authority, Identity, Usage};
pub use supplied::{Flaw, Summary, Supplied, vet_client_authority};
pub use tls::{
    client_config, has_name, install_provider, pinning_client_config, replica_client_config,
    server_config,
};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the PEM text holds no readable {0}")]
    Pem(&'static str),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("unusable certificate or key: {0}")]
    Tls(#[from] rustls::Error),
    #[error("unusable CA certificate: {0}")]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}
