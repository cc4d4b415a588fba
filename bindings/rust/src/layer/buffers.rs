//! Buffers and their mapping.

use std::collections::HashMap;
use std::ffi::{c_char, c_uint, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wgpu::{Buffer, BufferUsages};

use super::abi::{self, Status};
use super::device::Gpu;
use super::signals::Signal;
use super::{discard, give, status};
use crate::error::{Error, ErrorKind};

/// In the order of WebGPU's bits, which the core uses. wgpu's own bits differ between its versions.
const USAGES: [BufferUsages; 10] = [
    BufferUsages::MAP_READ,
    BufferUsages::MAP_WRITE,
    BufferUsages::COPY_SRC,
    BufferUsages::COPY_DST,
    BufferUsages::INDEX,
    BufferUsages::VERTEX,
    BufferUsages::UNIFORM,
    BufferUsages::STORAGE,
    BufferUsages::INDIRECT,
    BufferUsages::QUERY_RESOLVE,
];

fn usages_of(bits: c_uint) -> BufferUsages {
    let chosen = (0..).zip(USAGES).filter(|(bit, _)| bits >> bit & 1 != 0);
    chosen.fold(BufferUsages::empty(), |all, (_, usage)| all | usage)
}

fn bits_of(usages: BufferUsages) -> c_uint {
    let chosen = (0..).zip(USAGES).filter(|&(_, one)| usages.contains(one));
    chosen.map(|(bit, _)| 1 << bit).sum()
}

/// For its first buffer that is only mapped to be read, wgpu pins 64 MiB of the host's memory. One
/// that may be written too lies in the GPU's, from which this much is read in a few microseconds.
const MOST_READ_IN_PLACE: usize = 4096;

/// The core finds tensors that overlap by comparing handles, so a buffer has just one, however often
/// it is adopted. Each has the count of its holders.
#[derive(Default)]
pub struct Buffers(Mutex<HashMap<Buffer, (Arc<Buffer>, usize)>>);

impl Buffers {
    fn lock(&self) -> MutexGuard<'_, HashMap<Buffer, (Arc<Buffer>, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self, buffer: &Buffer) -> *const Buffer {
        let mut table = self.lock();
        let (handle, holders) = table
            .entry(buffer.clone())
            .or_insert_with(|| (Arc::new(buffer.clone()), 0));
        *holders += 1;
        Arc::as_ptr(handle)
    }

    fn release(&self, buffer: Buffer) {
        let mut table = self.lock();
        if let Some((_, holders)) = table.get_mut(&buffer) {
            *holders -= 1;
            if *holders == 0 {
                table.remove(&buffer);
            }
        }
        // Dropping the last reference may call back into the host.
        drop(table);
        discard(buffer);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_create(
    gpu: &Gpu,
    label: *const c_char,
    usage: c_uint,
    bytes: usize,
    buffer: *mut *const Buffer,
) -> Status {
    unsafe { buffer.write(std::ptr::null()) };
    status(gpu.core, || {
        let usage = usages_of(usage);
        let mut descriptor = wgpu::BufferDescriptor {
            label: Some(&unsafe { abi::string(label) }),
            size: bytes as u64,
            usage,
            mapped_at_creation: usage.contains(BufferUsages::MAP_WRITE),
        };
        if gpu.reads_in_place
            && usage.contains(BufferUsages::MAP_READ)
            && bytes <= MOST_READ_IN_PLACE
        {
            descriptor.usage |= BufferUsages::MAP_WRITE;
        }
        let action = format!("the GPU has no room for {bytes} more bytes");
        let made = gpu.scope(ErrorKind::Memory, &action, || {
            gpu.device.create_buffer(&descriptor)
        })?;
        unsafe { buffer.write(gpu.buffers.hold(&made)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_adopt(
    gpu: &Gpu,
    buffer: &Buffer,
    usage: *mut c_uint,
    bytes: *mut u64,
) -> *const Buffer {
    unsafe {
        usage.write(bits_of(buffer.usage()));
        bytes.write(buffer.size());
    }
    gpu.buffers.hold(buffer)
}

/// wgpu reports a mapped or destroyed resource as an error of the submit.
#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_check_binding(
    _gpu: &Gpu,
    _binding: *const c_void,
    _may_be_mapped: bool,
) -> Status {
    abi::OK
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_buffer_handle(buffer: *const Buffer) -> *const Buffer {
    buffer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_release(gpu: &Gpu, buffer: *const Buffer) {
    if let Some(buffer) = unsafe { buffer.as_ref() }.cloned() {
        gpu.buffers.release(buffer);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_write(
    gpu: &Gpu,
    buffer: &Buffer,
    offset: usize,
    data: *const u8,
    bytes: usize,
) -> Status {
    let write = || {
        gpu.queue
            .write_buffer(buffer, offset as u64, unsafe { abi::slice(data, bytes) })
    };
    status(gpu.core, || {
        gpu.scope(
            ErrorKind::Device,
            "data cannot be written to the GPU",
            write,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_map(
    gpu: &Gpu,
    buffer: &Buffer,
    mode: c_uint,
    bytes: usize,
    signal: *mut *mut Signal,
) -> Status {
    let mode = if mode == bits_of(BufferUsages::MAP_READ) {
        wgpu::MapMode::Read
    } else {
        wgpu::MapMode::Write
    };
    let map = || {
        let (signal, arrive) = Signal::new(gpu);
        buffer.map_async(mode, ..bytes as u64, |outcome| arrive(outcome.is_ok()));
        signal
    };
    unsafe {
        give(gpu.core, signal, || {
            gpu.scope(ErrorKind::Device, "a buffer cannot be mapped", map)
        })
    }
}

fn whole_words(bytes: usize) -> std::ops::RangeTo<u64> {
    ..(bytes as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT)
}

fn not_mapped(gpu: &Gpu, cause: wgpu::MapRangeError) -> Error {
    gpu.explain(Error::new(
        ErrorKind::Device,
        format!("a mapped buffer has no memory: {cause}"),
    ))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_put(
    gpu: &Gpu,
    buffer: &Buffer,
    source: *const u8,
    bytes: usize,
    pool: *mut c_void,
) -> Status {
    status(gpu.core, || {
        let mut view = buffer
            .get_mapped_range_mut(whole_words(bytes))
            .map_err(|cause| not_mapped(gpu, cause))?;
        let destination = view.slice(..bytes).as_raw_element_ptr().as_ptr();
        unsafe { (gpu.core.pool_copy)(pool, destination, source, bytes) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_buffer_get(
    gpu: &Gpu,
    buffer: &Buffer,
    destination: *mut u8,
    bytes: usize,
    pool: *mut c_void,
) -> Status {
    status(gpu.core, || {
        let view = buffer
            .get_mapped_range(whole_words(bytes))
            .map_err(|cause| not_mapped(gpu, cause))?;
        let source = view[..bytes].as_ptr();
        if buffer.usage().contains(BufferUsages::MAP_WRITE) {
            unsafe { (gpu.core.copy_uncached)(destination, source, bytes) };
        } else {
            unsafe { (gpu.core.pool_copy)(pool, destination, source, bytes) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_buffer_unmap(gpu: &Gpu, buffer: &Buffer) -> Status {
    status(gpu.core, || {
        gpu.scope(ErrorKind::Device, "a buffer cannot be unmapped", || {
            buffer.unmap()
        })
    })
}
