//! The snapshots show what each of `tests/import` becomes.

use std::env;

use proptest::prelude::*;
use serde_json::json;

use super::*;

const SAMPLES: [&str; 5] = ["meows", "scale-sets", "releases", "legacy", "agent-stack"];

fn sample(name: &str) -> Vec<Document> {
    documents::read(&[format!("{}/tests/import/{name}.yaml", env!("CARGO_MANIFEST_DIR")).into()]).unwrap()
}

fn output(documents: &[Document]) -> String {
    let print = |it: Imported| {
        it.manifest.unwrap_or_else(|| format!("# {}: {}\n", it.source, [it.notes, it.errors].concat().join("; ")))
    };
    import(documents, None, None).into_iter().map(print).collect::<Vec<_>>().join("---\n")
}

#[test]
fn each_sample_becomes_valid_pools_with_no_secret_in_them() {
    for name in SAMPLES {
        let output = output(&sample(name));
        assert!(!output.contains("hunter2") && !output.contains("mend this"), "{output}");
        insta::assert_snapshot!(name, output);
    }
}

fn places(value: &Value, path: String) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (key.replace('/', "~1"), inner));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, inner)| (index.to_string(), inner));
    fields.chain(items).flat_map(|(key, inner)| places(inner, format!("{path}/{key}"))).chain([path.clone()]).collect()
}

proptest! {

    #[test]
    fn a_value_of_the_wrong_type_anywhere_causes_no_panic(name in 0..SAMPLES.len(), picks: [prop::sample::Index; 3]) {
        let mut documents = sample(SAMPLES[name]);
        let content = &mut picks[0].get_mut(&mut documents).content;
        let place = picks[1].get(&places(content, String::new())).clone();
        *content.pointer_mut(&place).unwrap() = picks[2].get(&[json!(null), json!(-1), json!("é"), json!([[]]), json!({"a": 1})]).clone();
        prop_assert!(!output(&documents).is_empty());
    }
}
