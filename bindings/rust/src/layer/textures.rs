//! Views of the host's textures.

use std::ffi::c_uint;

use wgpu::{TextureAspect, TextureFormat, TextureUsages};

use super::abi::Status;
use super::device::Gpu;
use super::{discard, give};
use crate::error::{Error, ErrorKind, Result};

/// In the order of `GpuFormat`, without its last, which only browsers have.
pub const FORMATS: [TextureFormat; 22] = [
    TextureFormat::Rgba8Unorm,
    TextureFormat::Rgba8UnormSrgb,
    TextureFormat::Bgra8Unorm,
    TextureFormat::Bgra8UnormSrgb,
    TextureFormat::Rgba16Float,
    TextureFormat::R32Float,
    TextureFormat::R8Unorm,
    TextureFormat::Rg8Unorm,
    TextureFormat::R16Unorm,
    TextureFormat::Rg16Unorm,
    TextureFormat::R16Uint,
    TextureFormat::Rg16Uint,
    TextureFormat::R16Float,
    TextureFormat::Rg16Float,
    TextureFormat::Rgba32Float,
    TextureFormat::Rgb10a2Unorm,
    TextureFormat::Rg11b10Ufloat,
    TextureFormat::Depth16Unorm,
    TextureFormat::Depth24Plus,
    TextureFormat::Depth24PlusStencil8,
    TextureFormat::Depth32Float,
    TextureFormat::Depth32FloatStencil8,
];

#[repr(C)]
struct Info {
    format: c_uint,
    width: u32,
    height: u32,
    layer_count: u32,
    can_be_loaded: bool,
    can_be_stored: bool,
    can_be_drawn: bool,
    can_be_copied_to: bool,
}

pub struct Texture {
    pub texture: wgpu::Texture,
    pub level: u32,
    pub layer: u32,
    pub aspect: TextureAspect,
    view: Option<wgpu::TextureView>,
}

impl Texture {
    pub fn view(&self) -> &wgpu::TextureView {
        self.view
            .as_ref()
            .expect("a texture with no view is only copied to")
    }
}

/// The part of the texture that a view takes, and its format in `FORMATS`.
fn aspect_of(format: TextureFormat, is_chroma: bool) -> (TextureAspect, TextureFormat) {
    let plane = [TextureAspect::Plane0, TextureAspect::Plane1][usize::from(is_chroma)];
    match format.aspect_specific_format(plane) {
        Some(of_plane) => (plane, of_plane),
        None if format.has_depth_aspect() => (TextureAspect::DepthOnly, format),
        None => (TextureAspect::All, format),
    }
}

fn describe(texture: &wgpu::Texture, level: u32, layer: u32, is_chroma: bool) -> Result<Info> {
    let (aspect, viewed) = aspect_of(texture.format(), is_chroma);
    let Some(format) = FORMATS.iter().position(|&format| format == viewed) else {
        return Err(Error::argument(format!(
            "the texture's format is {:?}, but must be NV12, P010 or one of {FORMATS:?}",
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
    let subsampling = if aspect == TextureAspect::Plane1 {
        2
    } else {
        1
    };
    Ok(Info {
        format: format as c_uint,
        width: size.width / subsampling,
        height: size.height / subsampling,
        layer_count: texture.depth_or_array_layers(),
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
    is_chroma: bool,
    info: *mut Info,
    adopted: *mut *mut Texture,
) -> Status {
    let (aspect, _) = aspect_of(texture.format(), is_chroma);
    let descriptor = wgpu::TextureViewDescriptor {
        label: Some("tenon image"),
        dimension: Some(wgpu::TextureViewDimension::D2),
        aspect,
        base_mip_level: level,
        mip_level_count: Some(1),
        base_array_layer: layer,
        array_layer_count: Some(1),
        ..Default::default()
    };
    let adopt = || {
        let facts = describe(texture, level, layer, is_chroma)?;
        let needs_view = facts.can_be_loaded || facts.can_be_stored || facts.can_be_drawn;
        let view = gpu.scope(ErrorKind::Argument, "the texture cannot be used", || {
            needs_view.then(|| texture.create_view(&descriptor))
        })?;
        unsafe { info.write(facts) };
        Ok(Texture {
            texture: texture.clone(),
            level,
            layer,
            aspect,
            view,
        })
    };
    unsafe { give(gpu.core, adopted, adopt) }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_texture_release(_gpu: &Gpu, texture: Option<Box<Texture>>) {
    discard(texture);
}
