//! Contexts: one provider on one device.

use std::ffi::c_int;
use std::fmt;

use crate::calls::{c_string, check, create, forward_messages_to_log};
use crate::error::Result;
use crate::layer::abi;
use crate::ownership::{Owned, check_owner};
use crate::{ffi, layer};

/// Raises `limits` to what makes Tenon faster, as far as the adapter allows.
pub fn wished_limits(adapter: &wgpu::Adapter, limits: wgpu::Limits) -> wgpu::Limits {
    let mut wishes = ffi::WebGpuWishes::default();
    // SAFETY: the struct outlives the call.
    check(unsafe { ffi::tenon_webgpu_get_wishes(&mut wishes) }).expect("the argument is valid");
    layer::device::raise_limits(limits, &wishes, &adapter.limits())
}

/// How a context is opened. Change the fields of the default one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ContextOptions {
    /// For the work done on the host; 0 uses every core.
    pub threads: u16,
    /// `name=value` pairs, separated by commas, as `tenon.h` lists them.
    pub settings: String,
}

impl ContextOptions {
    pub(crate) fn with_raw<T>(
        &self,
        call: impl FnOnce(&ffi::ContextOptions) -> Result<T>,
    ) -> Result<T> {
        forward_messages_to_log();
        let settings = c_string(&self.settings)?;
        call(&ffi::ContextOptions {
            threads: c_int::from(self.threads),
            settings: settings.as_ptr(),
            ..Default::default()
        })
    }
}

/// What a context is, and what it has done so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextInfo {
    /// Such as `webgpu` or `cpu`.
    pub provider: String,
    /// The device's name.
    pub device: String,
    /// It is a GPU emulated on the CPU.
    pub is_software: bool,
    /// Held now, weights included.
    pub device_bytes: u64,
    /// The most ever held.
    pub peak_device_bytes: u64,
    /// Tensor data moved to the device.
    pub uploaded_bytes: u64,
    /// Tensor data moved from the device.
    pub downloaded_bytes: u64,
    /// Buffers made.
    pub buffers_created: u64,
    /// Pipelines made.
    pub pipelines_created: u64,
    /// Bind groups made.
    pub bind_groups_created: u64,
}

/// One provider on one device, with its compiled kernels. Clones refer to the same context.
pub struct Context(pub(crate) *mut ffi::Context);

// SAFETY: the core lets several threads use a context at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// Opens `provider`, such as `cpu` or `webgpu`, on a device of its own.
    pub fn new(provider: &str, options: &ContextOptions) -> Result<Self> {
        let provider = c_string(provider)?;
        options.with_raw(|options| {
            // SAFETY: the arguments outlive the call.
            create(|made| unsafe { ffi::tenon_context_create(provider.as_ptr(), options, made) })
                .map(Self)
        })
    }

    /// The provider `webgpu` on your device. It sets no callback there, and starts no thread that
    /// touches it.
    pub fn from_wgpu(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        options: &ContextOptions,
    ) -> Result<Self> {
        Self::import(None, device, queue, options)
    }

    /// The same with the device's adapter, which alone lists the matrix units. They are used if the
    /// device has [`wished_experimental_features`](crate::wished_experimental_features).
    pub fn from_wgpu_adapter(
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        options: &ContextOptions,
    ) -> Result<Self> {
        Self::import(Some(adapter), device, queue, options)
    }

    fn import(
        adapter: Option<&wgpu::Adapter>,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        options: &ContextOptions,
    ) -> Result<Self> {
        check_owner(device, "queue", queue)?;
        let mut handles = abi::handles(device, queue);
        if let Some(adapter) = adapter {
            handles.adapter = std::ptr::from_ref(adapter).cast_mut().cast();
        }
        options.with_raw(|options| {
            // SAFETY: the layer clones the device and the queue during the call.
            create(|made| unsafe { ffi::tenon_webgpu_import(&handles, options, made) }).map(Self)
        })
    }

    /// Adds a reference to a live context, if the handle is not null.
    pub(crate) unsafe fn retained(handle: *mut ffi::Context) -> Option<Self> {
        (!handle.is_null()).then(|| {
            // SAFETY: the caller vouches for the handle.
            unsafe { ffi::tenon_context_retain(handle) };
            Self(handle)
        })
    }

    /// The device and the queue, if the provider is `webgpu`.
    pub fn wgpu(&self) -> Option<(&wgpu::Device, &wgpu::Queue)> {
        let mut handles = ffi::WebGpuDevice::default();
        // SAFETY: both lie in the layer's state, which lasts as long as the context.
        unsafe {
            check(ffi::tenon_webgpu_get_device(self.0, &mut handles)).ok()?;
            Some((&*handles.device.cast(), &*handles.queue.cast()))
        }
    }

    /// Fails if `object` comes from another wgpu device. The core refuses a context that has none.
    pub(crate) fn check_owns(&self, kind: &str, object: &impl Owned) -> Result<()> {
        self.wgpu()
            .map_or(Ok(()), |(device, _)| check_owner(device, kind, object))
    }

    /// Its names and counters.
    pub fn info(&self) -> ContextInfo {
        let mut info = ffi::ContextInfo::default();
        // SAFETY: the context is live, and so are the strings that it returns.
        let (provider, device) = unsafe {
            check(ffi::tenon_context_get_info(self.0, &mut info)).expect("the arguments are valid");
            (abi::string(info.provider), abi::string(info.device))
        };
        ContextInfo {
            provider,
            device,
            is_software: info.is_software,
            device_bytes: info.device_bytes,
            peak_device_bytes: info.peak_device_bytes,
            uploaded_bytes: info.uploaded_bytes,
            downloaded_bytes: info.downloaded_bytes,
            buffers_created: info.buffers_created,
            pipelines_created: info.pipelines_created,
            bind_groups_created: info.bind_groups_created,
        }
    }
}

impl Clone for Context {
    fn clone(&self) -> Self {
        // SAFETY: the context is live.
        unsafe { ffi::tenon_context_retain(self.0) };
        Self(self.0)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `self` holds.
        unsafe { ffi::tenon_context_release(self.0) }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.info().fmt(formatter)
    }
}
