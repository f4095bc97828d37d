//! The leader keeps each `ScaleSet` pool's set at GitHub, and holds a long poll on it.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use chrono::Utc;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span, warn};

use super::{set_ownership, statistics::Jobs};
use crate::{
    api::{JobRecords, PoolKey, Problem, RegistrationKind, RunnerPool, ScaleSetStatus, policy::judge, time::until},
    github::{Refusal, ScaleSetSpec, Session},
    runtime::Context,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// How a pool's listener is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub set: Option<ScaleSetStatus>,
    pub problem: Option<Problem>,
    /// The pool now registers in another way, and its set is gone.
    pub is_deleted: bool,
}

/// What the listeners know, for the reconciler.
#[derive(Default)]
pub struct Board(Mutex<HashMap<PoolKey, Entry>>);

#[derive(Default)]
struct Entry {
    standing: Option<Standing>,
    jobs: Option<Jobs>,
}

impl Board {
    pub fn read(&self, pool: &PoolKey) -> (Option<Standing>, Option<JobRecords>) {
        let board = self.0.lock();
        let Some(Entry { standing, jobs }) = board.get(pool) else { return (None, None) };
        (standing.clone(), jobs.as_ref().map(|jobs| jobs.records.clone()))
    }

    pub fn forget_jobs(&self, pool: &PoolKey, ids: &[String]) {
        self.0.lock().get_mut(pool).and_then(|entry| entry.jobs.as_mut()).into_iter().for_each(|jobs| jobs.forget(ids));
    }

    pub fn forget(&self, pool: &PoolKey) {
        self.0.lock().remove(pool);
    }
}

/// All that a listener goes by. A change of it ends the poll, and the session carries on.
#[derive(Clone, PartialEq)]
struct Orders {
    uid: String,
    duty: Duty,
}

#[derive(Clone, PartialEq)]
enum Duty {
    /// `edits` is false once the spec is no longer about the set, which then only has its last runners.
    Listen {
        spec: ScaleSetSpec,
        edits: bool,
        capacity: u32,
    },
    Delete,
}

/// A suspended pool keeps its session, with no room in it. One that is denied is not listened for.
fn orders(pool: &RunnerPool, context: &Context) -> Option<Orders> {
    let judgement = judge(pool, &context.policy());
    pool.pinned_github().filter(|_| pool.has_finalizer() && !pool.is_deleting() && judgement.permit().is_some())?;
    let uid = pool.id().into();
    if !pool.uses(RegistrationKind::ScaleSet) {
        return pool.scale_set_id().map(|_| Orders { uid, duty: Duty::Delete });
    }
    let mut serving = pool.clone();
    if let Some(rolled_out) = pool.status.as_ref().and_then(|status| status.scale_set_labels.as_ref()) {
        serving.spec.labels.retain(|label| rolled_out.contains(label));
    }
    let takes_jobs = !pool.spec.suspend && pool.serving_registration() == RegistrationKind::ScaleSet;
    let duty = Duty::Listen {
        spec: ScaleSetSpec::of(&serving, context.owner_label(&pool.key())),
        edits: pool.spec.registration == RegistrationKind::ScaleSet,
        capacity: if takes_jobs { judgement.cap(pool) } else { 0 },
    };
    Some(Orders { uid, duty })
}

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>) -> Infallible {
    let mut listeners: HashMap<PoolKey, (watch::Sender<Orders>, AbortOnDropHandle<()>)> = HashMap::new();
    context.scale_sets.0.lock().clear();
    context.wake_scale_sets.wake_all(&context);
    loop {
        let woken = context.wake_scale_sets.take().await;
        listeners.retain(|key, (orders, _)| context.pool(key).is_some_and(|pool| pool.id() == orders.borrow().uid));
        for key in woken {
            match (context.pool(&key).and_then(|pool| orders(&pool, &context)), listeners.get(&key)) {
                (None, _) => drop(listeners.remove(&key)),
                (Some(now), Some((told, _))) if *told.borrow() == now => {}
                (Some(now), Some((told, _))) => drop(told.send_replace(now)),
                (Some(first), None) => {
                    let (tell, orders) = watch::channel(first);
                    let listener = Listener { key: key.clone(), context: context.clone(), orders, session: None };
                    let task = tokio::spawn(listener.run().instrument(info_span!("listen", pool = %key)));
                    listeners.insert(key, (tell, AbortOnDropHandle::new(task)));
                }
            }
        }
    }
}

struct Listener {
    key: PoolKey,
    context: Arc<Context>,
    orders: watch::Receiver<Orders>,
    session: Option<Session>,
}

impl Listener {
    async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        while let Some(pool) = self.context.pool(&self.key) {
            let Err(Refusal { problem, not_before }) = self.listen(&pool, &mut retry).await else { continue };
            // A session survives a hiccup, with the messages that it has yet to deliver.
            self.session.take_if(|_| retry > FIRST_RETRY * 2);
            self.note(|standing| {
                if standing.problem.replace(problem.clone()).as_ref() != Some(&problem) {
                    warn!("the scale set is not listened to: {problem}");
                }
            });
            tokio::select! {
                () = sleep(not_before.map_or(retry, |at| until(at, Utc::now()))) => {}
                _ = self.orders.changed() => {}
            }
            retry = (retry * 2).min(LONGEST_RETRY);
        }
    }

    /// Returns when the set needs another look.
    async fn listen(&mut self, pool: &RunnerPool, retry: &mut Duration) -> Result<(), Refusal> {
        let (context, duty) = (self.context.clone(), self.orders.borrow_and_update().duty.clone());
        let access = context.github.access(pool, &context.policy()).await?;
        let known = context.scale_sets.read(&self.key).0.and_then(|standing| standing.set);
        let known = known.or_else(|| pool.status.as_ref()?.scale_set.clone());
        let Duty::Listen { spec, edits, capacity } = duty else {
            set_ownership::delete(pool, known.as_ref(), &access, &context).await?;
            let standing = Some(Standing { is_deleted: true, ..Standing::default() });
            with_entry(&self.key, &context, |entry| *entry = Entry { standing, jobs: None });
            self.session = None;
            // An error means that this task is about to be ended.
            let _ = self.orders.changed().await;
            return Ok(());
        };
        let set =
            set_ownership::find_or_create(pool, known.as_ref().map(|set| set.id), &spec, &access, &context).await?;
        // If an edit cannot be made, the set serves on as it was.
        let flaw = match edits {
            true => access.update_scale_set(&set, &spec).await.err().map(|refusal| refusal.problem),
            false => None,
        };
        let id = set.id;
        let known = known.filter(|set| set.id == id);
        if known.is_none() {
            with_entry(&self.key, &self.context, |entry| entry.jobs = None);
        }
        let former = known.and_then(|set| set.session);
        self.note(|standing| {
            (standing.set, standing.is_deleted) = (Some(ScaleSetStatus { id, session: former.clone() }), false)
        });

        let session = match self.session.take().filter(|session| session.set == id) {
            Some(session) => session,
            None => {
                let name = format!("paddock/{}/{}", context.options.pod_name, pool.name_any());
                let (session, first) = access.open_session(id, &name, former.as_deref()).await?;
                with_entry(&self.key, &self.context, |entry| {
                    entry.jobs.get_or_insert_default().hear(&first, Utc::now())
                });
                session
            }
        };
        let set = Some(ScaleSetStatus { id, session: Some(session.id.clone()) });
        self.note(|standing| *standing = Standing { set, problem: flaw.clone(), is_deleted: false });

        let session = self.session.insert(session);
        loop {
            let heard = tokio::select! {
                heard = session.next(capacity, &access) => heard?,
                _ = self.orders.changed() => break,
            };
            let Some(message) = heard else {
                *retry = FIRST_RETRY;
                if flaw.is_some() { break } else { continue }
            };
            // Acted on before it is acknowledged, so that a crash in between only has it sent again.
            with_entry(&self.key, &context, |entry| entry.jobs.get_or_insert_default().hear(&message, Utc::now()));
            session.acquire(&message, &access).await?;
            session.acknowledge(&message, &access).await?;
            *retry = FIRST_RETRY;
        }
        Ok(())
    }

    fn note(&self, change: impl FnOnce(&mut Standing)) {
        with_entry(&self.key, &self.context, |entry| change(entry.standing.get_or_insert_default()));
    }
}

fn with_entry(pool: &PoolKey, context: &Context, change: impl FnOnce(&mut Entry)) {
    change(context.scale_sets.0.lock().entry(pool.clone()).or_default());
    context.wake_pools.wake(pool.clone());
}
