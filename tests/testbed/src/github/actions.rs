//! Public actions. Each repository of the owner `actions` has the tag `v1`, and an `index.js` that prints its name.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use axum::response::{IntoResponse, Redirect, Response};
use flate2::{Compression, write::GzEncoder};
use http::StatusCode;

use super::{wire::Request, world::World};

/// Returns the repository and the commit of an action such as `actions/hello@v1`, if there is one.
pub fn resolve(uses: &str) -> Option<(&str, String)> {
    let name = uses.strip_suffix("@v1").filter(|name| name.starts_with("actions/"))?;
    Some((name, hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, name.as_bytes()))))
}

pub fn serve(world: &mut World, request: &Request) -> Option<Response> {
    let (repository, rest) = request.path.strip_prefix("/actions/")?.split_once('/')?;
    let uses = format!("actions/{}@v1", repository.trim_end_matches(".git"));
    let (name, commit) = resolve(&uses)?;
    Some(match rest {
        "info/refs" => {
            let line = |text: String| format!("{:04x}{text}\n", text.len() + 5);
            let head = line(format!("{} HEAD\0multi_ack", "0".repeat(40)));
            let tag = line(format!("{} refs/tags/v1", "1".repeat(40))) + &line(format!("{commit} refs/tags/v1^{{}}"));
            format!("{}0000{head}{tag}0000", line("# service=git-upload-pack".into())).into_response()
        }
        _ if rest == format!("archive/{commit}.tar.gz") => {
            Redirect::temporary(&format!("/{name}/tar.gz/{commit}")).into_response()
        }
        _ if rest == format!("tar.gz/{commit}") => {
            *world.archive_downloads.entry(name.into()).or_default() += 1;
            archive(name, &commit).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    })
}

fn archive(name: &str, commit: &str) -> std::io::Result<Vec<u8>> {
    let (script, mut header) = (format!("console.log('this is {name}')\n"), tar::Header::new_ustar());
    header.set_size(script.len() as u64);
    header.set_mode(0o644);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_data(&mut header, format!("action-{commit}/index.js"), script.as_bytes())?;
    archive.into_inner()?.finish()
}
