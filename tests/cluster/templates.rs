//! Templates as people write them.

use std::time::Instant;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::support::*;

#[test]
fn jobs_pass_in_a_restricted_namespace_with_any_uid_and_a_read_only_root() {
    scenario("restricted", async |s| {
        s.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", s.namespace)).await;
        let plain = s.pool("plain", "replicas: 1").await;
        assert!(plain.fault("Ready", "PodRefused").await.contains("restricted"));

        s.kubectl("apply -f config/samples/restricted.yaml").await;
        let sample = s.get::<Value>("runnerpool restricted").await.unwrap();
        let jit =
            s.pool("jit", &json!({"registration": "JIT", "setupCommand": ["sh", "-c", "touch $HOME/.docker"], "template": sample["spec"]["template"]}).to_string()).await;
        for pool in [Pool::new(s, "restricted"), jit] {
            pool.settled().await;
            let job =
                pool.run("id -u; touch $HOME/.gitconfig /tmp/file file; ! touch /home/runner/file 2>&1; echo $GITHUB_WORKSPACE").await;
            let expected = "100123\ntouch: /home/runner/file: Read-only file system\n/home/runner/_work/app/app\n";
            assert_eq!((job.conclusion, &*job.output()), (Some(Conclusion::Success), expected));
            pool.event("JobSucceeded", "of acme/app").await;
        }
    });
}

/// Each part of a template: where it is in the pool's spec and in the pod's, and what it is.
fn parts(name: &str) -> Vec<(&'static str, &'static str, Value)> {
    let on_linux = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": {"requests": {"storage": "1Mi"}}});
    let busybox =
        |name, script| json!([{"name": name, "image": "testbed.invalid/busybox:1", "command": ["sh", "-c", script]}]);
    vec![
        ("/workVolume", "ephemeral", json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}})),
        (
            "/template/spec/affinity",
            "nodeAffinity",
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_linux]}}}),
        ),
        ("/template/spec/tolerations", "dedicated", json!([{"key": "dedicated", "operator": "Exists"}])),
        (
            "/template/spec/topologySpreadConstraints",
            r#""maxSkew":7"#,
            json!([{"maxSkew": 7, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}]),
        ),
        ("/template/spec/priorityClassName", "priorityClassName", json!(name)),
        ("/template/spec/initContainers", "first-of-all", busybox("first-of-all", "true")),
        ("/template/spec/containers/1", "beside", busybox("beside", "trap exit TERM; sleep 3600 & wait")[0].take()),
        ("/template/spec/containers/0/envFrom", "configMapRef", json!([{"configMapRef": {"name": "settings"}}])),
        ("/template/spec/containers/0/resources/requests", "250m", json!({"cpu": 0.25})),
        ("/template/spec/containers/0/resources/limits", r#""cpu":"2""#, json!({"cpu": 2})),
    ]
}

/// Whether `whole` has all of `part`. The API server adds its defaults.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, part)| holds(&whole[key], part)),
        (Value::Array(all), Value::Array(items)) => items.iter().all(|part| all.iter().any(|item| holds(item, part))),
        _ => whole == part,
    }
}

#[test]
fn a_rich_template_reaches_the_pod_intact_and_each_part_can_be_removed() {
    scenario("rich", async |s| {
        let (name, parts) = (&s.namespace, parts(&s.namespace));
        let volume = json!({"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": name, "hostPath": {"path": "/dev/shm"}});
        s.apply(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
                .to_string(),
        )
        .await;
        s.kubectl(&format!("create priorityclass {name} --value=10 --preemption-policy=Never")).await;
        s.kubectl("create configmap settings --from-literal=GREETING=hello").await;
        let pool =
            s.pool("build", "{suspend: true, template: {spec: {containers: [{name: runner, resources: {}}]}}}").await;
        // A pool's first template has no trial, so the rich one must come second.
        s.kubectl("wait deployment/build --for=create --timeout=2m").await;
        let patch = async |operations: Value| {
            s.try_kubectl(&["patch", "runnerpool", "build", "--type=json", "-p", &operations.to_string()], "")
                .await
                .unwrap()
        };
        let add = |(path, _, value): &(&str, &str, Value)| json!({"op": "add", "path": format!("/spec{path}"), "value": value});
        patch(parts.iter().map(add).collect()).await;
        // With no warm pod, the one volume is the trial's.
        pool.edit("{suspend: false, replicas: 0}").await;

        let newest = async |known: &[String]| {
            let is_new = |pod: &Pod| !known.iter().any(|revision| revision == pod.revision());
            pool.until("the edit has a pod", |view| view.pods.iter().any(is_new))
                .await
                .pods
                .into_iter()
                .find(is_new)
                .unwrap()
        };
        let first = newest(&[]).await;
        let (pod, value) = (json!(first.spec), |index: usize| &parts[index].2);
        let mut sidecar = value(6).clone();
        sidecar["restartPolicy"] = "Always".into();
        let runner = json!({"envFrom": value(7), "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "2"}}});
        let expected = json!({
            "volumes": [value(0)], "affinity": value(1), "tolerations": value(2), "topologySpreadConstraints": value(3),
            "priorityClassName": value(4), "initContainers": [value(5)[0], sidecar], "containers": [runner],
        });
        assert!(holds(&pod, &expected), "{pod}");
        pool.event("TemplateProven", first.revision()).await;

        let mut known = vec![first.revision().to_owned()];
        for (removed, (path, ..)) in parts.iter().enumerate() {
            patch(json!([{"op": "remove", "path": format!("/spec{path}")}])).await;
            let pod = newest(&known).await;
            let text = json!(pod.spec).to_string();
            for (index, (path, sign, _)) in parts.iter().enumerate() {
                assert_eq!(text.contains(sign), index > removed, "{path} in {text}");
            }
            known.push(pod.revision().into());
        }
        pool.edit("replicas: 1").await;
        let text = json!(pool.settled().await.pods[0].spec).to_string();
        assert!(parts.iter().all(|(_, sign, _)| !text.contains(sign)), "{text}");
        s.kubectl(&format!("delete priorityclass/{name} persistentvolume/{name} --wait=false")).await;
    });
}

#[test]
fn a_sidecar_that_ignores_sigterm_is_reported_and_holds_nothing_up() {
    scenario("deaf", async |s| {
        let sidecar = "{name: deaf, image: 'testbed.invalid/busybox:1', command: [sleep, '600']}";
        let spec = format!("{{maxRunnerPods: 1, drainTimeout: 5m, template: {{spec: {{containers: [{sidecar}]}}}}}}");
        let (working, shrunk) = (s.pool("working", &spec).await, s.pool("shrunk", &spec).await);
        // Paddock's own deletions give a pod 5 s, but this one gives it the whole grace period.
        let stuck = shrunk.settled().await.one("idle");
        s.kubectl(&format!("delete pod {stuck} --wait=false")).await;
        shrunk.until("the cap has room for another", |view| view.names("idle").len() == 1).await;

        let began = Instant::now();
        working.queue("true", 4).await;
        working.until("the jobs have ended", |view| view.count_jobs(Status::Completed) == 4).await;
        measured("4 jobs in turn, each beside a sidecar that ignores SIGTERM", began);
        for pool in [&working, &shrunk] {
            pool.event("SidecarIgnoresSigterm", "container deaf").await;
            pool.until("it is a condition too", |view| {
                view.is_ready() && view.condition("SlowToStop")["status"] == "True"
            })
            .await;
        }
        for command in ["status working", "why working", "doctor"] {
            let said = s.paddock(command).await.out;
            assert!(said.contains("SidecarIgnoresSigterm: container deaf"), "{command}: {said}");
        }
        let series =
            format!(r#"paddock_pool_warning{{namespace="{}",pool="working",condition="SlowToStop"}}"#, s.namespace);
        assert_eq!(controllers::metric(&series).await, 1);
        working.edit("replicas: 0").await;
        working.until("a pod that Paddock removes goes at once", |view| view.pods.is_empty()).await;

        s.kubectl("delete runnerpool shrunk").await;
        let view = shrunk.view().await;
        assert!(view.pod(&stuck).is_some() && view.runners.is_empty(), "{view}");
        assert!(s.get::<Value>("deployment shrunk").await.is_none());
    });
}

#[test]
fn their_hooks_run_beside_ours_and_can_fail_the_job() {
    scenario("hooks", async |s| {
        let hooks = json!({
            "started.sh": "echo started; [ $GITHUB_REPOSITORY = acme/app ]",
            "completed.sh": "echo completed",
            "acme.crt": s.order::<String>(Order::Authority).await,
        });
        s.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": hooks}).to_string(),
        )
        .await;
        // Images often set the hook in `.env`, which overrides the environment.
        let pool = s
            .warm_pool(
                r#"
setupCommand: [sh, -c, 'printf "ACTIONS_RUNNER_HOOK_JOB_STARTED=/hooks/started.sh\r\nKEPT=yes\r\n" >/home/runner/.env']
template:
  spec:
    containers:
    - name: runner
      env: [{name: ACTIONS_RUNNER_HOOK_JOB_COMPLETED, value: /hooks/completed.sh}, {name: RUNNER_UPDATE_CA_CERTS, value: "1"}]
      volumeMounts: [{name: files, mountPath: /hooks}, {name: files, mountPath: /usr/local/share/ca-certificates}]
    volumes: [{name: files, configMap: {name: files}}]
"#,
            )
            .await;
        let job = pool.run("echo $KEPT; grep -c BEGIN $SSL_CERT_FILE").await;
        assert_eq!((job.conclusion, &*job.output()), (Some(Conclusion::Success), "started\nyes\n1\ncompleted\n"));
        pool.event("JobSucceeded", "of acme/app").await;

        let refused = Order::Queue {
            repository: "acme/other".into(),
            labels: vec![pool.label()],
            script: "echo step".into(),
            count: 1,
        };
        let job = pool.ended(s.order::<Vec<u64>>(refused).await[0]).await;
        assert!(job.conclusion == Some(Conclusion::Failure) && !job.log.contains("step"), "{job:?}");
        pool.event("JobFailed", "of acme/other").await;
    });
}

#[test]
fn argo_cd_and_flux_see_no_drift_and_no_strays() {
    scenario("gitops", async |s| {
        let labels = json!({"app.kubernetes.io/instance": "tracked", "kustomize.toolkit.fluxcd.io/name": "tracked"});
        let metadata =
            json!({"name": "build", "labels": labels, "annotations": {"argocd.argoproj.io/tracking-id": "tracked"}});
        let manifest = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": metadata, "spec": {"organization": "acme"}});
        s.try_kubectl(&words("apply --server-side -f -"), &manifest.to_string()).await.unwrap();
        let pool = Pool::new(s, "build");
        let (job, _) = pool.start(GATED).await;
        let children = s.kubectl("get deployments,replicasets,pods,controllerrevisions,secrets -o yaml").await;
        assert!(children.contains("runner-token-build") && !children.contains("tracked"), "{children}");
        pool.finish(job).await;

        let stored = pool.settled().await.pool["metadata"].take();
        let ours: Vec<_> =
            stored["managedFields"].as_array().unwrap().iter().filter(|entry| entry["manager"] == "paddock").collect();
        assert!(
            stored["generation"] == 1
                && !ours.is_empty()
                && ours.iter().all(|entry| entry["fieldsV1"]["f:spec"].is_null()),
            "{stored}"
        );
    });
}

#[test]
fn every_sample_makes_a_pod_that_the_api_server_takes() {
    scenario("samples", async |s| {
        s.store_buildkite_token().await;
        let mut samples: Vec<_> =
            std::fs::read_dir(checkout().join("config/samples")).unwrap().map(|entry| entry.unwrap().path()).collect();
        // The others name no limits, which the quota would refuse.
        samples.sort_by_key(|path| path.ends_with("resource-quota.yaml"));
        for sample in samples {
            let said = s
                .try_kubectl(&["apply", "--warnings-as-errors", "-o", "name", "-f", sample.to_str().unwrap()], "")
                .await
                .unwrap();
            let pool =
                Pool::new(s, said.lines().find_map(|line| line.strip_prefix("runnerpool.paddock.dev/")).unwrap());
            let pod = pool.until("it has a pod", |view| !view.pods.is_empty()).await.pods.remove(0);
            assert!(pod.owner_references()[0].name.starts_with(&pool.name));
            s.kubectl(&format!("delete runnerpool {} --wait=false", pool.name)).await;
        }
    });
}
