//! `Runner.Listener configure`. Every failure exits 1.

use anyhow::{Context, ensure};
use http::Method;
use serde_json::{Value, json};

use super::{
    Console, Options, Root,
    identity::{Credentials, Identity, OAuth, Settings},
    service::{Service, text},
    takes, version,
};
use crate::rsa_parameters::RsaParameters;

pub(super) async fn configure(root: &Root, options: &Options, console: &Console) -> anyhow::Result<u8> {
    ensure!(!root.join(".runner").exists(), "Cannot configure the runner because it is already configured.");
    let Identity { settings, credentials, key } =
        register(&Service::from_environment()?, options, |line| console.say(line)).await?;
    root.write(".credentials", &credentials)?;
    root.write(".credentials_rsaparams", &key)?;
    root.write(".runner", &settings)?;
    console.say("√ Settings Saved.");
    Ok(0)
}

pub async fn register(service: &Service, options: &Options, say: impl Fn(&str)) -> anyhow::Result<Identity> {
    let required = |name| {
        options.get(name).with_context(|| {
            format!("Invalid configuration provided for {name}. Terminating unattended configuration.")
        })
    };
    let (url, token, name) = (required("url")?, required("token")?, required("name")?);
    let mut web = reqwest::Url::parse(url)?;
    web.set_port(None).ok().context("the URL has no host")?;
    let origin = web.origin().ascii_serialization();
    let api = if crate::has_a_host_for_its_api(&origin) {
        origin.replacen("://", "://api.", 1)
    } else {
        format!("{origin}/api/v3")
    };
    let scope = match web.path().trim_matches('/') {
        path if path.starts_with("enterprises/") => format!("{api}/{path}"),
        path if path.contains('/') => format!("{api}/repos/{path}"),
        path => format!("{api}/orgs/{path}"),
    };

    let service = service.authorized("RemoteAuth", token);
    let call = async |method: Method, url: String, body: Value| {
        let answer = service.persist(3, method.clone(), &url, &body).await?;
        let status = answer.status;
        let (code, reason) = (status.as_u16(), status.canonical_reason().unwrap_or_default());
        ensure!(
            status.is_success(),
            "Http response code: {} from '{method} {url}'\n{}\nResponse status code does not indicate success: {code} ({reason}).",
            reason.replace(' ', ""),
            answer.body
        );
        Ok(answer.body)
    };

    tokio::time::sleep(takes::TO_CONFIGURE).await;
    say("# Authentication");
    call(Method::POST, format!("{api}/actions/runner-registration"), json!({"url": url, "runner_event": "register"}))
        .await?;
    say("√ Connected to GitHub");
    say("# Runner Registration");
    let groups = call(Method::GET, format!("{scope}/actions/runner-groups"), Value::Null).await?;
    let is_wanted = |group: &&Value| {
        options
            .get("runnergroup")
            .map_or(group["default"] == true, |name| text(&group["name"]).eq_ignore_ascii_case(name))
    };
    let group = groups["runner_groups"].as_array().and_then(|groups| groups.iter().find(is_wanted));
    let group = group.with_context(|| {
        format!(
            "Could not find any self-hosted runner group named \"{}\".",
            options.get("runnergroup").unwrap_or_default()
        )
    })?;
    let namesakes = call(Method::GET, format!("{scope}/actions/runners?name={name}"), Value::Null).await?;
    ensure!(namesakes["total_count"] == 0 || options.is_on("replace"), "A runner exists with the same name {name}.");

    let (ephemeral, disable_update) = (options.is_on("ephemeral"), options.is_on("disableupdate"));
    let applicant = json!({
        "url": url, "group_id": group["id"], "name": name, "version": version(), "updates_disabled": disable_update,
        "ephemeral": ephemeral, "labels": labels(options)?, "replace": options.is_on("replace"),
    });
    let registered = call(Method::POST, format!("{api}/actions/runners/register"), applicant).await?;
    say("√ Runner successfully added");

    let authorization = &registered["authorization"];
    let data = OAuth {
        client_id: text(&authorization["client_id"]),
        authorization_url: text(&authorization["authorization_url"]),
    };
    let settings = Settings {
        agent_id: registered["id"].clone(),
        agent_name: name.into(),
        ephemeral: ephemeral.into(),
        server_url_v2: text(&authorization["server_url"]),
        work_folder: options.get("work").unwrap_or("_work").into(),
    };
    Ok(Identity {
        settings,
        credentials: Credentials { scheme: "OAuth".into(), data },
        key: Some(RsaParameters::random()),
    })
}

fn labels(options: &Options) -> anyhow::Result<Vec<Value>> {
    let mut custom: Vec<&str> = options.get("labels").map(|labels| labels.split(',').collect()).unwrap_or_default();
    if custom.iter().any(|label| label.len() > 256) {
        custom.clear();
    }
    let defaults = ["self-hosted", "Linux", if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" }];
    let defaults = if options.is_on("no-default-labels") { &[][..] } else { &defaults };
    ensure!(
        !(defaults.is_empty() && custom.is_empty()),
        "Disabling default labels via --no-default-labels without specifying --labels is not supported"
    );
    Ok(defaults.iter().chain(&custom).map(|name| json!({"name": name})).collect())
}
