//! Tensors over textures.

use std::ffi::c_int;
use std::ptr;

use crate::calls::{c_string, check, create};
use crate::error::{Error, Result};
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

/// How a rectangle is resized to a tensor of another aspect ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fit {
    /// It fills the tensor.
    #[default]
    Stretch,
    /// It keeps its ratio, between two bars.
    Letterbox,
    /// It keeps its ratio, with one bar below it or to its right.
    LetterboxTopLeft,
}

/// The matrix between a video's Y, Cb and Cr, and its red, green and blue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColorMatrix {
    /// ITU-R BT.709.
    #[default]
    Bt709,
    /// ITU-R BT.601.
    Bt601,
    /// ITU-R BT.2020, with non-constant luminance.
    Bt2020,
}

/// Where a chroma sample lies among its four pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChromaSiting {
    /// Between the left two, as is usual in H.264 and HEVC.
    #[default]
    Left,
    /// In their middle, as in JPEG.
    Center,
    /// On the top left one, as is usual with BT.2020.
    TopLeft,
}

/// How a rectangle of a texture is seen as a tensor: `element = (texel - mean) * scale`.
///
/// A texel is as a shader reads it, from 0 to 1 in the unorm formats and in video. Change the
/// fields of the default options.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageOptions<'a> {
    /// The mip level.
    pub mip_level: u32,
    /// The array layer of the batch's first image.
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
    /// An input's bars hold `fill`. An output's are dropped, and the rest fills the rectangle.
    pub fit: Fit,
    /// A texel's value, for each of the tensor's channels.
    pub fill: [f32; 4],
    /// The tensor's first column is the rectangle's last.
    pub flip_x: bool,
    /// The tensor's first row is the rectangle's last.
    pub flip_y: bool,
    /// Writing leaves the texture's alpha alone. That needs the usage `RENDER_ATTACHMENT`.
    pub keep_alpha: bool,
    /// For video.
    pub matrix: ColorMatrix,
    /// For video.
    pub siting: ChromaSiting,
    /// For video: 0 to 255, not 16 to 235, or their like in 10 bits.
    pub full_range: bool,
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
            fit: Fit::default(),
            fill: [0.0; 4],
            flip_x: false,
            flip_y: false,
            keep_alpha: false,
            matrix: ColorMatrix::default(),
            siting: ChromaSiting::default(),
            full_range: false,
        }
    }
}

impl Tensor {
    /// An input or an output over your 2D texture, which it keeps alive. Keep it between runs.
    ///
    /// The element type is `Float32`, `Float16` or `Uint8`, and a batch has an image in each layer.
    /// An input needs the usage `TEXTURE_BINDING`, and an output `STORAGE_BINDING`,
    /// `RENDER_ATTACHMENT` or `COPY_DST`. A texture of the format `NV12` or `P010` is video.
    pub fn from_texture(
        context: &Context,
        texture: &wgpu::Texture,
        element_type: ElementType,
        shape: &[i64],
        options: &ImageOptions,
    ) -> Result<Self> {
        let chroma = texture.format().is_multi_planar_format().then_some(texture);
        Self::over(context, texture, chroma, element_type, shape, options)
    }

    /// The same over video in two textures, its luma and its chroma, whose texels are seen as RGB.
    ///
    /// NV12 is `R8Unorm` and `Rg8Unorm`. P010 is `R16Unorm` and `Rg16Unorm`, or `R16Uint` and
    /// `Rg16Uint`. The chroma has half the width and height, rounded up.
    pub fn from_planes(
        context: &Context,
        luma: &wgpu::Texture,
        chroma: &wgpu::Texture,
        element_type: ElementType,
        shape: &[i64],
        options: &ImageOptions,
    ) -> Result<Self> {
        context.check_owns("texture", chroma)?;
        Self::over(context, luma, Some(chroma), element_type, shape, options)
    }

    /// Maps a detector's boxes from the pixels of this tensor to those of its texture, and clips
    /// them to the rectangle. Each `stride` numbers start with a box's left, top, right and bottom.
    pub fn map_boxes(&self, boxes: &mut [f32], stride: usize) -> Result<()> {
        if !boxes.len().is_multiple_of(stride) {
            return Err(Error::argument(format!(
                "{} numbers are not boxes of {stride} each",
                boxes.len()
            )));
        }
        let count = boxes.len() / stride.max(1);
        // SAFETY: the slice holds that many boxes.
        check(unsafe { ffi::tenon_webgpu_map_boxes(self.0, boxes.as_mut_ptr(), count, stride) })
    }

    fn over(
        context: &Context,
        texture: &wgpu::Texture,
        chroma: Option<&wgpu::Texture>,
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
            chroma: chroma.map_or(ptr::null_mut(), abi::handle),
            matrix: options.matrix as c_int,
            siting: options.siting as c_int,
            fit: options.fit as c_int,
            fill: options.fill,
            full_range: options.full_range,
            flip_x: options.flip_x,
            flip_y: options.flip_y,
            keep_alpha: options.keep_alpha,
            ..Default::default()
        };
        // SAFETY: the layer clones the textures during the call.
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
