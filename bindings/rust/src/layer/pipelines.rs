//! Pipelines, and the bind groups and query sets that go with them.

use std::ffi::{c_char, c_int, c_uint};

use wgpu::{BindingType, BufferBindingType, ColorWrites, TextureSampleType};

use super::abi::{self, Status};
use super::device::Gpu;
use super::textures::{FORMATS, Texture};
use super::{discard, give};
use crate::error::ErrorKind;

// The values of `GpuPipelineKind`, after 0 for a plain kernel.
const LOAD_TEXTURE: c_uint = 1;
const STORE_TEXTURE: c_uint = 2;
const DRAW_TEXTURE: c_uint = 3;

#[repr(C)]
#[derive(Clone, Copy)]
struct Layout {
    kind: c_uint,
    binding_count: c_int,
    format: c_uint,
    writable: u32,
    keeps_alpha: bool,
}

/// A range of a buffer, or else a texture.
#[repr(C)]
pub struct Binding<'a> {
    pub buffer: Option<&'a wgpu::Buffer>,
    pub offset: u64,
    pub bytes: u64,
    pub texture: Option<&'a Texture>,
}

impl Binding<'_> {
    pub fn buffer(&self) -> &wgpu::Buffer {
        self.buffer.expect("the binding is a buffer's")
    }

    fn resource(&self) -> wgpu::BindingResource<'_> {
        match self.texture {
            Some(texture) => wgpu::BindingResource::TextureView(texture.view()),
            None => wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: self.buffer(),
                offset: self.offset,
                size: wgpu::BufferSize::new(self.bytes),
            }),
        }
    }
}

pub enum Stages {
    Compute(wgpu::ComputePipeline),
    Render(wgpu::RenderPipeline),
}

pub struct Pipeline {
    pub stages: Stages,
    layout: wgpu::BindGroupLayout,
}

fn layout_entry(layout: Layout, binding: u32) -> wgpu::BindGroupLayoutEntry {
    let is_drawn = layout.kind == DRAW_TEXTURE;
    let view_dimension = wgpu::TextureViewDimension::D2;
    let buffer = |ty| BindingType::Buffer {
        ty,
        has_dynamic_offset: binding == 0,
        min_binding_size: None,
    };
    let ty = match (binding, layout.kind) {
        (0, _) => buffer(BufferBindingType::Uniform),
        (1, STORE_TEXTURE) => BindingType::StorageTexture {
            access: wgpu::StorageTextureAccess::WriteOnly,
            format: FORMATS[layout.format as usize],
            view_dimension,
        },
        (2.., LOAD_TEXTURE) => BindingType::Texture {
            sample_type: match FORMATS[layout.format as usize].sample_type(None, None) {
                Some(TextureSampleType::Uint) => TextureSampleType::Uint,
                _ => TextureSampleType::Float { filterable: false },
            },
            view_dimension,
            multisampled: false,
        },
        _ => buffer(BufferBindingType::Storage {
            read_only: layout.writable >> binding & 1 == 0,
        }),
    };
    let visibility = if is_drawn {
        wgpu::ShaderStages::FRAGMENT
    } else {
        wgpu::ShaderStages::COMPUTE
    };
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility,
        ty,
        count: None,
    }
}

fn create_module(gpu: &Gpu, label: Option<&str>, source: &str) -> wgpu::ShaderModule {
    let descriptor = wgpu::ShaderModuleDescriptor {
        label,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    };
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: gpu.is_plain,
        force_loop_bounding: gpu.is_plain,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // The core's kernels clamp every index that comes from data, and all their loops end.
    unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) }
}

fn compile(gpu: &Gpu, label: Option<&str>, source: &str, layout: Layout) -> Pipeline {
    let device = &gpu.device;
    let module = &create_module(gpu, label, source);
    let entries =
        Vec::from_iter((0..layout.binding_count as u32).map(|index| layout_entry(layout, index)));
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: Some("tenon layout"),
        entries: &entries,
    });
    let whole = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&group)],
        immediate_size: 0,
    });
    let stages = if layout.kind == DRAW_TEXTURE {
        let mut target = wgpu::ColorTargetState::from(FORMATS[layout.format as usize]);
        target
            .write_mask
            .set(ColorWrites::ALPHA, !layout.keeps_alpha);
        Stages::Render(
            device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
                label,
                layout: Some(&whole),
                vertex: wgpu::VertexState {
                    module,
                    entry_point: Some("corner"),
                    compilation_options: Default::default(),
                    buffers: &[],
                },
                fragment: Some(wgpu::FragmentState {
                    module,
                    entry_point: Some("main"),
                    compilation_options: Default::default(),
                    targets: &[Some(target)],
                }),
                primitive: Default::default(),
                depth_stencil: None,
                multisample: Default::default(),
                multiview_mask: None,
                cache: None,
            }),
        )
    } else {
        Stages::Compute(
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&whole),
                module,
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false, // no kernel reads what it has not written
                    ..Default::default()
                },
                cache: None,
            }),
        )
    };
    Pipeline {
        stages,
        layout: group,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_pipeline_create(
    gpu: &Gpu,
    label: *const c_char,
    source: *const c_char,
    layout: Layout,
    pipeline: *mut *mut Pipeline,
) -> Status {
    let (label, source) = unsafe { (abi::string(label), abi::string(source)) };
    let make = || compile(gpu, Some(&label), &source, layout);
    unsafe {
        give(gpu.core, pipeline, || {
            gpu.scope(ErrorKind::Device, "a kernel does not compile", make)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_pipeline_status(_pipeline: *const Pipeline) -> Status {
    abi::OK // wgpu does not compile in the background
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_pipeline_release(_gpu: &Gpu, pipeline: Option<Box<Pipeline>>) {
    discard(pipeline);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_group_create(
    gpu: &Gpu,
    pipeline: &Pipeline,
    bindings: *const Binding,
    count: c_int,
    group: *mut *mut wgpu::BindGroup,
) -> Status {
    let bindings = unsafe { abi::slice(bindings, count as usize) };
    let make = || {
        let entries = bindings
            .iter()
            .zip(0..)
            .map(|(bound, binding)| wgpu::BindGroupEntry {
                binding,
                resource: bound.resource(),
            });
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some("tenon bindings"),
            layout: &pipeline.layout,
            entries: &Vec::from_iter(entries),
        })
    };
    unsafe {
        give(gpu.core, group, || {
            gpu.scope(
                ErrorKind::Device,
                "a kernel's tensors cannot be bound",
                make,
            )
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_group_release(_gpu: &Gpu, group: Option<Box<wgpu::BindGroup>>) {
    discard(group);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_queries_create(
    gpu: &Gpu,
    count: u32,
    queries: *mut *mut wgpu::QuerySet,
) -> Status {
    let descriptor = wgpu::QuerySetDescriptor {
        label: Some("tenon times"),
        ty: wgpu::QueryType::Timestamp,
        count,
    };
    let make = || gpu.device.create_query_set(&descriptor);
    unsafe {
        give(gpu.core, queries, || {
            gpu.scope(ErrorKind::Device, "timestamp queries cannot be made", make)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_queries_release(_gpu: &Gpu, queries: Option<Box<wgpu::QuerySet>>) {
    discard(queries);
}
