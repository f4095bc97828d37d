//! A property of every pod template: it makes a pod that the API server accepts, or it is refused with its field named.

use fastrand::Rng;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{Api, api::PostParams};

use crate::support::*;

/// Chooses values. A wrong one is rare, so that about half of the templates have none.
struct Generator(Rng);

impl Generator {
    fn one_of(&mut self, right: Value, wrong: Value) -> Value {
        let choices = if wrong != json!([]) && self.0.u8(..30) == 0 { wrong } else { right };
        self.0.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    /// An object with about a third of these fields, each of which has its right and its wrong values.
    fn some_of(&mut self, fields: Vec<(&str, Value, Value)>) -> Value {
        let mut object = json!({});
        for (name, right, wrong) in fields {
            if self.0.u8(..3) == 0 {
                object[name] = self.one_of(right, wrong);
            }
        }
        object
    }

    fn container(&mut self, name: &str) -> Value {
        let mount = |name, path| json!([{"name": name, "mountPath": path}]);
        let probe = json!({"exec": {"command": ["true"]}});
        let mut container = self.some_of(vec![
            ("imagePullPolicy", json!(["Always", "Never"]), json!(["Sometimes"])),
            (
                "resources",
                json!([{}, {"limits": {"cpu": 0.5, "memory": "1Gi"}}, {"limits": {"nvidia.com/gpu": 1}}]),
                json!([{"requests": {"cpu": 2}, "limits": {"cpu": 1}}, {"requests": {"nvidia.com/gpu": 1}}, {"limits": {"memroy": "1Gi"}}]),
            ),
            (
                "volumeMounts",
                json!([mount("cache", "/cache"), mount("work", "/home/runner/_work"), mount("cache", "/var/run"), mount("cache", "/tmp"), mount("cache", "/var/lib/docker")]),
                json!([mount("none", "/none"), mount("cache", "/paddock"), mount("cache", ""), [{"name": "cache", "mountPath": "/a", "subPath": "../a"}]]),
            ),
            ("env", json!([[{"name": "DOCKER_HOST", "value": "$(A)"}]]), json!([[{"name": "A", "value": "a", "valueFrom": {"fieldRef": {"fieldPath": "spec.wrong"}}}], [{"name": "A=B"}]])),
            ("ports", json!([[{"containerPort": 80}]]), json!([[{"containerPort": 70000}], [{"containerPort": 80, "name": "Not A Name"}]])),
            ("securityContext", json!([{"readOnlyRootFilesystem": true}, {"runAsNonRoot": true}, {"privileged": true}]), json!([{"privileged": true, "allowPrivilegeEscalation": false}, {"runAsUser": -1}])),
            ("lifecycle", json!([{"preStop": probe}, {"postStart": probe}]), json!([{"postStart": {}}])),
            ("livenessProbe", json!([probe]), json!([{}, {"exec": {"command": ["true"]}, "successThreshold": 2}])),
        ]);
        container["name"] = self.one_of(json!([name]), json!(["Not_A_Name", "runner", "paddock-agent"]));
        container["image"] = self.one_of(json!(["busybox:1"]), json!([null, " busybox"]));
        container
    }

    fn spec(&mut self) -> Value {
        let spread = |skew| json!([{"maxSkew": skew, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]);
        let mut pod = self.some_of(vec![
            ("hostNetwork", json!([true]), json!([])),
            ("dnsPolicy", json!(["Default", "ClusterFirstWithHostNet"]), json!(["None", "Sometimes"])),
            (
                "hostAliases",
                json!([[{"ip": "10.0.0.1", "hostnames": ["a"]}]]),
                json!([[{"ip": "a", "hostnames": ["a"]}]]),
            ),
            ("nodeSelector", json!([{"size": "large"}]), json!([{"not a key": "a"}])),
            ("tolerations", json!([[{"operator": "Exists"}]]), json!([[{"operator": "Exists", "value": "a"}]])),
            ("topologySpreadConstraints", json!([[], spread(1)]), json!([spread(0)])),
            (
                "securityContext",
                json!([{"runAsNonRoot": true}, {"runAsUser": 0}, {"fsGroup": 123}]),
                json!([{"sysctls": [{"name": "a b", "value": "1"}]}]),
            ),
            ("restartPolicy", json!(["Never"]), json!([])),
            ("shareProcessNamespace", json!([true, false]), json!([])),
            ("os", json!([{"name": "linux"}]), json!([{"name": "windows"}])),
            ("readinessGates", json!([[{"conditionType": "a/b"}]]), json!([[{"conditionType": "not a type"}]])),
        ]);
        let cache = |source: &str, value| json!({"name": "cache", source: value});
        let volume = self.one_of(
            json!([cache("emptyDir", json!({})), cache("hostPath", json!({"path": "/a"})), {"name": "cache"}]),
            json!([cache("hostPath", json!({"path": "/../a"})), cache("configMap", json!({})), {"name": "Cache"}]),
        );
        pod["volumes"] = json!([volume]);
        let mut names = vec!["runner", "dind", "database"];
        self.0.shuffle(&mut names);
        pod["containers"] = names[..self.0.usize(..=3)].iter().map(|name| self.container(name)).collect();
        if self.0.u8(..4) == 0 {
            let mut init = self.container("prepare");
            // Only a sidecar may have hooks and probes.
            init["restartPolicy"] = self.one_of(json!(["Always"]), json!([null, "Sometimes"]));
            pod["initContainers"] = json!([init]);
        }
        let mut spec = self.some_of(vec![
            ("docker", json!([{}]), json!([])),
            ("agentPath", json!(["/bin/paddock-agent"]), json!([])),
            (
                "workVolume",
                json!([{"hostPath": {"path": "/work"}}, {"persistentVolumeClaim": {"claimName": "a"}}]),
                json!([{"persistentVolumeClaim": {"claimName": ""}}, {"emptyDir": {}, "hostPath": {"path": "/a"}}]),
            ),
        ]);
        let labels = self.one_of(json!([{}, {"team": "a"}]), json!([{"team": "not a value"}]));
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod});
        spec
    }
}

/// Whether the refusal names a field that `pool` has, or that is missing from a container or a volume that it has.
fn names_a_field(refusal: &kube::core::Status, pool: &Value) -> bool {
    let exists = |field: &str| {
        let steps: Vec<_> = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
        let depth = if field.starts_with("spec.template") {
            steps.len().min(4 + usize::from(field.contains("ontainers[")))
        } else {
            2
        };
        steps.len() >= depth.max(2)
            && field != "spec.template.spec"
            && pool.pointer(&format!("/{}", steps[..depth].join("/"))).is_some()
    };
    refusal.details.iter().flat_map(|details| &details.causes).any(|cause| exists(&cause.field))
}

/// `TEMPLATES` and `TEMPLATE_SEED` choose a longer run, or another.
#[test]
fn each_generated_template_makes_a_valid_pod_or_is_refused_with_its_field() {
    scenario("generated", async |s| {
        let (count, first_seed, mut refused) = (setting("TEMPLATES", 100), setting("TEMPLATE_SEED", 0), 0);
        let pools = format!("/apis/paddock.dev/v1alpha1/namespaces/{}/runnerpools", s.namespace);
        let deployments = Api::<Deployment>::namespaced(s.client.clone(), &s.namespace);
        s.kubectl("delete secret github-credentials").await;
        eventually("the namespace takes pods", async || s.try_kubectl(&words("get serviceaccount default"), "").await)
            .await;
        for seed in first_seed..first_seed + count {
            let (name, mut spec) = (format!("seed-{seed}"), Generator(Rng::with_seed(seed)).spec());
            (spec["organization"], spec["suspend"]) = ("acme".into(), true.into());
            let pool = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": name}, "spec": spec});
            let create = http::Request::post(&pools).header("content-type", "application/json");
            let offline = program("paddock", &words("validate -f -"), &pool.to_string()).await;
            if let Err(error) = s.client.request_text(create.body(pool.to_string().into_bytes()).unwrap()).await {
                assert!(matches!(&error, kube::Error::Api(status) if names_a_field(status, &pool)), "{error}\n{pool}");
                assert_eq!(offline.code, 1, "validate passes it: {error}\n{pool}");
                refused += 1;
                continue;
            }
            assert_eq!(offline.code, 0, "{offline:?}\n{pool}");
            let deployment = eventually(&format!("{pool} has its Deployment"), async || {
                deployments.get(&name).await.map_err(|it| it.to_string())
            })
            .await;
            let template = deployment.spec.unwrap().template;
            let mut pod = Pod { metadata: template.metadata.unwrap(), spec: template.spec, status: None };
            pod.metadata.name = Some(name.clone());
            let dry_run = PostParams { dry_run: true, ..PostParams::default() };
            Pool::new(s, &name).pods().create(&dry_run, &pod).await.unwrap_or_else(|error| panic!("{error}\n{pool}"));
            s.client
                .request_text(http::Request::delete(format!("{pools}/{name}")).body(Vec::new()).unwrap())
                .await
                .unwrap();
        }
        report("generated templates that were refused at admission", &format!("{refused} of {count}"));
        assert!((count / 5..count * 4 / 5).contains(&refused), "the generator tests only one side");
    });
}
