//! Imports ARC's HorizontalRunnerAutoscaler into the pool of the runners that it scales.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use paddock_api::go_text;
use serde_json::{Value, json};

use crate::cli::import::{
    draft::Draft,
    fields::{Fields, append},
};

pub fn scales(autoscaler: &Value, runners: &Value) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let [own, theirs] = [autoscaler, runners].map(|it| it["metadata"]["namespace"].as_str());
    autoscaler["kind"] == "HorizontalRunnerAutoscaler"
        && runners["kind"] == target["kind"].as_str().filter(|kind| !kind.is_empty()).unwrap_or("RunnerDeployment")
        && target["name"] == runners["metadata"]["name"]
        && own.zip(theirs).is_none_or(|(own, theirs)| own == theirs)
}

pub fn import(mut spec: Fields, draft: &mut Draft) {
    spec.take("scaleTargetRef");
    let least = spec.number("minReplicas").unwrap_or(1);
    draft.set("replicas", least);
    draft.set("maxRunnerPods", spec.number("maxReplicas").unwrap_or(100).max(1));
    let delay = spec.number("scaleDownDelaySecondsAfterScaleOut");
    draft.set("scaleDownDelay", delay.map(|seconds| go_text(std::time::Duration::from_secs(seconds))));
    draft.leave(&mut spec, &["metrics"], "a pool grows by itself under a backlog, with no polling");
    draft.leave(
        &mut spec,
        &["scaleUpTriggers", "capacityReservations"],
        "point the workflow_job webhook at Paddock, and it serves every pool",
    );
    draft.leave(&mut spec, &["githubAPICredentialsFrom"], "scaling needs no credential of its own");
    if least == 0 {
        draft.note("at zero, a job waits 30 s or more unless Paddock's workflow_job webhook is on; turn that on, or set replicas: 1");
    }
    for (number, window) in (1..).zip(spec.list("scheduledOverrides")) {
        match schedule(number, &window) {
            Some(schedule) => append(&mut draft.spec, "schedules", [schedule]),
            None => draft.note(format!(
                "item {number} of scheduledOverrides is not carried over: only a daily or weekly one with no end can be"
            )),
        }
    }
    if draft.spec.contains_key("schedules") {
        draft.note("its schedules are in force from now on, and where two overlap the higher wins, not the first");
    }
    draft.report_leftovers([spec]);
}

/// ARC's times have a fixed offset, so the same instants in UTC are exact.
fn schedule(number: usize, window: &Value) -> Option<Value> {
    let [start, end] = ["startTime", "endTime"].map(|key| window[key].as_str()?.parse::<DateTime<Utc>>().ok());
    let (start, end, rule) = (start?, end?, &window["recurrenceRule"]);
    let days = match rule["frequency"].as_str().filter(|_| rule["untilTime"].is_null())? {
        "Daily" => 1,
        "Weekly" => 7,
        _ => return None,
    };
    let cron = |at: DateTime<Utc>| {
        let day = if days == 7 { at.weekday().num_days_from_sunday().to_string() } else { "*".into() };
        format!("{} {} * * {day}", at.minute(), at.hour())
    };
    let replicas = window["minReplicas"].as_u64().filter(|_| start < end && end - start < TimeDelta::days(days))?;
    Some(json!({"name": format!("override-{number}"), "start": cron(start), "end": cron(end), "replicas": replicas}))
}
