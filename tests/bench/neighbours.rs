//! How long other teams' jobs wait while one tenant does every harmful thing that it can, all at once.

use std::{net::SocketAddr, time::Duration};

use futures::future::{join_all, join5};
use serde::{Deserialize, Serialize};
use testbed::control::State;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::{interval, sleep},
};

use crate::{
    meters::{Controllers, percentile},
    support::{slack::SlackFault, *},
};

const JOBS: usize = 160;
const BETWEEN_JOBS: Duration = Duration::from_millis(700);
const PORTS: [u16; 2] = [8080, 8081];

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub quiet_p99_s: f64,
    pub noisy_p99_s: f64,
    pub peak_rss_mib: f64,
    /// The calls from another address to the ports for probes and deliveries that got no answer.
    pub unanswered_calls: usize,
}

pub async fn measure(s: &Scenario) -> Findings {
    let mut findings = None;
    s.dispatch_at_once(false).await;
    s.with_teams(async |teams: &[Scenario; 4]| {
        // All use the tenant's App. Their pools start at zero, so that a job needs a new pod and a registration.
        let pools = join_all(teams.iter().map(async |team| {
            team.store("github-credentials", &json!(s.credentials.secret)).await;
            team.warm_pool("{registration: ScaleSet, replicas: 0, maxRunnerPods: 20}").await
        }))
        .await;
        let quiet_p99_s = p99_of_waits(&pools).await;
        fill_with_waiting_work(s).await;
        let (replicas, mut unanswered_calls) = (addresses(s).await, 0);
        let harm = join5(
            apply_schedules(s),
            churn(s),
            hold_connections(&replicas),
            call(&replicas, &mut unanswered_calls),
            fail_jobs(s),
        );
        let noisy_p99_s = tokio::select! {
            p99 = p99_of_waits(&pools) => p99,
            _ = harm => unreachable!("the tenant never stops"),
        };
        let peak_rss_mib = Controllers::find(s).await.peak_rss_mib();
        findings = Some(Findings { quiet_p99_s, noisy_p99_s, peak_rss_mib, unanswered_calls });
    })
    .await;
    findings.unwrap()
}

async fn p99_of_waits(pools: &[Pool<'_>]) -> f64 {
    let (mut pace, mut ids) = (interval(BETWEEN_JOBS), Vec::new());
    for pool in pools.iter().cycle().take(JOBS) {
        pace.tick().await;
        ids.extend(pool.queue("sleep 1", 1).await);
    }
    let waits = async || {
        let jobs = join_all(pools.iter().map(Pool::github)).await.into_iter().flat_map(|State { jobs, .. }| jobs);
        let waits = jobs
            .filter(|job| ids.contains(&job.id))
            .map(|job| Some((job.started_at? - job.created_at).as_seconds_f64()));
        waits.collect::<Option<Vec<f64>>>().ok_or("some have not".to_owned())
    };
    percentile(&eventually("every job has started", waits).await, 99)
}

/// Pods whose registration cannot succeed keep their calls open, and tasks with no pool are looked at again and again.
async fn fill_with_waiting_work(s: &Scenario) {
    let broken =
        s.pool("broken", "{registration: JIT, credentialSecretName: missing, replicas: 300, maxRunnerPods: 300}").await;
    let task = |number| json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerTask", "metadata": {"name": format!("task-{number}")}, "spec": {"pool": "missing", "command": ["true"]}});
    s.apply(&json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..200).map(task))}).to_string())
        .await;
    broken.until("its pods are there", |view| view.pods.len() >= 300).await;
}

/// Checking a schedule that never fires is the most that a pool's author can ask of the webhook.
async fn apply_schedules(s: &Scenario) {
    let schedule =
        |number| json!({"name": format!("s{number}"), "start": "0 0 1 * +1#5", "end": "0 1 1 * +1#5", "replicas": 1});
    let spec = json!({"organization": "acme", "schedules": Vec::from_iter((0..16).map(schedule))});
    let pool = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": "never"}, "spec": spec});
    let url = format!("/apis/paddock.dev/v1alpha1/namespaces/{}/runnerpools?dryRun=All", s.namespace);
    let request =
        || http::Request::post(&url).header("content-type", "application/json").body(pool.to_string().into_bytes());
    loop {
        join_all((0..4).map(|_| s.client.request_text(request().unwrap()))).await;
        sleep(Duration::from_secs(1)).await;
    }
}

/// Registering and retiring runners uses up the App's limits.
async fn churn(s: &Scenario) {
    let pool = s.pool("churn", "{registration: JIT, replicas: 0, maxRunnerPods: 50}").await;
    for replicas in [50, 0].into_iter().cycle() {
        pool.edit(&format!("replicas: {replicas}")).await;
        sleep(Duration::from_secs(20)).await;
    }
}

/// Each failure leaves a message in the outbox that cannot be sent.
async fn fail_jobs(s: &Scenario) {
    slack::misbehave(s, Some(SlackFault::Outage)).await;
    let spec = format!("{{replicas: 5, maxRunnerPods: 5, notifications: {{slack: {{channel: {}}}}}}}", s.namespace);
    s.pool("failing", &spec).await.queue("false", 500).await;
    std::future::pending().await
}

async fn addresses(s: &Scenario) -> Vec<SocketAddr> {
    let hosts = Controllers::find(s).await.addresses();
    let addresses: Vec<_> = hosts.into_iter().flat_map(|host| PORTS.map(|port| SocketAddr::new(host, port))).collect();
    for address in &addresses {
        assert!(address.ip().is_loopback(), "this part needs the simulated node");
        TcpStream::connect(address).await.unwrap();
    }
    addresses
}

/// Opens more connections than the ports take, from an address of its own, and sends nothing.
async fn hold_connections(replicas: &[SocketAddr]) {
    loop {
        let open = async |to: &SocketAddr| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 200, 0, 1], 0).into()).unwrap();
            socket.connect(*to).await.ok()
        };
        let _held = join_all(replicas.iter().cycle().take(220 * replicas.len()).map(open)).await;
        sleep(Duration::from_secs(4)).await;
    }
}

async fn call(replicas: &[SocketAddr], unanswered: &mut usize) {
    for to in replicas.iter().cycle() {
        let exchange = async {
            let mut stream = TcpStream::connect(to).await?;
            stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: paddock\r\n\r\n").await?;
            stream.read_u8().await
        };
        *unanswered += usize::from(exchange.await.is_err());
        sleep(Duration::from_millis(500)).await;
    }
}
