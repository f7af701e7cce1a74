//! Reads a file from a store, and goes on where a broken connection left off.
//!
//! The library does that only within the time that it allows for retrying the first request.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, Result};

use super::explain;
use crate::parallel::wait;

/// In a row, with no byte between them.
const MOST_BREAKS: u32 = 5;

type Chunks = BoxStream<'static, Result<Bytes>>;

pub struct Download {
    store: Arc<dyn ObjectStore>,
    file: ObjectMeta,
    chunks: Chunks,
    chunk: Bytes,
    received: u64,
}

impl Download {
    pub fn new(store: Arc<dyn ObjectStore>, file: ObjectMeta, chunks: Chunks) -> Self {
        Self { store, file, chunks, chunk: Bytes::new(), received: 0 }
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        for _ in 0..MOST_BREAKS {
            match self.chunks.try_next().await {
                Err(_) => tracing::info!(self.received, "the download broke off, and goes on"),
                chunk => return chunk,
            }
            let rest = GetOptions {
                range: Some(GetRange::Offset(self.received)),
                if_match: self.file.e_tag.clone(),
                ..GetOptions::default()
            };
            self.chunks = self.store.get_opts(&self.file.location, rest).await?.into_stream();
        }
        self.chunks.try_next().await
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.received < self.file.size {
            let chunk =
                wait(self.next_chunk()).map_err(|error| io::Error::other(explain(error)))?;
            self.chunk = chunk.ok_or(io::ErrorKind::UnexpectedEof)?;
            self.received += self.chunk.len() as u64;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use object_store::memory::InMemory;
    use object_store::path::Path;
    use object_store::{Error, ObjectStoreExt};

    use super::*;

    #[test]
    fn a_broken_download_goes_on_unless_the_file_has_changed() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _entered = runtime.enter();
        let (store, path) = (Arc::new(InMemory::new()), Path::from("shard-0.rdb"));
        wait(store.put(&path, "first half".into())).unwrap();
        let file = wait(store.head(&path)).unwrap();
        let read = || {
            let reset = Error::Generic { store: "test", source: "connection reset".into() };
            let chunks = stream::iter([Ok(Bytes::from("first")), Err(reset)]).boxed();
            io::read_to_string(Download::new(store.clone(), file.clone(), chunks))
        };
        assert_eq!(read().unwrap(), "first half");
        wait(store.put(&path, "other file".into())).unwrap();
        assert!(read().is_err());
    }
}
