//! The resources' schemas in the forms that other tools read.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrBool,
};
use paddock_api::crd;
use serde_json::{Value, json};

/// A JSON Schema for editors and kubeconform. Unlike the CRD's, it refuses unknown fields by itself.
pub fn for_editors(definition: &CustomResourceDefinition) -> Value {
    fn close(schema: &mut JSONSchemaProps) {
        if schema.properties.is_some() {
            schema.additional_properties.get_or_insert(JSONSchemaPropsOrBool::Bool(false));
        }
        (schema.format, schema.x_kubernetes_validations) = (None, None);
        crd::children(schema).for_each(close);
    }
    let (mut schema, spec) = (crd::schema(definition).clone(), &definition.spec);
    let only = |text: String| JSONSchemaProps { enum_: Some(vec![JSON(text.into())]), ..JSONSchemaProps::default() };
    let any_map = JSONSchemaProps { type_: Some("object".into()), ..JSONSchemaProps::default() };
    schema.properties.get_or_insert_default().extend([
        ("apiVersion".into(), only(format!("{}/{}", spec.group, spec.versions[0].name))),
        ("kind".into(), only(spec.names.kind.clone())),
        ("metadata".into(), any_map.clone()),
        ("status".into(), any_map),
    ]);
    schema.schema = Some("http://json-schema.org/draft-07/schema#".into());
    close(&mut schema);
    json!(schema)
}

/// An OpenAPI document that tells kustomize which lists to merge item by item. It needs no other fields.
pub fn for_kustomize(all: &[CustomResourceDefinition]) -> Value {
    let definition = |definition: &CustomResourceDefinition| {
        let (spec, mut schema) = (&definition.spec, keyed_lists(crd::schema(definition)).unwrap_or_else(|| json!({})));
        let (group, version, kind) = (&spec.group, &spec.versions[0].name, &spec.names.kind);
        schema["x-kubernetes-group-version-kind"] = json!([{"group": group, "version": version, "kind": kind}]);
        (format!("{group}.{version}.{kind}"), schema)
    };
    let definitions: Value = all.iter().map(definition).collect();
    json!({"swagger": "2.0", "info": {"title": "Paddock", "version": "v1alpha1"}, "paths": {}, "definitions": definitions})
}

fn keyed_lists(schema: &JSONSchemaProps) -> Option<Value> {
    if let Some([key]) = schema.x_kubernetes_list_map_keys.as_deref() {
        let items = super::schema::item(schema).and_then(keyed_lists).unwrap_or_else(|| json!({"type": "object"}));
        return Some(
            json!({"type": "array", "items": items, "x-kubernetes-patch-merge-key": key, "x-kubernetes-patch-strategy": "merge"}),
        );
    }
    let fields =
        schema.properties.iter().flatten().filter_map(|(name, field)| Some((name.clone(), keyed_lists(field)?)));
    let fields: serde_json::Map<_, _> = fields.collect();
    (!fields.is_empty()).then(|| json!({"type": "object", "properties": fields}))
}
