//! The core's C types that the layer shares with its callers, and the core's services.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

pub use crate::ffi::{OK, PENDING, Status, WebGpuDevice as Device, WebGpuWishes as Wishes};

/// To the core, a pointer to one of wgpu's objects is an opaque handle, which only comes back here.
pub fn handle<T>(object: &T) -> *mut c_void {
    ptr::from_ref(object).cast_mut().cast()
}

pub fn handles(device: &wgpu::Device, queue: &wgpu::Queue) -> Device {
    Device {
        device: handle(device),
        queue: handle(queue),
        ..Default::default()
    }
}

/// `GpuServices` of `rust_layer.h`.
#[repr(C)]
pub struct Services {
    pub set_error: unsafe extern "C" fn(message: *const u8, length: c_int),
    pub wishes: extern "C" fn() -> Wishes,
    pub pin_driver: extern "C" fn(),
    pub pool_copy: unsafe extern "C" fn(*mut c_void, *mut u8, *const u8, usize),
    pub can_copy_uncached: extern "C" fn() -> bool,
    pub copy_uncached: unsafe extern "C" fn(*mut u8, *const u8, usize),
}

/// Like `slice::from_raw_parts`, but the pointer may be null if the length is 0.
pub unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    if length == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for the range.
    unsafe { std::slice::from_raw_parts(start, length) }
}

/// Copies a C string, which must not be null. Names come from models, so they may not be UTF-8.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller vouches for the string.
    unsafe { std::ffi::CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}
