//! A host with a device of its own. wgpu panics on any error that Tenon lets reach it.

use std::fmt::Debug;
use std::path::PathBuf;

use tenon::{Context, ElementType, ErrorKind, Session, Tensor};
use wgpu::BufferUsages as Usages;
use wgpu::util::DeviceExt;

pub const X: [f32; 4] = [1.0, -2.0, 3.0, -4.0];
/// What the model `square` makes of `X`.
pub const SQUARES: [f32; 4] = [1.0, 4.0, 9.0, 16.0];

pub fn model(name: &str) -> PathBuf {
    let folder = std::env::var_os("TENON_TEST_MODELS").expect("run these through test_rust.py");
    PathBuf::from(folder).join(name).with_extension("onnx")
}

pub fn on_cpu(name: &str) -> Session {
    Session::builder()
        .with_execution_providers(["cpu"])
        .commit_from_file(model(name))
        .unwrap()
}

pub fn vector(values: &[f32]) -> Tensor {
    Tensor::from_slice(&[values.len() as i64], values).unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: tenon::Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error:?}"
    );
}

pub struct Host {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub context: Context,
}

impl Host {
    pub fn new() -> Self {
        Self::with_features(wgpu::Features::empty())
    }

    pub fn with_features(required_features: wgpu::Features) -> Self {
        Self::on(&wgpu::Instance::default(), required_features)
    }

    /// Another device of the same instance, and one of another, whose objects have the same numbers.
    pub fn with_strangers() -> (Self, [Self; 2]) {
        let instance = wgpu::Instance::default();
        let [host, sibling] = [(); 2].map(|()| Self::on(&instance, wgpu::Features::empty()));
        (host, [Self::new(), sibling])
    }

    fn on(instance: &wgpu::Instance, required_features: wgpu::Features) -> Self {
        let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
        let context = Context::from_wgpu(&device, &queue, &Default::default()).unwrap();
        Self {
            device,
            queue,
            context,
        }
    }

    pub fn session(&self, name: &str) -> Session {
        Session::builder()
            .with_context(&self.context)
            .commit_from_file(model(name))
            .unwrap()
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub fn buffer(&self, values: &[f32]) -> wgpu::Buffer {
        self.device
            .create_buffer_init(&wgpu::util::BufferInitDescriptor {
                label: None,
                contents: &Vec::from_iter(values.iter().flat_map(|value| value.to_ne_bytes())),
                usage: Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST,
            })
    }

    pub fn wrap(&self, slice: wgpu::BufferSlice) -> tenon::Result<Tensor> {
        Tensor::from_buffer(&self.context, slice, ElementType::Float32, &[4])
    }

    /// What `copy` puts into a buffer, read without Tenon.
    pub fn read_back(
        &self,
        size: u64,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Vec<u8> {
        let usage = Usages::MAP_READ | Usages::COPY_DST;
        let staging = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        let mut encoder = self.encoder();
        copy(&mut encoder, &staging);
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.device
            .poll(wgpu::PollType::wait_indefinitely())
            .unwrap();
        staging.get_mapped_range(..).unwrap().to_vec()
    }

    pub fn read(&self, slice: wgpu::BufferSlice) -> Vec<f32> {
        let bytes = self.read_back(slice.size(), |encoder, staging| {
            encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), staging, 0, slice.size());
        });
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| f32::from_ne_bytes(word))
            .collect()
    }
}
