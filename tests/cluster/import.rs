//! Pools imported from meows and ARC take the same workflows, with the same Secrets.

use testbed::control::State;

use crate::support::*;

async fn import(s: &Scenario, manifest: &str, flags: &[&str]) {
    let imported = program("paddock", &[&["import", "-f", "-"], flags].concat(), manifest).await;
    assert_eq!(imported.code, 0, "{imported:?}");
    s.apply(&imported.out).await;
}

/// Runs a job on the runners with these labels, and requires that it passes.
async fn run(s: &Scenario, runs_on: &str, job: &str) {
    let labels: Vec<String> = runs_on.split(',').map(String::from).collect();
    let (label, workflow) = (labels.last().cloned(), serde_saphyr::from_str(job).unwrap());
    s.order::<Value>(Order::QueueWorkflow {
        repository: "acme/app".into(),
        labels,
        workflow,
        origin: Default::default(),
        count: 1,
    })
    .await;
    let look = async || {
        let job =
            s.order::<State>(Order::State { label: label.clone(), account: Some(s.account()) }).await.jobs.remove(0);
        if job.status == Status::Completed { Ok(job) } else { Err(format!("{job:?}")) }
    };
    let job = eventually(&format!("the job for {runs_on} has run"), look).await;
    assert_eq!(job.conclusion, Some(Conclusion::Success), "{job:?}");
}

fn script(text: &str) -> String {
    json!({"steps": [{"run": format!("set -ex; {text}")}]}).to_string()
}

fn values(more: &str) -> String {
    format!("githubConfigUrl: http://10.77.0.1/acme\r\ngithubConfigSecret: controller-manager\r\n{more}")
}

fn runner_deployment(name: &str, spec: &str) -> String {
    let head = "apiVersion: actions.summerwind.dev/v1alpha1, kind: RunnerDeployment";
    format!("{{{head}, metadata: {{name: {name}}}, spec: {{template: {{spec: {{repository: acme/app, {spec}}}}}}}}}")
}

async fn store_credentials(s: &Scenario) {
    s.store("controller-manager", &arc::credential(s)).await;
    s.kubectl("delete secret github-credentials").await;
}

#[test]
fn imported_pools_run_jobs_under_their_old_labels() {
    scenario("import", async |s| {
        let (name, app) = (&s.namespace, &s.credentials.secret);
        let of_meows = json!({"app-id": app["app-id"], "app-installation-id": arc::installation(s), "app-private-key": app["app-private-key"]});
        s.store("meows-github-cred", &of_meows).await;
        store_credentials(s).await;

        let meows = "{organization: acme, maxRunnerPods: 0, template: {runnerContainer: {image: 'testbed.invalid/runner:meows'}}}";
        import(
            s,
            &format!(
                "{{apiVersion: meows.cybozu.com/v1alpha1, kind: RunnerPool, metadata: {{name: cats}}, spec: {meows}}}"
            ),
            &[],
        )
        .await;
        let wrapper = "echo 'touch /tmp/hooked' >/tmp/hook.sh; export ACTIONS_RUNNER_HOOK_JOB_STARTED=/tmp/hook.sh PATH=/bin; SIZE=$(OF_POD) ./run.sh";
        let runner =
            json!({"name": "runner", "command": ["sh", "-c", wrapper], "env": [{"name": "OF_POD", "value": "large"}]});
        import(
            s,
            &values(&format!("template: {{spec: {{containers: [{runner}]}}}}")),
            &["--release", &format!("{name}-set")],
        )
        .await;
        let of_hook =
            "containerMode: {type: kubernetes-novolume}\ntemplate: {spec: {serviceAccountName: makes-job-pods}}";
        import(s, &values(of_hook), &["--release", &format!("{name}-hook")]).await;
        // It has ARC's default image, and uses a volume and a hook that ARC supplies.
        s.kubectl("create configmap hooks --from-literal=check.sh=id>/tmp/hooked").await;
        let legacy = format!(
            "labels: ['first, {name}-old'], dockerEnabled: false, volumes: [{{name: hooks, configMap: {{name: hooks, defaultMode: 0755}}}}],
             volumeMounts: [{{name: hooks, mountPath: /etc/arc/hooks/job-started.d/check.sh, subPath: check.sh}}],
             initContainers: [{{name: seed, image: 'testbed.invalid/busybox:1', command: [touch, /runner/seed], volumeMounts: [{{name: runner, mountPath: /runner}}]}}]"
        );
        import(s, &runner_deployment("old", &legacy), &[]).await;

        let of_legacy = "pwd | grep ^/runner/_work/; ls /runner/seed /tmp/hooked /var/run/secrets/kubernetes.io/serviceaccount/token; [ $ImageOS = stand-in ]";
        for (runs_on, job) in [
            (format!("self-hosted,{name}/cats"), script("job-started; job-success; pwd | grep ^/runner/_work/")),
            (format!("{name}-set"), script("[ $SIZE = large ]; ls /tmp/hooked; which paddock-agent")),
            (
                format!("{name}-hook"),
                "{container: {image: 'testbed.invalid/alpine:1'}, steps: [{run: grep alpine /etc/os-release}]}".into(),
            ),
            (format!("self-hosted,linux,first,{name}-old"), script(of_legacy)),
        ] {
            run(s, &runs_on, &job).await;
        }
        assert_eq!(s.kubectl("get runnerpool cats -o jsonpath={.spec.maxRunnerPods}").await, "1");
    });
}

#[test]
fn imported_pools_keep_their_docker() {
    scenario("import-docker", async |s| {
        let (name, runner) = (&s.namespace, crate::docker::WITH_CLIENT);
        store_credentials(s).await;
        s.kubectl(r#"create configmap daemon --from-literal=daemon.json={"labels":["from=file"]}"#).await;
        let shared = "volumeMounts: [{name: home, mountPath: /home/runner}, {name: socket, mountPath: /var/run}";
        let shared_home = format!(
            "
template:
  spec:
    securityContext: {{supplementalGroups: [123]}}
    initContainers: [{{name: fill, image: 'testbed.invalid/runner:full', command: [cp, -r, /home/runner/., /to], volumeMounts: [{{name: home, mountPath: /to}}]}}]
    containers:
    - {{{runner}, {shared}]}}
    - {{name: dind, image: 'testbed.invalid/services:1', command: [dockerd, --group=123], securityContext: {{privileged: true}}, {shared}, {{name: images, mountPath: /var/lib/docker}}]}}
    volumes: [{{name: home, emptyDir: {{}}}}, {{name: socket, emptyDir: {{}}}}, {{name: images, emptyDir: {{}}}}]"
        );
        let of_chart = format!(
            "
containerMode: {{type: dind}}
template:
  spec:
    containers:
    - {{{runner}, env: [{{name: DOCKER_HOST, value: 'unix:///run/docker/docker.sock'}}], volumeMounts: [{{name: dind-sock, mountPath: /run/docker}}]}}
    - {{name: dind, volumeMounts: [{{name: dind-externals, mountPath: /home/runner/externals}}]}}"
        );
        let within = format!(
            "labels: [{name}-within], image: 'testbed.invalid/runner:full', dockerdWithinRunnerContainer: true, volumes: [{{name: daemon, configMap: {{name: daemon}}}}],
             volumeMounts: [{{name: daemon, mountPath: /etc/docker/daemon.json, subPath: daemon.json}}]"
        );
        let binds = "tar -C / -c bin/busybox | docker import - built; echo hello >input; docker run --rm -v $PWD:/w built /bin/busybox grep hello /w/input";
        for (end, manifest, more) in [
            ("home", values(&shared_home), ""),
            ("chart", values(&of_chart), ""),
            ("within", runner_deployment("within", &within), "; docker info | grep from=file"),
        ] {
            import(s, &manifest, &["--release", &format!("{name}-{end}")]).await;
            run(s, &format!("{name}-{end}"), &script(&format!("{binds}{more}"))).await;
            s.kubectl("delete runnerpools --all --wait=false").await;
        }
    });
}
