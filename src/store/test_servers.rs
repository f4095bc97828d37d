//! Real servers for the tests. Each ends when its handle is dropped.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use crate::{cache::Blobs, database::Database};

pub fn start_postgres(directory: &Path) -> tokio::process::Child {
    let command = |program: &str| {
        // PostgreSQL refuses to run as root, so root takes another id in a user namespace.
        let is_root = directory.metadata().unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "unshare" } else { "env" });
        command.args(is_root.then_some("--map-user=1000")).arg(testbed::cache().join("tools/postgres").join(program));
        command.arg("-D").arg(directory.join("data")).stdout(Stdio::null());
        command
    };
    let made = command("initdb")
        .args(["--no-sync", "--auth=trust", "--username=paddock", "-E", "UTF8", "--no-locale"])
        .output();
    assert!(made.as_ref().is_ok_and(|it| it.status.success()), "`make unit` installs PostgreSQL: {made:?}");
    let mut server = tokio::process::Command::from(command("postgres"));
    server.args(["-F", "-h", "", "-k"]).arg(directory).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

pub async fn connect(directory: &Path) -> Database {
    let url = format!("postgres://paddock@localhost/postgres?host={}", directory.display());
    for _ in 0..600 {
        if let Ok(database) = Database::postgres(&url).await {
            return database;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Database::postgres(&url).await.unwrap()
}

/// Starts MinIO with one bucket, on an address of the loopback network that no other test has.
pub async fn start_s3(directory: &Path) -> (tokio::process::Child, Blobs) {
    let address = format!("127.{}.{}.{}:9000", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    std::fs::create_dir_all(directory.join("s3/bucket")).unwrap();
    let mut server = tokio::process::Command::new(testbed::cache().join("tools/bin/minio"));
    server.args(["server", "--quiet", "--address", &address]).arg(directory.join("s3"));
    server.env_clear().env("HOME", directory).envs([
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
        ("MINIO_CI_CD", "1"),
    ]);
    let server = server.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn();
    let server = server.expect("`make unit` installs MinIO");
    let settings = [
        ("AWS_ENDPOINT", &*format!("http://{address}")),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "minioadmin"),
        ("AWS_SECRET_ACCESS_KEY", "minioadmin\n"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let blobs = Blobs::in_bucket(&"s3://bucket/team".parse().unwrap(), settings.into_iter()).unwrap();
    for _ in 0..600 {
        if blobs.delete("nothing").await.is_ok() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    (server, blobs)
}
