//! Views of the host's textures.

use std::ffi::c_uint;

use wgpu::{TextureFormat, TextureUsages};

use super::abi::Status;
use super::device::Gpu;
use super::{discard, give};
use crate::error::{Error, ErrorKind, Result};

/// In the order of `GpuFormat`.
pub const FORMATS: [TextureFormat; 6] = [
    TextureFormat::Rgba8Unorm,
    TextureFormat::Rgba8UnormSrgb,
    TextureFormat::Bgra8Unorm,
    TextureFormat::Bgra8UnormSrgb,
    TextureFormat::Rgba16Float,
    TextureFormat::R32Float,
];

#[repr(C)]
struct Info {
    format: c_uint,
    width: u32,
    height: u32,
    can_be_loaded: bool,
    can_be_stored: bool,
    can_be_drawn: bool,
    can_be_copied_to: bool,
}

pub struct Texture {
    pub texture: wgpu::Texture,
    pub level: u32,
    pub layer: u32,
    view: Option<wgpu::TextureView>,
}

impl Texture {
    pub fn view(&self) -> &wgpu::TextureView {
        self.view
            .as_ref()
            .expect("a texture with no view is only copied to")
    }
}

fn describe(texture: &wgpu::Texture, level: u32, layer: u32) -> Result<Info> {
    let Some(format) = FORMATS
        .iter()
        .position(|&format| format == texture.format())
    else {
        return Err(Error::argument(format!(
            "the texture's format is {:?}, but must be one of {FORMATS:?}",
            texture.format()
        )));
    };
    if texture.dimension() != wgpu::TextureDimension::D2 || texture.sample_count() > 1 {
        return Err(Error::argument(
            "the texture must be 2D, and not multisampled",
        ));
    }
    if level >= texture.mip_level_count() || layer >= texture.depth_or_array_layers() {
        return Err(Error::argument(format!(
            "the texture has no mip level {level} in a layer {layer}"
        )));
    }
    let size = texture.size().mip_level_size(level, texture.dimension());
    Ok(Info {
        format: format as c_uint,
        width: size.width,
        height: size.height,
        can_be_loaded: texture.usage().contains(TextureUsages::TEXTURE_BINDING),
        can_be_stored: texture.usage().contains(TextureUsages::STORAGE_BINDING),
        can_be_drawn: texture.usage().contains(TextureUsages::RENDER_ATTACHMENT),
        can_be_copied_to: texture.usage().contains(TextureUsages::COPY_DST),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_texture_adopt(
    gpu: &Gpu,
    texture: &wgpu::Texture,
    level: u32,
    layer: u32,
    info: *mut Info,
    adopted: *mut *mut Texture,
) -> Status {
    let descriptor = wgpu::TextureViewDescriptor {
        label: Some("tenon image"),
        dimension: Some(wgpu::TextureViewDimension::D2),
        base_mip_level: level,
        mip_level_count: Some(1),
        base_array_layer: layer,
        array_layer_count: Some(1),
        ..Default::default()
    };
    let adopt = || {
        let facts = describe(texture, level, layer)?;
        let needs_view = facts.can_be_loaded || facts.can_be_stored || facts.can_be_drawn;
        let view = gpu.scope(ErrorKind::Argument, "the texture cannot be used", || {
            needs_view.then(|| texture.create_view(&descriptor))
        })?;
        unsafe { info.write(facts) };
        Ok(Texture {
            texture: texture.clone(),
            level,
            layer,
            view,
        })
    };
    unsafe { give(gpu.core, adopted, adopt) }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_texture_release(_gpu: &Gpu, texture: Option<Box<Texture>>) {
    discard(texture);
}
