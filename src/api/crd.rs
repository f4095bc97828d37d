//! The CustomResourceDefinitions, as `crds/` holds them.
//!
//! The schemas borrowed from Kubernetes need three changes. Their descriptions make the CRD too
//! large for `kubectl apply`; they refuse `cpu: 0.5`; and they require fields that Paddock fills in.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

use crate::{
    RegistrationKind, RunnerPool,
    class::{LIST_KEYS, OF_THE_POOL_ALONE, RunnerClass},
    quota::RunnerQuota,
    task::RunnerTask,
};

/// The start of the description that Kubernetes gives a quantity.
const QUANTITY: &str = "Quantity is a fixed-point";

pub fn runner_pool() -> CustomResourceDefinition {
    let mut crd = slimmed(RunnerPool::crd(), &["workVolume"]);
    edit(&mut crd, &["spec", "workVolume"], |volume| {
        volume.required = None;
        volume.properties.iter_mut().for_each(|properties| drop(properties.remove("name")));
    });
    // The admission webhook fills these in, because only a pool that has no class should get them.
    edit(&mut crd, &["spec"], |spec| children(spec).for_each(|field| field.default = None));
    edit(&mut crd, &["spec", "schedules"], |list| merge_by(list, "name"));
    edit(&mut crd, &["spec", "registration"], |field| {
        field.enum_ = Some(RegistrationKind::names_with(|_| true).into_iter().map(|name| JSON(name.into())).collect())
    });
    crd
}

pub fn runner_task() -> CustomResourceDefinition {
    slimmed(RunnerTask::crd(), &["steps", "sidecars", "env"])
}

pub fn runner_class() -> CustomResourceDefinition {
    let (mut crd, mut of_pool) = (RunnerClass::crd(), spec_fields(&runner_pool()).clone());
    of_pool.retain(|name, _| !OF_THE_POOL_ALONE.contains(&name.as_str()));
    edit(&mut crd, &["spec", "namespaceSelector"], |schema| children(schema).for_each(slim));
    edit(&mut crd, &["status", "conditions"], |schema| children(schema).for_each(slim));
    edit(&mut crd, &["spec"], |spec| spec.properties.get_or_insert_default().extend(of_pool));
    crd
}

pub fn runner_quota() -> CustomResourceDefinition {
    fn loosen_quantities(schema: &mut JSONSchemaProps) {
        if schema.description.as_ref().is_some_and(|text| text.starts_with(QUANTITY)) {
            slim(schema);
        }
        children(schema).for_each(loosen_quantities);
    }
    let mut crd = RunnerQuota::crd();
    edit(&mut crd, &["spec"], loosen_quantities);
    edit(&mut crd, &["spec", "namespaceSelector"], |schema| children(schema).for_each(slim));
    edit(&mut crd, &["spec", "shares"], |list| merge_by(list, "namespace"));
    crd
}

pub fn all() -> [CustomResourceDefinition; 4] {
    [runner_pool(), runner_task(), runner_class(), runner_quota()]
}

fn spec_fields(crd: &CustomResourceDefinition) -> &BTreeMap<String, JSONSchemaProps> {
    let spec = schema(crd).properties.as_ref().and_then(|parts| parts.get("spec")?.properties.as_ref());
    spec.expect("each resource has a spec with fields")
}

/// The schema of a pool's spec.
pub fn pool_spec() -> &'static JSONSchemaProps {
    static SPEC: LazyLock<JSONSchemaProps> = LazyLock::new(|| JSONSchemaProps {
        properties: Some(spec_fields(&runner_pool()).clone()),
        ..JSONSchemaProps::default()
    });
    &SPEC
}

/// `borrowed` are the fields of the spec, beside `template`, whose schemas are Kubernetes' own.
fn slimmed(mut crd: CustomResourceDefinition, borrowed: &[&str]) -> CustomResourceDefinition {
    for path in borrowed.iter().map(|field| ["spec", field]).chain([["spec", "template"], ["status", "conditions"]]) {
        edit(&mut crd, &path, |schema| children(schema).for_each(slim));
    }
    edit(&mut crd, &["spec", "template", "spec"], |pod| {
        pod.required = None;
        add_list_keys(pod);
    });
    crd
}

fn add_list_keys(schema: &mut JSONSchemaProps) {
    for (field, key) in LIST_KEYS {
        schema.properties.iter_mut().filter_map(|fields| fields.get_mut(field)).for_each(|list| merge_by(list, key));
    }
    children(schema).for_each(add_list_keys);
}

fn merge_by(list: &mut JSONSchemaProps, key: &str) {
    (list.x_kubernetes_list_type, list.x_kubernetes_list_map_keys) = (Some("map".into()), Some(vec![key.into()]));
}

pub fn schema(crd: &CustomResourceDefinition) -> &JSONSchemaProps {
    let root = crd.spec.versions.iter().find_map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    root.expect("the derived CRD has a schema")
}

pub fn yaml(crd: &CustomResourceDefinition) -> anyhow::Result<String> {
    let body = serde_saphyr::to_string(crd)?;
    Ok(format!("# Generated from src/api by `make generate`. Do not edit.\n{body}"))
}

fn edit(crd: &mut CustomResourceDefinition, path: &[&str], change: impl FnOnce(&mut JSONSchemaProps)) {
    let root = crd.spec.versions.iter_mut().find_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    let found =
        root.and_then(|root| path.iter().try_fold(root, |schema, key| schema.properties.as_mut()?.get_mut(*key)));
    change(found.expect("the path names fields of the resource"));
}

pub fn children(schema: &mut JSONSchemaProps) -> impl Iterator<Item = &mut JSONSchemaProps> {
    let item = match &mut schema.items {
        Some(JSONSchemaPropsOrArray::Schema(item)) => Some(&mut **item),
        _ => None,
    };
    let value = match &mut schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(value)) => Some(&mut **value),
        _ => None,
    };
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).chain(item).chain(value)
}

fn slim(schema: &mut JSONSchemaProps) {
    // Only the description distinguishes a quantity from a port or a percentage.
    if schema.description.take().is_some_and(|text| text.starts_with(QUANTITY)) {
        *schema = JSONSchemaProps { x_kubernetes_preserve_unknown_fields: Some(true), ..JSONSchemaProps::default() };
    }
    children(schema).for_each(slim);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fits_in_the_annotation_that_kubectl_apply_writes() {
        assert!(serde_json::to_string(&runner_pool()).unwrap().len() < 128 * 1024);
    }

    #[test]
    fn every_field_of_ours_is_explained() {
        let mut crd = runner_pool();
        let root = crd.spec.versions[0].schema.as_mut().unwrap().open_api_v3_schema.as_mut().unwrap();
        for part in ["spec", "status"] {
            for (name, field) in root.properties.as_ref().unwrap()[part].properties.as_ref().unwrap() {
                assert!(field.description.is_some(), "{part}.{name}");
            }
        }
    }
}
