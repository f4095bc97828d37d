//! A scale set's proxy and private CA, which ARC gives to the runner's container.

use k8s_openapi::api::core::v1::{
    ConfigMapKeySelector, ConfigMapVolumeSource, EnvVar, EnvVarSource, KeyToPath, SecretKeySelector, Volume,
    VolumeMount,
};
use paddock_core::render::parts::{mount, mount_if_free};

use super::pod::{Pod, variable};
use crate::cli::import::{draft::Draft, fields::Fields};

const CA_VOLUME: &str = "github-server-tls-cert";

pub fn proxy(mut proxy: Fields, pod: &mut Pod, draft: &mut Draft) {
    let mut has_proxy = false;
    for scheme in ["http", "https"] {
        let mut server = proxy.inner(scheme);
        let secret = server.text("credentialSecretRef");
        if let Some(mut address) = server.text("url") {
            if let Some(secret) = secret {
                let [user, password] = ["username", "password"].map(|key| from_secret(pod, scheme, &secret, key));
                address = address.replacen("://", &format!("://$({user}):$({password})@"), 1);
                draft.note(format!("the proxy's user and password go into its address as Secret {secret} has them, so percent-encode any punctuation there"));
            }
            pod.offer(variable(&format!("{scheme}_proxy"), &address));
            has_proxy = true;
        }
        draft.report_leftovers([server]);
    }
    let direct: Vec<String> = proxy.typed("noProxy").unwrap_or_default();
    if !direct.is_empty() {
        pod.offer(variable("no_proxy", &direct.join(",")));
    }
    if has_proxy {
        draft.note("the runner keeps its proxy; if Paddock's controller needs one to reach GitHub, set its chart's value proxy");
    }
    draft.report_leftovers([proxy]);
}

fn from_secret(pod: &mut Pod, scheme: &str, secret: &str, key: &str) -> String {
    let name = format!("{scheme}_proxy_{key}");
    let secret_key_ref = Some(SecretKeySelector { name: secret.into(), key: key.into(), optional: None });
    pod.offer(EnvVar {
        name: name.clone(),
        value: None,
        value_from: Some(EnvVarSource { secret_key_ref, ..Default::default() }),
    });
    name
}

/// The chart mounts the certificate, so a resource that it has made has the mount already.
pub fn authority(mut settings: Fields, pod: &mut Pod, draft: &mut Draft) {
    let (mut from, folder) = (settings.inner("certificateFrom"), settings.text("runnerMountPath"));
    if let Some(ConfigMapKeySelector { name, key, .. }) = from.typed("configMapKeyRef") {
        draft.note(format!(
            "Paddock's controller must trust the CA in ConfigMap {name} too; set its chart's value trust"
        ));
        if let Some(folder) = folder {
            let path = format!("{}/{key}", folder.trim_end_matches('/'));
            pod.offer(variable("NODE_EXTRA_CA_CERTS", &path));
            pod.offer(variable("RUNNER_UPDATE_CA_CERTS", "1"));
            mount_if_free(&mut pod.runner, VolumeMount { sub_path: Some(key.clone()), ..mount(CA_VOLUME, &path) });
            let items = Some(vec![KeyToPath { key: key.clone(), path: key, mode: None }]);
            let config_map = Some(ConfigMapVolumeSource { name, items, ..Default::default() });
            pod.supply(Volume { name: CA_VOLUME.into(), config_map, ..Volume::default() });
        }
    }
    draft.report_leftovers([settings, from]);
}
