//! Keys, certificates and kubeconfigs. Every component and the user share one administrator's token.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

use super::Local;
use super::network::{API_SERVER, API_SERVICE, CONTROL_PLANE};
use crate::{files, yaml};

pub struct Credentials {
    pub authority: PathBuf,
    pub server_certificate: PathBuf,
    pub server_key: PathBuf,
    pub service_account_key: PathBuf,
    pub service_account_public_key: PathBuf,
    pub tokens: PathBuf,
}

/// Also writes two kubeconfigs: one for use inside, and one that goes through `relay`.
pub fn create(cluster: &Local, relay: SocketAddr) -> Result<Credentials> {
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);

    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "local cluster authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut server = CertificateParams::new([
        Ipv4Addr::LOCALHOST.to_string(),
        CONTROL_PLANE.to_string(),
        API_SERVICE.to_string(),
        "kubernetes.default.svc".to_owned(),
        format!("kubernetes.default.svc.{}", cluster.purpose.dns_domain()),
    ])?;
    server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
    server.use_authority_key_identifier_extension = true;
    let (server_key, service_account_key) = (new_key()?, new_key()?);
    let server = server.signed_by(&server_key, &authority)?;
    let token = hex::encode(rand::random::<[u8; 32]>());

    let state = &cluster.state;
    let credentials = Credentials {
        authority: state.write("pki/ca.crt", authority.pem())?,
        server_certificate: state.write("pki/server.crt", server.pem())?,
        server_key: state.write("pki/server.key", server_key.serialize_pem())?,
        service_account_key: state.write("pki/sa.key", service_account_key.serialize_pem())?,
        service_account_public_key: state
            .write("pki/sa.pub", service_account_key.public_key_pem())?,
        tokens: state.write("pki/tokens.csv", format!("{token},admin,admin,system:masters\n"))?,
    };

    let name = cluster.purpose.cluster_name();
    for (path, address) in
        [(state.inner_kubeconfig(), API_SERVER.into()), (state.host_kubeconfig(), relay)]
    {
        let server = format!("https://{address}");
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "users": [{"name": name, "user": {"token": token}}],
            "clusters": [{
                "name": name,
                "cluster": {"server": server, "certificate-authority": credentials.authority},
            }],
        });
        files::write(&path, yaml::documents(&[kubeconfig])?)?;
        files::set_mode(&path, 0o600)?;
    }
    Ok(credentials)
}
