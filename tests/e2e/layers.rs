//! Holds the top modules of each crate to an order, so that none of them import each other in a circle.

use std::collections::BTreeMap;

use regex::Regex;

use crate::job::project_files;

/// Each crate's folder and its modules, lowest first. A module may use only those before it.
const LAYERS: &[(&str, &str)] = &[
    ("grammar/src", "span yaml cxl hocon"),
    (
        "plan/src",
        "ids level decimal types type_set timestamp value given cell schema deferred url remote creation location names hidden suggest units builtin \
         errors dialect conversion generate exclusion expr database incremental partition folder message assertions combine \
         operators checks document json_path rest source parquet sink file_names node overlays pipeline analysis container",
    ),
    (
        "semantics/src",
        "encoding charset text fault zone convert text_format literal java_regex dialect order sum nesting paths manifest scalar",
    ),
    (
        "compiler/src",
        "diagnostic db model config cxl nodes composition pipeline overlay seatunnel lints driver diff testing manual project \
         editor",
    ),
    ("runtime/columns/src", "sync usage cpu error log cancel batch memory order"),
    (
        "runtime/formats/src",
        "store dialect input_file document writer json_writer sheet lines pushdown reader binding bytes chunks sections \
         typing evidence fields positional generated csv json xml fixed_width multi_record message settle framing verbatim",
    ),
    (
        "runtime/engine/src",
        "platform documents context committer discover staging database publish dead_letters failed_checks failures state run \
         scheduler eval grouping nodes optimise observe execute sandbox",
    ),
    ("runtime/connectors/src", "tls tabular database remote registry metadata"),
    ("runtime/spark/src", "layout records task_output explain job task coordinator"),
    ("init/src", "draft columns trial layout"),
    ("lsp/src", "documents capabilities diagnostics tools samples requests slow server"),
    (
        "src/bin/clinker",
        "allocator args output summary terminal machine vars_file compile eval init manual check channels diff format describe run state preview test tools",
    ),
];

/// The uses of a later module in `text`, a file of the module at `own` in `order`. `exported` has the module of each
/// name that the crate's root passes on.
fn upward_uses(text: &str, own: usize, order: &[&str], exported: &BTreeMap<&str, &str>) -> Vec<String> {
    let [path, name] =
        [r"\bcrate::(\{[^;]*|\w+)", r"(?:^|[{,]\s*)(\w+)"].map(|text| Regex::new(text).unwrap());
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut found = Vec::new();
    for used in path.captures_iter(&code.join("\n")) {
        for first in name.captures_iter(&used[1]) {
            let module =
                exported.get(&first[1]).copied().filter(|_| !order.contains(&&first[1])).unwrap_or(&first[1]);
            found.extend(order[own + 1..].contains(&module).then(|| module.to_owned()));
        }
    }
    found
}

#[test]
fn modules_use_only_those_below_them() {
    let export = Regex::new(r"pub use (?:self::)?(\w+)::([^;]*);").unwrap();
    let mut problems = Vec::new();
    for (folder, order) in LAYERS {
        let (order, files) = (Vec::from_iter(order.split_whitespace()), project_files(folder, ".rs"));
        let is_root = |path: &str| matches!(&path[folder.len()..], "/lib.rs" | "/main.rs");
        let (_, root) = files.iter().find(|(path, _)| is_root(path)).unwrap();
        let mut exported = BTreeMap::new();
        for (_, [module, names]) in export.captures_iter(root).map(|found| found.extract()) {
            exported.extend(
                names.split(|each: char| !each.is_alphanumeric() && each != '_').map(|name| (name, module)),
            );
        }
        // A test may drive its module through those above it.
        for (path, text) in files.iter().filter(|(path, _)| !is_root(path) && !path.contains("/test")) {
            let module = path[folder.len() + 1..].split(['/', '.']).next().unwrap();
            let own = order.iter().position(|listed| *listed == module);
            let own = own.unwrap_or_else(|| panic!("`{module}` of {folder} has no place in the order"));
            let depth = path[folder.len()..].trim_end_matches("/mod.rs").matches('/').count();
            let upward =
                upward_uses(&text.replace(&"super::".repeat(depth), "crate::"), own, &order, &exported);
            problems.extend(
                upward.iter().map(|above| format!("{path} uses `{above}`, which is above `{module}`")),
            );
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn an_upward_use_is_found_however_it_is_written() {
    let (order, exported) = (["low", "own", "high"], BTreeMap::from([("Thing", "high")]));
    let found = |text| upward_uses(text, 1, &order, &exported);
    assert_eq!(found("use crate::high::Other;"), ["high"]);
    assert_eq!(found("use crate::{\n    low,\n    Thing,\n};"), ["high"]);
    assert!(found("/// See [`crate::high`].\nuse crate::low::Other;").is_empty());
}
