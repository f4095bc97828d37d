//! RunnerTask: what runs, how it ends, and when.

use std::process::Stdio;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

pub const FOR_EVER: &str = "[sh, -c, 'trap exit TERM; sleep 9999 & wait']";

fn exit_codes(status: &Value) -> Value {
    status["steps"].as_array().unwrap().iter().map(|step| step["exitCode"].clone()).collect()
}

#[test]
fn fail_fast_timeout_and_retries_do_what_they_say() {
    scenario("steps", async |s| {
        let failing = "{name: bad, command: [sh, -c, 'sleep 1; exit 4']}";
        let fast = s
            .task("fast", &format!("failFast: true, steps: [{{name: long, command: [sleep, '9999']}}, {failing}]"))
            .await;
        let patient = s.task("patient", &format!("steps: [{{name: long, command: [sleep, '8']}}, {failing}]")).await;
        let slow = s.task("slow", &format!("timeout: 10s, command: {FOR_EVER}")).await;
        let retried = s.task("retried", "retries: 1, command: [sh, -c, 'echo run $PADDOCK_RUN_ID; exit 9']").await;
        let sidecar = format!("{{name: db, image: 'testbed.invalid/busybox:1', command: {FOR_EVER}}}");
        let own_name = "env: [{name: PADDOCK_TASK, value: mine}], command: [sh, -c, 'echo $PADDOCK_TASK in $(pwd)']";
        let served = s.task("served", &format!("sidecars: [{sidecar}], {own_name}")).await;
        let imageless = s.task("imageless", "steps: [{name: a, image: 'testbed.invalid/none:1'}]").await;
        let refused = s.task("refused", "command: [a], template: {spec: {serviceAccountName: nobody}}").await;
        let poolless = s.task("poolless", "command: ['true'], pool: later").await;

        fast.reaches("Failed", "step bad exited with code 4").await;
        fast.until("has the stopped step's end", |status| exit_codes(status) == json!([137, 4])).await;
        assert_eq!(exit_codes(&patient.reaches("Failed", "StepFailed").await), json!([0, 4]));
        slow.reaches("Failed", "stopped after 10s").await;
        assert_eq!(retried.reaches("Failed", "code 9").await["attempts"], 2);
        let run_id = s.kubectl("get job retried -o jsonpath={.metadata.uid}").await;
        assert_eq!(retried.log().await.matches(&format!("run {run_id}")).count(), 2);
        let status = served.reaches("Succeeded", "Completed").await;
        assert!(
            status["startTime"].as_str() <= status["completionTime"].as_str()
                && served.log().await.contains("mine in /workspace")
        );
        refused.reaches("Error", "PodRefused").await;
        poolless.reaches("Error", "PoolNotFound").await;
        s.pool("later", "suspend: true").await;
        poolless.reaches("Succeeded", "Completed").await;
        imageless.reaches("Error", "cannot pull image testbed.invalid/none:1").await;
    });
}

#[test]
fn each_concurrency_policy_does_what_it_says_and_every_edit_reaches_the_cron_job() {
    scenario("cron", async |s| {
        let every = |policy| format!("schedule: '@every 6s', concurrencyPolicy: {policy}, command: {FOR_EVER}");
        let [forbid, allow, replace] = ["Forbid", "Allow", "Replace"].map(every);
        let (forbid, allow, replace) =
            (s.task("forbid", &forbid).await, s.task("allow", &allow).await, s.task("replace", &replace).await);
        let runs = async |task: &Task<'_>, test: &dyn Fn(&[String]) -> bool| {
            eventually("its runs are as expected", async || {
                Some(task.running().await).filter(|all| test(all)).ok_or(String::new())
            })
            .await
        };
        let (kept, replaced) =
            (runs(&forbid, &|all| all.len() == 1).await, runs(&replace, &|all| all.len() == 1).await);
        // A CronJob names its Jobs after the minute, so none starts two in one.
        runs(&allow, &|all| all.len() == 2).await;
        runs(&replace, &|all| all.len() == 1 && all != replaced).await;
        assert_eq!(forbid.running().await, kept);
        assert!(forbid.reaches("Running", "Running").await["lastScheduleTime"].is_string());
        s.kubectl("delete runnertasks allow replace").await;

        s.pool("build", "suspend: true").await;
        let edits =
            "schedule: '0 4 * * *', timeZone: europe/berlin, suspend: true, retries: 2, failedJobsHistoryLimit: 5";
        let task = s.task("switch", &format!("pool: build, command: ['true'], {edits}")).await;
        let shows = async |expected: &str| {
            let fields = "{.spec.schedule},{.spec.timeZone},{.spec.suspend},{..backoffLimit},{.spec.failedJobsHistoryLimit},{..containers[0].image}";
            let look = async || {
                let shown = s.kubectl(&format!("get cronjob switch --ignore-not-found -o jsonpath={fields}")).await;
                if shown == expected { Ok(()) } else { Err(shown) }
            };
            eventually("the CronJob has the edit", look).await
        };
        shows("0 4 * * *,Europe/Berlin,true,2,5,testbed.invalid/runner:1").await;
        s.task("switch", "pool: build, command: ['true'], schedule: '@yearly'").await;
        s.pool(
            "build",
            "{suspend: true, template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}}",
        )
        .await;
        shows("@yearly,UTC,false,0,1,testbed.invalid/runner:2").await;
        s.task("switch", "pool: build, command: ['true']").await;
        shows("").await;
        task.reaches("Succeeded", "Job switch").await;
    });
}

#[test]
fn paddock_run_streams_logs_exits_as_the_task_does_and_cancels() {
    scenario("run", async |s| {
        s.pool(
            "build",
            "{suspend: true, template: {spec: {containers: [{name: runner, env: [{name: FROM, value: pool}]}]}}}",
        )
        .await;
        let ran = program(
            "paddock",
            &["run", "-n", &s.namespace, "--pool", "build", "--", "sh", "-c", "echo $FROM; exit 6"],
            "",
        )
        .await;
        assert_eq!((ran.code, ran.out.as_str()), (6, "[main] pool\n"), "{ran:?}");
        assert!(ran.err.contains("exited with code 6") && !ran.err.contains("kubectl logs"), "{ran:?}");
        assert_eq!(s.paddock("run --pool build df -h").await.code, 2);
        let piped = program("paddock", &["run", "-n", &s.namespace, "-i", "--", "sh"], "echo $((6 * 7))\n").await;
        assert_eq!((piped.code, piped.out.as_str()), (0, "[main] 42\n"), "{piped:?}");
        let typed =
            format!("paddock run -n {} -it -- sh -c 'read word; [ -t 0 ] && echo \"got $word\"; exit 5'", s.namespace);
        let typed = program("script", &["-qec", &typed, "/dev/null"], "it\n").await;
        assert!(typed.code == 5 && typed.out.contains("got it"), "{typed:?}");

        let steps = "steps: [{name: a, command: [echo, one]}, {name: b, command: [echo, two]}]";
        s.task("nightly", &format!("schedule: '@yearly', {steps}")).await;
        let copy = s.paddock("run nightly").await;
        assert!(copy.code == 0 && copy.out.contains("[a] one\n") && copy.out.contains("[b] two\n"), "{copy:?}");
        s.task("once", "command: ['false']").await.reaches("Failed", "exited with code 1").await;
        let edit =
            s.try_kubectl(&["patch", "rt", "once", "--type=merge", r#"-p={"spec":{"command":["true"]}}"#], "").await;
        assert!(edit.as_ref().unwrap().contains("use paddock run once"), "{edit:?}");
        let (all, tasks) = (s.paddock("status").await, s.paddock("status --tasks -o json").await);
        assert!(all.out.contains("\nnightly ") && all.out.contains("StepFailed"), "{all:?}");
        assert!(tasks.code == 1 && tasks.out.contains(r#""phase": "Failed""#), "{tasks:?}");
        s.kubectl("delete rt once").await;

        let file = s.scratch().join("task.yaml");
        let spec = "{command: [sh, -c, 'echo begun; sleep 9999']}";
        std::fs::write(
            &file,
            format!(
                "apiVersion: paddock.dev/v1alpha1\r\nkind: RunnerTask\r\nmetadata: {{name: long}}\r\nspec: {spec}\r\n"
            ),
        )
        .unwrap();
        let mut long = tokio::process::Command::new(home().join("bin/paddock"));
        let mut long = long
            .args(["run", "-n", &s.namespace, "-f"])
            .arg(file)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(long.stdout.take().unwrap()).lines();
        assert_eq!(tokio::time::timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap().unwrap(), "[main] begun");
        kill(Pid::from_raw(long.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
        assert_eq!(long.wait().await.unwrap().code(), Some(130));
        let left = async || {
            Some(s.kubectl("get runnertasks,jobs,pods -o name").await)
                .filter(|all| all.trim() == "runnertask.paddock.dev/nightly")
        };
        eventually("only the scheduled task is left", async || left().await.ok_or(String::new())).await;
    });
}

/// A crash leaves the writes before it, and none after. So does a refusal, and that can be aimed.
#[test]
fn a_one_off_task_runs_once_wherever_the_controller_is_stopped() {
    scenario_alone("once", async |s| {
        let (name, host_pod) = (&s.namespace, controllers::HostPod::start(s).await);
        let stops = [
            ("before-job", "request.operation == 'CREATE' && object.kind == 'Job'"),
            ("before-note", "has(object.status.oneOffUid)"),
            ("before-start", "request.operation == 'UPDATE' && object.kind == 'Job'"),
            ("before-result", "has(object.status.completionTime) && object.kind == 'RunnerTask'"),
            ("before-expiry", "has(object.spec.ttlSecondsAfterFinished)"),
        ];
        let rules = stops.map(|(task, write)| json!({"expression": format!("!(object.metadata.name == '{task}' && {write})"), "message": "stopped here"}));
        let resources = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["jobs", "runnertasks/status"]}]);
        let ours = format!("request.namespace == '{name}' && request.userInfo.username.endsWith(':paddock')");
        let policy = json!({"matchConstraints": {"resourceRules": resources}, "matchConditions": [{"name": "ours", "expression": ours}], "validations": rules});
        for (kind, spec) in [("", policy), ("Binding", json!({"policyName": name, "validationActions": ["Deny"]}))] {
            let kind = format!("ValidatingAdmissionPolicy{kind}");
            s.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()).await;
        }
        let probe =
            words("create job before-job --image=a --dry-run=server --as=system:serviceaccount:paddock-system:paddock");
        eventually("the refusals are in force", async || {
            s.try_kubectl(&probe, "").await.err().filter(|it| it.contains("stopped here")).ok_or(String::new())
        })
        .await;

        let counted = format!("template: {{spec: {{volumes: [{{name: v, hostPath: {{path: /run/{name}, type: DirectoryOrCreate}}}}],
            containers: [{{name: runner, securityContext: {{runAsUser: 0}}, volumeMounts: [{{name: v, mountPath: /v}}]}}]}}}}");
        let mut tasks = Vec::new();
        for (task, _) in stops {
            tasks.push(
                s.task(
                    task,
                    &format!("{counted}, ttlAfterFinished: 0s, command: [sh, -c, 'echo $PADDOCK_TASK >>/v/runs']"),
                )
                .await,
            );
        }
        let all_stopped = async || {
            let audit = std::fs::read_to_string(testbed::cluster_directory().join("log/audit")).unwrap();
            let refused = |task: &str| {
                audit.lines().any(|line| [name, task, "stopped here"].iter().all(|words| line.contains(words)))
            };
            stops.iter().find(|(task, _)| !refused(task)).map_or(Ok(()), |(task, _)| Err(task.to_string()))
        };
        eventually("each task has come to its write", all_stopped).await;
        host_pod.kill(&controllers::replicas().await).await;
        s.kubectl(&format!("delete validatingadmissionpolicybinding,validatingadmissionpolicy {name}")).await;

        for task in &tasks {
            task.reaches("Succeeded", "Completed").await;
        }
        eventually("the Jobs are collected", async || {
            Some(s.kubectl("get jobs -o name").await).filter(String::is_empty).ok_or(String::new())
        })
        .await;
        controllers::steady().await;
        let edited = s.task("before-job", &format!("{counted}, command: [sh, -c, 'echo again >>/v/runs']")).await;
        edited.reaches("Succeeded", "Completed").await;
        let reader = s.task("reader", &format!("{counted}, command: [sort, /v/runs]")).await;
        reader.reaches("Succeeded", "Completed").await;
        assert_eq!(
            words(&reader.log().await),
            ["before-expiry", "before-job", "before-note", "before-result", "before-start"]
        );
    });
}
