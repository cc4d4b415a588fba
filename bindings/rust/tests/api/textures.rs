//! The host's textures, as inputs and outputs.

use tenon::ErrorKind::Argument;
use tenon::{ColorMatrix, ElementType, Fit, ImageOptions, Output, Tensor};
use wgpu::{TextureFormat as Format, TextureUsages as Usages};

use crate::support::*;

/// Wide enough for a row to be copied with no padding.
const WIDTH: u32 = 64;
const ROW_BYTES: u32 = WIDTH * 4;
const ROWS: wgpu::TexelCopyBufferLayout = wgpu::TexelCopyBufferLayout {
    offset: 0,
    bytes_per_row: Some(ROW_BYTES),
    rows_per_image: None,
};

fn texture(host: &Host, format: Format, usage: Usages) -> wgpu::Texture {
    sized_texture(host, format, usage, [WIDTH, 2])
}

fn sized_texture(
    host: &Host,
    format: Format,
    usage: Usages,
    [width, height]: [u32; 2],
) -> wgpu::Texture {
    host.device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d {
            width,
            height,
            depth_or_array_layers: 1,
        },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        #[cfg(feature = "wgpu-31")]
        texture_binding_view_dimension: None,
    })
}

fn wrap(host: &Host, texture: &wgpu::Texture, options: &ImageOptions) -> tenon::Result<Tensor> {
    Tensor::from_texture(
        &host.context,
        texture,
        ElementType::Float32,
        &[1, 3, 1, 2],
        options,
    )
}

#[test]
fn input_is_cropped_reordered_and_normalised() {
    let host = Host::new();
    let source = texture(
        &host,
        Format::Bgra8Unorm,
        Usages::TEXTURE_BINDING | Usages::COPY_DST,
    );
    let texels =
        Vec::from_iter((0..2 * ROW_BYTES).map(|at| (at / ROW_BYTES * 100 + at % ROW_BYTES) as u8));
    host.queue
        .write_texture(source.as_image_copy(), &texels, ROWS, source.size());
    let mut options = ImageOptions::default();
    options.origin = [1, 1];
    options.size = [2, 1];
    options.channels = Some("gbr");
    options.mean = [0.0, 0.0, 1.0, 0.0];
    options.scale = [255.0; 4];
    let x = wrap(&host, &source, &options).unwrap();
    let outputs = host.session("negate").run(&[("x", &x)]).unwrap();
    let y = Vec::from_iter(
        outputs[0]
            .as_slice::<f32>()
            .unwrap()
            .iter()
            .map(|value| value.round()),
    );
    assert_eq!(y, [-105.0, -109.0, -104.0, -108.0, 149.0, 145.0]);
}

#[test]
fn frame_is_recorded_only_once_it_is_prepared() {
    let host = Host::new();
    let session = host.session("negate");
    let x = Tensor::from_slice(&[1, 3, 1, 2], &[-0.5f32; 6]).unwrap();
    let target = texture(&host, Format::Rgba8Unorm, Usages::STORAGE_BINDING);
    let y = wrap(&host, &target, &ImageOptions::default()).unwrap();
    let (inputs, outputs) = ([("x", &x)], [("y", Output::Into(&y))]);
    let mut encoder = host.encoder();
    let refused = session.record_if_prepared(&mut encoder, &inputs, &outputs);
    assert!(refused.unwrap().is_none());
    session.prepare_run(&inputs, &outputs).unwrap();
    let recording = session.record_if_prepared(&mut encoder, &inputs, &outputs);
    host.queue.submit([encoder.finish()]);
    recording
        .unwrap()
        .unwrap()
        .submitted()
        .unwrap()
        .wait()
        .unwrap();
}

#[test]
fn output_is_stored_drawn_or_copied_into_its_rectangle() {
    let host = Host::new();
    let session = host.session("negate");
    let x = Tensor::from_slice(
        &[1, 3, 1, 2],
        &[-10.0f32, -20.0, -30.0, -40.0, -50.0, -60.0],
    )
    .unwrap();
    let mut options = ImageOptions::default();
    options.origin = [1, 1];
    options.size = [2, 1];
    options.scale = [255.0; 4];
    let mut expected = vec![0; 2 * ROW_BYTES as usize];
    expected[ROW_BYTES as usize + 4..][..8].copy_from_slice(&[10, 30, 50, 255, 20, 40, 60, 255]);
    for usage in [
        Usages::STORAGE_BINDING,
        Usages::RENDER_ATTACHMENT,
        Usages::COPY_DST,
    ] {
        let target = texture(&host, Format::Rgba8Unorm, usage | Usages::COPY_SRC);
        let y = wrap(&host, &target, &options).unwrap();
        let mut encoder = host.encoder();
        let recording = session
            .record(&mut encoder, &[("x", &x)], &[("y", Output::Into(&y))])
            .unwrap();
        host.queue.submit([encoder.finish()]);
        drop(recording.submitted().unwrap());
        let texels = host.read_back(expected.len() as u64, |encoder, buffer| {
            let rows = wgpu::TexelCopyBufferInfo {
                buffer,
                layout: ROWS,
            };
            encoder.copy_texture_to_buffer(target.as_image_copy(), rows, target.size());
        });
        assert_eq!(texels, expected, "{usage:?}");
    }
}

/// Writes one colour to all of a tensor of `[1, 3, 1, 2]`.
fn paint(host: &Host, target: &Tensor, [r, g, b]: [f32; 3]) {
    let x = Tensor::from_slice(&[1, 3, 1, 2], &[-r, -r, -g, -g, -b, -b]).unwrap();
    let mut encoder = host.encoder();
    let recording = host
        .session("negate")
        .record(&mut encoder, &[("x", &x)], &[("y", Output::Into(target))])
        .unwrap();
    host.queue.submit([encoder.finish()]);
    drop(recording.submitted().unwrap());
}

#[test]
fn two_planes_are_video() {
    let host = Host::new();
    let usage = Usages::TEXTURE_BINDING | Usages::RENDER_ATTACHMENT;
    let luma = texture(&host, Format::R16Uint, usage);
    let chroma = sized_texture(&host, Format::Rg16Uint, usage, [WIDTH / 2, 1]);
    let mut options = ImageOptions::default();
    options.matrix = ColorMatrix::Bt2020;
    let (kind, shape) = (ElementType::Float32, [1, 3, 1, 2]);
    let frame = Tensor::from_planes(&host.context, &luma, &chroma, kind, &shape, &options);
    paint(&host, &frame.unwrap(), [1.0, 0.0, 0.0]);
    options.size = [2, 1];
    options.scale = [1.0 / 64.0; 4];
    let codes = |plane| {
        wrap(&host, plane, &options)
            .unwrap()
            .to_vec::<f32>()
            .unwrap()
    };
    // Red is 64 + 876 Kr, 512 - 448 Kr / (1 - Kb) and 960, with Kr = 0.2627 and Kb = 0.0593.
    assert_eq!(codes(&luma)[..2], [294.0; 2]);
    assert_eq!(codes(&chroma)[..4], [387.0, 387.0, 960.0, 960.0]);
}

#[test]
fn one_texture_of_nv12_is_video() {
    let host = Host::with_features(wgpu::Features::TEXTURE_FORMAT_NV12);
    let texture = texture(
        &host,
        Format::NV12,
        Usages::TEXTURE_BINDING | Usages::COPY_DST,
    );
    let frame = wrap(&host, &texture, &ImageOptions::default()).unwrap();
    let planes = [
        (wgpu::TextureAspect::Plane0, 1, [63, 63]),
        (wgpu::TextureAspect::Plane1, 2, [102, 240]),
    ];
    for (aspect, step, red) in planes {
        let place = wgpu::TexelCopyTextureInfo {
            aspect,
            ..texture.as_image_copy()
        };
        let size = wgpu::Extent3d {
            width: WIDTH / step,
            height: 2 / step,
            depth_or_array_layers: 1,
        };
        host.queue
            .write_texture(place, &red.repeat(ROW_BYTES as usize), ROWS, size);
    }
    let tenths = || {
        Vec::from_iter(
            frame
                .to_vec::<f32>()
                .unwrap()
                .iter()
                .map(|v| (v * 10.0).round()),
        )
    };
    assert_eq!(tenths(), [10.0, 10.0, 0.0, 0.0, 0.0, 0.0]);
    paint(&host, &frame, [0.2, 0.7, 0.4]);
    assert_eq!(tenths(), [2.0, 2.0, 7.0, 7.0, 4.0, 4.0]);
}

#[test]
fn depth_is_flipped_and_letterboxed_and_boxes_map_back() {
    let host = Host::new();
    let usage = Usages::TEXTURE_BINDING | Usages::COPY_DST;
    let depth = sized_texture(&host, Format::Depth16Unorm, usage, [2, 1]);
    host.queue
        .write_texture(depth.as_image_copy(), &[10, 10, 20, 20], ROWS, depth.size());
    let mut options = ImageOptions::default();
    options.fit = Fit::Letterbox;
    options.fill = [1.0; 4];
    options.flip_x = true;
    options.scale = [255.0; 4];
    let x = Tensor::from_texture(&host.context, &depth, ElementType::Uint8, &[3, 2], &options);
    let x = x.unwrap();
    assert_eq!(x.to_vec::<u8>().unwrap(), [255, 255, 20, 10, 255, 255]);
    let mut boxes = [0.0, 0.0, 0.5, 1.5, 0.9];
    x.map_boxes(&mut boxes, 5).unwrap();
    assert_eq!(boxes, [1.5, 0.0, 2.0, 0.5, 0.9]);
    assert_fails(x.map_boxes(&mut boxes, 4), Argument, "not boxes of 4");
}

#[test]
fn the_targets_alpha_is_kept() {
    let host = Host::new();
    let usage = Usages::TEXTURE_BINDING | Usages::RENDER_ATTACHMENT | Usages::COPY_DST;
    let target = sized_texture(&host, Format::Rgba8Unorm, usage, [1, 1]);
    host.queue
        .write_texture(target.as_image_copy(), &[1, 2, 3, 4], ROWS, target.size());
    let mut options = ImageOptions::default();
    options.keep_alpha = true;
    paint(
        &host,
        &wrap(&host, &target, &options).unwrap(),
        [1.0, 0.0, 0.2],
    );
    options.scale = [255.0; 4];
    let texel = Tensor::from_texture(
        &host.context,
        &target,
        ElementType::Uint8,
        &[4, 1, 1],
        &options,
    );
    assert_eq!(texel.unwrap().to_vec::<u8>().unwrap(), [255, 0, 51, 4]);
}

#[test]
fn unfit_textures_are_refused() {
    let host = Host::new();
    let plain = ImageOptions::default();
    let mut smaller = plain.clone();
    smaller.mip_level = 1;
    let integers = texture(&host, Format::R8Uint, Usages::TEXTURE_BINDING);
    assert_fails(wrap(&host, &integers, &plain), Argument, "format is R8Uint");
    let target = texture(&host, Format::Rgba8Unorm, Usages::RENDER_ATTACHMENT);
    assert_fails(wrap(&host, &target, &smaller), Argument, "no mip level 1");
    let x = wrap(&host, &target, &plain).unwrap();
    assert_fails(
        host.session("negate").run(&[("x", &x)]),
        Argument,
        "TextureBinding",
    );
}

#[test]
fn another_devices_texture_is_an_error() {
    let (host, strangers) = Host::with_strangers();
    for stranger in strangers {
        let foreign = texture(&stranger, Format::R32Float, Usages::TEXTURE_BINDING);
        let (shape, options) = ([2, WIDTH.into()], ImageOptions::default());
        let tensor = Tensor::from_texture(
            &host.context,
            &foreign,
            ElementType::Float32,
            &shape,
            &options,
        );
        assert_fails(tensor, Argument, "texture comes from another");
    }
}
