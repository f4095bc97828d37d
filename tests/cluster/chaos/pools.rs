//! The soak's pools, and their jobs.

use fastrand::Rng;

use crate::support::*;

pub const CAP: usize = 7;
/// A job that prints this is meant to fail.
pub const ON_PURPOSE: &str = "failing on purpose";

/// A `drainTimeout` of 10 s is shorter than one job in ten, so any deletion of a busy pod can end its job. The other pools
/// have the default, so no deletion should end one of theirs.
const POOLS: [(&str, &str); 7] = [
    ("token", "registration: Token, drainTimeout: 10s, hold: {duration: 5s}"),
    ("jit", "registration: JIT, drainTimeout: 10s, repository: acme/app"),
    ("scaleset", "registration: ScaleSet, drainTimeout: 10s, autoWarm: {max: 4}, headroom: 1"),
    ("containers", "containerJobs: {}, enterprise: acme-corp, credentialSecretName: personal-credentials"),
    ("docker", "registration: ScaleSet, docker: {}"),
    ("cache", "registration: JIT, cache: {actions: [actions/checkout@v1]}"),
    ("buildkite", "buildkite: {stepPods: {}}"),
];

/// All of them have the class that is named after the namespace. With words in `only`, the others are left out.
pub async fn create<'a>(s: &'a Scenario, only: &str) -> Vec<Pool<'a>> {
    edit_class(s, 0).await;
    let personal: Credentials = s.order(Order::NewPersonalToken).await;
    s.store("personal-credentials", &json!(personal.secret)).await;
    let mut pools = Vec::new();
    for (name, fields) in POOLS.into_iter().filter(|(name, _)| only.is_empty() || words(only).contains(name)) {
        let (class, replicas) = (&s.namespace, if is_costly(name) { 1 } else { 2 });
        let spec = format!("{fields}, class: {class}, replicas: {replicas}, maxRunnerPods: {CAP}, scaleDownDelay: 5s");
        let pool = match name {
            "buildkite" => s.buildkite_pool(name, &format!("{{{spec}}}")).await,
            _ => s.pool(name, &format!("{{{spec}, rerunInterrupted: true, {}}}", template(images(name)[0], 0))).await,
        };
        // So each pool follows demand in its own way.
        if name == "jit" {
            deliveries::subscribe(s, &pool, true).await;
        }
        pools.push(pool);
    }
    for pool in &pools {
        pool.settled().await;
    }
    pools
}

pub async fn edit_class(s: &Scenario, round: u32) {
    let (slack, pod) =
        (format!("{{channel: {}}}", s.namespace), format!("{{metadata: {{labels: {{class: r{round}}}}}}}"));
    let spec = format!("{{waveDelay: 5s, notifications: {{slack: {slack}}}, template: {pod}}}");
    eventually("the class is taken", async || s.try_for_the_cluster("RunnerClass", &s.namespace, &spec).await).await;
}

pub fn template(image: &str, round: u32) -> String {
    let runner = format!("{{name: runner, image: 'testbed.invalid/{image}'}}");
    format!("template: {{metadata: {{labels: {{round: r{round}}}}}, spec: {{containers: [{runner}]}}}}")
}

/// The images that work in the pool.
pub fn images(pool: &str) -> [&'static str; 2] {
    match pool {
        "buildkite" => ["buildkite:1"; 2],
        "docker" => ["runner:full"; 2],
        _ => ["runner:1", "runner:2"],
    }
}

/// A job of these pools takes three times the CPU of another.
fn is_costly(pool: &str) -> bool {
    matches!(pool, "containers" | "docker" | "cache")
}

/// How many jobs are to wait for the pool.
pub fn backlog(pool: &Pool, depth: usize) -> usize {
    if is_costly(&pool.name) { depth / 4 } else { depth }
}

pub async fn queue_a_job(pool: &Pool<'_>, random: &mut Rng) {
    let seconds = if random.u8(..10) == 0 { 15.0 } else { random.f32().powi(3) * 8.0 };
    let sleep = format!("sleep {seconds:.1}");
    match pool.name.as_str() {
        "buildkite" => {
            let image = if random.u8(..8) == 0 { "image: 'testbed.invalid/busybox:1'" } else { "" };
            pool.queue_step(&format!("{{command: {sleep}, {image}}}"), None, 1).await;
        }
        // The job needs a new container both before its sleep and after it.
        "containers" => {
            let job = format!(
                "
container: {{image: 'testbed.invalid/busybox:1'}}
services: {{web: {{image: 'testbed.invalid/alpine:1', env: {{A: b}}, ports: ['80']}}}}
steps:
- run: nc web 80 </dev/null; touch file
- run: {sleep}
- {{uses: 'docker://testbed.invalid/bare:1', with: {{entrypoint: cat, args: file}}}}"
            );
            pool.queue_workflow(&job).await;
        }
        "docker" => {
            let image = "tar -c -C / bin/busybox | docker import - box";
            pool.queue(&format!("{image}; {sleep}; docker run --rm --network none box /bin/busybox true"), 1).await;
        }
        "cache" => {
            let wait = format!("await new Promise(done => setTimeout(done, {}))", (1000.0 * seconds) as u32);
            let save = format!("await save('key-{}')", random.u64(..));
            pool.start_javascript(&format!("await restore('key', ['key-']); {wait}; {save}")).await;
        }
        "token" if random.u8(..10) == 0 => drop(pool.queue(&format!("{sleep}; echo {ON_PURPOSE}; false"), 1).await),
        _ => drop(pool.queue(&sleep, 1).await),
    }
}
