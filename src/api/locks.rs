//! Checks the paths that a class locks, because a misspelt one would lock nothing.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, JSONSchemaPropsOrArray};
use paddock_protocol::text::{nearest, one_line};

use crate::{
    class::{OF_THE_POOL_ALONE, RunnerClass},
    crd,
    names::{DOCKER_CONTAINER, JOB_CONTAINER, RUNNER_CONTAINER},
    review::Review,
};

/// `set` are the paths of the values that the class has, with those of the classes that it extends.
pub fn check(class: &RunnerClass, set: &[String], review: &mut Review) {
    for (index, path) in class.spec.locked.iter().enumerate() {
        let field = format!("spec.locked[{index}]");
        let container = path.split_once("ontainers[").and_then(|(_, rest)| rest.split(']').next());
        let is_known = |name: &str| {
            [RUNNER_CONTAINER, DOCKER_CONTAINER, JOB_CONTAINER].contains(&name)
                || set.iter().any(|it| it.contains(&format!("ontainers[{name}]")))
        };
        match (walk(crd::pool_spec(), path), container) {
            _ if OF_THE_POOL_ALONE.contains(&path.as_str()) => {
                review.refuse(field, "is the pool's own, and no class can lock it; the policy has rules for it")
            }
            (Err(cure), _) => review.refuse(field, cure),
            (Ok(()), Some(name)) if !is_known(name) => {
                review.warn(field, format!("the class has no container {}; check the name", one_line(name, 63)))
            }
            (Ok(()), _) => {}
        }
    }
}

fn walk(schema: &JSONSchemaProps, path: &str) -> Result<(), String> {
    // The keys of a map, such as labels, are free and may have dots.
    if schema.additional_properties.is_some() {
        return Ok(());
    }
    let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let Some(mut field) = schema.properties.as_ref().and_then(|fields| fields.get(name)) else {
        let near = nearest(name, schema.properties.iter().flatten().map(|(name, _)| name.as_str()));
        let cure = near.map_or("write a path such as template.spec.containers[runner].image".into(), |near| {
            format!("did you mean {near}?")
        });
        return Err(format!("{:?} is not a field there; {cure}", one_line(name, 63)));
    };
    let mut rest = rest;
    if let Some((key, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
        let (Some(JSONSchemaPropsOrArray::Schema(item)), Some(keys)) =
            (&field.items, &field.x_kubernetes_list_map_keys)
        else {
            return Err(format!("{name} is not merged item by item; lock all of it"));
        };
        if key.chars().all(|it| it.is_ascii_digit()) {
            return Err(format!("an item of {name} goes by its {}, and not by its position", keys.concat()));
        }
        (field, rest) = (item, after);
    }
    if rest.is_empty() { Ok(()) } else { walk(field, rest.strip_prefix('.').unwrap_or(rest)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{class::RunnerClassSpec, review::FieldError};

    #[test]
    fn a_lock_that_would_lock_nothing_is_reported() {
        for (path, expected) in [
            ("docker", ""),
            ("template.spec.containers[runner].env[A]", ""),
            ("template.spec.containers[runner].resources.limits.nvidia.com/gpu", ""),
            ("template.spec.containers[runner].volumeMounts[/a.b]", ""),
            ("dokcer", "did you mean docker?"),
            ("organization", "the pool's own"),
            ("template.spec.containers[runner].imgae", "did you mean image?"),
            ("template.spec.containers[0].image", "goes by its name"),
            ("template.spec.containers.image", "is not a field"),
            ("template.spec.containers[runer].image", "has no container runer"),
            ("template.spec.tolerations[a]", "lock all of it"),
        ] {
            let class = RunnerClass::new("a", RunnerClassSpec { locked: vec![path.into()], ..Default::default() });
            let mut review = Review::default();
            check(&class, &[], &mut review);
            let said = FieldError::join(&[review.errors, review.warnings].concat());
            assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{path}: {said}");
        }
    }
}
