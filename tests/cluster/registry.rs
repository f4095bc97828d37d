//! The agent's image in a private registry.

use crate::support::*;

/// On the node's loopback, the one place where containerd takes a registry with no TLS.
const REGISTRY: &str = "localhost:5000";
const PASSWORD: &str = "let-me-in";
pub const HTPASSWD: &str = "paddock:$2b$04$NMui39grlGRzMWdWCbPuNek.s30bozckuzwMiTHqrCIcOK9.Vx2U.";

/// Starts a registry that asks for a password, and pushes the agent to it.
async fn registry(s: &Scenario) {
    let settings = json!({
        "version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": REGISTRY.replace("localhost", "127.0.0.1")},
        "auth": {"htpasswd": {"realm": "private", "path": "/tmp/users"}},
    });
    let script = format!(
        "trap exit TERM; cd /tmp; echo \"$1\" >users; echo \"$2\" >settings; docker-registry serve settings &
        mkdir -p usr/local/bin; cp /paddock/paddock-agent usr/local/bin; tar cf layer usr
        crane auth login {REGISTRY} -u paddock -p {PASSWORD}
        until crane append -f layer -t {REGISTRY}/staged; do sleep 0.2; done
        crane mutate {REGISTRY}/staged --user 65532 -t {REGISTRY}/agent:{} && touch pushed; wait",
        s.namespace
    );
    let mounts = json!([{"name": "agent", "mountPath": "/paddock"}]);
    let spec = json!({
        "hostNetwork": true,
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["localhost"]}],
        "initContainers": [{"name": "agent", "image": "testbed.invalid/runner:full", "command": ["paddock-agent", "install"], "volumeMounts": mounts}],
        "containers": [{
            "name": "registry", "image": "testbed.invalid/services:1", "volumeMounts": mounts,
            "command": ["sh", "-c", script, "sh", HTPASSWD, settings.to_string()],
            "readinessProbe": {"exec": {"command": ["ls", "/tmp/pushed"]}, "periodSeconds": 1},
        }],
        "volumes": [{"name": "agent", "emptyDir": {}}],
    });
    s.run_pod("registry", spec).await;
}

#[test]
fn the_agent_comes_from_a_private_registry_or_from_the_runners_image() {
    scenario_alone("private", async |s| {
        registry(s).await;
        let log_in = async |password: &str| {
            controllers::kubectl("delete secret registry --ignore-not-found").await;
            let account = format!("--docker-server={REGISTRY} --docker-username=paddock --docker-password={password}");
            controllers::kubectl(&format!("create secret docker-registry registry {account}")).await;
        };
        log_in("expired").await;
        let flags = format!("PADDOCK_AGENT_IMAGE={REGISTRY}/agent:{} PADDOCK_AGENT_PULL_SECRET=registry", s.namespace);
        controllers::kubectl(&format!("set env deployment/paddock {flags}")).await;
        controllers::steady().await;

        let pulling = s.pool("pulling", "replicas: 1").await;
        let baked_in = "{agentPath: /bin/paddock-agent, template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:full'}]}}}";
        let baked = s.pool("baked", baked_in).await;
        assert!(pulling.fault("Ready", "ImagePullFailed").await.contains(REGISTRY));
        assert_eq!(baked.settled().await.pods[0].spec.as_ref().unwrap().init_containers, None);
        baked.run("true").await;
        baked.event("JobSucceeded", "of acme/app").await;

        log_in(PASSWORD).await;
        assert_eq!(pulling.run("true").await.conclusion, Some(Conclusion::Success));

        s.kubectl(r#"patch serviceaccount default -p {"imagePullSecrets":[{"name":"of-the-team"}]}"#).await;
        pulling
            .until("both secrets are listed", |view| {
                let secrets = view.pods.first().map(|pod| json!(pod.spec)["imagePullSecrets"].take());
                view.is_settled() && secrets == Some(json!([{"name": "of-the-team"}, {"name": "paddock-pull-pulling"}]))
            })
            .await;
        s.kubectl("delete runnerpools --all").await;
        eventually("the copy goes with its pool", async || {
            s.get::<Value>("secret paddock-pull-pulling").await.map_or(Ok(()), |_| Err(String::new()))
        })
        .await;
    });
}
