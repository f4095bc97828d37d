//! The commands that say what is going on.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{holds::run_url, support::*};

#[test]
fn status_and_runners_show_both_views_and_prune_takes_only_what_leaked() {
    scenario("status", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let (job, busy) = pool.start(GATED).await;
        pool.until("the status has caught up", |view| view.status("busy") == 1 && view.status("idle") == 1).await;
        let table = s.says("status", 0, "1/1").await;
        assert!(table.starts_with("NAME ") && table.contains(&pool.label()) && !table.contains('\u{1b}'), "{table}");
        let on_a_terminal = program(
            "script",
            &["-qec", &format!("TERM=xterm kubectl paddock status -n {}", s.namespace), "/dev/null"],
            "",
        )
        .await;
        assert!(on_a_terminal.out.contains("\u{1b}[32mListening"), "{on_a_terminal:?}");
        let all: Vec<Value> =
            serde_json::from_str(&s.paddock("status -A -o json --context testbed").await.out).unwrap();
        assert!(all.iter().any(|it| it["namespace"] == s.namespace && it["busy"] == 1), "{all:?}");
        let elsewhere = program("paddock", &["status", &pool.label()], "").await;
        assert!(elsewhere.code == 0 && elsewhere.out.contains("1/1"), "{elsewhere:?}");
        assert!(s.paddock("version").await.out.contains("\ncontroller "));
        assert_eq!([s.paddock("status nothing").await.code, s.paddock("status --nonsense").await.code], [3, 2]);

        let mut watch = tokio::process::Command::new(home().join("bin/paddock"));
        let mut watch = watch
            .args(["status", "-w", "-o=json", "-n", &s.namespace])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
        lines.next_line().await.unwrap();
        pool.edit("maxRunnerPods: 77").await;
        let change = async { while !lines.next_line().await.unwrap().unwrap().contains(r#""maxRunnerPods":77"#) {} };
        tokio::time::timeout(DEADLINE, change).await.unwrap();

        let owner = pool.view().await.status("ownerLabel").as_str().unwrap().to_owned();
        for (name, labels) in [("leaked", vec![owner, pool.label()]), ("foreign", vec![pool.label()])] {
            s.order::<()>(Order::AddRunner { name: format!("{}-{name}", s.namespace), labels }).await;
        }
        let runners: Vec<Value> = serde_saphyr::from_str(&s.says("runners -o yaml", 0, "online").await).unwrap();
        let seen: Vec<String> =
            runners.iter().map(|it| format!("{} {}", it["state"], it["github"]).replace('"', "")).collect();
        assert!(
            ["busy busy", "idle online", "leaked offline"].iter().all(|it| seen.contains(&it.to_string()))
                && seen.len() == 3,
            "{seen:?}"
        );
        let of_pod = runners.iter().find(|it| it["name"] == busy).unwrap();
        assert!(["image", "revision", "runnerVersion"].iter().all(|field| of_pod[field].is_string()), "{of_pod}");
        let row = s.says("runners build", 0, &format!("job-{job}")).await;
        assert!(row.lines().any(|line| line.starts_with(&busy) && line.contains("node1")), "{row}");
        s.says("runners prune build --dry-run", 0, "-leaked would be removed").await;
        s.says("runners prune build", 0, "-leaked is removed").await;
        assert_eq!(pool.view().await.runners.len(), 3);
        pool.finish(job).await;
    });
}

#[test]
fn why_and_doctor_name_the_cause_and_the_cure() {
    scenario("why", async |s| {
        let pool = s.warm_pool("{maxRunnerPods: 1, rerunInterrupted: true, labels: [large]}").await;
        s.says("why build", 0, "runners listening: 1").await;
        s.says("why self-hosted,lrage", 1, "Did you mean large?").await;
        s.says("why biuld", 1, "Did you mean the pool build?").await;
        s.says(&format!("why {}", pool.view().await.one("idle")), 0, "has had no job, and is ready for one").await;
        s.says(&format!("why {}", run_url(999_999_999)), 3, "GitHub has no such run in repository acme/app").await;
        s.says("doctor", 0, "may manage the runners of organization acme, and re-run jobs").await;
        let healthy = s.says("doctor", 0, "store: it answers").await;
        assert_eq!(healthy.lines().filter(|line| line.starts_with("ok")).count(), 6, "{healthy}");
        s.misbehave(Fault::ReadOnlyActions).await;
        s.says("doctor", 1, "Actions (write)").await;

        let (running, pod) = pool.start("sleep 9999").await;
        let waiting = pool.queue("true", 1).await[0];
        s.says(&format!("why {}", run_url(running)), 0, &format!("is running in pod {pod}")).await;
        s.says(&format!("why {running}"), 0, &format!("is running in pod {pod}")).await;
        s.says(&format!("why {}", run_url(waiting)), 1, "raise spec.maxRunnerPods").await;
        crate::reruns::force_delete(s, &pool, &pod).await;
        s.says(&format!("why {}", run_url(running)), 1, "the pod was force-deleted; admin deleted the pod; re-run it")
            .await;

        s.pool("broken", "template: {spec: {containers: [{name: runner, image: 'testbed.invalid/none:1'}]}}").await;
        s.says("why broken", 1, "cannot pull image testbed.invalid/none:1").await;
        s.says("status", 1, "ImagePullFailed").await;
        s.store("github-credentials", &json!({"token": "ghp_revoked"})).await;
        s.says("why build", 1, "CredentialRejected").await;
        s.says("doctor", 1, "store a new one").await;

        let policy = "\u{feff}githubUrls: [http://10.77.0.1]\r\nlabelRule: self-hosted\r\n";
        let drained = program("paddock", &["validate", "-n", &s.namespace, "--policy", "-"], policy).await;
        assert!(
            drained.code == 1 && drained.out.contains("/build would be drained") && !drained.out.contains("broken"),
            "{drained:?}"
        );
        program("paddock", &words("validate -f config/samples -f config/tasks --policy config/base/policy.yaml"), "")
            .await
            .into_result()
            .unwrap();
    });
}

#[test]
fn a_job_over_its_memory_limit_is_held_and_not_rerun_and_a_viewer_learns_the_limit() {
    scenario("viewer", async |s| {
        let viewer = s.viewer().await;
        let limited = "{spec: {containers: [{name: runner, resources: {limits: {memory: 96Mi}}}]}}";
        let pool = s.warm_pool(&format!("{{hold: {{}}, rerunInterrupted: true, template: {limited}}}")).await;
        let (job, pod) = pool.run_and_hold("exec awk 'BEGIN { s = \"x\"; while (1) s = s s }'").await;
        let cause = "the memory limit is 96Mi for container runner; raise that limit";
        for subject in [run_url(job.id), pod.clone()] {
            let findings: Value =
                serde_json::from_str(&s.says(&format!("why {subject} -o json {viewer}"), 1, cause).await).unwrap();
            assert_eq!(findings[0]["severity"], "fault", "{findings}");
            assert!(findings[0]["message"].to_string().contains(", peak memory "), "{findings}");
        }
        s.says(&format!("why {} {viewer}", run_url(999_999_999)), 3, "no record of its jobs").await;
        s.says(&format!("doctor {viewer}"), 3, "ask an administrator").await;

        let selector = format!("paddock.dev/repository=acme.app,paddock.dev/run={},paddock.dev/workflow", job.id);
        assert_eq!(s.kubectl(&format!("get pods -o name -l {selector}")).await.trim(), format!("pod/{pod}"));
        let logged = async || {
            let log = controllers::log().await?;
            let lines =
                log.lines().filter(|line| line.contains(&pod)).filter_map(|line| serde_json::from_str(line).ok());
            let lines: Vec<Value> = lines.filter(|line: &Value| line["message"] == "job finished").collect();
            lines
                .first()
                .map(|line| json!([lines.len(), line["repository"], line["run"], line["result"]]))
                .ok_or(String::new())
        };
        assert_eq!(eventually("the job is logged", logged).await, json!([1, "acme/app", job.id, "interrupted"]));

        // A later job that is killed from outside is re-run, so the first has had its chance.
        s.misbehave(Fault::ShortLocks).await;
        let (killed, its_pod) = pool.start(crate::reruns::ONLY_A_RERUN_ENDS).await;
        crate::reruns::force_delete(s, &pool, &its_pod).await;
        let view = pool.until("it runs again", |view| crate::reruns::attempts(view, killed) == "Failure Success").await;
        assert_eq!(crate::reruns::attempts(&view, job.id), "Failure");
    });
}
