//! The crate's tests. `test_rust.py` writes their models, and runs each in a process of its own.

#[cfg(feature = "wgpu-31")]
extern crate wgpu31 as wgpu;

mod cases;
mod device;
mod host;
mod resets;
mod support;
mod textures;
mod values;
