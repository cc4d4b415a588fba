//! Tensors over textures.

use std::ffi::c_int;
use std::ptr;

use crate::calls::{c_string, create};
use crate::error::Result;
use crate::layer::abi;
use crate::{Context, ElementType, Tensor, ffi};

/// How a texture is resized to or from a tensor's height and width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// A blend of the four nearest pixels.
    #[default]
    Bilinear,
    /// The nearest pixel.
    Nearest,
    /// Bilinear, but wider when it shrinks, so that all pixels count.
    Antialiased,
}

/// How a rectangle of a texture is seen as a tensor: `element = (texel - mean) * scale`.
///
/// A texel is as a shader reads it, from 0 to 1 in the 8-bit formats. Change the fields of the
/// default options.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageOptions<'a> {
    /// The mip level.
    pub mip_level: u32,
    /// The array layer.
    pub layer: u32,
    /// The rectangle's left and top.
    pub origin: [u32; 2],
    /// Its width and height; 0 for as far as the texture goes.
    pub size: [u32; 2],
    /// A letter from `rgba` for each channel, such as `bgr`, or `y` alone for grey. `None` is the
    /// first letters of `rgba`. Swapped formats need no swapping here.
    pub channels: Option<&'a str>,
    /// The shape ends in `[height, width, channels]`, not `[channels, height, width]`.
    pub channels_last: bool,
    /// For an sRGB format: texels are linear light, not the stored values.
    pub linear: bool,
    /// How it is resized.
    pub filter: Filter,
    /// For each of the tensor's channels.
    pub mean: [f32; 4],
    /// For each of the tensor's channels; 0 stands for 1.
    pub scale: [f32; 4],
}

impl Default for ImageOptions<'_> {
    fn default() -> Self {
        Self {
            mip_level: 0,
            layer: 0,
            origin: [0; 2],
            size: [0; 2],
            channels: None,
            channels_last: false,
            linear: false,
            filter: Filter::default(),
            mean: [0.0; 4],
            scale: [1.0; 4],
        }
    }
}

impl Tensor {
    /// An input or an output over your 2D texture, which it keeps alive. Keep it between runs.
    ///
    /// The format is `Rgba8Unorm`, `Bgra8Unorm`, one of their sRGB forms, `Rgba16Float` or
    /// `R32Float`, and the element type is `Float32`, `Float16` or `Uint8`. An input needs the usage
    /// `TEXTURE_BINDING`, and an output `STORAGE_BINDING`, `RENDER_ATTACHMENT` or `COPY_DST`.
    pub fn from_texture(
        context: &Context,
        texture: &wgpu::Texture,
        element_type: ElementType,
        shape: &[i64],
        options: &ImageOptions,
    ) -> Result<Self> {
        context.check_owns("texture", texture)?;
        let channels = options.channels.map(c_string).transpose()?;
        let image = ffi::WebGpuTexture {
            texture: abi::handle(texture),
            mip_level: options.mip_level,
            layer: options.layer,
            x: options.origin[0],
            y: options.origin[1],
            width: options.size[0],
            height: options.size[1],
            channels: channels.as_ref().map_or(ptr::null(), |text| text.as_ptr()),
            channels_last: options.channels_last,
            linear: options.linear,
            filter: options.filter as c_int,
            mean: options.mean,
            scale: options.scale,
            ..Default::default()
        };
        // SAFETY: the layer clones the texture during the call.
        create(|made| unsafe {
            ffi::tenon_webgpu_wrap_texture(
                context.0,
                &image,
                element_type as c_int,
                shape.as_ptr(),
                shape.len(),
                made,
            )
        })
        .map(Self)
    }
}
