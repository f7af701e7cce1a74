//! Moves a file between the store's blocking streams and an HTTP body.

use std::io::{Read, Write};
use std::pin::pin;

use anyhow::{Context, Error, Result, ensure};
use axum::body::{Body, Bytes};
use futures::{Stream, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use valkey_operator_contract::job::files::PATIENCE;

use crate::parallel::wait;
use crate::store::{self, Folder};

const CHUNK: u64 = 256 << 10;

/// If the store fails midway, the body ends short of its length.
pub fn send(folder: Folder, name: String, on_failure: impl FnOnce(Error) + Send + 'static) -> Body {
    let (sender, mut receiver) = mpsc::channel(4);
    spawn_blocking(move || {
        let copy = || {
            let mut file = folder.download(&name)?.context("it has gone")?;
            loop {
                let mut chunk = Vec::with_capacity(CHUNK as usize);
                if file.by_ref().take(CHUNK).read_to_end(&mut chunk)? == 0 {
                    return Ok(());
                }
                sender.blocking_send(anyhow::Ok(chunk)).context("the connection has closed")?;
            }
        };
        copy().unwrap_or_else(on_failure);
    });
    Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)))
}

/// The file appears only if it has arrived whole and unchanged.
pub fn receive(
    folder: &Folder,
    name: &str,
    chunks: impl Stream<Item = Result<Bytes, axum::Error>>,
    bytes: u64,
    sha256: &str,
) -> Result<()> {
    ensure!(folder.size(name)?.is_none(), "{folder} already has {name}");
    let (mut chunks, mut hash) = (pin!(chunks), Sha256::new());
    folder.upload(name, store::part_size(bytes) as usize, |upload| {
        // Sooner than the Job ends, so that the upload is aborted in the store too.
        let mut next = || wait(timeout(PATIENCE / 2, chunks.try_next()));
        while let Some(chunk) = next().context("the plugin sends no more")?? {
            hash.update(&chunk);
            upload.write_all(&chunk)?;
        }
        ensure!(hex::encode(hash.finalize()) == sha256, "{name} has changed since it was checked");
        Ok(())
    })?;
    ensure!(folder.size(name)? == Some(bytes), "the store does not have all of {name}");
    Ok(())
}
