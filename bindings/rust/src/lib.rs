//! A small, fast ONNX runtime that runs on your [`wgpu::Device`], or on the CPU.
//!
//! A [`Session`] holds a model. Give it a [`Context`] made with [`Context::from_wgpu`], and it reads
//! and writes your buffers and textures, and can [`record`](Session::record) into your encoder.
//! Messages, such as that a provider was skipped, go to the `log` crate.
//!
//! [`wgpu`] is the version that the feature `wgpu-30`, which stays the default, or `wgpu-31` names.

#![warn(missing_docs)]

mod calls;
mod context;
mod element;
mod error;
#[rustfmt::skip]
mod ffi;
mod image;
mod layer;
mod metadata;
mod ownership;
mod profile;
mod run;
mod session;
mod tensor;
mod values;

pub use context::{Context, ContextInfo, ContextOptions, wished_limits};
pub use element::{Element, ElementType};
pub use error::{Error, ErrorKind, Result};
pub use image::{ChromaSiting, ColorMatrix, Filter, Fit, ImageOptions};
pub use layer::device::{wished_experimental_features, wished_features};
pub use metadata::Metadata;
pub use profile::Profile;
pub use run::{Output, Outputs, Recording, Run};
pub use session::{Dimension, Session, SessionBuilder, ValueInfo};
pub use tensor::Tensor;
pub use values::{MapElement, ValueKind};
#[cfg(feature = "wgpu-30")]
pub use wgpu;
#[cfg(feature = "wgpu-31")]
pub extern crate wgpu31 as wgpu;

const IMPLEMENTATION: &std::ffi::CStr = c"wgpu";
