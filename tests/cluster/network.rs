//! GHE.com, behind a real proxy and a private CA.

use testbed::{NODE_IP, github::tls::HOSTS};

use crate::{docker::WITH_CLIENT, support::*};

const PASSWORD: &str = "open-sesame";

/// Shows the settings in a build, a container and an exec.
const IN_DOCKER: &str = r#"
    cp /bin/busybox .
    echo 'echo reached with $(/busybox grep -c BEGIN $SSL_CERT_FILE) CA and port ${https_proxy##*:}' >show
    printf 'FROM scratch\nCOPY busybox show /\nRUN ["/busybox", "sh", "/show"]\n' >Dockerfile
    docker build --tag built .
    docker run --rm built /busybox sh /show
    docker run --detach --name job built /busybox sleep 99
    docker exec job /busybox sh /show
    docker kill job
"#;

/// Starts tinyproxy, which alone can look up GitHub's names, and returns its address.
async fn proxy(s: &Scenario) -> String {
    let script = format!(
        "printf 'Port 8888\\nLogLevel Connect\\nBasicAuth paddock {PASSWORD}\\n' >/tmp/conf; exec tinyproxy -d -c /tmp/conf"
    );
    let container = json!({"name": "proxy", "image": "testbed.invalid/services:1", "command": ["sh", "-c", script]});
    let spec = json!({"hostAliases": [{"ip": NODE_IP, "hostnames": HOSTS}], "containers": [container]});
    s.run_pod("proxy", spec).await;
    format!("http://paddock:{PASSWORD}@{}:8888\n", s.kubectl("get pod proxy -o jsonpath={.status.podIP}").await)
}

#[test]
fn a_job_runs_through_a_proxy_against_a_private_ca() {
    scenario_alone("proxy", async |s| {
        let address = proxy(s).await;
        controllers::store("Secret", "paddock-proxy", json!({"HTTPS_PROXY": address, "HTTP_PROXY": address})).await;
        controllers::enforce("githubUrls: [http://10.77.0.1, https://acme.ghe.com]").await;
        let with_docker = format!("docker: {{}}, template: {{spec: {{containers: [{{{WITH_CLIENT}}}]}}}}");
        let pools = [
            s.pool("token", "githubUrl: https://acme.ghe.com").await,
            s.pool("jit", &format!("{{githubUrl: https://acme.ghe.com, registration: JIT, {with_docker}}}")).await,
        ];
        assert!(pools[0].fault("Ready", "GitHubUnavailable").await.contains("UnknownIssuer"));

        let authority: String = s.order(Order::Authority).await;
        controllers::store("ConfigMap", "paddock-trust", json!({"acme.crt": authority.replace('\n', "\r\n")})).await;
        for pool in &pools {
            pool.settled().await;
            let job = pool.run("grep -c BEGIN $NODE_EXTRA_CA_CERTS; echo $no_proxy").await;
            assert!(job.log.starts_with("1\n") && job.log.contains(".svc,.cluster.local,10.96.0.1"), "{job:?}");
        }
        let (job, pod) = pools[0].start(GATED).await;
        let script = "echo $HOME $SSL_CERT_FILE ${https_proxy##*:}";
        let shell = program("paddock", &["-n", &s.namespace, "shell", &pod, "--", "sh", "-c", script], "").await;
        assert_eq!(shell.out, "/home/runner /paddock/ca-bundle.pem 8888\n", "{shell:?}");
        pools[0].finish(job).await;

        // The simulator is no registry, but only a dockerd with both settings can hear that from it.
        let pull = pools[1].run("docker pull acme.ghe.com/image").await;
        assert!(pull.log.contains("404"), "{pull:?}");
        let containers = pools[1].run(IN_DOCKER).await;
        assert_eq!(containers.log.matches("reached with 1 CA and port 8888").count(), 3, "{containers:?}");
        crate::task_sources::repository(&s.namespace, "echo cloned >file").await;
        let check = "[sh, -ec, 'grep cloned file; docker pull acme.ghe.com/image 2>&1 | grep 404']";
        let chore =
            format!("pool: jit, source: {{url: 'https://acme.ghe.com/acme/{}'}}, command: {check}", s.namespace);
        s.task("chore", &chore).await.reaches("Succeeded", "Completed").await;
        assert!(s.requests().await.iter().all(|call| call.origin == "https://api.acme.ghe.com"));

        let log = s.kubectl("logs proxy").await;
        let tunnels: Vec<&str> =
            log.lines().filter_map(|line| line.split_once("): CONNECT ")).map(|(_, to)| to).collect();
        assert!(!tunnels.is_empty() && tunnels.iter().all(|to| to.contains("acme.ghe.com:443")), "{log}");
        let public = s.kubectl("get runnerpools,deployments,jobs,events -o yaml").await
            + &s.kubectl("get pods -l paddock.dev/pool -o yaml").await
            + &s.kubectl("logs -l paddock.dev/pool -c runner --tail=-1 --ignore-errors").await
            + &controllers::log().await.unwrap();
        assert!(!public.contains(PASSWORD));
        s.kubectl("delete runnerpools --all").await;
    });
}
