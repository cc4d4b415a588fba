//! The core's C types that the layer shares with its callers, and the core's services.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

pub type Status = c_int;
pub const OK: Status = 0;
pub const PENDING: Status = 1;

/// `tenon_webgpu_wishes`.
#[repr(C)]
pub struct Wishes {
    size: usize,
    features: *const u32,
    feature_count: usize,
    pub storage_buffers: u32,
    pub shared_bytes: u32,
    pub binding_bytes: u64,
    pub buffer_bytes: u64,
}

/// `tenon_webgpu_device`, with wgpu's own objects as its handles.
#[repr(C)]
pub struct Device {
    size: usize,
    instance: *const c_void,
    adapter: *const c_void,
    pub device: *const wgpu::Device,
    pub queue: *const wgpu::Queue,
    lookup: *const c_void,
    user: *const c_void,
}

impl Device {
    pub fn new(device: *const wgpu::Device, queue: *const wgpu::Queue) -> Self {
        Self {
            size: size_of::<Self>(),
            instance: ptr::null(),
            adapter: ptr::null(),
            device,
            queue,
            lookup: ptr::null(),
            user: ptr::null(),
        }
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
