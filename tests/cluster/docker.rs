//! Jobs with a real dockerd.

use crate::support::*;

pub const WITH_CLIENT: &str = "name: runner, image: 'testbed.invalid/runner:full'";

/// Mounts what the runner would mount for a `container:` job, and uses Docker again after the gate.
const JOB: &str = r#"
    cp /bin/busybox .
    printf 'FROM scratch\nCOPY busybox /bin/\nRUN ["/bin/busybox", "--install", "/bin"]\n' >Dockerfile
    docker build --quiet --tag built . >/dev/null 2>&1
    docker network create job >/dev/null
    echo from the workspace >input
    docker run --detach --name job --network job -v "$PWD:/__w" -v "$(dirname "$(readlink /proc/$PPID/exe)")/../externals:/__e:ro" \
        -v /var/run/docker.sock:/var/run/docker.sock built sleep 3600 >/dev/null
    touch /tmp/running
    until [ -e /tmp/go ]; do sleep 0.3; done
    docker exec job sh -ec 'cat /__w/input >/__w/output; /__e/node20/bin/node; [ -S /var/run/docker.sock ]'
    cat output
    echo MTU $(docker exec job cat /sys/class/net/eth0/mtu) $(docker run --rm built cat /sys/class/net/eth0/mtu)
    docker kill job >/dev/null
    echo passed the gate
"#;

/// Returns the job's log.
async fn a_job_survives_a_rollout(s: &Scenario, spec: &str) -> String {
    let pool = s.warm_pool(spec).await;
    let (job, pod) = pool.start(JOB).await;
    eventually("its container runs", async || {
        let view = pool.view().await;
        assert_eq!(view.job(job).status, Status::InProgress, "{view}");
        s.try_kubectl(&["exec", &pod, "-c", "runner", "--", "ls", "/tmp/running"], "").await
    })
    .await;

    // A rollout can pick a pod just as it turns busy, so this one is told to go as well.
    s.kubectl(&format!("delete pod {pod} --wait=false")).await;
    pool.edit("template: {metadata: {labels: {round: second}}}").await;
    pool.event("TemplateProven", "it changes spec.template.metadata.labels.round").await;
    let in_dind = s.paddock(&format!("shell {pod} -c dind -- cat /proc/1/cmdline")).await;
    assert!(in_dind.out.contains("dockerd"), "{in_dind:?}");
    pool.finish(job).await;
    let view = pool.settled().await;
    assert!(view.condition("SlowToStop").is_null(), "{view}");
    let log = &view.job(job).log;
    assert!(log.starts_with("node from externals\nfrom the workspace\n"), "{log}");
    log.clone()
}

#[test]
fn a_job_builds_and_runs_a_container_through_a_rollout() {
    scenario("docker", async |s| {
        let spec = format!("{{docker: {{}}, template: {{spec: {{containers: [{{{WITH_CLIENT}}}]}}}}}}");
        assert!(a_job_survives_a_rollout(s, &spec).await.contains("MTU 1450 1450\n"));
    });
}

#[test]
fn so_does_one_with_a_rootless_docker_whose_containers_are_not_root_on_the_node() {
    scenario("rootless", async |s| {
        let spec = format!("{{docker: {{rootless: true}}, template: {{spec: {{containers: [{{{WITH_CLIENT}}}]}}}}}}");
        a_job_survives_a_rollout(s, &spec).await;
        let script = "tar -C / -c bin/busybox | docker import - built >/dev/null
            docker run --rm -v $PWD:/work -v /dev:/node built /bin/busybox sh -c \\
              'touch /work/file; echo inside $(id -u); echo >/node/loop-control' || echo outside $(stat -c %u file)";
        let log = Pool::new(s, "build").run(script).await.log;
        assert!(["inside 0", "Permission denied", "outside 1000"].iter().all(|sign| log.contains(sign)), "{log}");
    });
}

#[test]
fn so_does_one_with_a_template_written_for_arc() {
    let spec = r#"
template:
  spec:
    restartPolicy: Never
    securityContext: {supplementalGroups: [123]}
    initContainers:
    - name: init-dind-externals
      image: testbed.invalid/runner:full
      command: [cp, -r, /home/runner/externals/., /home/runner/tmpDir/]
      volumeMounts: [{name: dind-externals, mountPath: /home/runner/tmpDir}]
    containers:
    - name: runner
      image: testbed.invalid/runner:full
      command: [/home/runner/run.sh]
      securityContext: {readOnlyRootFilesystem: true}
      env: [{name: DOCKER_HOST, value: "unix:///var/run/docker.sock"}, {name: RUNNER_WAIT_FOR_DOCKER_IN_SECONDS, value: "120"}]
      volumeMounts: [{name: work, mountPath: /home/runner/_work}, {name: dind-sock, mountPath: /var/run}]
    - name: dind
      image: testbed.invalid/services:1
      # Slow, so that a runner which did not wait would find no Docker.
      command: [sh, -c, 'sleep 6; exec "$@"', sh]
      args: [dockerd, "--host=unix:///var/run/docker.sock", "--group=$(DOCKER_GROUP_GID)"]
      env: [{name: DOCKER_GROUP_GID, value: "123"}]
      # The other scenarios fill the node's CPUs, and dockerd gives its containerd only 15 s to start.
      resources: {requests: {cpu: 1}}
      securityContext: {privileged: true}
      volumeMounts:
      - {name: work, mountPath: /home/runner/_work}
      - {name: dind-sock, mountPath: /var/run}
      - {name: dind-externals, mountPath: /home/runner/externals}
      - {name: images, mountPath: /var/lib/docker}
    volumes: [{name: work, emptyDir: {}}, {name: dind-sock, emptyDir: {}}, {name: dind-externals, emptyDir: {}}, {name: images, emptyDir: {}}]
"#;
    scenario("arc-dind", async |s| drop(a_job_survives_a_rollout(s, spec).await));
}

#[test]
fn no_runner_registers_until_docker_answers() {
    scenario("no-docker", async |s| {
        let template = |wait, dind| {
            let runner =
                format!("{{{WITH_CLIENT}, env: [{{name: RUNNER_WAIT_FOR_DOCKER_IN_SECONDS, value: '{wait}'}}]}}");
            format!("template: {{spec: {{containers: [{runner}, {{name: dind, {dind}}}]}}}}")
        };
        let docker = "docker: {mtu: 1300, registryMirrors: ['https://mirror.invalid']}";
        let broken = async |name, dind| s.pool(name, &format!("{docker}\n{}", template(3, dind))).await;
        // The kubelet tells of the first, and as a rule the agent of the second.
        let pool = broken("build", "envFrom: [{secretRef: {name: missing}}]").await;
        for pool in [&pool, &broken("exits", "args: [dockerd, --no-such-flag]").await] {
            assert!(pool.fault("RunnersHealthy", "DockerUnavailable").await.contains("-c dind"));
            assert!(pool.view().await.runners.is_empty());
        }

        pool.edit(&template(120, "args: [dockerd, --label=tuned=yes]")).await;
        pool.settled().await;
        let log = pool.run("docker info; docker network inspect bridge").await.log;
        for sign in ["https://mirror.invalid", "tuned=yes", r#"driver.mtu": "1300""#] {
            assert!(log.contains(sign), "{sign}: {log}");
        }
    });
}

#[test]
fn an_idle_pod_whose_docker_dies_is_replaced_before_it_takes_a_job() {
    scenario("dead-docker", async |s| {
        let pool =
            s.warm_pool(&format!("{{docker: {{}}, template: {{spec: {{containers: [{{{WITH_CLIENT}}}]}}}}}}")).await;
        // The kubelet sees the first death, and only the agent sees the second.
        for death in ["kill -ABRT 1", "rm /var/run/docker.sock"] {
            let pod = pool.settled().await.one("idle");
            let _ = s.try_kubectl(&["exec", &pod, "-c", "dind", "--", "sh", "-c", death], "").await;
            pool.event("DockerUnavailable", &pod).await;
            pool.until("the pod is gone", |view| view.pod(&pod).is_none()).await;
        }
        assert_eq!(pool.run("docker ps").await.conclusion, Some(Conclusion::Success));
    });
}
