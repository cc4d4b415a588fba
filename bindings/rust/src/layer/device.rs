//! Opens a device or takes up the host's, and catches its errors.

use std::ffi::{c_char, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::abi::{self, Services, Status, Wishes};
use super::buffers::Buffers;
use super::capabilities::Capabilities;
use super::{catch, discard, give, resolve, status};
use crate::error::{Error, ErrorKind, Result};

const NAME_CAPACITY: usize = 160;
const READS_IN_PLACE: wgpu::Features = wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
const MATRIX_UNITS: wgpu::Features = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;

#[repr(C)]
struct Options {
    library: *const c_char,
    is_plain: bool,
    saves_power: bool,
    is_lost: *const AtomicBool,
    implementation: c_uint,
    is_default: bool,
    capabilities: *mut Capabilities,
}

#[repr(C)]
struct Info {
    name: [u8; NAME_CAPACITY],
    is_imported: bool,
    is_software: bool,
    is_discrete: bool,
    has_timestamps: bool,
    tick_ns: f64,
    storage_buffers: u32,
    storage_alignment: u32,
    shared_bytes: u32,
    buffer_bytes: u64,
    implementation: *const c_char,
}

#[repr(C)]
pub struct Gpu {
    /// The core's table of the plug-in's functions, which it looks for here.
    table: *const c_void,
    pub core: &'static Services,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub buffers: Buffers,
    pub is_plain: bool,
    pub stamps_inside_passes: bool,
    /// Small results come back through the memory that uploads use.
    pub reads_in_place: bool,
    info: Info,
    is_lost: *const AtomicBool,
    /// Set by the callback of a device of our own, which may outlive this struct.
    was_reported_lost: Arc<AtomicBool>,
    /// wgpu reports a lost device only to its callback, which may be the host's. But the loss
    /// destroys all buffers, so this one stays mapped for just as long as the device lasts.
    canary: Mutex<wgpu::Buffer>,
}

impl Gpu {
    fn is_lost(&self) -> &AtomicBool {
        unsafe { &*self.is_lost }
    }

    /// A buffer that is mapped for writing gives one view at a time.
    fn is_canary_mapped(&self) -> bool {
        let canary = self.canary.lock().unwrap_or_else(PoisonError::into_inner);
        canary.get_mapped_range_mut(..).is_ok()
    }

    pub fn probe(&self) -> Result<()> {
        if self.is_lost().load(Ordering::SeqCst)
            || self.was_reported_lost.load(Ordering::SeqCst)
            || !self.is_canary_mapped()
        {
            self.is_lost().store(true, Ordering::SeqCst);
            let message = "the GPU device was lost (create the session again, on a new device)";
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(())
    }

    /// wgpu panics in a poll that finds that the driver has lost the device.
    pub fn pump(&self) {
        if self.probe().is_ok() && catch(|| Ok(self.device.poll(wgpu::PollType::Poll))).is_err() {
            self.is_lost().store(true, Ordering::SeqCst);
        }
    }

    /// Fails with `kind` and "ACTION: CAUSE" if `work` raises an error, of which the host then
    /// hears nothing.
    pub fn scope<T>(&self, kind: ErrorKind, action: &str, work: impl FnOnce() -> T) -> Result<T> {
        scope(&self.device, kind, action, work).map_err(|error| self.explain(error))
    }

    /// A lost device shows as all kinds of other errors.
    pub fn explain(&self, error: Error) -> Error {
        self.pump();
        self.probe().err().unwrap_or(error)
    }
}

fn scope<T>(
    device: &wgpu::Device,
    kind: ErrorKind,
    action: &str,
    work: impl FnOnce() -> T,
) -> Result<T> {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let [internal, validation, memory] =
        [Internal, Validation, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let result = catch(|| Ok(work()));
    let errors = [memory, validation, internal].map(|scope| resolve(scope.pop()));
    match errors.into_iter().flatten().next() {
        None => result,
        Some(error @ wgpu::Error::OutOfMemory { .. }) => {
            Err(Error::new(ErrorKind::Memory, format!("{action}: {error}")))
        }
        Some(error) => Err(Error::new(kind, format!("{action}: {error}"))),
    }
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// The adapter's features that let Tenon profile or that its kernels may use. A device with none
/// of them works too.
pub fn wished_features(adapter: &wgpu::Adapter) -> wgpu::Features {
    adapter.features()
        & (wgpu::Features::TIMESTAMP_QUERY
            | wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES
            | wgpu::Features::SHADER_F16
            | wgpu::Features::SUBGROUP)
}

/// The adapter's matrix units, if it has any. A device that asks for them also needs
/// `wgpu::ExperimentalFeatures::enabled()`.
pub fn wished_experimental_features(adapter: &wgpu::Adapter) -> wgpu::Features {
    adapter.features() & MATRIX_UNITS
}

pub fn raise_limits(
    mut limits: wgpu::Limits,
    wishes: &Wishes,
    most: &wgpu::Limits,
) -> wgpu::Limits {
    macro_rules! raise {
        ($limit:ident) => {
            limits.$limit = limits.$limit.max(wishes.$limit.min(most.$limit))
        };
    }
    raise!(max_storage_buffers_per_shader_stage);
    raise!(max_compute_workgroup_storage_size);
    raise!(max_storage_buffer_binding_size);
    raise!(max_buffer_size);
    limits
}

fn request_device(core: &Services, options: &Options) -> Result<(wgpu::Device, wgpu::Queue)> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Err(unavailable(
            "wgpu was built with no backend (enable its feature vulkan, metal or dx12)",
        ));
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let power_preference = if options.saves_power {
        wgpu::PowerPreference::LowPower
    } else {
        wgpu::PowerPreference::HighPerformance
    };
    let wanted = wgpu::RequestAdapterOptions {
        power_preference,
        ..Default::default()
    };
    let adapter = resolve(instance.request_adapter(&wanted)).map_err(|_| {
        unavailable(
            "no GPU adapter was found (install a driver for one of wgpu's enabled backends)",
        )
    })?;
    let mut descriptor = wgpu::DeviceDescriptor {
        label: Some("tenon"),
        ..Default::default()
    };
    if !options.is_plain {
        descriptor.required_features = wished_features(&adapter);
        descriptor.required_limits =
            raise_limits(wgpu::Limits::default(), &(core.wishes)(), &adapter.limits());
        if adapter.get_info().backend == wgpu::Backend::Vulkan && (core.can_copy_uncached)() {
            descriptor.required_features |= adapter.features() & READS_IN_PLACE;
        }
        if !wished_experimental_features(&adapter).is_empty() {
            descriptor.required_features |= MATRIX_UNITS;
            // SAFETY: this allows only the one feature, which only our own shaders can reach.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
            unsafe { &mut *options.capabilities }.list_matrix_units(&adapter);
        }
    }
    (core.pin_driver)();
    resolve(adapter.request_device(&descriptor))
        .map_err(|error| unavailable(format!("its device cannot be opened: {error}")))
}

fn describe(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    wishes: &Wishes,
    is_imported: bool,
) -> Result<Info> {
    let (adapter, limits, least) = (
        device.adapter_info(),
        device.limits(),
        wgpu::Limits::default(),
    );
    if limits.max_storage_buffers_per_shader_stage < least.max_storage_buffers_per_shader_stage
        || limits.max_compute_workgroup_storage_size < least.max_compute_workgroup_storage_size
        || limits.max_compute_invocations_per_workgroup
            < least.max_compute_invocations_per_workgroup
        || limits.max_compute_workgroup_size_x < least.max_compute_workgroup_size_x
        || limits.max_compute_workgroups_per_dimension < least.max_compute_workgroups_per_dimension
    {
        return Err(unavailable(format!(
            "the compute limits of {} are below WebGPU's defaults",
            adapter.name
        )));
    }
    let mut name = [0; NAME_CAPACITY];
    let length = adapter.name.floor_char_boundary(NAME_CAPACITY - 1);
    name[..length].copy_from_slice(&adapter.name.as_bytes()[..length]);
    Ok(Info {
        name,
        is_imported,
        is_software: adapter.device_type == wgpu::DeviceType::Cpu,
        is_discrete: adapter.device_type == wgpu::DeviceType::DiscreteGpu,
        has_timestamps: device.features().contains(wgpu::Features::TIMESTAMP_QUERY),
        tick_ns: queue.get_timestamp_period().into(),
        storage_buffers: limits
            .max_storage_buffers_per_shader_stage
            .min(wishes.max_storage_buffers_per_shader_stage),
        storage_alignment: limits.min_storage_buffer_offset_alignment,
        shared_bytes: limits
            .max_compute_workgroup_storage_size
            .min(wishes.max_compute_workgroup_storage_size),
        buffer_bytes: wishes
            .max_buffer_size
            .min(limits.max_buffer_size)
            .min(limits.max_storage_buffer_binding_size),
        implementation: crate::IMPLEMENTATION.as_ptr(),
    })
}

fn open(
    core: &'static Services,
    table: *const c_void,
    host: Option<&abi::Device>,
    options: &Options,
) -> Result<Gpu> {
    let (device, queue) = match host {
        Some(host) => unsafe {
            (
                wgpu::Device::clone(&*host.device.cast()),
                wgpu::Queue::clone(&*host.queue.cast()),
            )
        },
        None => request_device(core, options)?,
    };
    let capabilities = unsafe { &mut *options.capabilities };
    capabilities.describe(&device, options.is_plain);
    let adapter = host.and_then(|host| unsafe { host.adapter.cast::<wgpu::Adapter>().as_ref() });
    if let Some(adapter) = adapter
        && device.features().contains(MATRIX_UNITS)
    {
        capabilities.list_matrix_units(adapter);
    }
    let was_reported_lost = Arc::new(AtomicBool::new(false));
    if host.is_none() {
        let flag = was_reported_lost.clone();
        device.set_device_lost_callback(move |_, _| flag.store(true, Ordering::SeqCst));
    }
    let canary = wgpu::BufferDescriptor {
        label: Some("tenon canary"),
        size: wgpu::MAP_ALIGNMENT,
        usage: wgpu::BufferUsages::MAP_WRITE,
        mapped_at_creation: true,
    };
    let gpu = Gpu {
        table,
        core,
        info: describe(&device, &queue, &(core.wishes)(), host.is_some())?,
        canary: scope(
            &device,
            ErrorKind::Device,
            "the device cannot be used",
            || Mutex::new(device.create_buffer(&canary)),
        )?,
        buffers: Buffers::default(),
        is_plain: options.is_plain,
        stamps_inside_passes: device
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES),
        reads_in_place: host.is_none() && device.features().contains(READS_IN_PLACE),
        is_lost: options.is_lost,
        was_reported_lost,
        device,
        queue,
    };
    gpu.probe()?;
    Ok(gpu)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_start(
    core: &'static Services,
    table: *const c_void,
    host: Option<&abi::Device>,
    options: &Options,
    gpu: *mut *mut Gpu,
) -> Status {
    unsafe { give(core, gpu, || open(core, table, host, options)) }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_close(gpu: Box<Gpu>) {
    gpu.pump(); // wgpu frees released objects only when it is polled
    discard(gpu);
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_info(gpu: &Gpu) -> &Info {
    &gpu.info
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_handles(gpu: &Gpu) -> abi::Device {
    abi::handles(&gpu.device, &gpu.queue)
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_probe(gpu: &Gpu) -> Status {
    status(gpu.core, || gpu.probe())
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_pump(gpu: &Gpu) {
    gpu.pump();
}
