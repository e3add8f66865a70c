fn main() {
    println!("cargo::rustc-link-arg=-Wl,-soname,libMIOpen.so.1");
    // A kernel build that timed out keeps its thread, which must not lose its code to dlclose.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
