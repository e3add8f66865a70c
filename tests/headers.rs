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

/// For the header `miopen_<name>.h`, which builds on `miopen.h`.
fn hold_companion(name: &str, about: &str, macros: Option<&str>) {
    let mut config = Config::from_file("cbindgen.toml").unwrap();
    config.header = Some(format!("/* {about}. Generated from src/capi/{name} by cbindgen: do not edit. */"));
    config.include_guard = Some(format!("MIOPEN_GUARD_MIOPEN_{}_H_", name.to_uppercase()));
    config.sys_includes = vec!["miopen/miopen.h".into()];
    config.trailer = None;
    config.after_includes = macros.map(String::from);
    hold(&format!("include/miopen/miopen_{name}.h"), &format!("src/capi/{name}/mod.rs"), config);
}

#[test]
fn miopen_ext_h_is_current() {
    let device = "\n#if MIOPEN_BACKEND_OPENCL\ntypedef cl_device_id miopenExtDevice_t;\n\
                  #else\ntypedef intptr_t miopenExtDevice_t;\n#endif";
    hold_companion("ext", "What miopen-rs adds to MIOpen", Some(device));
}

#[test]
fn miopen_internal_h_is_current() {
    let macros = "\n#define MIOPEN_API_VERSION_CONVOLUTION_FIND_MODE 1";
    hold_companion("internal", "What MIOpen exports without declaring it", Some(macros));
}
