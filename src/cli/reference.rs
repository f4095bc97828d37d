//! Generates `docs/reference.md`, which lists every field of each CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSONSchemaProps};
use paddock_api::crd;

use super::schema::item;

pub fn markdown(crds: &[CustomResourceDefinition]) -> String {
    let mut page =
        "# Reference\n\nGenerated from the CRDs by `make generate`. Durations are written as in Go: `90s`, `1h30m`.\n"
            .to_owned();
    for crd in crds {
        let root = crd::schema(crd);
        page += &format!("\n## {}\n\n{}\n", crd.spec.names.kind, root.description.as_deref().unwrap_or_default());
        for (part, schema) in root
            .properties
            .iter()
            .flatten()
            .filter(|(_, schema)| schema.properties.is_some() && schema.description.is_some())
        {
            page += &format!("\n| `{part}.` | Type | Meaning |\n|---|---|---|\n{}", rows("", schema));
        }
    }
    page
}

/// Fields with no description are left out, because they are Kubernetes' own or the controller's internal state.
fn rows(prefix: &str, schema: &JSONSchemaProps) -> String {
    let row = |(name, field): (&String, &JSONSchemaProps)| {
        let inner = item(field)
            .map_or_else(|| rows(&format!("{prefix}{name}."), field), |item| rows(&format!("{prefix}{name}[]."), item));
        Some(format!(
            "| `{prefix}{name}` | {} | {} |\n{inner}",
            kind(field),
            field.description.as_ref()?.replace('\n', " ")
        ))
    };
    schema.properties.iter().flatten().filter_map(row).collect()
}

fn kind(schema: &JSONSchemaProps) -> String {
    match (item(schema), &schema.enum_) {
        (Some(item), _) => format!("list of {}", kind(item)),
        (_, Some(values)) => {
            values.iter().filter_map(|value| Some(format!("`{}`", value.0.as_str()?))).collect::<Vec<_>>().join(", ")
        }
        _ => schema.type_.clone().unwrap_or_default(),
    }
}
