//! Builds the C core, without its own device layer, and links it statically.

use std::env;

#[cfg(not(any(feature = "wgpu-30", feature = "wgpu-31")))]
compile_error!("tenon needs a version of wgpu: enable its feature wgpu-30 or wgpu-31");
#[cfg(all(feature = "wgpu-30", feature = "wgpu-31"))]
compile_error!("tenon takes one version of wgpu: turn its default features off to use wgpu-31");

fn main() {
    for path in ["core", "../../cmake", "../../include", "../../src"] {
        println!("cargo::rerun-if-changed={path}");
    }
    // Several builds of the crate, such as a lint's and a test's, can share one of the core.
    println!("cargo::rerun-if-env-changed=TENON_CORE_BUILD");
    let out = env::var("TENON_CORE_BUILD").or_else(|_| env::var("OUT_DIR"));
    let out = out.expect("cargo should set OUT_DIR");
    std::fs::create_dir_all(&out).expect("TENON_CORE_BUILD should name a writable folder");
    let mut config = cmake::Config::new("core");
    config.out_dir(&out);
    // The core fetches the sources of its regular expression library into this folder.
    config.define("TENON_DEPS", format!("{out}/deps"));
    // Unoptimised kernels would be of no use, even to a debug build.
    config.profile("Release").no_default_flags(true);
    let folder = config.build_target("tenon_core").build().join("build");
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::rustc-link-lib=static=tenon_core");
}
