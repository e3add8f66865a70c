//! The generated headers match `src/capi`. With `UPDATE_HEADERS=1` this test rewrites them.

use std::fs;

use cbindgen::{Builder, Config};

fn hold(header: &str, source: &str, config: Config) {
    let mut generated = Vec::new();
    Builder::new().with_config(config).with_src(source).generate().unwrap().write(&mut generated);
    if fs::read(header).unwrap() != generated {
        assert!(
            std::env::var_os("UPDATE_HEADERS").is_some(),
            "{header} is stale: UPDATE_HEADERS=1 cargo test --test headers"
        );
        fs::write(header, generated).unwrap();
    }
}

#[test]
fn miopen_h_is_current() {
    hold("include/miopen/miopen.h", "src/capi/mod.rs", Config::from_file("cbindgen.toml").unwrap());
}

#[test]
fn miopen_ext_h_is_current() {
    let mut config = Config::from_file("cbindgen.toml").unwrap();
    config.header =
        Some("/* What miopen-rs adds to MIOpen. Generated from src/capi/ext by cbindgen: do not edit. */".into());
    config.include_guard = Some("MIOPEN_GUARD_MIOPEN_EXT_H_".into());
    config.sys_includes = vec!["miopen/miopen.h".into()];
    config.after_includes = None;
    hold("include/miopen/miopen_ext.h", "src/capi/ext/mod.rs", config);
}
