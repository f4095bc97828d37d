//! The settings that are reloaded while the controller runs, each from one object in its namespace.
//! After an error, the last good settings stay.

use std::{fs, path::Path, sync::Arc};

use aws_lc_rs::hmac;
use futures::future::OptionFuture;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Secret},
    events::v1::Event,
};
use kube::ResourceExt;
use paddock_api::{Explanation, Reason, names::system, policy::PolicyInForce};
use paddock_core::{
    notice::Notice,
    render::{AccountPullSecrets, Installation},
    secret,
};
use paddock_protocol::Network;
use paddock_runtime::{Bus, Events, HttpClient, Live, certificates::Authority, network};
use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::json;
use tracing::{error, info};

use super::change::Change;

pub struct Settings {
    pub policy: Live<PolicyInForce>,
    pub webhook_keys: Live<Vec<hmac::Key>>,
    pub slack_tokens: Live<Option<SlackTokens>>,
    pub network: Live<Network>,
    pub installation: Live<Installation>,
    pub http: Arc<HttpClient>,
    /// The proxy and the private CAs that the process was started with.
    fixed_network: Network,
    /// Two watches change the network settings, and this lock keeps one from overwriting the other's change.
    network_change: Mutex<()>,
    authority: Arc<Authority>,
    bus: Bus<Change>,
}

pub struct SlackTokens {
    pub bot: SecretString,
    /// The app-level token. The buttons need Socket Mode, which needs this token.
    pub app: Option<SecretString>,
    pub channel: Option<String>,
}

impl SlackTokens {
    /// Reads each key under Paddock's name for it, or under meows' name.
    pub fn read(secret: &Secret) -> Option<Self> {
        let value = |names: [&str; 2]| secret::value(secret.data.as_ref()?, &names);
        Some(Self {
            bot: value(["bot-token", "SLACK_BOT_TOKEN"])?.into(),
            app: value(["app-token", "SLACK_APP_TOKEN"]).map(Into::into),
            channel: value(["channel", "SLACK_CHANNEL"]),
        })
    }
}

impl Settings {
    pub fn new(
        trust_directory: &Path,
        installation: Installation,
        authority: Arc<Authority>,
        bus: Bus<Change>,
    ) -> anyhow::Result<Self> {
        let mut paths: Vec<_> =
            fs::read_dir(trust_directory).into_iter().flatten().flatten().map(|it| it.path()).collect();
        paths.retain(|path| path.is_file());
        paths.sort();
        let files = paths.iter().map(|path| Ok((path.display().to_string(), fs::read(path)?)));
        let authorities = network::authorities(files.collect::<std::io::Result<Vec<_>>>()?)?;
        let settings = Self {
            policy: Live::default(),
            webhook_keys: Live::default(),
            slack_tokens: Live::default(),
            network: Live::default(),
            installation: Live::new(Arc::new(installation).into()),
            http: Arc::new(HttpClient::new(&Network::default())?),
            fixed_network: Network { authorities, ..network::from_environment()? },
            network_change: Mutex::default(),
            authority,
            bus,
        };
        settings.change_network(|_| Ok(settings.fixed_network.clone()))?;
        Ok(settings)
    }

    pub fn load_policy(&self, live: Option<ConfigMap>, events: &Events) {
        let text = live.as_ref().and_then(|map| map.data.as_ref()?.get(system::POLICY_KEY));
        let in_force = self.policy.load().after(text.map(String::as_str));
        if let Some(cause) = &in_force.error {
            let effect =
                if in_force.policy.is_some() { "the last good policy stays in force" } else { "new pools are refused" };
            let problem = Explanation::new(Reason::PolicyInvalid, format!("{cause}; {effect}"));
            error!("{}", problem.message);
            let events = events.clone();
            tokio::spawn(OptionFuture::from(live.map(async move |map| {
                let version = map.resource_version().unwrap_or_default();
                events.publish_once(&map, &Notice::Warning(problem), &version, Event::default()).await;
            })));
        } else {
            info!("the policy is loaded");
        }
        self.policy.store(Arc::new(in_force));
        self.bus.publish(Change::Policy);
    }

    /// Every value in the Secret is accepted as a webhook secret, so that the old and the new both work in a rotation.
    pub fn load_webhook_keys(&self, live: Option<Secret>) {
        let texts = live.iter().flat_map(|secret| secret.data.iter().flatten()).map(|(_, value)| secret::text(value));
        let keys: Vec<_> = texts
            .filter(|text| !text.is_empty())
            .map(|text| hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()))
            .collect();
        info!(secrets = keys.len(), "the secrets of workflow_job deliveries are loaded");
        self.webhook_keys.store(Arc::new(keys));
        self.bus.publish(Change::WebhookSecrets);
    }

    pub fn load_slack_tokens(&self, live: Option<Secret>) {
        self.slack_tokens.store(Arc::new(live.as_ref().and_then(SlackTokens::read)));
        self.bus.publish(Change::SlackTokens);
    }

    pub fn load_proxy(&self, live: Option<Secret>) {
        let fixed = self.fixed_network.clone();
        let outcome = self.change_network(|present| {
            let stored = network::proxies(|name| secret::value(live.as_ref()?.data.as_ref()?, &[name]))?;
            Ok(Network {
                http_proxy: stored.http_proxy.or(fixed.http_proxy),
                https_proxy: stored.https_proxy.or(fixed.https_proxy),
                no_proxy: stored.no_proxy.or(fixed.no_proxy),
                authorities: present.authorities.clone(),
            })
        });
        log_network_change(outcome, "Secret", system::PROXY_SECRET);
    }

    pub fn load_trust(&self, live: Option<ConfigMap>) {
        let ConfigMap { data, binary_data, .. } = live.unwrap_or_default();
        let texts = data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let files = texts.chain(binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)));
        let outcome = self.change_network(|present| {
            Ok(Network {
                authorities: self.fixed_network.authorities.clone() + &network::authorities(files)?,
                ..present.clone()
            })
        });
        log_network_change(outcome, "ConfigMap", system::TRUST_CONFIG_MAP);
    }

    pub fn change_pull_secrets(&self, change: impl Fn(&mut AccountPullSecrets)) {
        let before = self.installation.rcu(|present| {
            let mut next = Installation::clone(present);
            change(&mut next.account_pull_secrets);
            next
        });
        if before.account_pull_secrets != self.installation.load().account_pull_secrets {
            self.bus.publish(Change::PullSecrets);
        }
    }

    /// Returns whether anything has changed.
    fn change_network(&self, change: impl FnOnce(&Network) -> anyhow::Result<Network>) -> anyhow::Result<bool> {
        let _alone = self.network_change.lock();
        let network = change(&self.network.load())?;
        if network == **self.network.load() {
            return Ok(false);
        }
        self.http.reconfigure(&network)?;
        let digest = (network != Network::default()).then(|| self.authority.keyed_hash(&json!(network).to_string()));
        self.network.store(Arc::new(network));
        self.installation.rcu(|present| Installation { network: digest.clone(), ..Installation::clone(present) });
        self.bus.publish(Change::Network);
        Ok(true)
    }
}

fn log_network_change(has_changed: anyhow::Result<bool>, kind: &str, name: &str) {
    match has_changed {
        Ok(false) => {}
        Ok(true) => info!("{kind} {name} is loaded"),
        Err(error) => error!("{kind} {name} cannot be used, so the last good settings stay: {error}"),
    }
}
