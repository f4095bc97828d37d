//! A pool, and what its owner and its users do with it.

use chrono::{DateTime, TimeDelta, Utc};
use k8s_openapi::api::{core::v1::Pod, events::v1::Event};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, EvictParams, GroupVersionKind, ListParams},
};
use testbed::control::{BuildkiteOrder, Job, Kind, State};
use testbed::{control::Origin, workflow::Workflow};

use super::{Conclusion, Order, PodExt, Scenario, Status, Value, eventually, json, view::View, words};

/// A job that runs until [`Pool::finish`] lets it end.
pub const GATED: &str = "until [ -e /tmp/go ]; do sleep 0.3; done; echo passed the gate";

/// The scenarios' testbed shortens the controller's `--ramp-window`. The benchmark and the soak use its default.
fn ramp_window() -> TimeDelta {
    TimeDelta::seconds(if std::env::var_os("FOR_SCENARIOS").is_some() { 3 } else { 12 })
}

pub fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("paddock.dev", "v1alpha1", "RunnerPool"))
}

pub struct Pool<'a> {
    scenario: &'a Scenario,
    pub name: String,
    /// Whether it serves a queue at Buildkite, and not a scope at GitHub.
    pub has_queue: bool,
}

impl<'a> Pool<'a> {
    pub fn new(scenario: &'a Scenario, name: &str) -> Self {
        Self { scenario, name: name.into(), has_queue: false }
    }

    pub fn label(&self) -> String {
        if self.has_queue {
            format!("queue={}", self.queue_name())
        } else {
            format!("{}/{}", self.scenario.namespace, self.name)
        }
    }

    pub fn queue_name(&self) -> String {
        format!("{}-{}", self.scenario.namespace, self.name)
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.scenario.client.clone(), &self.scenario.namespace)
    }

    pub async fn view(&self) -> View {
        let Scenario { client, namespace, .. } = self.scenario;
        let pool = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource())
            .get_opt(&self.name)
            .await
            .unwrap();
        let pods = self
            .pods()
            .list(&ListParams::default().labels(&format!("paddock.dev/pool={}", self.name)))
            .await
            .unwrap()
            .items;
        let State { runners, jobs, .. } = self.github().await;
        View { pool: json!(pool), pods, runners, jobs }
    }

    pub async fn github(&self) -> State {
        // No account has id 0, so no requests are sent along.
        self.scenario
            .order(Order::State { label: Some(self.label()), account: Some(testbed::control::AccountId(0)) })
            .await
    }

    pub async fn until(&self, what: &str, test: impl Fn(&View) -> bool) -> View {
        let mut last: Option<(u64, View)> = None;
        let look = async || {
            let changes = self.scenario.changes.count();
            // Reading an unchanged pool again would take much of the machine's CPU time.
            let view = match last.take() {
                Some((seen, view)) if seen == changes => {
                    let State { runners, jobs, .. } = self.github().await;
                    View { runners, jobs, ..view }
                }
                _ => self.view().await,
            };
            if test(&view) { Ok(view) } else { Err(last.insert((changes, view)).1.to_string()) }
        };
        eventually(what, look).await
    }

    pub async fn settled(&self) -> View {
        self.until("the pool is at full strength", View::is_settled).await
    }

    pub async fn gone(&self) -> View {
        self.until("the pool is gone", |view| view.pool.is_null()).await
    }

    /// Waits for `kind` to be False for `reason`, and returns its message.
    pub async fn fault(&self, kind: &str, reason: &str) -> String {
        let is_it = |view: &View| view.condition(kind)["status"] == "False" && view.condition(kind)["reason"] == reason;
        self.until(&format!("{kind} is False for {reason}"), is_it).await.condition(kind)["message"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Merges YAML into the spec.
    pub async fn edit(&self, spec: &str) {
        self.try_edit(spec).await.unwrap();
    }

    pub async fn try_edit(&self, spec: &str) -> Result<String, String> {
        let patch = json!({"spec": serde_saphyr::from_str::<Value>(spec).unwrap()}).to_string();
        self.scenario.try_kubectl(&["patch", "runnerpool", &self.name, "--type=merge", "--patch", &patch], "").await
    }

    pub async fn queue(&self, script: &str, count: u32) -> Vec<u64> {
        if self.has_queue {
            return self.queue_step(&json!({"command": script}).to_string(), None, count).await;
        }
        self.scenario
            .order(Order::Queue {
                repository: "acme/app".into(),
                labels: vec![self.label()],
                script: script.into(),
                count,
            })
            .await
    }

    /// `step` is YAML, with the fields that a command step has in a pipeline.
    pub async fn queue_step(&self, step: &str, repository: Option<String>, count: u32) -> Vec<u64> {
        let (queue, step) = (self.queue_name(), serde_saphyr::from_str(step).unwrap());
        self.scenario.order(Order::Buildkite(BuildkiteOrder::Queue { queue, step, repository, count })).await
    }

    /// `job` is YAML, with the fields that a job has in a workflow's file.
    pub async fn queue_workflow(&self, job: &str) -> u64 {
        self.queue_from("acme/app", Origin::default(), serde_saphyr::from_str(job).unwrap()).await
    }

    pub async fn queue_from(&self, repository: &str, origin: Origin, workflow: Workflow) -> u64 {
        let (repository, labels) = (repository.into(), vec![self.label()]);
        self.scenario.order::<Vec<u64>>(Order::QueueWorkflow { repository, labels, workflow, origin, count: 1 }).await
            [0]
    }

    /// Waits until a runner has idled for so long that a job which comes next is no sign of a backlog.
    pub async fn rested(&self) -> View {
        let has_rested = |pod: &Pod| {
            let since =
                pod.annotations().get("paddock.dev/listening-since").map(|at| at.parse::<DateTime<Utc>>().unwrap());
            pod.state() == "idle"
                && !pod.is_terminating()
                && since.is_some_and(|since| Utc::now() - since > ramp_window())
        };
        self.until("a runner has rested", |view| view.pods.iter().any(has_rested)).await
    }

    /// Runs a job to its end, on a runner that is warm.
    pub async fn run(&self, script: &str) -> Job {
        self.rested().await;
        self.ended(self.queue(script, 1).await[0]).await
    }

    /// Runs a job, and returns it and its pod once that is held.
    pub async fn run_and_hold(&self, script: &str) -> (Job, String) {
        let job = self.run(script).await;
        let pod = job.runner.clone().unwrap();
        self.until("the pod is held", |view| view.names("held").contains(&pod)).await;
        (job, pod)
    }

    /// Runs a job, and waits until its pod has gone.
    pub async fn run_and_discard(&self, script: &str) -> Job {
        let job = self.run(script).await;
        self.until("the job's pod is gone", |view| view.pod(job.runner.as_ref().unwrap()).is_none()).await;
        job
    }

    /// Starts a job, and returns its id and its pod once that is marked busy.
    pub async fn start(&self, script: &str) -> (u64, String) {
        self.rested().await;
        let id = self.queue(script, 1).await[0];
        let pod = |view: &View| view.job(id).runner.clone().filter(|pod| view.names("busy").contains(pod));
        (id, pod(&self.until("the job has started", |view| pod(view).is_some()).await).unwrap())
    }

    /// Lets a [`GATED`] job end, and requires that it was alive and well until then.
    pub async fn finish(&self, id: u64) {
        let job = self.until("the job has started", |view| view.job(id).runner.is_some()).await.job(id).clone();
        assert_eq!(job.status, Status::InProgress, "the job ended before its time: {job:?}");
        let touch = match self.scenario.node {
            Kind::Real => format!("exec {} -c runner -- touch /tmp/go", job.runner.unwrap()),
            _ => format!("annotate pod {} testbed.invalid/touched=/tmp/go", job.runner.unwrap()),
        };
        // The pod can end so soon after that exec fails, although it has done its work.
        let _ = self.scenario.try_kubectl(&words(&touch), "").await;
        let job = self.ended(id).await;
        assert!(job.conclusion == Some(Conclusion::Success) && job.log.contains("passed the gate"), "{job:?}");
    }

    pub async fn ended(&self, id: u64) -> Job {
        self.until("the job has ended", |view| view.job(id).status == Status::Completed).await.job(id).clone()
    }

    /// Stops the runner's processes, so that GitHub hears no more from it however its pod ends.
    pub async fn freeze(&self, pod: &str) {
        if self.scenario.node == Kind::Real {
            self.scenario.kubectl(&format!("exec {pod} -c runner -- kill -STOP -1")).await;
        }
    }

    /// Returns the HTTP status of the refusal, if it is refused.
    pub async fn evict(&self, pod: &str) -> Result<(), u16> {
        match self.pods().evict(pod, &EvictParams::default()).await {
            Err(kube::Error::Api(status)) => Err(status.code),
            outcome => outcome.map(|_| Ok(())).unwrap(),
        }
    }

    /// The notes of the pool's Events for `reason`.
    pub async fn events(&self, reason: &str) -> Vec<String> {
        let selector = format!("regarding.kind=RunnerPool,regarding.name={},reason={reason}", self.name);
        let events = Api::<Event>::namespaced(self.scenario.client.clone(), &self.scenario.namespace);
        events
            .list(&ListParams::default().fields(&selector))
            .await
            .unwrap()
            .into_iter()
            .filter_map(|event| event.note)
            .collect()
    }

    /// Waits for an Event for `reason` that mentions `subject`.
    pub async fn event(&self, reason: &str, subject: &str) -> String {
        let look = async || {
            let notes = self.events(reason).await;
            notes.iter().find(|note| note.contains(subject)).cloned().ok_or(format!("{notes:?}"))
        };
        eventually(&format!("there is a {reason} Event about {subject:?}"), look).await
    }
}
