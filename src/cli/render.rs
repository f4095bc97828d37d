//! `paddock render`: a pool's spec as it runs, with the origin of each field.

use paddock_api::{
    RunnerPool, RunnerPoolSpec,
    class::{ClassRevision, Merged, leaves},
};
use paddock_protocol::text::one_line;

use super::{
    cluster::Cluster,
    outcome::{Outcome, say},
};

const LONGEST_LINE: usize = 2000;
/// The comments start in one column, unless a line is longer than this.
const WIDEST: usize = 72;

pub async fn run(name: &str, cluster: &Cluster) -> anyhow::Result<Outcome> {
    say!("{}", text(&cluster.pool(name).await?));
    Ok(Outcome::Good)
}

fn text(pool: &RunnerPool) -> String {
    let (own, none) = (pool.spec.own_fields(), ClassRevision::default());
    let Merged { mut fields, origins, conflicts } = pool.class_in_use().unwrap_or(&none).merge(own);
    let mut defaults = RunnerPoolSpec::defaults();
    defaults.retain(|field, _| !fields.contains_key(field));
    fields.extend(defaults.clone());
    fields.sort_keys();
    let origin = |path: &str| match origins.get(path) {
        Some(class) => format!("class {class}"),
        None if defaults.contains_key(path) => "default".into(),
        None => "pool".into(),
    };
    // An item's name is in its path already.
    let shown = leaves("", fields.into()).into_iter().filter(|(path, _)| !path.ends_with("].name"));
    let lines: Vec<_> =
        shown.map(|(path, value)| (one_line(&format!("{path}: {value}"), LONGEST_LINE), origin(&path))).collect();
    let width = lines.iter().map(|(line, _)| line.len()).filter(|length| *length <= WIDEST).max().unwrap_or(0);
    let heading = match (pool.class_in_use(), &pool.spec.class) {
        (Some(class), _) => format!("# pool {} with class {} at revision {}", pool.key(), class.name, class.revision),
        (None, Some(class)) => {
            format!("# pool {} does not have class {class} yet; see paddock why {}", pool.key(), pool.key().name)
        }
        (None, None) => format!("# pool {} has no class", pool.key()),
    };
    let ignored = conflicts.iter().map(|(path, class)| {
        format!("# the pool's own {} is ignored, because class {class} locks it", one_line(path, LONGEST_LINE))
    });
    let lines = lines.iter().map(|(line, origin)| format!("{line:width$}  # {origin}"));
    let locking =
        pool.class_in_use().into_iter().flat_map(|class| &class.layers).filter(|layer| !layer.locked.is_empty());
    let locks = locking
        .map(|layer| format!("# class {} locks {}", layer.name, one_line(&layer.locked.join(", "), LONGEST_LINE)));
    [heading].into_iter().chain(locks).chain(ignored).chain(lines).collect::<Vec<_>>().join("\n")
}
