//! Renders three frames to a texture, and classifies each in the same command buffer. The picture
//! never leaves the GPU; only the scores do.
//!
//!     cargo run --release --example classify MODEL.onnx
//!
//! The model takes `[1, 3, 224, 224]`, normalised as for ImageNet.

use std::error::Error;
use std::process::ExitCode;

use tenon::{Context, ElementType, Filter, ImageOptions, Output, Session, Tensor, wgpu};

const SIDE: u32 = 512;
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

async fn open_device() -> Result<(wgpu::Device, wgpu::Queue), Box<dyn Error>> {
    let adapter = wgpu::Instance::default()
        .request_adapter(&Default::default())
        .await?;
    let descriptor = wgpu::DeviceDescriptor {
        required_limits: tenon::wished_limits(&adapter, wgpu::Limits::default()),
        ..Default::default()
    };
    Ok(adapter.request_device(&descriptor).await?)
}

struct Scene {
    texture: wgpu::Texture,
    pipeline: wgpu::RenderPipeline,
}

impl Scene {
    fn new(device: &wgpu::Device) -> Self {
        let texture = device.create_texture(&wgpu::TextureDescriptor {
            label: Some("frame"),
            size: wgpu::Extent3d {
                width: SIDE,
                height: SIDE,
                depth_or_array_layers: 1,
            },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::TEXTURE_BINDING,
            view_formats: &[],
            #[cfg(feature = "wgpu-31")]
            texture_binding_view_dimension: None,
        });
        let module = &device.create_shader_module(wgpu::include_wgsl!("classify.wgsl"));
        let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: Some("scene"),
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(FORMAT.into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        Self { texture, pipeline }
    }

    fn draw(&self, encoder: &mut wgpu::CommandEncoder, frame: u32) {
        let target = wgpu::RenderPassColorAttachment {
            view: &self.texture.create_view(&Default::default()),
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(target)],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.draw(0..3, frame..frame + 1);
    }
}

fn classify() -> Result<(), Box<dyn Error>> {
    let model = std::env::args_os()
        .nth(1)
        .ok_or("usage: classify MODEL.onnx")?;
    let (device, queue) = pollster::block_on(open_device())?;
    let scene = Scene::new(&device);

    let context = Context::from_wgpu(&device, &queue, &Default::default())?;
    let session = Session::builder()
        .with_context(&context)
        .commit_from_file(model)?;
    let ([input], [output, ..]) = (session.inputs(), session.outputs()) else {
        return Err("the model must have one input, and an output".into());
    };
    let mut options = ImageOptions::default();
    options.filter = Filter::Antialiased;
    options.mean = [0.485, 0.456, 0.406, 0.0];
    options.scale = [0.229, 0.224, 0.225, 1.0].map(f32::recip);
    let picture = Tensor::from_texture(
        &context,
        &scene.texture,
        ElementType::Float32,
        &[1, 3, 224, 224],
        &options,
    )?;

    for frame in 0..3 {
        let mut encoder = device.create_command_encoder(&Default::default());
        scene.draw(&mut encoder, frame);
        let recording = session.record(
            &mut encoder,
            &[(&input.name, &picture)],
            &[(&output.name, Output::Host)],
        )?;
        queue.submit([encoder.finish()]);
        // A game would poll the run once a frame instead.
        let scores = recording.submitted()?.wait()?[0].to_f64()?;
        let best = scores.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        let (class, score) = best.ok_or("the model gave no scores")?;
        println!("frame {frame}: class {class}, score {score:.3}");
    }
    println!("{} bytes read back", context.info().downloaded_bytes);
    Ok(())
}

fn main() -> ExitCode {
    match classify() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
