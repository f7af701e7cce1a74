//! Serves a folder to the plugin, on loopback, for as long as the plugin asks.

#[cfg(test)]
mod tests;
mod transfer;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use valkey_operator_contract::job::Report;
use valkey_operator_contract::job::files::{self, Backup};
use valkey_operator_contract::{digest, port};

use crate::catalog;
use crate::parallel::wait;
use crate::store::{Credentials, Folder, missing};

struct Server {
    folder: Folder,
    credentials: Credentials,
    token_digest: String,
    asked: Notify,
    /// The answer to an upload can get lost, because the plugin is still sending.
    upload_failure: Mutex<String>,
}

type Answer<T> = Result<T, (StatusCode, String)>;

pub fn run(folder: &Folder, credentials: &Credentials) -> Result<Report> {
    let token_digest = std::env::var(files::TOKEN_DIGEST).context(files::TOKEN_DIGEST)?;
    let server = Server::new(folder.clone(), credentials.clone(), token_digest);
    wait(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port::FILES)).await?;
        server.serve(listener, files::PATIENCE).await.map(|()| Report::default())
    })
}

impl Server {
    fn new(folder: Folder, credentials: Credentials, token_digest: String) -> Arc<Self> {
        let (asked, upload_failure) = Default::default();
        Arc::new(Self { folder, credentials, token_digest, asked, upload_failure })
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, patience: Duration) -> Result<()> {
        let routes = Router::new()
            .route(files::ALIVE, get(alive))
            .route(&format!("{}/{{depth}}", files::BACKUPS), get(backups))
            .route(files::FILES, get(names))
            .route(&format!("{}/{{name}}", files::FILES), get(download).put(upload).delete(delete))
            .layer(from_fn_with_state(self.clone(), admit))
            .with_state(self.clone());
        let abandoned = async { while timeout(patience, self.asked.notified()).await.is_ok() {} };
        tokio::select! {
            outcome = axum::serve(listener, routes).into_future() => Ok(outcome?),
            () = abandoned => Ok(()),
        }
    }

    async fn with_folder<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let folder = self.folder.clone();
        let outcome = spawn_blocking(move || work(&folder)).await;
        outcome.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| {
            (StatusCode::BAD_GATEWAY, self.credentials.hide(&format!("{error:#}")))
        })
    }
}

async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let token = request.headers().get(files::TOKEN_HEADER);
    if token.is_none_or(|token| digest([token.as_bytes()]) != server.token_digest) {
        return (StatusCode::UNAUTHORIZED, "the token is wrong").into_response();
    }
    server.asked.notify_one();
    next.run(request).await
}

async fn alive(State(server): State<Arc<Server>>) -> String {
    server.upload_failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

async fn backups(
    State(server): State<Arc<Server>>,
    Path(depth): Path<u8>,
) -> Answer<Json<Vec<Backup>>> {
    let mut found = server.with_folder(move |folder| catalog::list(folder, depth)).await?;
    for flaw in found.iter_mut().flat_map(|backup| &mut backup.flaw) {
        *flaw = server.credentials.hide(flaw);
    }
    Ok(Json(found))
}

async fn names(State(server): State<Arc<Server>>) -> Answer<Json<Vec<String>>> {
    server.with_folder(Folder::file_names).await.map(Json)
}

async fn download(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Answer<Response> {
    let open = move |folder: &Folder| match folder.size(&name)? {
        Some(bytes) => Ok((bytes, transfer::send(folder.clone(), name))),
        None => missing(&name, folder),
    };
    let (bytes, body) = server.with_folder(open).await?;
    Ok(([(header::CONTENT_LENGTH, bytes)], body).into_response())
}

async fn upload(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer<()> {
    let store = move |folder: &Folder| {
        let header = |name: &str| anyhow::Ok(headers.get(name).context(name.to_owned())?.to_str()?);
        let bytes = header(header::CONTENT_LENGTH.as_str())?.parse()?;
        transfer::receive(folder, &name, body, bytes, header(files::SHA256_HEADER)?)
    };
    server.with_folder(store).await.inspect_err(|(_, why)| {
        server.upload_failure.lock().unwrap_or_else(PoisonError::into_inner).clone_from(why);
    })
}

async fn delete(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Answer<()> {
    server.with_folder(move |folder| folder.delete(&name)).await
}
