//! Translates the API server's errors in a rendered pod to the fields of the pool's spec that they come from.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use paddock_api::{
    Lenient, RunnerPoolSpec,
    names::{JOB_CONTAINER, WORK_VOLUME},
    review::FieldError,
};
use paddock_protocol::{Slot, text::one_line};

use super::template::Template;

const POD: &str = "spec.template.spec";
const MOST_ERRORS: usize = 20;

/// `errors` are those of a Deployment with `template`.
pub fn in_the_spec(
    errors: impl Iterator<Item = FieldError>,
    template: &Template,
    spec: &RunnerPoolSpec,
) -> Vec<FieldError> {
    let rendered = template.pod().spec.unwrap_or_default();
    let theirs = spec.template.as_ref().and_then(Lenient::get).and_then(|it| it.spec.clone()).unwrap_or_default();
    let (mut own, mut copied) = (Vec::new(), Vec::new());
    for FieldError { field, message } in errors.filter(|error| error.field.starts_with("spec.template")) {
        match origin(&field, &rendered, &theirs) {
            Some(origin) => own.push(FieldError::new(origin, one_line(&message, 500))),
            None => copied.push(FieldError::new(
                POD,
                one_line(&format!("{field} of the pod that Paddock makes: {message}"), 500),
            )),
        }
    }
    // Paddock's containers copy settings of the runner's, and so repeat its errors.
    if own.is_empty() { copied } else { own }.into_iter().take(MOST_ERRORS).collect()
}

/// Returns `None` for a field of a container or a volume that Paddock has added.
fn origin(field: &str, rendered: &PodSpec, theirs: &PodSpec) -> Option<String> {
    let item = |list: &str| {
        let (index, rest) = field.strip_prefix(&format!("{POD}.{list}["))?.split_once(']')?;
        Some((index.parse::<usize>().ok()?, rest))
    };
    let container = |ours: Option<&Container>, rest: &str| {
        let name = ours.map(|it| if it.name == Slot::JOB_CONTAINER { JOB_CONTAINER } else { &it.name });
        let position = |all: &[Container]| all.iter().rposition(|it| Some(it.name.as_str()) == name);
        let in_containers = position(&theirs.containers).map(|index| format!("{POD}.containers[{index}]{rest}"));
        in_containers
            .or_else(|| Some(format!("{POD}.initContainers[{}]{rest}", position(theirs.init_containers.as_ref()?)?)))
    };
    match ["containers", "initContainers", "volumes"].map(item) {
        [Some((index, rest)), ..] => container(rendered.containers.get(index), rest),
        [_, Some((index, rest)), _] => container(rendered.init_containers.as_ref()?.get(index), rest),
        [.., Some((index, rest))] if index >= theirs.volumes.as_ref().map_or(0, Vec::len) => {
            (rendered.volumes.as_ref()?.get(index)?.name == WORK_VOLUME).then(|| format!("spec.workVolume{rest}"))
        }
        // The API server leaves `metadata` out of these two paths.
        _ => Some(
            field
                .replace("template.labels", "template.metadata.labels")
                .replace("template.annotations", "template.metadata.annotations"),
        ),
    }
}
