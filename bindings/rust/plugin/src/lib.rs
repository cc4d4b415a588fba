//! `libtenon_wgpu.so` or `tenon_wgpu.dll`: the crate's device layer, for the C library's own devices.
//!
//! wgpu-native aborts the process when a driver loses the device. Here that is a status.

#[path = "../../src/error.rs"]
pub mod error;
#[path = "../../src/ffi.rs"]
#[rustfmt::skip]
mod ffi;
#[path = "../../src/layer/mod.rs"]
mod layer;

const IMPLEMENTATION: &std::ffi::CStr = c"plugin";
/// `GPU_PLUGIN_VERSION` of `rust_layer.h`.
const VERSION: u32 = 4;

/// The library calls this first, and uses the plug-in only if it knows the version.
#[unsafe(no_mangle)]
extern "C" fn tenon_plugin_start() -> u32 {
    // Panics become statuses, and Tenon never prints. The hook is that of the plug-in's own std.
    std::panic::set_hook(Box::new(|_| ()));
    VERSION
}
