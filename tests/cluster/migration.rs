//! Pools imported from meows and ARC take the same workflows, with the same Secrets.

use testbed::control::State;

use crate::support::*;

async fn import(s: &Scenario, manifest: &str, flags: &[&str]) {
    let imported = program("paddock", &[&["import", "-f", "-"], flags].concat(), manifest).await;
    assert_eq!(imported.code, 0, "{imported:?}");
    s.apply(&imported.out).await;
}

#[test]
fn imported_pools_run_jobs_under_their_old_labels() {
    scenario("import", async |s| {
        let (name, app) = (&s.namespace, &s.credentials.secret);
        let installation = (s.account().0 + 5_000_000).to_string();
        let (id, key) = (&app["app-id"], &app["app-private-key"]);
        s.store(
            "meows-github-cred",
            &json!({"app-id": id, "app-installation-id": installation, "app-private-key": key}),
        )
        .await;
        let of_arc =
            json!({"github_app_id": id, "github_app_installation_id": installation, "github_app_private_key": key});
        s.store("controller-manager", &of_arc).await;
        s.kubectl("delete secret github-credentials").await;

        let meows = "{organization: acme, maxRunnerPods: 0, template: {runnerContainer: {image: 'testbed.invalid/runner:meows'}}}";
        import(
            s,
            &format!(
                "{{apiVersion: meows.cybozu.com/v1alpha1, kind: RunnerPool, metadata: {{name: cats}}, spec: {meows}}}"
            ),
            &[],
        )
        .await;
        let values = "githubConfigUrl: http://10.77.0.1/acme\r\ngithubConfigSecret: controller-manager\r\n";
        import(s, values, &["--release", &format!("{name}-set")]).await;
        let legacy = format!(
            "{{template: {{spec: {{repository: acme/app, labels: [{name}-old], dockerEnabled: false, image: 'testbed.invalid/runner:1'}}}}}}"
        );
        import(s, &format!("{{apiVersion: actions.summerwind.dev/v1alpha1, kind: RunnerDeployment, metadata: {{name: old}}, spec: {legacy}}}"), &[]).await;

        for (runs_on, script) in [
            (format!("self-hosted,{name}/cats"), "job-started; job-success; pwd | grep ^/runner/_work/"),
            (format!("{name}-set"), "true"),
            (format!("self-hosted,linux,{name}-old"), "pwd | grep ^/runner/_work/"),
        ] {
            let labels: Vec<String> = runs_on.split(',').map(String::from).collect();
            let label = labels.last().cloned();
            s.order::<Value>(Order::Queue { repository: "acme/app".into(), labels, script: script.into(), count: 1 })
                .await;
            let look = async || {
                let job = s
                    .order::<State>(Order::State { label: label.clone(), account: Some(s.account()) })
                    .await
                    .jobs
                    .remove(0);
                if job.status == Status::Completed { Ok(job) } else { Err(format!("{job:?}")) }
            };
            let job = eventually("the job has run", look).await;
            assert_eq!(job.conclusion, Some(Conclusion::Success), "{job:?}");
        }
        assert_eq!(s.kubectl("get runnerpool cats -o jsonpath={.spec.maxRunnerPods}").await, "1");
    });
}
