//! Encodes commands, into an encoder of our own or of the host's, and submits ours.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use wgpu::{CommandBuffer, CommandEncoder, ComputePass, QuerySet};

use super::abi::{self, Status};
use super::device::Gpu;
use super::pipelines::{Binding, Pipeline, Stages};
use super::textures::Texture;
use super::{catch, discard, give, status};
use crate::error::{Error, ErrorKind, Result};

const REFUSED: &str = "the GPU refused a command";

#[repr(C)]
struct Work<'a> {
    pipeline: &'a Pipeline,
    group: &'a wgpu::BindGroup,
    uniform_offset: u32,
    grid: [u32; 2],
}

#[repr(C)]
struct Rectangle {
    x: u32,
    y: u32,
    width: u32,
    height: u32,
}

#[repr(C)]
struct Encoder<'a> {
    gpu: &'a Gpu,
    pass: Option<ComputePass<'static>>,
    /// The one that the pass has set.
    pipeline: *const Pipeline,
    /// Made on demand.
    own: Option<CommandEncoder>,
    /// Valid only inside `Session::record`, which is when the core encodes into it.
    hosts: Option<NonNull<CommandEncoder>>,
    /// Finished commands, which the flush submits after `own`.
    sealed: Option<CommandBuffer>,
    /// The first failure, which the flush reports.
    error: Option<Error>,
}

impl<'a> Encoder<'a> {
    fn new(gpu: &'a Gpu, hosts: Option<NonNull<CommandEncoder>>) -> Self {
        Self {
            gpu,
            pass: None,
            pipeline: ptr::null(),
            own: None,
            hosts,
            sealed: None,
            error: None,
        }
    }

    fn encode(&mut self, commands: impl FnOnce(&mut Self)) {
        if self.error.is_none() {
            self.error = catch(|| {
                commands(self);
                Ok(())
            })
            .err();
        }
    }

    /// The encoder, with no pass open.
    fn commands(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        let descriptor = wgpu::CommandEncoderDescriptor {
            label: Some("tenon run"),
        };
        match self.hosts {
            Some(mut hosts) => unsafe { hosts.as_mut() },
            None => self
                .own
                .get_or_insert_with(|| self.gpu.device.create_command_encoder(&descriptor)),
        }
    }

    fn begin_pass(&mut self, timestamp_writes: Option<wgpu::ComputePassTimestampWrites>) {
        let descriptor = wgpu::ComputePassDescriptor {
            label: Some("tenon kernels"),
            timestamp_writes,
        };
        self.pass = Some(
            self.commands()
                .begin_compute_pass(&descriptor)
                .forget_lifetime(),
        );
        self.pipeline = ptr::null();
    }

    fn pass(&mut self) -> &mut ComputePass<'static> {
        if self.pass.is_none() {
            self.begin_pass(None);
        }
        self.pass.as_mut().expect("a pass has just begun")
    }

    fn dispatch(&mut self, works: &[Work]) {
        for work in works {
            let is_set = self.pass.is_some() && ptr::eq(self.pipeline, work.pipeline);
            let pass = self.pass();
            if !is_set && let Stages::Compute(pipeline) = &work.pipeline.stages {
                pass.set_pipeline(pipeline);
            }
            pass.set_bind_group(0, work.group, &[work.uniform_offset]);
            pass.dispatch_workgroups(work.grid[0], work.grid[1], 1);
            self.pipeline = work.pipeline;
        }
    }

    fn dispatch_timed(&mut self, works: &[Work], query_set: &QuerySet, first: u32) {
        if self.gpu.stamps_inside_passes {
            self.pass().write_timestamp(query_set, first);
            self.dispatch(works);
            self.pass().write_timestamp(query_set, first + 1);
        } else {
            self.begin_pass(Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(first),
                end_of_pass_write_index: Some(first + 1),
            }));
            self.dispatch(works);
            self.pass = None;
        }
    }

    /// `None` if the commands are in the host's encoder.
    fn finish(&mut self) -> Result<Option<CommandBuffer>> {
        let gpu = self.gpu;
        let finished = gpu.scope(ErrorKind::Device, REFUSED, || {
            self.commands();
            self.own.take().map(CommandEncoder::finish)
        });
        self.error.take().map_or(finished, Err)
    }

    fn flush(&mut self) -> Result<()> {
        let gpu = self.gpu;
        let sealed = self.sealed.take();
        if let Some(commands) = self.finish()? {
            let all = [Some(commands), sealed].into_iter().flatten();
            gpu.scope(ErrorKind::Device, REFUSED, || gpu.queue.submit(all))?;
        }
        gpu.probe() // a lost device drops commands with no error
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_encoder_create<'a>(
    gpu: &'a Gpu,
    encoder: *mut *mut Encoder<'a>,
) -> Status {
    unsafe { give(gpu.core, encoder, || Ok(Encoder::new(gpu, None))) }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_encoder_free(encoder: Option<Box<Encoder>>) {
    discard(encoder);
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_encoder_reset(
    encoder: &mut Encoder,
    hosts: Option<NonNull<CommandEncoder>>,
) {
    discard(std::mem::replace(encoder, Encoder::new(encoder.gpu, hosts)));
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_flush(encoder: &mut Encoder) -> Status {
    status(encoder.gpu.core, || encoder.flush())
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_seal(encoder: &mut Encoder) {
    match catch(|| encoder.finish()) {
        Ok(commands) => encoder.sealed = commands,
        Err(error) => encoder.error = Some(error),
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_append(encoder: &mut Encoder, sealed: &mut Encoder) {
    encoder.sealed = sealed.sealed.take();
    encoder.error = encoder.error.take().or(sealed.error.take());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_dispatch(
    encoder: &mut Encoder,
    works: *const Work,
    count: c_int,
    queries: Option<&QuerySet>,
    first: u32,
) {
    let works = unsafe { abi::slice(works, count as usize) };
    encoder.encode(|encoder| match queries {
        Some(queries) => encoder.dispatch_timed(works, queries, first),
        None => encoder.dispatch(works),
    });
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_draw(
    encoder: &mut Encoder,
    work: &Work,
    target: &Texture,
    area: Rectangle,
) {
    encoder.encode(|encoder| {
        let colour = wgpu::RenderPassColorAttachment {
            view: target.view(),
            depth_slice: None,
            resolve_target: None,
            ops: wgpu::Operations {
                load: wgpu::LoadOp::Load,
                store: wgpu::StoreOp::Store,
            },
        };
        let mut pass = encoder
            .commands()
            .begin_render_pass(&wgpu::RenderPassDescriptor {
                label: Some("tenon image"),
                color_attachments: &[Some(colour)],
                ..Default::default()
            });
        if let Stages::Render(pipeline) = &work.pipeline.stages {
            pass.set_pipeline(pipeline);
        }
        pass.set_bind_group(0, work.group, &[work.uniform_offset]);
        pass.set_scissor_rect(area.x, area.y, area.width, area.height);
        pass.draw(0..3, 0..1); // one triangle covers the target
    });
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_copy(encoder: &mut Encoder, source: Binding, destination: Binding) {
    encoder.encode(|encoder| {
        encoder.commands().copy_buffer_to_buffer(
            source.buffer(),
            source.offset,
            destination.buffer(),
            destination.offset,
            source.bytes,
        );
    });
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_copy_to_texture(
    encoder: &mut Encoder,
    source: &wgpu::Buffer,
    row_bytes: u32,
    target: &Texture,
    area: Rectangle,
) {
    let rows = wgpu::TexelCopyBufferInfo {
        buffer: source,
        layout: wgpu::TexelCopyBufferLayout {
            offset: 0,
            bytes_per_row: Some(row_bytes),
            rows_per_image: Some(area.height),
        },
    };
    let place = wgpu::TexelCopyTextureInfo {
        texture: &target.texture,
        mip_level: target.level,
        origin: wgpu::Origin3d {
            x: area.x,
            y: area.y,
            z: target.layer,
        },
        aspect: target.aspect,
    };
    let size = wgpu::Extent3d {
        width: area.width,
        height: area.height,
        depth_or_array_layers: 1,
    };
    encoder.encode(|encoder| encoder.commands().copy_buffer_to_texture(rows, place, size));
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_resolve(
    encoder: &mut Encoder,
    queries: &QuerySet,
    count: u32,
    destination: &wgpu::Buffer,
) {
    encoder.encode(|encoder| {
        encoder
            .commands()
            .resolve_query_set(queries, 0..count, destination, 0)
    });
}
