use paddock_api::validate::Valid;

use super::*;
use crate::fixtures::pool_from_yaml;

fn installation() -> Installation {
    Installation {
        docker_image: "docker:dind".into(),
        rootless_docker_image: "docker:dind-rootless".into(),
        agent_image: "paddock:1".into(),
        runner_image: "ghcr.io/actions/actions-runner:latest".into(),
        gateway_host: "paddock-gateway.paddock-system.svc".into(),
        gateway_ip: Some("10.96.0.7".into()),
        ca: "CA".into(),
        ..Installation::default()
    }
}

fn render_in(installation: &Installation, more: &str) -> Template {
    template(Valid::new(&pool_from_yaml(&format!("organization: acme\n{more}"))).unwrap(), installation)
}

fn render(more: &str) -> Template {
    render_in(&installation(), more)
}

#[test]
fn the_minimal_pod() {
    insta::assert_yaml_snapshot!(render("").pod());
}

#[test]
fn a_template_written_for_arc() {
    let pool = r#"
labels: [gpu]
defaultLabels: false
setupCommand: [sh, -c, "echo $(date) $$"]
drainTimeout: 1h
workVolume: {emptyDir: {sizeLimit: 1Gi}}
template:
  metadata: {labels: {team: a}}
  spec:
    restartPolicy: Never
    serviceAccountName: builder
    securityContext: {runAsUser: 0}
    initContainers: [{name: prepare, image: busybox}]
    containers:
    - {name: dind, image: "docker:dind"}
    - name: runner
      image: acme/runner
      command: [/home/runner/run.sh]
      resources: {limits: {cpu: 0.5}}
      volumeMounts: [{name: work, mountPath: /home/runner/_work}]
    volumes: [{name: work, emptyDir: {medium: Memory}}]
"#;
    insta::assert_yaml_snapshot!(render(pool).pod());
}

#[test]
fn docker() {
    insta::assert_yaml_snapshot!(render("docker: {}").pod().spec);
}

#[test]
fn rootless_docker() {
    insta::assert_yaml_snapshot!(render("docker: {rootless: true}").pod().spec);
}

#[test]
fn container_jobs_with_a_gpu_and_a_tool_cache_where_root_is_forbidden() {
    let pool = r#"
containerJobs: {}
template:
  spec:
    securityContext: {runAsNonRoot: true}
    containers:
    - {name: job, env: [{name: A, value: b}]}
    - name: runner
      env: [{name: RUNNER_TOOL_CACHE, value: /opt/tools}]
      securityContext: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}
      resources: {limits: {cpu: 2, ephemeral-storage: 9Gi, nvidia.com/gpu: 1}}
      volumeMounts: [{name: tools, mountPath: /opt/tools}, {name: actions, mountPath: /home/runner/_work/_actions}]
"#;
    insta::assert_yaml_snapshot!(render(pool).pod());
}

#[test]
fn a_workflows_image_keeps_its_user_and_gets_none_of_the_runners_privilege() {
    let runner = "{name: runner, securityContext: {privileged: true, runAsUser: 1001}}";
    let job =
        render(&format!("containerJobs: {{}}\ntemplate: {{spec: {{containers: [{runner}]}}}}")).containers().remove(1);
    assert_eq!((job.name.as_str(), job.security_context), ("paddock-job", None));
}

#[test]
fn docker_tuned_by_a_container_from_arc_behind_a_proxy() {
    let pool = r#"
docker: {mtu: 1400, registryMirrors: ["https://mirror.example"]}
template:
  spec:
    securityContext: {runAsUser: 1001, runAsNonRoot: true}
    initContainers:
    - name: dind
      image: docker:28-dind
      args: [dockerd, "--group=$(DOCKER_GROUP_GID)"]
      restartPolicy: Always
      startupProbe: {exec: {command: [docker, info]}}
      volumeMounts: [{name: dind-sock, mountPath: /run}, {name: dind-externals, mountPath: /home/runner/externals}]
    containers:
    - name: runner
      volumeMounts: [{name: tools, mountPath: /home/runner/_work/_tool}]
"#;
    let installation = Installation { network: Some("digest".into()), ..installation() };
    insta::assert_yaml_snapshot!(render_in(&installation, pool).pod().spec);
}

#[test]
fn a_read_only_root_and_an_agent_in_the_image() {
    let pool = "
agentPath: /opt/paddock-agent
template: {spec: {containers: [{name: runner, image: acme/runner, securityContext: {readOnlyRootFilesystem: true}}]}}";
    insta::assert_yaml_snapshot!(render_in(&Installation { has_pull_secret: true, ..installation() }, pool).pod().spec);
}

#[test]
fn the_agents_image_and_its_pull_secret_go_together() {
    let installation = Installation { has_pull_secret: true, ..installation() };
    for (more, image, secrets) in
        [("", "paddock:1", 1), ("agentPath: /a\ndocker: {}", "ghcr.io/actions/actions-runner:latest", 0)]
    {
        let pod = render_in(&installation, more).pod().spec.unwrap();
        assert_eq!(pod.init_containers.unwrap()[0].image.as_deref(), Some(image));
        assert_eq!(pod.image_pull_secrets.unwrap_or_default().len(), secrets);
    }
}

#[test]
fn only_what_reaches_the_pod_or_its_runner_changes_the_revision() {
    let plain = render("").revision;
    for same in [
        "replicas: 9",
        "maxRunnerPods: 3",
        "suspend: true",
        "credentialSecretName: other",
        "denyDisruption: false",
        "recreateDeadline: 1h",
        "workVolume: {}",
    ] {
        assert_eq!(render(same).revision, plain, "{same}");
    }
    for other in [
        "labels: [a]",
        "runnerGroup: a",
        "defaultLabels: false",
        "setupCommand: [x]",
        "drainTimeout: 1h",
        "runnerDirectory: /runner",
    ] {
        assert_ne!(render(other).revision, plain, "{other}");
    }
}

#[test]
fn the_agents_pull_secret_hides_none_of_the_service_accounts() {
    let account_pull_secrets = [(("ci".into(), "default".into()), vec!["theirs".into()])].into();
    let installation = Installation { has_pull_secret: true, account_pull_secrets, ..installation() };
    for (spec, expected) in [
        ("{}", "theirs paddock-pull-build"),
        ("{serviceAccountName: other}", "paddock-pull-build"),
        ("{imagePullSecrets: [{name: listed}]}", "listed paddock-pull-build"),
    ] {
        let pod = render_in(&installation, &format!("template: {{spec: {spec}}}")).pod().spec.unwrap();
        let names: Vec<_> = pod.image_pull_secrets.unwrap().into_iter().map(|secret| secret.name).collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn a_uid_is_pinned_only_where_the_kubelet_needs_one_and_the_cluster_gives_none() {
    let non_root = "template: {spec: {securityContext: {runAsNonRoot: true}}}";
    for (more, assigns_uids, expected) in [("", false, None), (non_root, false, Some(1001)), (non_root, true, None)] {
        let runner = render_in(&Installation { assigns_uids, ..installation() }, more).containers().remove(0);
        assert_eq!(runner.security_context.and_then(|context| context.run_as_user), expected, "{more} {assigns_uids}");
    }
}

/// `paddock rollback` and a class's waves know a change of the pods only by that list.
#[test]
fn every_field_that_changes_the_pod_is_listed_as_rolled_out() {
    let others = "credentialSecretName: a; sharedCredential: a; class: a; existingScaleSet: Join; replicas: 2; \
        maxRunnerPods: 2; schedules: [{name: a, start: '0 8 * * *', end: '0 9 * * *', replicas: 2}]; autoWarm: {}; headroom: 1; \
        scaleDownDelay: 1s; suspend: true; recreateDeadline: 1h; denyDisruption: false; hold: {}; rerunInterrupted: true; \
        notifications: {slack: {}}";
    let crd = paddock_api::crd::runner_pool();
    let schema = crd.spec.versions[0].schema.as_ref().and_then(|it| it.open_api_v3_schema.as_ref()).unwrap();
    let spec = &schema.properties.as_ref().unwrap()["spec"];
    let messages = spec.x_kubernetes_validations.iter().flatten().filter_map(|rule| rule.message.as_deref());
    let immutable: Vec<_> = messages.filter_map(|it| it.split_once(" is immutable")?.0.split('.').next()).collect();
    let fields = spec.properties.as_ref().unwrap().keys().map(String::as_str);
    for field in fields.filter(|it| !immutable.contains(it) && !crate::history::ROLLED_OUT_FIELDS.contains(it)) {
        let line = others.split("; ").find(|line| line.starts_with(&format!("{field}:")));
        let line = line.unwrap_or_else(|| panic!("add {field} to ROLLED_OUT_FIELDS, or give it a value here"));
        assert!(render(&format!("registration: ScaleSet\n{line}")) == render("registration: ScaleSet"), "{field}");
    }
}
