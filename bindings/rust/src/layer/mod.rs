//! The core's device layer, `src/providers/webgpu/gpu.h`, over the `wgpu` crate. The crate
//! `tenon` links it, and the plug-in in `plugin/` is the same source as a shared library.
//!
//! Each `gpu_NAME` of that header is `tenon_gpu_NAME` here, and `rust_layer.h` has the rest. Their
//! contract is what makes the unsafe blocks sound: a handle is one that the layer made and that is
//! not yet released, and an encoder belongs to one thread at a time.
//!
//! Nothing unwinds into the core: wgpu's panics become statuses.

#![allow(clippy::undocumented_unsafe_blocks)]

pub mod abi;
mod buffers;
mod capabilities;
mod commands;
pub mod device;
mod pipelines;
mod signals;
mod textures;

use std::ffi::c_int;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::task::{self, Poll, Waker};

use crate::error::{Error, ErrorKind, Result};
use abi::{Services, Status};

/// Native wgpu answers every request before it returns, so this needs no executor.
pub fn resolve<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future
            .as_mut()
            .poll(&mut task::Context::from_waker(Waker::noop()))
        {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(payload.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Err(Error::new(
            ErrorKind::Device,
            format!("wgpu panicked: {text}"),
        ))
    })
}

/// Does the work, and leaves the message of a failure with the core.
fn status(core: &Services, work: impl FnOnce() -> Result<()>) -> Status {
    let Err(error) = catch(work) else {
        return abi::OK;
    };
    // wgpu's messages are indented trees.
    let line = Vec::from_iter(error.to_string().split_whitespace()).join(" ");
    unsafe { (core.set_error)(line.as_ptr(), line.len().try_into().unwrap_or(c_int::MAX)) };
    error.kind() as Status
}

/// Hands the core what `make` gives, or null.
unsafe fn give<T>(
    core: &Services,
    handle: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    unsafe { handle.write(std::ptr::null_mut()) };
    status(core, || {
        make().map(|made| unsafe { handle.write(Box::into_raw(Box::new(made))) })
    })
}

/// Releasing has no way to report a failure.
fn discard<T>(object: T) {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(object)));
}
