//! Serves a folder to the plugin, on loopback, for as long as the plugin asks.

#[cfg(test)]
mod tests;
mod transfer;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Json, Router};
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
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
    /// A download has had its status by then, and the answer to an upload can get lost while the plugin sends.
    last_failure: Mutex<String>,
    /// Each upload holds a receiver, and stops when this changes.
    discarded: watch::Sender<()>,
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
        let (asked, last_failure, discarded) = Default::default();
        Arc::new(Self { folder, credentials, token_digest, asked, last_failure, discarded })
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, patience: Duration) -> Result<()> {
        let routes = Router::new()
            .route(files::ALIVE, get(alive))
            .route(&format!("{}/{{depth}}", files::BACKUPS), get(backups))
            .route(files::FILES, delete(discard))
            .route(&format!("{}/{{name}}", files::FILES), get(download).put(upload))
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
        let outcome = outcome.unwrap_or_else(|panic| Err(panic.into()));
        outcome.map_err(|error| (StatusCode::BAD_GATEWAY, self.record(&error)))
    }

    /// Returns what may be shown of it.
    fn record(&self, failure: &anyhow::Error) -> String {
        let text = self.credentials.hide(&format!("{failure:#}"));
        self.last_failure.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&text);
        text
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
    server.last_failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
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

async fn download(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Answer<Response> {
    let recorder = server.clone();
    let on_failure = move |error| drop(recorder.record(&error));
    let open = move |folder: &Folder| match folder.size(&name)? {
        Some(bytes) => Ok((bytes, transfer::send(folder.clone(), name, on_failure))),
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
    let mut discarded = server.discarded.subscribe();
    let store = move |folder: &Folder| {
        let header = |name: &str| anyhow::Ok(headers.get(name).context(name.to_owned())?.to_str()?);
        let bytes = header(header::CONTENT_LENGTH.as_str())?.parse()?;
        let chunks = body.into_data_stream().take_until(discarded.changed());
        transfer::receive(folder, &name, chunks, bytes, header(files::SHA256_HEADER)?)
    };
    server.with_folder(store).await
}

async fn discard(State(server): State<Arc<Server>>) -> Answer<Json<usize>> {
    // A forwarded port tells late that the plugin has hung up, and the pod may be gone by then.
    server.discarded.send_replace(());
    server.discarded.closed().await;
    let delete_all = |folder: &Folder| {
        let names = folder.file_names()?;
        ensure!(!names.iter().any(|name| name == files::MANIFEST), "{folder} is a backup");
        names.iter().try_for_each(|name| folder.delete(name)).map(|()| Json(names.len()))
    };
    server.with_folder(delete_all).await
}
