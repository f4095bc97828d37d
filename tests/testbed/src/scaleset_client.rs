//! Runs `tests/scaleset-client`, which is built on GitHub's own Go client, and compares its requests with Paddock's.

use std::{collections::BTreeSet, path::Path, process::Stdio};

use anyhow::{Context, ensure};
use serde_json::{Value, from_value};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    control::{Credentials, Fault, Order, RequestShape},
    github::installation_id,
};

const ACCESS_TOKEN: &str = "POST app/installations/{id}/access_tokens";
const REGISTRATION_TOKEN: &str = "POST orgs/acme/actions/runners/registration-token";
const CREATE_SET: &str = "POST runtime/runnerscalesets";
const EDIT_SET: &str = "PATCH runtime/runnerscalesets/{id}";
const OPEN_SESSION: &str = "POST runtime/runnerscalesets/{id}/sessions";

/// Every route that both clients have.
pub const ROUTES: [&str; 18] = [
    ACCESS_TOKEN,
    REGISTRATION_TOKEN,
    "POST actions/runner-registration",
    "GET runtime/runnergroups/",
    "GET runtime/runnerscalesets",
    "GET runtime/runnerscalesets/{id}",
    CREATE_SET,
    EDIT_SET,
    "DELETE runtime/runnerscalesets/{id}",
    OPEN_SESSION,
    "PATCH runtime/runnerscalesets/{id}/sessions/{id}",
    "DELETE runtime/runnerscalesets/{id}/sessions/{id}",
    "GET queues/{id}",
    "DELETE queues/{id}/{id}",
    "POST runtime/runnerscalesets/{id}/acquirejobs",
    "POST runtime/runnerscalesets/{id}/generatejitconfig",
    "GET distributedtask/pools/0/agents",
    "DELETE distributedtask/pools/0/agents/{id}",
];

/// The parts that only one client sends, each with the routes on which it may.
const ACCEPTED: [(&str, &[&str]); 6] = [
    // reqwest adds this to a request that names no type, and it means the same as no header.
    ("header accept: */*", &ROUTES),
    // GitHub's REST documentation asks for this, and the Go client leaves it out.
    (
        "header accept: application/vnd.github+json",
        &[ACCESS_TOKEN, REGISTRATION_TOKEN, "POST actions/runner-registration"],
    ),
    // The Go client names a type for two REST calls that have no body, and for which GitHub documents none.
    ("header content-type: application/vnd.github+json", &[ACCESS_TOKEN]),
    ("header content-type: application/vnd.github.v3+json", &[REGISTRATION_TOKEN]),
    // The service sets these two. Go's `omitempty` cannot leave out a zero time or a zero UUID.
    ("body createdOn", &[CREATE_SET, EDIT_SET]),
    ("body sessionId", &[OPEN_SESSION]),
];

pub struct Ran {
    pub output: String,
    pub shapes: Vec<RequestShape>,
}

/// Has the program take a job with a scale set called `name`, as a new App that suffers `faults`.
/// All of its requests go to `proxy`, and `order` reaches the same simulator.
pub async fn run(
    order: impl AsyncFn(Order) -> anyhow::Result<Value>,
    proxy: &str,
    name: &str,
    faults: &[Fault],
) -> anyhow::Result<Ran> {
    let Credentials { account, secret } = from_value(order(Order::NewApp).await?)?;
    // The client refreshes its session only when the token has expired.
    for &fault in [Fault::ShortTokens].iter().chain(faults) {
        order(Order::Misbehave { fault, account: Some(account), lasting: None }).await?;
    }
    let queue =
        Order::Queue { repository: "acme/app".into(), labels: vec![name.into()], script: "true".into(), count: 1 };
    let [job] = from_value(order(queue).await?)?;

    let mut go = Command::new(crate::cache().join("tools/bin/go"));
    go.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scaleset-client")).env("CGO_ENABLED", "0");
    go.args(["run", ".", "-url", &format!("{proxy}/acme"), "-proxy", proxy, "-name", name, "-token-life", "9s"]);
    go.args(["-app", &secret["app-id"], "-installation", &installation_id(account).to_string()]);
    go.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut go = go.spawn().context("cannot run Go; `tests/testbed/scripts/install-tools go` installs it")?;
    go.stdin.take().context("Go has no input")?.write_all(secret["app-private-key"].as_bytes()).await?;
    let output = go.wait_with_output().await?;

    order(Order::Cancel { job }).await?;
    order(Order::Behave { account: Some(account) }).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let shapes = from_value(order(Order::RequestShapes { account }).await?)?;
    Ok(Ran { output: String::from_utf8(output.stdout)?, shapes })
}

/// One line for each route that a client has not used, or on which the two differ.
pub fn differences(paddock: &[RequestShape], go: &[RequestShape]) -> Vec<String> {
    let unlisted = go.iter().filter(|shape| !ROUTES.contains(&&*shape.route));
    let compare = |route: &str| {
        let is_accepted = |part: &str| ACCEPTED.iter().any(|(it, routes)| *it == part && routes.contains(&route));
        let [paddock, go] = [paddock, go].map(|shapes| {
            let on_route = shapes.iter().filter(|shape| shape.route == route);
            on_route
                .map(|shape| shape.parts.iter().filter(|part| !is_accepted(part)).collect())
                .collect::<BTreeSet<Vec<_>>>()
        });
        (paddock != go || go.is_empty()).then(|| format!("{route}: Paddock sent {paddock:?}, and Go {go:?}"))
    };
    ROUTES
        .into_iter()
        .filter_map(compare)
        .chain(unlisted.map(|shape| format!("{} is not listed", shape.route)))
        .collect()
}
