//! What `migrate` tells its user before it starts, and when it has finished.

use kube::api::DynamicObject;
use serde_json::Value;

use super::step::Goal;
use crate::cli::{import::arc::set_aside, syncing};

/// The tool that keeps the AutoscalingRunnerSet as a repository has it. Helm alone changes nothing unasked.
pub fn gitops_tool(arc: &Value) -> Option<&'static str> {
    syncing::tool(&serde_json::from_value::<DynamicObject>(arc.clone()).ok()?).filter(|tool| *tool != "Helm")
}

pub fn plan(goal: Goal, arc: &Value) -> String {
    let (name, spare) = (set_aside::scale_set_name(arc), set_aside::spare_name(arc));
    let prove = format!("The pool joins scale set {name} beside ARC's runners, and proves its pod.");
    numbered(match goal {
        Goal::Canary => vec![prove],
        Goal::Paddock => vec![
            prove,
            format!("ARC moves to a spare scale set, {spare}. Its running jobs finish."),
            format!("The pool takes {name} over. Queued jobs stay queued."),
        ],
        Goal::Arc => vec![
            format!("ARC moves back to scale set {name}."),
            "The pool lets go of the set, and is suspended once ARC listens. Its running jobs finish.".into(),
        ],
    })
}

pub fn commits(tool: &str, arc: &Value) -> String {
    let pause = match tool {
        "Argo CD" => "turn off selfHeal and automated sync for ARC's Application",
        _ if arc["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"].is_string() => {
            "turn off driftDetection in ARC's HelmRelease, if it is on"
        }
        _ => {
            "stop it from updating the AutoscalingRunnerSet (in Flux, annotate that with kustomize.toolkit.fluxcd.io/ssa: IfNotPresent)"
        }
    };
    let commits = numbered(vec![
        format!("Add the pool above, and {pause}. Then run this command again, which waits until the pool is proven."),
        "Change the pool's existingScaleSet to Adopt. Then run this command again, which moves ARC aside.".into(),
        "Remove ARC's release of this scale set. Do not rename it in Git, because ARC would delete the set.".into(),
    ]);
    format!("{tool} manages this scale set, so make these commits, in order:\n{commits}")
}

pub fn done(goal: Goal, arc: &Value, pool: &str) -> String {
    let [name, namespace] = ["name", "namespace"].map(|key| arc["metadata"][key].as_str().unwrap_or_default());
    let remove = match (gitops_tool(arc), arc["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str()) {
        (Some(tool), _) => format!("remove its release from {tool}'s repository"),
        (None, Some(release)) => format!("run helm uninstall -n {namespace} {release}"),
        (None, None) => format!("run kubectl delete -n {namespace} autoscalingrunnerset {name}"),
    };
    match goal {
        Goal::Canary => format!(
            "pool {pool} has joined, and its warm runners take jobs beside ARC's. Run this again without --canary to finish, or with --undo"
        ),
        Goal::Paddock => format!(
            "pool {pool} has the scale set. To go back, run paddock migrate --undo -n {namespace} {name}. To remove ARC's part, which leaves the set alone, {remove}"
        ),
        Goal::Arc => {
            format!("ARC has the scale set, and pool {pool} is suspended. Deleting the pool leaves the set alone")
        }
    }
}

fn numbered(lines: Vec<String>) -> String {
    (1..).zip(lines).map(|(number, line)| format!("  {number}. {line}")).collect::<Vec<_>>().join("\n")
}
