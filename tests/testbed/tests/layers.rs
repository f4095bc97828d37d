//! The rules of the source's layers that the compiler does not hold. Cargo itself refuses a cycle of crates.

#![allow(clippy::unwrap_used)]

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use syn::{Expr, Item, Token, UseTree, punctuated::Punctuated, visit::Visit};

/// The segments of a path. A module's path begins with `crate`.
type Segments = Vec<String>;

/// What the product code of one file names. Its tests are left out.
#[derive(Default)]
struct Module {
    paths: Vec<Segments>,
    /// The paths of `use` items, by the name that each brings into scope.
    imports: BTreeMap<String, Segments>,
    children: Vec<String>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(next) => return self.add_use([path, vec![next.ident.to_string()]].concat(), &next.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree)),
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.imports.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let is_test = |attribute: &syn::Attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|it| it == "test");
        match item {
            Item::Mod(module) if module.attrs.iter().any(is_test) => {}
            Item::Mod(module) if module.content.is_none() => self.children.push(module.ident.to_string()),
            Item::Use(it) => self.add_use(Vec::new(), &it.tree),
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Segments = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        self.paths.extend((segments.len() > 1).then_some(segments));
        syn::visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// Reads the modules that `root` declares, and theirs in turn.
    fn read(root: &Path) -> Self {
        let (mut modules, mut files) = (BTreeMap::new(), vec![(vec!["crate".to_owned()], root.to_owned())]);
        while let Some((path, file)) = files.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap());
            for child in &module.children {
                let places = [format!("{child}.rs"), format!("{child}/mod.rs")].map(|it| file.with_file_name(it));
                files.push((
                    [&path[..], std::slice::from_ref(child)].concat(),
                    places.into_iter().find(|it| it.exists()).unwrap(),
                ));
            }
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// Returns the module that defines what `path` names in `from`, unless that is in another crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut at = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.truncate(1),
                "super" => _ = at.pop(),
                "self" => {}
                _ if self.0[&at].children.contains(segment) => at.push(segment.clone()),
                _ if index == 0 => return None,
                _ => return self.0[&at].imports.get(segment).map_or(Some(at.clone()), |it| self.resolve(&at, it)),
            }
        }
        Some(at)
    }

    /// Returns each group of files that import each other, and each such group of sibling directories.
    fn cycles(&self) -> BTreeSet<BTreeSet<String>> {
        let (mut files, mut siblings) = (Vec::new(), Vec::new());
        for (from, module) in &self.0 {
            for to in module.paths.iter().filter_map(|path| self.resolve(from, path)) {
                files.push((from.join("::"), to.join("::")));
                let parting = from.iter().zip(&to).position(|(from, to)| from != to);
                siblings.extend(parting.map(|index| (from[..=index].join("::"), to[..=index].join("::"))));
            }
        }
        let groups = [&files, &siblings].into_iter().flat_map(|edges| {
            tarjan_scc(&edges.iter().map(|(from, to)| (from.as_str(), to.as_str())).collect::<DiGraphMap<_, ()>>())
        });
        groups.filter(|group| group.len() > 1).map(|group| group.into_iter().map(Into::into).collect()).collect()
    }
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Returns the product's crates by the names of their directories.
fn crates() -> BTreeMap<String, Crate> {
    let source = checkout().join("src");
    let libraries = std::fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path().join("lib.rs"));
    let name = |root: &Path| root.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    let roots = libraries.filter(|root| root.exists()).chain([source.join("main.rs")]);
    roots.map(|root| (name(&root), Crate::read(&root))).collect()
}

#[test]
fn no_modules_import_each_other() {
    let mut cycles: BTreeMap<_, _> = crates().into_iter().map(|(name, it)| (name, it.cycles())).collect();
    cycles.retain(|_, cycles| !cycles.is_empty());
    assert!(cycles.is_empty(), "move what these modules share into one that imports none of them: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_between_directories() {
    let directory = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use self::a::A;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", r#"pub struct B; fn show() { println!("{:?}", crate::A::new()); }"#),
        ("c/mod.rs", "pub mod x; pub mod y;"),
        ("c/x.rs", "use crate::d::{self, D};"),
        ("c/y.rs", "#[cfg(test)] mod tests { use crate::d::D; }"),
        ("d.rs", "use super::c::y::*;"),
    ] {
        std::fs::create_dir_all(directory.path().join(file).parent().unwrap()).unwrap();
        std::fs::write(directory.path().join(file), text).unwrap();
    }
    let expected = [["crate::a", "crate::b"], ["crate::c", "crate::d"]].map(|group| group.map(String::from).into());
    assert_eq!(Crate::read(&directory.path().join("lib.rs")).cycles(), expected.into());
}

#[test]
fn only_the_providers_name_a_kind_of_registration() {
    let is_variant = |name: &str| name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    let is_kind = |pair: &[String]| pair[0] == "RegistrationKind" && is_variant(&pair[1]);
    let mut naming = BTreeSet::new();
    for (name, Crate(modules)) in crates() {
        let modules = modules.iter().filter(|(_, module)| module.paths.iter().any(|path| path.windows(2).any(is_kind)));
        naming.extend(modules.map(|(path, _)| format!("{name}/{}", path[1..].join("/"))));
    }
    naming.retain(|module| module != "api/registration");
    assert!(naming.iter().all(|module| module.starts_with("providers/")), "ask Capabilities instead: {naming:?}");
    assert!(naming.contains("providers/gate"), "{naming:?}");
}

#[test]
fn only_its_provider_its_driver_the_api_and_the_importer_name_buildkite() {
    let mut grep = Command::new("grep");
    let listed = grep.args(["-rli", "buildkite", "--include=*.rs", "."]).current_dir(checkout().join("src")).output();
    let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
    let own = ["./providers/", "./agent/buildkite/", "./protocol/buildkite.rs", "./api/", "./cli/import/"];
    let others: BTreeSet<_> = listed.lines().filter(|file| own.iter().all(|it| !file.starts_with(it))).collect();
    // These only declare the driver's modules, name it as a flag's value, and call it.
    assert_eq!(others, ["./agent/lib.rs", "./agent/lifecycle.rs", "./agent/settings.rs", "./protocol/lib.rs"].into());
}

#[test]
fn the_core_depends_on_no_crate_that_does_io() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args("tree --locked --offline --package paddock-core --edges normal --prefix none".split(' '));
    let listed = String::from_utf8(tree.current_dir(checkout()).output().unwrap().stdout).unwrap();
    let names: BTreeSet<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains("paddock-api"), "{listed}");
    assert!(["tokio", "hyper", "reqwest", "kube-client"].iter().all(|name| !names.contains(name)), "{listed}");
}
