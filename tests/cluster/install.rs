//! The chart: from the README's own commands to a first job, then an upgrade, a rollback and the way out.

use std::time::Instant;

use testbed::control::State;

use crate::support::*;

async fn helm(command: &str) -> Result<String, String> {
    program("helm", &words(&format!("-n paddock-system {command}")), "").await.into_result()
}

async fn remove_paddock() {
    program("kubectl", &words("delete runnerpools,runnertasks --all -A"), "").await.into_result().unwrap();
    controllers::kubectl(&format!("delete --kustomize .testbed{} --ignore-not-found", testbed::suffix())).await;
}

/// What the README's install commands say, with what they ask the reader to fill in.
fn readme(s: &Scenario, image: &str) -> String {
    let readme = std::fs::read_to_string(checkout().join("README.md")).unwrap();
    let commands = readme.split_once("## Install").unwrap().1.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let (key, values, app) = (s.scratch().join("key.pem"), s.scratch().join("values.yaml"), &s.credentials.secret);
    std::fs::write(&key, &app["app-private-key"]).unwrap();
    std::fs::write(&values, "{runnerImage: 'testbed.invalid/runner:1', policy: {githubUrls: [http://10.77.0.1]}}")
        .unwrap();
    let (id, key, values) = (&app["app-id"], key.display(), values.display());
    format!("export PROFILE=dev; IMAGE={image} ORG=acme APP_ID={id} APP_KEY={key} VALUES={values}\n{commands}")
}

#[test]
fn the_readme_leads_to_a_first_job_and_helm_loses_none() {
    scenario_alone("install", async |s| {
        let ((_forward, registry), ()) = tokio::join!(registry::start(s), remove_paddock());
        let began = Instant::now();
        program("bash", &["-euo", "pipefail", "-c", &readme(s, &format!("{registry}/paddock:1"))], "")
            .await
            .into_result()
            .unwrap();
        let queue = async |count| {
            let order = Order::Queue {
                repository: "acme/app".into(),
                labels: vec!["ci/build".into()],
                script: "sleep 4".into(),
                count,
            };
            s.order::<Value>(order).await
        };
        let jobs = async || {
            s.order::<State>(Order::State { label: Some("ci/build".into()), account: Some(s.account()) }).await.jobs
        };
        let all_pass = async || {
            let ended = async || {
                Some(jobs().await)
                    .filter(|all| all.iter().all(|it| it.status == Status::Completed))
                    .ok_or(String::new())
            };
            let all = eventually("every job has ended", ended).await;
            assert!(all.iter().all(|job| job.conclusion == Some(Conclusion::Success)), "{all:#?}");
        };
        queue(1).await;
        all_pass().await;
        measured("the README's commands to the end of a first job, with the programs built", began);

        // The volume still belongs to the claim that went with the namespace, and the cluster has no StorageClass.
        s.says("doctor", 0, "the cluster has no default StorageClass").await;
        controllers::release_volume().await;
        let recorded = async || {
            let listed = program("paddock", &words("-n ci jobs -o csv"), "").await.into_result()?;
            if listed.contains(&format!(",{},", jobs().await[0].runner.as_ref().unwrap())) {
                Ok(())
            } else {
                Err(listed)
            }
        };
        eventually("the first job's record has arrived", recorded).await;

        helm(&format!("package config/chart --destination {}", s.scratch().display())).await.unwrap();
        let archive = s.scratch().join("paddock-0.1.0.tgz");
        let changes = async {
            for (command, image) in [
                (
                    format!(
                        "upgrade paddock {} --reuse-values --set image=testbed.invalid/paddock:next --wait",
                        archive.display()
                    ),
                    "paddock:next",
                ),
                ("rollback paddock 1 --wait".into(), "paddock:1"),
            ] {
                helm(&command).await.unwrap();
                let rolled = async || {
                    let agents = kubectl("ci", &words("get pods -o jsonpath={..initContainers[0].image}"), "").await?;
                    if words(&agents).iter().all(|agent| agent.ends_with(image)) { Ok(()) } else { Err(agents) }
                };
                eventually("every pod has the new agent", rolled).await;
            }
        };
        let load = async {
            loop {
                let is_short = async || {
                    (jobs().await.iter().filter(|it| it.status != Status::Completed).count() < 2)
                        .then_some(())
                        .ok_or(String::new())
                };
                eventually("there is room for a job", is_short).await;
                queue(1).await;
            }
        };
        tokio::select! { () = changes => {}, () = load => {} }
        all_pass().await;
        report("jobs through an upgrade and a rollback", &jobs().await.len().to_string());

        let refusal = helm("uninstall paddock").await.unwrap_err();
        assert!(refusal.contains("RunnerPool ci/build still exists"), "{refusal}");
        let status = helm("status paddock").await.unwrap();
        assert!(status.contains("STATUS: deployed"), "{status}");
        kubectl("ci", &words("delete runnerpool/build secret/github-credentials"), "").await.unwrap();
        helm("uninstall paddock --wait").await.unwrap();
        assert_eq!(kubectl("ci", &words("get runnerpools -o name"), "").await.unwrap(), "");
        let only_the_claim = async || {
            let left = controllers::kubectl("get deployments,validatingwebhookconfigurations,pvc -o name").await;
            if left.trim() == "persistentvolumeclaim/paddock-store" { Ok(()) } else { Err(left) }
        };
        eventually("only the records are left", only_the_claim).await;

        helm(&format!("install paddock {} --set image=testbed.invalid/paddock:next --wait", archive.display()))
            .await
            .unwrap();
        helm("uninstall paddock --no-hooks").await.unwrap();
        kubectl("ci", &words("delete namespace ci --wait=false"), "").await.unwrap();
    });
}
