//! The cache's objects, on a volume or in a bucket. Each entry has a directory.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use axum::body::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use object_store::{GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path};
use paddock_core::cache::Limits;
use tokio::{fs, time::timeout};
use url::Url;

use super::{
    blocks::{Piece, is_id},
    error::Failure,
};

/// A bucket may have other data, which is never touched.
const DIRECTORY: &str = "paddock-cache";
const TIMEOUT: Duration = Duration::from_secs(20);
const READ_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub struct Blobs {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    /// This is `None` for a bucket.
    directory: Option<PathBuf>,
}

impl Blobs {
    pub fn on_volume(volume: &std::path::Path) -> anyhow::Result<Self> {
        let directory = volume.join(DIRECTORY);
        std::fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        let objects = Arc::new(LocalFileSystem::new_with_prefix(&directory)?.with_fsync(true));
        Ok(Self { objects, prefix: Path::default(), directory: Some(directory) })
    }

    /// `settings` are variables such as `AWS_ENDPOINT` and `AWS_ACCESS_KEY_ID`.
    pub fn in_bucket(url: &Url, settings: impl Iterator<Item = (String, String)>) -> anyhow::Result<Self> {
        // A value that came from a file ends in a newline.
        let settings = settings.map(|(name, value)| (name, value.trim().to_owned()));
        let (objects, prefix) = object_store::parse_url_opts(url, settings)?;
        Ok(Self { objects: objects.into(), prefix: prefix.join(DIRECTORY), directory: None })
    }

    pub fn is_on_volume(&self) -> bool {
        self.directory.is_some()
    }

    /// Whether a volume lacks the room that it must keep for the database.
    pub fn is_short_of_space(&self) -> bool {
        let volume = self.directory.as_ref().and_then(|directory| rustix::fs::statvfs(directory).ok());
        volume.is_some_and(|it| it.f_bavail * it.f_frsize < Limits::kept_free(it.f_blocks * it.f_frsize))
    }

    pub async fn write(&self, entry: &str, object: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        let path = self.prefix.clone().join(entry).join(object);
        Ok(in_time(self.objects.put(&path, bytes.into())).await?.map(drop)?)
    }

    /// Fails with [`Failure::Gone`] if the object is missing, or is not of the size that was written.
    pub async fn read(&self, entry: &str, piece: Piece) -> Result<BoxStream<'static, Result<Bytes, Failure>>, Failure> {
        let (path, range) = (self.prefix.clone().join(entry).join(&*piece.object), piece.range);
        let part = (range != (0..piece.object_bytes)).then(|| range.clone());
        let found = match in_time(self.objects.get_opts(&path, GetOptions::new().with_range(part))).await? {
            Ok(found) if found.meta.size == piece.object_bytes => found,
            Ok(_) | Err(object_store::Error::NotFound { .. }) => return Err(Failure::Gone),
            Err(error) => return Err(error.into()),
        };
        Ok(match found.payload {
            GetResultPayload::Stream(bytes) => bytes.err_into().boxed(),
            // The library would read a file 8 KiB at a time.
            GetResultPayload::File(file, _) => {
                let (file, end) = (Arc::new(file), range.end);
                let reads = stream::iter(range.step_by(READ_BYTES as usize));
                reads.then(move |start| read_file(file.clone(), start, READ_BYTES.min(end - start))).boxed()
            }
        })
    }

    pub async fn delete(&self, entry: &str) -> Result<(), Failure> {
        // The library does not list the temporary file that a crash leaves.
        if let Some(directory) = &self.directory {
            return match fs::remove_dir_all(directory.join(entry)).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(anyhow::Error::from(error).into()),
                _ => Ok(()),
            };
        }
        let objects = self.objects.list(Some(&self.prefix.clone().join(entry))).map_ok(|object| object.location);
        Ok(in_time(self.objects.delete_stream(objects.boxed()).try_for_each(|_| ready(Ok(())))).await??)
    }

    /// Lists the entries that have objects. It may name one several times.
    pub async fn entries(&self) -> Result<BoxStream<'static, Result<String, Failure>>, Failure> {
        let names = match &self.directory {
            Some(directory) => {
                let next = async |mut listing: fs::ReadDir| {
                    let found = listing.next_entry().await.map_err(anyhow::Error::from)?;
                    Ok(found.map(|it| (it.file_name().to_string_lossy().into_owned(), listing)))
                };
                stream::try_unfold(fs::read_dir(directory).await.map_err(anyhow::Error::from)?, next).boxed()
            }
            None => {
                let depth = self.prefix.parts().count();
                let entry =
                    move |path: Path| path.parts().nth(depth).map(|it| it.as_ref().to_owned()).unwrap_or_default();
                self.objects.list(Some(&self.prefix)).map_ok(move |object| entry(object.location)).err_into().boxed()
            }
        };
        Ok(names.try_filter(|name| ready(is_id(name))).boxed())
    }
}

async fn in_time<T>(call: impl Future<Output = T>) -> anyhow::Result<T> {
    timeout(TIMEOUT, call).await.context("it does not answer; check its address and its credentials")
}

async fn read_file(file: Arc<std::fs::File>, start: u64, length: u64) -> Result<Bytes, Failure> {
    let read = move || {
        let mut bytes = Vec::with_capacity(length as usize);
        rustix::io::pread(&file, rustix::buffer::spare_capacity(&mut bytes), start)?;
        anyhow::ensure!(bytes.len() as u64 == length, "a file has become shorter");
        Ok(bytes.into())
    };
    Ok(tokio::task::spawn_blocking(read).await.map_err(anyhow::Error::from)??)
}
