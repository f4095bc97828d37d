//! Explains why a job waits, and what to do about that.

use paddock_api::{ConditionType, Reason, RunnerPool};
use paddock_protocol::{Architecture, text::nearest};

use crate::cli::findings::Finding;

/// Parses labels as they are written in `runs-on`, with or without brackets and quotes.
pub fn labels(text: &str) -> Vec<String> {
    let trimmed = text.split(',').map(|label| label.trim_matches(|c: char| c.is_whitespace() || "[]\"'".contains(c)));
    trimmed.filter(|label| !label.is_empty()).map(Into::into).collect()
}

/// Returns the wanted labels that the pool lacks. The CLI cannot know the nodes' architecture, so it assumes the job's.
pub fn lacks<'a>(pool: &RunnerPool, wanted: &'a [String]) -> Vec<&'a str> {
    let named = [Architecture::Arm64, Architecture::Arm]
        .into_iter()
        .find(|it| wanted.iter().any(|label| label.eq_ignore_ascii_case(it.label())));
    pool.lacks(wanted, named.unwrap_or_default())
}

pub fn of_labels(wanted: &[String], pools: &[&RunnerPool]) -> Vec<Finding> {
    let matching: Vec<_> =
        pools.iter().filter(|pool| lacks(pool, wanted).is_empty()).flat_map(|pool| of_pool(pool)).collect();
    if !matching.is_empty() {
        return matching;
    }
    let all: Vec<String> =
        pools.iter().flat_map(|pool| pool.runner_labels().into_iter().chain([pool.runs_on()])).collect();
    let closest = pools.iter().map(|pool| (pool.key(), lacks(pool, wanted))).min_by_key(|(_, lacking)| lacking.len());
    let hint = closest.map(|(pool, lacking)| {
        let meant = lacking
            .iter()
            .find_map(|label| nearest(label, all.iter().map(String::as_str)).filter(|near| near != label));
        match meant {
            _ if let Some(pool) = misspelt_pool(wanted, pools) => {
                format!(" Did you mean the pool {}? Its jobs have runs-on: {}.", pool.key().name, pool.runs_on())
            }
            Some(near) => format!(" Did you mean {near}?"),
            None if lacking.len() < wanted.len() => {
                format!(" The closest is {pool}, which lacks {}.", lacking.join(", "))
            }
            None => String::new(),
        }
    });
    let cure = "change the labels that the job asks for, or add to a pool's spec.labels";
    vec![Finding::Fault(format!(
        "no pool that you can see has the labels {}; {cure}.{}",
        wanted.join(", "),
        hint.unwrap_or_default()
    ))]
}

/// A single word may be meant as a pool's name.
fn misspelt_pool<'a>(wanted: &[String], pools: &[&'a RunnerPool]) -> Option<&'a RunnerPool> {
    let [word] = wanted else { return None };
    let name = |pool: &&'a RunnerPool| pool.metadata.name.as_deref();
    let near = nearest(word, pools.iter().filter_map(name)).filter(|_| !word.contains('/'))?;
    pools.iter().copied().find(|pool| name(pool) == Some(near))
}

pub fn of_pool(pool: &RunnerPool) -> Vec<Finding> {
    let (key, status) = (pool.key(), pool.status.clone().unwrap_or_default());
    let parts = [
        ConditionType::Accepted,
        ConditionType::Authenticated,
        ConditionType::Connected,
        ConditionType::RunnersHealthy,
    ];
    let problems =
        parts.into_iter().filter_map(|kind| status.finding(kind, false)).filter(|it| it.reason != Reason::Starting);
    let mut errors: Vec<String> = problems.map(|problem| problem.to_string()).collect();
    // Only the message of `Ready` says what a pod that is slow to start is waiting for.
    let unready =
        |reason| status.finding(ConditionType::Ready, false).filter(|it| it.reason == reason && errors.is_empty());
    let (starting, trial) = (unready(Reason::Starting), unready(Reason::TryingTemplate));
    errors.extend(starting.map(|it| it.to_string()));
    let at_share = status.finding(ConditionType::Saturated, true).filter(|it| it.reason == Reason::AtShare);
    if pool.is_deleting() {
        errors.push("it is being deleted, and starts no runner".into());
    } else if pool.spec.suspend {
        errors.push("it is suspended; set spec.suspend to false".into());
    } else if status.idle == 0
        // A pool whose pods cannot start is full of them, and a higher cap would not help it.
        && status.busy + status.held > 0
        && errors.is_empty()
        && status.finding(ConditionType::Saturated, true).is_some_and(|it| it.reason == Reason::AtMaxRunnerPods)
    {
        let clamp = status.finding(ConditionType::Clamped, true);
        let cure = if clamp.is_some() {
            "ask an administrator to raise the policy's maxRunnerPods"
        } else {
            "raise spec.maxRunnerPods"
        };
        errors.push(format!(
            "it is at its cap, with {} running, so the next one waits; {cure}",
            count(status.busy, "job")
        ));
    } else if status.desired == 0 {
        let unready = status.finding(ConditionType::Ready, false);
        errors.extend(unready.filter(|it| it.reason == Reason::NoDemandSource).map(|problem| problem.message));
    }
    if Some(status.observed_generation) != pool.metadata.generation {
        errors.push("the controller has not seen its latest spec; if that lasts, run paddock doctor".into());
    }

    let of_it = |text: &str| format!("pool {key}: {text}");
    let summary = match (status.idle, status.starting) {
        _ if at_share.is_some() => None,
        (0, _) if !errors.is_empty() => None,
        (0, 0) if status.finding(ConditionType::NoDemandSource, true).is_some() => None,
        (0, 0) if status.desired > 0 => Some(Finding::Note(of_it("it has no idle runner, and is about to start one"))),
        (0, 0) => Some(Finding::Fine(of_it("it has no runner now, and starts one when it hears of a job"))),
        (0, starting) => Some(Finding::Note(of_it(&format!(
            "it has {}, and a job waits until one is ready; raise spec.replicas to keep more warm",
            count(starting, "starting pod")
        )))),
        (idle, _) if pool.spec.capabilities().dispatches_jobs => Some(Finding::Fine(of_it(&format!(
            "pods ready: {idle}. A job that still waits asks for more than {}, or is held back by its pipeline",
            pool.runner_labels().join(", ")
        )))),
        (idle, _) => Some(Finding::Fine(of_it(&format!(
            "runners listening: {idle}. A job that still waits lacks runs-on: {}, is outside {}, or is barred by the runner group's settings at GitHub",
            pool.runs_on(),
            status.scope.as_deref().unwrap_or("its scope")
        )))),
    };
    let warnings =
        status.warnings().into_iter().flatten().chain(trial).chain(at_share).map(|warning| warning.to_string());
    let warnings = warnings.filter(|text| !errors.contains(text)).map(|text| Finding::Note(of_it(&text)));
    let learnt = status.auto_warm.filter(|_| errors.is_empty()).map(|it| Finding::Fine(of_it(&it.to_string())));
    let room = status.headroom.zip(pool.spec.headroom).filter(|(kept, _)| *kept > 0).map(|(kept, asked)| {
        let limit = if kept < asked {
            format!(", of {asked} asked, because its cap has room for no more")
        } else {
            String::new()
        };
        Finding::Fine(of_it(&format!("it keeps {}{limit}", count(kept, "placeholder"))))
    });
    errors
        .iter()
        .map(|fault| Finding::Fault(of_it(fault)))
        .chain(warnings)
        .chain(summary)
        .chain(learnt)
        .chain(room)
        .collect()
}

fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    fn pool(spec: &str, counts: &str, condition: &str) -> RunnerPool {
        let mut pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
        let conditions = condition.split_once('=').and_then(|(kind, rest)| {
            let (truth, reason) = rest.split_once(' ')?;
            Some(format!("{{type: {kind}, status: '{truth}', reason: {reason}, message: cure, lastTransitionTime: '2020-01-01T00:00:00Z'}}"))
        });
        let status = format!("{{observedGeneration: 1, conditions: [{}], {counts}}}", conditions.unwrap_or_default());
        pool.status = Some(serde_saphyr::from_str(&status).unwrap());
        pool
    }

    #[test]
    fn names_what_keeps_a_job_waiting() {
        for (spec, counts, condition, expected) in [
            ("", "idle: 2", "", "Fine(\"pool ci/build: runners listening: 2"),
            ("", "starting: 1", "", "Note(\"pool ci/build: it has 1 starting pod, and"),
            ("", "starting: 1", "Saturated=True AtMaxRunnerPods", "Note(\"pool ci/build: it has 1 starting"),
            ("", "busy: 1", "Saturated=True AtMaxRunnerPods", "Fault(\"pool ci/build: it is at its cap, with 1 job r"),
            ("", "busy: 5", "Saturated=True AtMaxRunnerPods", "Fault(\"pool ci/build: it is at its cap, with 5 jobs"),
            ("suspend: true", "", "", "Fault(\"pool ci/build: it is suspended"),
            ("", "", "NoDemandSource=True NoDemandSource", "Note(\"pool ci/build: NoDemandSource: cure"),
            ("", "starting: 1", "Ready=False Starting", "Fault(\"pool ci/build: Starting: cure"),
            ("", "", "Ready=False NoDemandSource", "Fault(\"pool ci/build: cure"),
            ("", "starting: 1", "RunnersHealthy=False ImagePullFailed", "Fault(\"pool ci/build: ImagePullFailed: cure"),
            ("", "", "RunnersHealthy=False QuotaExceeded", "Fault(\"pool ci/build: QuotaExceeded: cure"),
            ("", "", "Authenticated=False RateLimited", "Fault(\"pool ci/build: RateLimited: cure"),
        ] {
            let findings = of_pool(&pool(spec, counts, condition));
            assert!(findings.len() == 1 && format!("{:?}", findings[0]).starts_with(expected), "{findings:?}");
        }
    }

    #[test]
    fn says_which_label_is_amiss() {
        let pool = pool("labels: [large]", "idle: 1", "");
        for (runs_on, expected) in [
            ("[Self-Hosted, \"LARGE\"]", "runners listening"),
            ("ci/biuld", "Did you mean ci/build?"),
            ("buil", "Did you mean the pool build?"),
            ("self-hosted,gpu", "ci/build, which lacks gpu"),
        ] {
            let findings = format!("{:?}", of_labels(&labels(runs_on), &[&pool]));
            assert!(findings.contains(expected), "{findings}");
        }
    }
}
