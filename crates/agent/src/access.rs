//! The settings that say how a server is reached and how it reaches others. All of them change live.

use std::net::SocketAddr;
use std::path::Path;
use valkey_operator_agent_core::{Values, yes_or_no};

use anyhow::{Context, Result};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use valkey_operator_client::Access;
use valkey_operator_contract::{Served, Source, file, port, user};
use valkey_operator_pki::{Summary, pem};

use crate::data_dir::replace;
use crate::mounted::Mounted;

/// Nothing listens there. A Sentinel learns of replicas from their primary, and would go on to
/// promote this server, or to make it a replica again after the cut-over.
const UNREACHABLE_PORT: u16 = 1;
/// No source has this user, so a server that signs in with it stays as it is.
const REFUSED_USER: &str = "valkey-operator-keeps-its-copy";

/// Also writes the files that they name into `folder`. Setting them again makes a running server read those anew.
///
/// `source` is the outside primary, if this server follows one.
pub fn credentials(folder: &Path, mounted: &Mounted, source: Option<&Source>) -> Result<Values> {
    let tls = &mounted.config.tls;
    let write = |name: &str, text: &str| {
        let path = folder.join(name);
        replace(&path, text.as_bytes())
            .with_context(|| format!("cannot write {name}"))
            .map(|()| path.display().to_string())
    };
    let for_both = mounted.ca.clone() + tls.client_ca.as_deref().unwrap_or_default();
    let for_servers =
        tls.server_ca.clone() + source.and_then(|source| source.ca.as_deref()).unwrap_or_default();
    let own = (mounted.identity.certificate.clone(), mounted.identity.key.clone());
    let serving = tls.identity.as_ref().unwrap_or(&own);
    let dialling = source.and_then(|source| source.identity.as_ref()).unwrap_or(&own);
    let mut values = Values::from([
        ("port", if tls.closes_plaintext { 0 } else { port::CLIENT }.to_string()),
        // The bus demands a certificate regardless.
        ("tls-auth-clients", yes_or_no(tls.client_ca.is_some())),
        ("tls-ca-cert-file", write(file::CA, &pem::trust_bundle(&for_both, &for_servers))?),
        ("tls-cert-file", write("server.crt", &serving.0)?),
        ("tls-key-file", write("server.key", &serving.1)?),
        ("tls-client-cert-file", write("client.crt", &dialling.0)?),
        ("tls-client-key-file", write("client.key", &dialling.1)?),
        ("tls-replication", yes_or_no(source.is_none_or(|source| source.ca.is_some()))),
        ("replica-announce-port", source.map_or(0, |_| UNREACHABLE_PORT).to_string()),
    ]);
    values.extend(match source {
        Some(source) => source_login(source, false),
        None => login(user::replication(mounted.me.shard), mounted.replication_password.clone()),
    });
    Ok(values)
}

/// Valkey reconnects by itself and takes whatever the source then has, so it gets the real login
/// only while it `may_sync`.
pub fn source_login(source: &Source, may_sync: bool) -> Values {
    match (may_sync, source.clone()) {
        (true, Source { user, password, .. }) => {
            login(user.unwrap_or_default(), password.unwrap_or_default())
        }
        (false, _) => login(REFUSED_USER.to_owned(), REFUSED_USER.to_owned()),
    }
}

fn login(user: String, password: String) -> Values {
    Values::from([("primaryuser", user), ("primaryauth", password)])
}

/// What the server presents, which is not always what it was told to.
pub async fn served(address: SocketAddr, access: &Access) -> Result<Served> {
    let stream = handshake(address, access).await?;
    let leaf = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(<[_]>::first)
        .and_then(Summary::of)
        .context("no certificate")?;
    Ok(Served { fingerprint: leaf.fingerprint, expires: leaf.expires })
}

pub async fn handshake(address: SocketAddr, access: &Access) -> Result<TlsStream<TcpStream>> {
    let (config, name) = access.tls.clone().context("there is no TLS")?;
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(TlsConnector::from(config).connect(name.try_into()?, stream).await?)
}
