//! Imports run one way, and all SQL is in the ledger.

use std::{collections::BTreeSet, fs, path::Path};

/// What each module may use besides `domain`. The wiring may use everything.
const MAY_USE: &[(&str, &[&str])] = &[
    ("domain", &[]),
    ("ledger", &[]),
    ("model", &[]),
    ("sandbox", &[]),
    ("workspace", &["sandbox"]),
    ("tool", &["sandbox"]),
    ("runtime", &["tool", "sandbox"]),
    ("harness", &["runtime", "model", "tool", "sandbox"]),
    ("adapter", &["runtime", "tool", "sandbox"]),
    ("embed", &["harness", "runtime", "model", "tool"]),
    ("gateway", &["ledger", "tool"]),
    ("worker", &["ledger", "runtime", "gateway", "workspace", "tool", "sandbox"]),
    ("api", &["ledger", "gateway", "tool"]),
    ("mcp", &["ledger", "gateway", "tool"]),
    ("console", &["ledger"]),
    ("client", &[]),
    ("cli", &["client"]),
];
const WIRING: &[&str] = &["bench", "config", "daemon", "program", "lib", "main"];

/// The top-level modules that `source` names, in imports or in paths.
fn modules_used(source: &str) -> BTreeSet<&str> {
    fn first_word(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let mut used = BTreeSet::new();
    for rest in source.split("crate::").skip(1) {
        used.insert(first_word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => drop(used.insert(first_word(&rest[at + 1..]))),
                _ => {}
            }
        }
    }
    used.remove("");
    used
}

/// `file` is a path below `src`.
fn faults(file: &Path, source: &str) -> Vec<String> {
    let module = Path::new(file.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
    if WIRING.contains(&module) {
        return Vec::new();
    }
    let Some((_, allowed)) = MAY_USE.iter().find(|(name, _)| *name == module) else {
        return vec![format!("{module} has no rule")];
    };
    let is_forbidden = |used: &&str| !allowed.contains(used) && ![module, "domain"].contains(used);
    let mut faults: Vec<_> =
        modules_used(source).into_iter().filter(is_forbidden).map(|used| format!("uses {used}")).collect();
    let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
    if source.contains(&"super::".repeat(depth + usize::from(source.contains("mod tests {")))) {
        faults.push("climbs out of its module with super".to_owned());
    }
    if module != "ledger" && source.contains("sqlx::query") {
        faults.push("holds SQL".to_owned());
    }
    faults.iter().map(|fault| format!("{} {fault}", file.display())).collect()
}

#[test]
fn every_module_keeps_to_its_imports() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&src).map(|entry| entry.unwrap().into_path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect();

    let found = files
        .iter()
        .flat_map(|path| faults(path.strip_prefix(&src).unwrap(), &fs::read_to_string(path).unwrap()));

    assert!(files.len() > MAY_USE.len());
    assert_eq!(found.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_check_sees_each_way_of_breaking_a_rule() {
    let source = "use crate::{tool::{A, B}, ledger::C,\n domain::D};\nuse super::super::E;\nfn f() { crate::worker::g(sqlx::query(\"\")) }";
    assert_eq!(
        faults(Path::new("harness/x.rs"), source),
        ["uses ledger", "uses worker", "climbs out of its module with super", "holds SQL"]
            .map(|fault| format!("harness/x.rs {fault}"))
    );
}
