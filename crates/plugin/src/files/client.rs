//! Asks a Job that serves files. Each request has a forwarded port of its own, and nothing listens on this machine.

use std::io;

use anyhow::{Context, Error, Result, anyhow, bail};
use futures::{Stream, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::CONTENT_LENGTH;
use hyper::http::request::Builder;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::time::timeout;
use valkey_operator_contract::job::files::{self, Backup, PATIENCE};
use valkey_operator_contract::port;

use super::check::Checked;

type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Clone)]
pub struct Client {
    pub pods: Api<Pod>,
    pub pod: String,
    pub token: String,
}

impl Client {
    /// Returns why the last transfer failed, or nothing.
    pub async fn keep_alive(&self) -> Result<String> {
        let reply = timeout(PATIENCE / 4, self.read(Method::GET, files::ALIVE)).await;
        Ok(String::from_utf8_lossy(&reply.context("the Job does not answer")??).into_owned())
    }

    pub async fn backups(&self, depth: u8) -> Result<Vec<Backup>> {
        let route = format!("{}/{depth}", files::BACKUPS);
        Ok(serde_json::from_slice(&self.read(Method::GET, &route).await?)?)
    }

    pub async fn download(&self, name: &str) -> Result<Incoming> {
        self.send(Request::get(file_route(name)), Body::default()).await
    }

    pub async fn upload(
        &self,
        file: &Checked,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<()> {
        let request = Request::put(file_route(&file.name))
            .header(CONTENT_LENGTH, file.bytes)
            .header(files::SHA256_HEADER, &file.sha256);
        let body = StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync();
        let Err(error) = self.send(request, body).await else { return Ok(()) };
        Err(self.explain(error).await)
    }

    /// Puts the Job's reason, if it has one, in the place of a broken connection.
    pub async fn explain(&self, error: Error) -> Error {
        let why = self.keep_alive().await.ok().filter(|why| !why.is_empty());
        why.map_or(error, |why| anyhow!(why))
    }

    /// Returns how many there were.
    pub async fn delete_all_files(&self) -> Result<usize> {
        Ok(serde_json::from_slice(&self.read(Method::DELETE, files::FILES).await?)?)
    }

    async fn read(&self, method: Method, route: &str) -> Result<Bytes> {
        let body = self.send(Request::builder().method(method).uri(route), Body::default()).await?;
        Ok(body.collect().await?.to_bytes())
    }

    async fn send(&self, request: Builder, body: Body) -> Result<Incoming> {
        let mut forwarder = self.pods.portforward(&self.pod, &[port::FILES]).await?;
        let stream = forwarder.take_stream(port::FILES).context("no stream")?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let connection = AbortOnDrop(tokio::spawn(connection).abort_handle());
        let request = request.header(files::TOKEN_HEADER, &self.token).body(body)?;
        let reply =
            sender.send_request(request).await.context("the connection to the Job broke")?;
        // It ends with the reply's body.
        std::mem::forget(connection);
        if !reply.status().is_success() {
            bail!("{}", String::from_utf8_lossy(&reply.collect().await?.to_bytes()));
        }
        Ok(reply.into_body())
    }
}

/// Stops an upload that nothing waits for.
struct AbortOnDrop(tokio::task::AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn file_route(name: &str) -> String {
    let name = percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
    format!("{}/{name}", files::FILES)
}
