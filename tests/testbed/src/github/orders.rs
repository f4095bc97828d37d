//! What a test can do to the simulated GitHub from outside.

use anyhow::Context;
use aws_lc_rs::{encoding::AsDer, rsa, signature::KeyPair};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::TimeDelta;
use jsonwebtoken::DecodingKey;
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    bodies, broker,
    deliveries::Subscriber,
    job_tokens,
    quota::Resource,
    scale_set::{ScaleSet, Session},
    tls,
    world::{Account, ActiveFault, Grant, Job, ORGANIZATION, Runner, Scope, Time, Work, World},
};
use crate::{
    control::{self, AccountId, Census, Conclusion, Credentials, Order, Origin, Presence, State},
    rsa_parameters::PKCS8_HEADER,
    workflow::Workflow,
};

pub fn obey(world: &Mutex<World>, order: Order) -> anyhow::Result<Value> {
    // Made before the lock is taken, because it is slow.
    let key = matches!(order, Order::NewApp).then(|| rsa::KeyPair::generate(rsa::KeySize::Rsa2048)).transpose()?;
    let world = &mut *world.lock();
    match order {
        Order::NewApp | Order::NewPersonalToken => return Ok(json!(new_account(world, key)?)),
        Order::Authority => return Ok(json!(tls::authority())),
        Order::State { label, account } => return Ok(json!(state(world, label.as_ref(), account))),
        Order::Census => return Ok(json!(census(world))),
        Order::QueuedLabels => {
            let queued = world.jobs.values().filter(|job| job.view.status == control::Status::Queued);
            return Ok(queued.flat_map(|job| job.view.labels.clone()).collect());
        }
        Order::Queue { repository, labels, script, count } => {
            return queue(world, &repository, &labels, &Workflow::of_script(&script), &Origin::default(), count);
        }
        Order::QueueWorkflow { repository, labels, workflow, origin, count } => {
            return queue(world, &repository, &labels, &workflow, &origin, count);
        }
        Order::QueueWithDelay { labels, script, delay } => {
            let job = world.new_job(&Scope(format!("{ORGANIZATION}/app")), &labels, &Workflow::of_script(&script));
            return Ok(world.enqueue(Job { delay: Some(TimeDelta::from_std(delay)?), ..job }).into());
        }
        Order::JitConfig { name, labels } => {
            let key = world.runner_key.clone();
            let runner = world.add_runner(&name, Scope(ORGANIZATION.into()), labels);
            runner.ephemeral = true;
            return Ok(
                bodies::jit_config(&format!("http://{}", crate::NODE_IP), runner, &key)["encoded_jit_config"].take()
            );
        }
        Order::JobToken { github, repository, origin, changes } => {
            let mut claims = job_tokens::claims(&github, &Scope(repository), &origin);
            json_patch::merge(&mut claims, &changes);
            return Ok(job_tokens::sign(&claims).into());
        }
        Order::QueueRun { labels, scripts, origin } => {
            let (repository, run_id) = (Scope(format!("{ORGANIZATION}/app")), world.new_id());
            let jobs: Vec<Job> = scripts
                .iter()
                .map(|script| world.new_job(&repository, &labels, &Workflow::of_script(script)))
                .collect();
            let in_run = |job: Job| Job { view: control::Job { run_id, ..job.view }, origin: origin.clone(), ..job };
            return Ok(jobs.into_iter().map(|job| world.enqueue(in_run(job))).collect());
        }
        Order::Slack(_) | Order::Buildkite(_) => anyhow::bail!("that order is not for GitHub"),
        Order::Spend { account, leaving } => {
            known(world, account)?;
            Resource::CORE.spend(world, account, leaving);
        }
        Order::DispatchAtOnce { account, at_once } => known(world, account)?.dispatches_at_once = at_once,
        Order::RequestShapes { account } => return Ok(json!(known(world, account)?.shapes)),
        Order::Subscribe(subscription) => world.subscribers.push(Subscriber::new(subscription)?),
        Order::AddScaleSet { name } => {
            let mut set = ScaleSet::new(world.new_id(), Scope(ORGANIZATION.into()), None);
            (set.labels, set.name) = (vec![name.clone()], name);
            world.scale_sets.insert(set.id, set);
        }
        Order::EraseScaleSet { set } => world.remove_scale_set(set),
        Order::TakeSession { set, lasting } => {
            world.scale_sets.get_mut(&set).context("there is no such set")?.session =
                Some(Session::until(crate::now() + lasting));
        }
        Order::Cancel { job } => {
            let guid = world.jobs.get(&job).context("there is no such job")?.guid;
            match world.runners.values_mut().find(|runner| runner.work == Work::Running { job }) {
                Some(runner) => runner
                    .inbox
                    .push_back(broker::message("JobCancellation", &json!({"jobId": guid, "timeout": "00:05:00"}))),
                None => world.conclude(job, Conclusion::Cancelled),
            }
        }
        Order::Misbehave { fault, account, lasting } => {
            let until = crate::now() + lasting.map_or(Ok(TimeDelta::days(365)), TimeDelta::from_std)?;
            world.faults.push(ActiveFault { fault, account, until });
        }
        Order::Behave { account } => world.faults.retain(|active| account.is_some() && active.account != account),
        Order::AddRunner { name, labels } => {
            world.add_runner(&name, Scope(ORGANIZATION.into()), labels);
        }
        Order::EraseRunner { name, silently } => {
            let (_, erased) = world
                .runners
                .extract_if(.., |_, runner| runner.name == name)
                .next()
                .context("there is no such runner")?;
            world.ghosts.extend(silently.then_some(erased.client_id));
        }
    }
    Ok(Value::Null)
}

fn queue(
    world: &mut World,
    repository: &str,
    labels: &[String],
    workflow: &Workflow,
    origin: &Origin,
    count: u32,
) -> anyhow::Result<Value> {
    let scope = Scope::find(repository).filter(Scope::is_repository);
    let scope = scope.with_context(|| format!("there is no repository {repository}; try {ORGANIZATION}/app"))?;
    let jobs: Vec<Job> = (0..count).map(|_| world.new_job(&scope, labels, workflow)).collect();
    Ok(jobs.into_iter().map(|job| world.enqueue(Job { origin: origin.clone(), ..job })).collect())
}

fn known(world: &mut World, account: AccountId) -> anyhow::Result<&mut Account> {
    world.accounts.get_mut(&account).context("there is no such account")
}

fn new_account(world: &mut World, key: Option<rsa::KeyPair>) -> anyhow::Result<Credentials> {
    let account = AccountId(world.new_id());
    let public_key = key.as_ref().map(|key| DecodingKey::from_rsa_der(key.public_key().as_ref()));
    world.accounts.insert(account, Account { public_key, dispatches_at_once: false, shapes: Default::default() });
    let secret = match key {
        Some(key) => {
            // GitHub hands out PKCS#1.
            let lines: Vec<String> =
                key.as_der()?.as_ref()[PKCS8_HEADER..].chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
            let pem = format!("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\n", lines.join("\n"));
            [("app-id".into(), account.0.to_string()), ("app-private-key".into(), pem)].into()
        }
        None => {
            let token = format!("ghp_{}", Uuid::new_v4().simple());
            world
                .access_tokens
                .insert(token.clone(), Grant { account, issued_at: Time::UNIX_EPOCH, expires_at: Time::MAX_UTC });
            [("token".into(), token)].into()
        }
    };
    Ok(Credentials { account, secret })
}

fn census(world: &World) -> Census {
    let with = |conclusion| world.jobs.values().filter(|job| job.view.conclusion == conclusion).count();
    let (unfinished, passed) = (with(None), with(Some(Conclusion::Success)));
    let idle = world.runners.values().filter(|it| it.work == Work::None && it.presence() == Presence::Online);
    Census {
        idle_runners: idle.count(),
        unfinished,
        passed,
        lost: world.jobs.len() - unfinished - passed,
        operator_calls: world.operator_calls,
    }
}

fn state(world: &World, label: Option<&String>, account: Option<AccountId>) -> State {
    let labelled = |labels: &[String]| label.is_none_or(|label| labels.contains(label));
    // A test finds its set by a label that it asked for, even if that was dropped.
    let is_wanted = |set: &ScaleSet| labelled(&set.labels) || labelled(&set.dropped_labels);
    let set_of = |runner: &Runner| world.scale_sets.get(&runner.scale_set?);
    let wanted = world.runners.values().filter(|it| set_of(it).map_or_else(|| labelled(&it.labels), is_wanted));
    let runners = wanted.map(|runner| control::Runner {
        id: runner.id,
        name: runner.name.clone(),
        status: runner.presence(),
        online_since: runner.online_since,
        busy: runner.is_busy(),
        labels: set_of(runner).map_or(&runner.labels, |set| &set.labels).clone(),
        scope: runner.scope.0.clone(),
        group: runner.group.clone(),
    });
    let scale_sets = world.scale_sets.values().filter(|set| is_wanted(set)).map(|set| control::ScaleSet {
        id: set.id,
        name: set.name.clone(),
        group: set.scope.groups().into_iter().nth(set.group.wrapping_sub(1)).unwrap_or_default(),
        labels: set.labels.clone(),
        capacity: set.capacity,
    });
    State {
        scale_sets: scale_sets.collect(),
        runners: runners.collect(),
        jobs: world.jobs.values().filter(|job| labelled(&job.view.labels)).map(|job| job.view.clone()).collect(),
        requests: world
            .requests
            .iter()
            .filter(|request| account.is_none() || request.account == account)
            .cloned()
            .collect(),
        archive_downloads: world.archive_downloads.clone(),
        ..State::default()
    }
}
