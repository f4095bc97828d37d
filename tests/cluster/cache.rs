//! `actions/cache` from the store, with GitHub's own client.

use testbed::{
    control::Origin,
    workflow::{Container, Workflow},
};

use crate::{
    docker::WITH_CLIENT,
    support::{
        cache::{javascript, lines},
        *,
    },
};

const ROOMY: &str = "{cache: {}, template: {spec: {containers: [{name: runner, resources: {requests: {cpu: 2}}}]}}}";

#[test]
fn one_job_saves_and_the_next_restores_byte_for_byte_and_users_see_it() {
    scenario("cache", async |s| {
        let pool = s.warm_pool(ROOMY).await;
        let first = "await restore('small-1'); await save('small-1'); await save('large-1', 300, 'large')
            await save('small-1'); console.log('artifacts', await (await call('ArtifactService/ListArtifacts', {})).text())";
        let first = pool.run_javascript(first).await;
        let saved = lines(&first, "saved");
        assert_eq!([lines(&first, "missed"), lines(&first, "refused")], [["small-1"]; 2], "{}", first.log);
        assert_eq!(lines(&first, "artifacts"), [r#"{"artifacts":[]}"#]);
        assert_eq!(first.results_calls, ["CacheService/GetCacheEntryDownloadURL", "ArtifactService/ListArtifacts"]);

        let second = "await restore('small-1'); await restore('large-1', [], 'large')
            await restore('small-2', ['small-']); await restore('large-2', ['none', 'large-'], 'large')";
        let second = pool.run_javascript(second).await;
        assert!(saved.len() == 2 && lines(&second, "restored") == saved.repeat(2), "{}\n{}", first.log, second.log);
        // Only a match by a restore key is worth asking GitHub for a better one.
        assert_eq!(second.results_calls, ["CacheService/GetCacheEntryDownloadURL"; 2]);

        let jobs = s.items("jobs", |jobs| jobs.len() == 2).await;
        let counts = |job: &Value| json!([job["cacheHits"], job["cacheMisses"], job["cacheFailures"]]);
        assert_eq!([counts(&jobs[0]), counts(&jobs[1])], [json!([4, 0, 0]), json!([0, 1, 0])]);
        let bytes = jobs[1]["cacheSavedBytes"].as_u64().unwrap();
        assert!((301 << 20..302 << 20).contains(&bytes) && jobs[0]["cacheRestoredBytes"] == 2 * bytes, "{jobs:#?}");
        let series =
            format!(r#"paddock_cache_bytes_total{{namespace="{}",pool="build",direction="saved"}}"#, s.namespace);
        assert_eq!(controllers::metric(&series).await, bytes);

        let viewer = s.viewer().await;
        let entries = s.items(&format!("cache ls {viewer}"), |_| true).await;
        assert_eq!(json!([entries[0]["key"], entries[0]["hits"], entries[1]["key"]]), json!(["large-1", 2, "small-1"]));
        assert!(s.says("cache stats", 0, "80%").await.contains("of 5.0Gi"));
        assert!(s.paddock(&format!("cache rm small-1 {viewer}")).await.err.contains("may not delete"));
        s.says("cache rm --prefix large --ref main", 0, "Deleted 1 entry of 300.0Mi").await;
        let missing = s.paddock("cache rm large-1").await;
        assert!(missing.code == 1 && missing.err.contains(r#"with the key "large-1""#), "{missing:?}");
        assert!(s.paddock("cache rm --all --repository app").await.err.contains("with its owner"));
        assert_eq!(s.says("cache ls -o csv", 0, "small-1").await.lines().count(), 2);
    });
}

#[test]
fn a_job_has_the_scopes_of_its_token_and_nobody_outside_its_pod_has_any() {
    scenario("scopes", async |s| {
        let pool = s.warm_pool("{cache: {}, replicas: 2}").await;
        let main = pool.run_javascript("await save('key')").await;
        let ours = pool.repository();
        let start = async |repository: &str, git_ref: &str, read_only_cache, script: &str| {
            let origin = Origin { git_ref: git_ref.into(), read_only_cache, ..Origin::default() };
            pool.queue_from(repository, origin, javascript(script)).await
        };
        let skipping = "steps: [{run: 'echo PADDOCK_SKIP_CACHE=true >>$GITHUB_ENV'}, {node: 'console.log(process.env.ACTIONS_RESULTS_URL)'}]";
        assert!(pool.passed(pool.queue_workflow(skipping).await).await.log.contains(testbed::NODE_IP));
        let script = "await restore('key'); await save('key'); await save('new')";
        let mut ids = Vec::new();
        for (repository, git_ref, read_only, restores, saves) in [
            (&*format!("{ours}-other"), "refs/heads/main", false, 0, 2),
            (&ours, "refs/heads/feature", false, 1, 2),
            (&ours, "refs/pull/7/merge", false, 1, 2),
            (&ours, "refs/heads/main", true, 1, 0),
        ] {
            ids.push((start(repository, git_ref, read_only, script).await, restores, saves));
        }
        for (id, restores, saves) in ids {
            let job = pool.passed(id).await;
            assert_eq!(lines(&job, "restored"), lines(&main, "saved")[..restores], "{}", job.log);
            assert!(
                lines(&job, "saved").len() == saves && job.log.contains("cache write denied") == (saves == 0),
                "{}",
                job.log
            );
        }

        let last = "await restore('key'); await restore('new')
            fs.writeFileSync('/tmp/relay', `${process.env.ACTIONS_RESULTS_URL} ${process.env.ACTIONS_RUNTIME_TOKEN}`)
            while (!fs.existsSync('/tmp/go')) await new Promise(wake => setTimeout(wake, 200)); console.log('passed the gate')";
        let id = pool.start_javascript(last).await;
        let pod = pool.until("it runs", |view| view.job(id).runner.is_some()).await.job(id).runner.clone().unwrap();
        let read = async || s.try_kubectl(&words(&format!("exec {pod} -c runner -- cat /tmp/relay")), "").await;
        let told = eventually("the job has restored", read).await;
        let (relay, token) = told.split_once(' ').unwrap();

        // A pod that is in no pool has a valid token of the same repository, and then the job's own.
        let (github, origin, changes) = (format!("http://{}", testbed::NODE_IP), Origin::default(), json!({}));
        let other: String = s.order(Order::JobToken { github, repository: ours.clone(), origin, changes }).await;
        let calls = format!(
            "process.env.NODE_TLS_REJECT_UNAUTHORIZED = 0
            const post = async (url, token, body) => (await fetch(url, {{method: 'POST', body: JSON.stringify(body),
              headers: {{authorization: `Bearer ${{token}}`, 'content-type': 'application/json'}}}})).status
            const caller = {{podUid: '{}', secret: 'a guess'}}
            Promise.all([
              post('{relay}twirp/github.actions.results.api.v1.CacheService/GetCacheEntryDownloadURL', '{other}', {{key: 'key', version: 'v'}}),
              post('{relay}paddock/step', '{token}', {{}}),
              post('https://paddock-store.paddock-system.svc:8445/v1/cache/look-up', '{token}', {{keys: ['key'], version: 'v'}}),
              post('https://paddock-gateway.paddock-system.svc/v1/cache/grant', '', {{caller, body: {{jobToken: '{token}'}}}}),
            ]).then(all => console.log(all.join(' ')))",
            s.kubectl(&format!("get pod {pod} -o jsonpath={{.metadata.uid}}")).await
        );
        let container = json!({"name": "a", "image": "testbed.invalid/runner:1", "command": ["sleep", "600"]});
        s.run_pod("outside", json!({"containers": [container]})).await;
        let statuses = s.try_kubectl(&words("exec -i outside -- node --no-warnings"), &calls).await.unwrap();
        assert_eq!(statuses, "401 401 401 401\n");

        pool.finish(id).await;
        let last = pool.passed(id).await;
        assert_eq!([lines(&last, "restored"), lines(&last, "missed")], [lines(&main, "saved"), vec!["new"]]);
    });
}

#[test]
fn steps_in_containers_and_under_a_read_only_root_share_the_cache() {
    scenario("cache-containers", async |s| {
        let read_only = format!(
            "{{cache: {{}}, docker: {{}}, template: {{spec: {{dnsPolicy: Default,
              containers: [{{{WITH_CLIENT}, securityContext: {{readOnlyRootFilesystem: true}}}}]}}}}}}"
        );
        let (kubernetes, docker) =
            (s.pool("jobs", "{cache: {}, containerJobs: {}}").await, s.pool("docker", &read_only).await);
        let workflow =
            Workflow { container: Some(Container::of("testbed.invalid/runner:2")), ..javascript("await save('key')") };
        let saving =
            kubernetes.passed(kubernetes.queue_from(&docker.repository(), Origin::default(), workflow).await).await;

        // The stand-in starts no Docker container, so this step starts itself in one as the runner would.
        let again = format!(
            "import {{execSync}} from 'node:child_process'
            await restore('key')
            if (!process.env.INSIDE) execSync(`tar -C / -c bin lib lib64 usr/bin/node usr/bin/tar usr/bin/zstd usr/bin/unzstd usr/lib usr/lib64 usr/share tmp | docker import - node
              docker run --rm -v /paddock/runner/externals:/__e:ro -v /home/runner/_work:/__w -w /tmp -e INSIDE=1 -e RUNNER_TEMP=/tmp \\
                -e ACTIONS_RESULTS_URL=http://{}/ -e ACTIONS_RUNTIME_TOKEN -e ACTIONS_CACHE_SERVICE_V2 -e GITHUB_SERVER_URL \\
                node /__e/node20/bin/node /__w/_actions/${{import.meta.filename.split('/').pop()}}`, {{stdio: 'inherit'}})",
            testbed::NODE_IP
        );
        let restoring = docker.run_javascript(&again).await;
        assert_eq!(lines(&restoring, "restored"), [lines(&saving, "saved")[0]; 2], "{}", restoring.log);
        assert!(saving.results_calls.is_empty() && restoring.results_calls.is_empty());
    });
}

#[test]
fn a_credential_that_sees_no_repository_leaves_jobs_with_githubs_cache_and_says_so() {
    scenario("cache-refused", async |s| {
        s.misbehave(Fault::NoRepositories).await;
        let pool = s.warm_pool("cache: {}").await;
        let job = pool.run_javascript("await save('key'); await restore('key')").await;
        assert!(job.results_calls.len() == 3 && job.log.contains("Metadata (read)"), "{job:?}");
        assert_eq!(lines(&job, "restored"), lines(&job, "saved"));
        pool.event("CacheUnavailable", "Metadata (read)").await;
    });
}
