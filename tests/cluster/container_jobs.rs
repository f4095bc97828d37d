//! Jobs with `container:`, `services:` and container actions, in pods with no privilege.

use testbed::{NODE_IP, control::Job};

use crate::support::{controllers::HostPod, *};

const BUSYBOX: &str = "testbed.invalid/busybox:1";
/// It says that it is Alpine, runs as uid 4242, and by default serves its `/etc` on port 80.
const ALPINE: &str = "testbed.invalid/alpine:1";
const POSTGRES: &str = "testbed.invalid/postgres:1";
pub const RESTRICTED: &str = "
containerJobs: {}
template:
  spec:
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: runner
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      resources: {requests: {cpu: 1}, limits: {memory: 700Mi}}";

/// A step that shows that it has begun, and then runs until [`open_gate`].
const GATE: &str = "{run: 'touch /__w/begun; until [ -e /__w/go ]; do sleep 0.2; done'}";

/// Starts a job that has a [`GATE`], and returns its id and its pod once it is there.
async fn start(s: &Scenario, pool: &Pool<'_>, job: &str) -> (u64, String) {
    let id = pool.queue_workflow(job).await;
    let pod =
        pool.until("the job has a runner", |view| view.job(id).runner.is_some()).await.job(id).runner.clone().unwrap();
    eventually("the job is at its gate", async || {
        let view = pool.view().await;
        assert_eq!(view.job(id).status, Status::InProgress, "{view}");
        s.try_kubectl(&words(&format!("exec {pod} -c runner -- ls _work/begun")), "").await
    })
    .await;
    (id, pod)
}

async fn open_gate(s: &Scenario, pod: &str) {
    // The pod can end so soon that exec fails, although it has done its work.
    let _ = s.try_kubectl(&words(&format!("exec {pod} -c runner -- touch _work/go")), "").await;
}

fn assert_ended(job: &Job, conclusion: Conclusion, signs: &[&str]) {
    let missing: Vec<_> = signs.iter().filter(|sign| !job.log.contains(**sign)).collect();
    assert!(
        job.conclusion == Some(conclusion) && missing.is_empty(),
        "{:?}, without {missing:?}:\n{}",
        job.conclusion,
        job.log
    );
}

fn database_job(image: &str, action: &str) -> String {
    format!(
        r#"
container: {{image: '{POSTGRES}', env: {{PGPASSWORD: open-sesame, PGUSER: postgres}}}}
services:
  db:
    image: '{image}'
    env: {{POSTGRES_PASSWORD: open-sesame}}
    ports: ['6543:5432']
    options: --health-cmd "pg_isready -U postgres" --health-interval 10s --health-retries 9
steps:
- {GATE}
- id: query
  run: |
    psql -h db -Atc 'select 6 * 7' >answer
    echo "port=$(psql -h localhost -p 6543 -Atc 'show port')" >>$GITHUB_OUTPUT
    echo "limit: $(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null)"
    [ ! -e /var/run/secrets ] && [ ! -e /paddock-identity ]
- id: action
  {action}
- run: echo "$(cat reply), ${{{{ steps.action.outputs.said }}}}, on port ${{{{ steps.query.outputs.port }}}}"
"#
    )
}

/// The arguments of a shell for an action that reads the job's file and reaches its service.
const ACTION: &str =
    r#""echo the answer is $(cat answer) >reply; nc db 5432 </dev/null; echo said=from $PWD >>$GITHUB_OUTPUT""#;
const DATABASE_SIGNS: [&str; 2] = ["the answer is 42, from /github/workspace, on port 5432", "limit: 734003200"];

pub async fn restrict(s: &Scenario) {
    s.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", s.namespace)).await;
}

#[test]
fn a_restricted_job_uses_postgres_and_an_action_through_a_rollout_and_a_deletion() {
    scenario("containers", async |s| {
        restrict(s).await;
        let pool = s.warm_pool(RESTRICTED).await;
        let action = format!("uses: docker://{BUSYBOX}\n  with: {{entrypoint: sh, args: '-ec {ACTION}'}}");
        let (job, pod) = start(s, &pool, &database_job(POSTGRES, &action)).await;
        assert!(!s.kubectl(&format!("get pod {pod} -o yaml")).await.contains("open-sesame"));

        assert_eq!(pool.evict(&pod).await, Err(429));
        let refusal = s.try_kubectl(&["delete", "pod", &pod], "").await.unwrap_err();
        assert!(refusal.contains("Paddock deletes it when the job ends"), "{refusal}");
        pool.edit("{replicas: 0, labels: [changed], denyDisruption: false}").await;
        pool.until("only the job's pod is left", |view| {
            view.pods.len() == 1 && view.condition("Reconciling").is_null()
        })
        .await;
        assert_eq!(pool.evict(&pod).await, Err(429));

        open_gate(s, &pod).await;
        assert_ended(&pool.ended(job).await, Conclusion::Success, &DATABASE_SIGNS);
        pool.settled().await;
        eventually("the service's Secret has gone", async || {
            Some(s.kubectl("get secrets -o name").await)
                .filter(|all| !all.contains("paddock-service"))
                .ok_or(String::new())
        })
        .await;
    });
}

#[test]
fn no_eviction_ends_a_container_job_while_no_controller_answers() {
    scenario_alone("unanswered", async |s| {
        let (pool, plain) = (s.warm_pool("containerJobs: {}").await, s.pool("plain", "replicas: 1").await);
        let idle = plain.settled().await.one("idle");
        let action = format!("{{uses: 'docker://{BUSYBOX}', with: {{entrypoint: echo, args: an action}}}}");
        let steps = format!("container: {{image: '{BUSYBOX}'}}\nsteps: [{GATE}, {action}]");
        let (job, pod) = start(s, &pool, &steps).await;
        pool.until("the pod is busy", |view| view.names("busy").len() == 1).await;

        controllers::stop().await;
        assert_eq!((pool.evict(&pod).await, plain.evict(&idle).await), (Err(500), Ok(())));
        controllers::restore().await;
        open_gate(s, &pod).await;
        assert_ended(&pool.ended(job).await, Conclusion::Success, &["an action"]);
    });
}

#[test]
fn an_image_may_be_alpine_have_its_own_user_or_have_no_shell() {
    scenario("any-image", async |s| {
        let pool = s.warm_pool("{containerJobs: {}, replicas: 2}").await;
        let alpine = format!(
            r#"
container: {{image: '{ALPINE}', options: --shm-size 1g}}
steps:
- run: mkdir bin; echo 'echo tool of $(id -u) in $HOME >/dev/stderr' >bin/tool; chmod +x bin/tool; echo $PWD/bin >>$GITHUB_PATH
- run: tool; touch $HOME/file
- uses: ./index.js"#
        );
        let bare =
            "{container: {image: 'testbed.invalid/bare:1'}, steps: [{shell: 'cat {0}', run: read with no shell}]}";
        let root = format!(
            "{{container: {{image: '{BUSYBOX}', options: --user 7, volumes: ['${{{{ github.workspace }}}}/out:/results']}}, steps: [{{run: 'touch file; echo $(id -u) $(readlink /results) >/dev/stdout'}}]}}"
        );
        let on_the_runner = format!(
            "{{services: {{web: {{image: '{ALPINE}', ports: ['80']}}}}, steps: [{{run: 'printf \"GET /os-release HTTP/1.0\\r\\n\\r\\n\" | nc web 80; whoami'}}]}}"
        );
        let cases: [(&str, &[&str]); 4] = [
            (&alpine, &["tool of 4242 in /github/home", "node for Alpine", "option --shm-size is ignored"]),
            (bare, &["read with no shell"]),
            (&root, &["7 /__w/app/app/out"]),
            (&on_the_runner, &["ID=alpine\nrunner"]),
        ];
        let mut queued = Vec::new();
        for (job, signs) in cases {
            queued.push((pool.queue_workflow(job).await, signs));
        }
        for (id, signs) in queued {
            assert_ended(&pool.ended(id).await, Conclusion::Success, signs);
        }
    });
}

#[test]
fn what_cannot_work_fails_in_the_jobs_log_with_the_cure() {
    scenario("cannot-work", async |s| {
        let pool = s.warm_pool("{containerJobs: {}, replicas: 2}").await;
        let check = r#"--health-cmd "echo not yet; false" --health-interval 1s --health-retries 2"#;
        let mut queued = Vec::new();
        for (job, sign) in [
            ("steps: [{uses: ./Dockerfile}]".into(), "write `uses: docker://IMAGE`"),
            (format!("container: {{image: '{BUSYBOX}', options: --privileged}}"), "--privileged asks for a privilege"),
            ("container: {image: 'testbed.invalid/missing:1'}".into(), "its image cannot be pulled; check the name"),
            (
                format!("services: {{web: {{image: '{ALPINE}', options: '{check}'}}}}"),
                "service web: its health check keeps failing: exit code 1: not yet",
            ),
        ] {
            let job: String = job;
            queued.push((pool.queue_workflow(&job).await, sign));
        }
        for (id, sign) in queued {
            assert_ended(&pool.ended(id).await, Conclusion::Failure, &["::error::Paddock: ", sign]);
        }
        // A pod that is idle goes at once, but only after GitHub has removed its runner.
        let idle = pool.settled().await.one("idle");
        eventually("the deletion is accepted", async || {
            s.try_kubectl(&words(&format!("delete pod {idle} --ignore-not-found --wait=false")), "").await
        })
        .await;
        assert!(pool.view().await.runners.iter().all(|runner| runner.name != idle));
    });
}

#[test]
fn a_cancelled_step_stops_a_killed_container_fails_and_a_hold_keeps_the_containers() {
    scenario("stopped-step", async |s| {
        let pool = s.warm_pool("{containerJobs: {}, hold: {}, drainTimeout: 10s}").await;
        let first = "{run: 'echo a clue >/tmp/clue; paddock-agent hold; setsid sleep 7777 &'}";
        let second = GATE.replace("touch", "setsid sleep 8888 & touch");
        let job = format!("{{container: {{image: '{ALPINE}', env: {{A: b}}}}, steps: [{first}, {second}]}}");
        let (id, pod) = start(s, &pool, &job).await;
        s.order::<()>(Order::Cancel { job: id }).await;
        assert_ended(&pool.ended(id).await, Conclusion::Cancelled, &[]);
        pool.until("the pod is held", |view| view.names("held").contains(&pod)).await;
        let shell = program("paddock", &["-n", &s.namespace, "shell", &pod], "echo $A $PWD $(cat /tmp/clue); ps").await;
        assert!(shell.out.starts_with("b /__w/app/app a clue\n"), "{shell:?}");
        assert!(shell.out.contains("sleep 7777") && !shell.out.contains("sleep 8888"), "{shell:?}");
        assert_eq!(s.paddock(&format!("shell {pod} --runner -- whoami")).await.out, "runner\n");
        s.paddock(&format!("release {pod}")).await.into_result().unwrap();

        // A job whose image cannot be pulled has no container, so the shell is in the runner's.
        let id = pool.queue_workflow("{container: {image: 'testbed.invalid/missing:1'}, steps: [{run: 'true'}]}").await;
        let pod = pool.ended(id).await.runner.unwrap();
        pool.until("the pod is held", |view| view.names("held").contains(&pod)).await;
        assert_eq!(s.paddock(&format!("shell {pod} -- whoami")).await.out, "runner\n");
        s.paddock(&format!("release {pod}")).await.into_result().unwrap();

        let job = format!("{{container: {{image: '{BUSYBOX}'}}, steps: [{GATE}, {{run: echo carried on}}]}}");
        let (id, pod) = start(s, &pool, &job).await;
        HostPod::start(s).await.signal(&pod, "paddock-job", "KILL").await;
        let killed = pool.ended(id).await;
        assert_ended(&killed, Conclusion::Failure, &["the job's container: it has ended"]);
        assert!(!killed.log.contains("carried on"), "{killed:?}");

        // The deletion is put off for no longer than drainTimeout.
        let (id, pod) = start(s, &pool, &job).await;
        s.try_kubectl(&["delete", "pod", &pod], "").await.unwrap_err();
        assert_ended(&pool.ended(id).await, Conclusion::Failure, &["the runner's pod was deleted"]);
        pool.until("the pod has gone", |view| view.pod(&pod).is_none()).await;
    });
}

/// Starts a registry with TLS and a password that has PostgreSQL and an action, and has the controller trust it.
async fn private_registry(s: &Scenario) -> String {
    let (address, made) =
        (format!("{NODE_IP}:5443"), rcgen::generate_simple_self_signed([NODE_IP.to_owned()]).unwrap());
    let settings = json!({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": "/tmp/storage"}}, "auth": {"htpasswd": {"realm": "private", "path": "users"}},
        "http": {"addr": address, "tls": {"certificate": "certificate", "key": "key"}},
    });
    let script = r#"trap exit TERM; cd /tmp; echo "$1" >users; echo "$2" >settings; echo "$3" >certificate; echo "$4" >key
        docker-registry serve settings & export SSL_CERT_FILE=certificate; crane auth login $0 -u paddock -p let-me-in
        until crane push /image.tar $0/staged; do sleep 0.2; done
        crane mutate $0/staged -t $0/postgres:1 --user 0
        crane mutate $0/staged -t $0/action:1 --user 0 --entrypoint /bin/sh,-ec --env PATH=/bin && touch pushed; wait"#;
    let archive = testbed::cluster_directory().join("images/base/postgres-1.tar").canonicalize().unwrap();
    let spec = json!({
        "hostNetwork": true,
        "containers": [{
            "name": "registry", "image": "testbed.invalid/services:1", "volumeMounts": [{"name": "image", "mountPath": "/image.tar"}],
            "command": ["sh", "-c", script, address, crate::registry::HTPASSWD, settings.to_string(), made.cert.pem(), made.signing_key.serialize_pem()],
            "readinessProbe": {"exec": {"command": ["ls", "/tmp/pushed"]}, "periodSeconds": 2, "timeoutSeconds": 20},
        }],
        "volumes": [{"name": "image", "hostPath": {"path": archive, "type": "File"}}],
    });
    controllers::store("ConfigMap", "paddock-trust", json!({"registry.crt": made.cert.pem()})).await;
    s.run_pod("registry", spec).await;
    s.kubectl(&format!("create secret docker-registry login --docker-server={address} --docker-username=paddock --docker-password=let-me-in")).await;
    address
}

#[test]
fn private_images_run_as_they_are_and_steps_need_no_controller_and_no_api_server() {
    scenario_alone("private-images", async |s| {
        let (registry, host_pod) = (private_registry(s).await, HostPod::start(s).await);
        controllers::enforce(r"{githubUrls: [http://10.77.0.1], containerImageRule: '.*/(postgres|action):1'}").await;
        restrict(s).await;
        let pool = s.warm_pool(&format!("{RESTRICTED}\n    imagePullSecrets: [{{name: login}}]")).await;
        let forbidden = pool.queue_workflow("container: {image: ubuntu}").await;
        assert_ended(
            &pool.ended(forbidden).await,
            Conclusion::Failure,
            &["\"docker.io/library/ubuntu:latest\" does not match the policy's containerImageRule"],
        );

        let action = format!(
            "uses: docker://{registry}/action:1\n  with: {{args: '{}'}}",
            ACTION.replace("\"echo", "\"touch /__w/begun; until [ -e /__w/go ]; do sleep 0.2; done; echo")
        );
        let job = database_job(&format!("{registry}/postgres:1"), &action).replace(&format!("- {GATE}\n"), "")
            + "- run: psql -h db -Atc \"select 'still there'\"; echo $(grep -c BEGIN $SSL_CERT_FILE) CA";
        let (id, pod) = start(s, &pool, &job).await;
        // The API server stays stopped until the job's worker has gone.
        let outage = r#"kill -STOP $(pidof kube-apiserver); kill -9 $(pidof paddock)
            for pid in $(pidof Runner.Worker); do cd /proc/$pid/root/home/runner/_work && [ -e begun ] && touch go && break; done; cd /
            for _ in $(seq 300); do [ -e /proc/$pid ] || break; sleep 0.2; done; date +%s >/tmp/resumed; kill -CONT $(pidof kube-apiserver)"#;
        host_pod.run(r#"setsid sh -c "sleep 0.5; $1" >/dev/null 2>&1 </dev/null &"#, outage).await;
        let has_ended = async || {
            let job = pool.github().await.jobs.into_iter().find(|job| job.id == id).unwrap();
            job.completed_at.map(|at| (job.clone(), at)).ok_or(format!("{job:?}"))
        };
        let (job, ended_at) = eventually("the job has ended", has_ended).await;
        let resumed_at: i64 = host_pod.run("cat /tmp/resumed", "").await.trim().parse().unwrap();
        assert!(ended_at.timestamp() <= resumed_at, "the job waited for the API server");
        assert_ended(&job, Conclusion::Success, &[DATABASE_SIGNS[0], "still there\n1 CA", "database system is ready"]);
        pool.event("JobSucceeded", &pod).await;
    });
}

#[test]
fn a_pool_whose_service_account_could_read_its_credential_gets_no_runner() {
    scenario("exposed", async |s| {
        s.kubectl("create serviceaccount builder").await;
        s.kubectl("create role arc --verb=get,list --resource=secrets").await;
        let spec = "template: {spec: {serviceAccountName: builder}}";
        let pool = s.warm_pool(spec).await;
        s.kubectl(&format!("create rolebinding arc --role=arc --serviceaccount={}:builder", s.namespace)).await;
        let refused = async || {
            s.try_kubectl(
                &words("patch runnerpool build --dry-run=server --type=merge -p {\"spec\":{\"replicas\":2}}"),
                "",
            )
            .await
            .err()
            .ok_or(String::new())
        };
        let refusal = eventually("an edit is refused", refused).await;
        assert!(refusal.contains("service account builder may get Secret github-credentials"), "{refusal}");

        let replaced = async || {
            s.kubectl("delete pods --all --wait=false").await;
            let view = pool
                .until("a new pod has an outcome", |view| {
                    !view.names("idle").is_empty() || view.condition("Ready")["reason"] == "CredentialExposed"
                })
                .await;
            view.names("idle").is_empty().then_some(()).ok_or(view.to_string())
        };
        // Each replica keeps its answers for a few seconds.
        eventually("a new pod is refused a runner", replaced).await;
        s.kubectl("delete rolebinding arc").await;
        pool.settled().await;
    });
}

/// `CONTAINER_JOBS` and `WORKSPACE_MIB` make the run longer, for the figures in the docs.
#[test]
fn the_time_that_a_container_and_its_steps_take() {
    const STEPS: usize = 40;
    let (jobs, size) = (setting("CONTAINER_JOBS", 1), setting("WORKSPACE_MIB", 1));
    scenario("container-times", async |s| {
        let pool = s.warm_pool("containerJobs: {}").await;
        let run = async |container: &str, steps: &str| {
            pool.rested().await;
            let job = pool.ended(pool.queue_workflow(&format!("{{{container} steps: [{steps}]}}")).await).await;
            assert_ended(&job, Conclusion::Success, &[]);
            job.log
        };
        let in_container = format!("container: {{image: '{BUSYBOX}'}},");
        let mut starts = Vec::new();
        for _ in 0..jobs {
            let log = run(&in_container, "").await;
            starts.push(log.split_once(" in ").unwrap().1.split(' ').next().unwrap().parse::<u32>().unwrap());
        }
        starts.sort();
        report("a job's container is ready", &format!("p50 {} ms, of {starts:?}", starts[starts.len() / 2]));

        let clock = "{run: 'echo uptime $(cat /proc/uptime)'}";
        let steps = format!(
            "{{run: 'head -c {size}m /dev/zero >large; sync'}}, {clock}, {}{clock}",
            "{run: 'true'}, ".repeat(STEPS - 1)
        );
        for (place, container) in [("outside a container", ""), ("in a container", &in_container)] {
            let log = run(container, &steps).await;
            let times: Vec<f64> =
                log.lines().filter_map(|line| line.strip_prefix("uptime ")?.split(' ').next()?.parse().ok()).collect();
            report(
                &format!("a step {place}, with {size} MiB in the workspace"),
                &format!("{:.1} ms", (times[1] - times[0]) * 1000.0 / STEPS as f64),
            );
        }
    });
}
