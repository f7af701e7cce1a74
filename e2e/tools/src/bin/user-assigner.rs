//! An admission webhook that treats pods as OpenShift's `restricted-v2` does: it assigns their user,
//! and refuses those that name another. It prints its certificate, which is for `POD_IP`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use valkey_operator_pki::{Identity, server_config};

const USER: u64 = 1_000_660_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let address: IpAddr = std::env::var("POD_IP")?.parse()?;
    let own = rcgen::generate_simple_self_signed([address.to_string()])?;
    let identity = Identity { certificate: own.cert.pem(), key: own.signing_key.serialize_pem() };
    let acceptor = TlsAcceptor::from(Arc::new(server_config(None, &identity)?));
    let listener = TlsListener(TcpListener::bind((address, 8443)).await?, acceptor);
    print!("{}", identity.certificate);
    Ok(axum::serve(listener, Router::new().route("/", post(review))).await?)
}

async fn review(Json(mut review): Json<Value>) -> Json<Value> {
    let request = review["request"].take();
    let given = &request["object"]["spec"]["securityContext"];
    let fields = ["runAsUser", "fsGroup"];
    let refused = fields.into_iter().find(|it| !given[it].is_null() && given[it] != USER);
    let assign = |field| json!({"op": "add", "path": format!("/spec/securityContext/{field}"), "value": USER});
    review["response"] = match refused {
        Some(field) => {
            let why =
                format!("unable to validate against any security context constraint: {field}");
            json!({"allowed": false, "status": {"code": 403, "message": why}})
        }
        None => {
            let patch = ByteString(json!(fields.map(assign)).to_string().into());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        }
    };
    review["response"]["uid"] = request["uid"].clone();
    Json(review)
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}
