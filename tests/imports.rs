//! Imports go one way through the library's layers, and no two files import each other, however indirectly. A file may
//! still name what its own `mod.rs` declares.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

/// Each may import only those after it.
const LAYERS: [&str; 8] = ["capi", "ops", "gemm", "kernel", "runtime", "tensor", "backend", "error"];

type Module = Vec<String>;

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let files = walkdir::WalkDir::new("src").into_iter().map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "rs") && !file.ends_with("lib.rs"));
    let module = |file: &std::path::Path| -> Module {
        file.with_extension("").iter().skip(1).map(|it| it.to_str().unwrap().into()).filter(|it| it != "mod").collect()
    };
    let texts: BTreeMap<_, _> = files.map(|file| (module(&file), std::fs::read_to_string(file).unwrap())).collect();
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\})?").unwrap();
    let imported = |(from, text): (&Module, &String)| {
        let mut found = BTreeSet::new();
        for path in path.captures_iter(text.split("#[cfg(test)]\nmod tests").next().unwrap()) {
            for item in path.get(2).map_or("", |items| items.as_str()).split(',') {
                let mut to = from.clone();
                for word in path[1].split("::").chain(item.trim().split("::")) {
                    match word {
                        "crate" => to.clear(),
                        "super" => _ = to.pop(),
                        _ => to.push(word.into()),
                    }
                }
                while !texts.contains_key(&to) && to.pop().is_some() {}
                found.extend((!from.starts_with(&to)).then_some(to));
            }
        }
        (from.clone(), found)
    };
    texts.iter().map(imported).collect()
}

#[test]
fn imports_go_down_the_layers() {
    let layer = |module: &Module| LAYERS.iter().position(|name| *name == module[0]).expect(&module[0]);
    let imports = imports();
    assert!(imports.values().flatten().count() > 300);
    for (from, all) in &imports {
        assert_eq!(all.iter().find(|to| layer(to) < layer(from)), None, "{from:?}");
    }
}

#[test]
fn there_is_no_cycle() {
    let mut left = imports();
    while let Some(leaf) =
        left.iter().find(|(_, all)| !all.iter().any(|to| left.contains_key(to))).map(|it| it.0.clone())
    {
        left.remove(&leaf);
    }
    while let Some(root) = left.keys().find(|it| !left.values().any(|all| all.contains(*it))).cloned() {
        left.remove(&root);
    }
    assert!(left.is_empty(), "{:?}", left.keys().map(|it| it.join("::")).collect::<Vec<_>>());
}
