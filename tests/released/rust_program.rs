//! Never edit this program to suit a later version of Tenon: it stands for those that users wrote.
//!
//! It takes an empty folder, and prints `ok`. It needs a wgpu adapter with timestamp queries.

use std::path::Path;
use std::sync::mpsc;
use std::task::{self, Poll, Waker};

use tenon::{
    Context, ContextOptions, Dimension, Element, ElementType, ErrorKind, Filter, ImageOptions,
    Output, Outputs, Result, Session, SessionBuilder, Tensor, wgpu,
};

const X: [f32; 4] = [1.0, -2.0, 3.0, -4.0];
const SQUARES: [f32; 4] = [1.0, 4.0, 9.0, 16.0];
const NEGATIVES: [f32; 4] = [-1.0, 2.0, -3.0, 4.0];

// ---- ONNX files, as protocol buffers

fn varint(value: usize) -> Vec<u8> {
    match value {
        0..128 => vec![value as u8],
        _ => [vec![value as u8 | 128], varint(value >> 7)].concat(),
    }
}

fn number(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: usize, value: impl AsRef<[u8]>) -> Vec<u8> {
    let value = value.as_ref();
    [&varint(field << 3 | 2), &varint(value.len()), value].concat()
}

fn message(field: usize, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(field, fields.concat())
}

/// `square = x * x` and `negative = -x`, all floats with these named dimensions.
fn model(dimensions: &[&str]) -> Vec<u8> {
    let axes = Vec::from_iter(dimensions.iter().map(|name| bytes(1, bytes(2, name))));
    let floats = bytes(2, message(1, &[number(1, 1), message(2, &axes)]));
    let value = |field, name| message(field, &[bytes(1, name), floats.clone()]);
    let x = bytes(1, "x");
    let graph = [
        message(1, &[x.repeat(2), bytes(2, "square"), bytes(4, "Mul")]),
        message(1, &[x, bytes(2, "negative"), bytes(4, "Neg")]),
        bytes(2, "graph"),
        bytes(10, "of two nodes"),
        value(11, "x"),
        value(12, "square"),
        value(12, "negative"),
    ];
    let fields = [
        number(1, 10),
        bytes(2, "maker"),
        bytes(3, "2.1"),
        bytes(4, "org"),
        number(5, 7),
        bytes(6, "says"),
        message(7, &graph),
        bytes(8, number(2, 21)),
        message(14, &[bytes(1, "key"), bytes(2, "value")]),
    ];
    fields.concat()
}

fn raw(values: &[f32]) -> Vec<u8> {
    Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()))
}

// ---- On the host

fn kind_of<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    let error = result.unwrap_err();
    assert!(!(&error as &dyn std::error::Error).to_string().is_empty());
    error.kind()
}

fn check_both(outputs: &Outputs) -> Result<()> {
    let names = Vec::from_iter(outputs.iter().map(|(name, _)| name));
    assert_eq!(names, ["square", "negative"]);
    assert_eq!(outputs["square"].as_slice::<f32>()?, SQUARES);
    assert_eq!(outputs[1].to_vec::<f32>()?, NEGATIVES);
    assert!(outputs.get("square").is_some() && outputs.get("x").is_none());
    Ok(())
}

fn tensors() -> Result<()> {
    let integers = Tensor::from_vec(&[2, 1], vec![5_i64, -6])?;
    assert_eq!(integers.element_type(), i64::TYPE);
    assert_eq!(integers.shape(), [2, 1]);
    assert_eq!(integers.clone().as_slice::<i64>()?, [5, -6]);
    assert!(!integers.is_on_device());
    assert_eq!(kind_of(integers.as_slice::<f32>()), ErrorKind::Argument);
    assert_eq!(kind_of(Tensor::from_slice(&[3], &X)), ErrorKind::Argument);

    let halves = Tensor::from_bytes(ElementType::Float16, &[2], &[0x00, 0x3c, 0x00, 0xc1])?;
    assert_eq!(halves.to_f64()?, [1.0, -2.5]);
    assert_eq!(
        (ElementType::Int4.bits(), ElementType::Int4 as i32),
        (4, 22)
    );

    let proto = [number(1, 4), number(2, 1), bytes(9, raw(&X))].concat();
    assert_eq!(Tensor::from_proto(&proto)?.to_bytes()?, raw(&X));
    Ok(())
}

fn description(session: &Session) {
    let input = &session.inputs()[0];
    assert_eq!(input.name, "x");
    assert_eq!(input.element_type, ElementType::Float32);
    assert_eq!(input.shape, Some(vec![Dimension::Free("n".into())]));
    assert!(!input.is_sequence && !input.is_optional);
    assert_eq!(session.outputs()[1].name, "negative");

    let about = session.metadata();
    assert_eq!(
        [about.producer_name, about.producer_version],
        ["maker", "2.1"]
    );
    assert_eq!([about.domain, about.description], ["org", "says"]);
    assert_eq!(
        [about.graph_name, about.graph_description],
        ["graph", "of two nodes"]
    );
    assert_eq!((about.version, about.custom["key"].as_str()), (7, "value"));
}

fn on_the_cpu(path: &Path) -> Result<()> {
    let mut options = ContextOptions::default();
    options.threads = 2;
    options.settings = "cpu.isa=baseline".into();
    let builder: SessionBuilder = Session::builder()
        .with_execution_providers(["cpu"])
        .with_context_options(options.clone())
        .with_strict(true)
        .with_loop_limit(10);
    let (session, x) = (
        builder.commit_from_file(path)?,
        Tensor::from_slice(&[4], &X)?,
    );
    description(&session);
    assert_eq!(session.contexts()[0].info().provider, "cpu");
    assert!(Context::new("cpu", &options)?.wgpu().is_none());

    session.prepare(&[("x", &x)])?;
    check_both(&session.run(&[("x", &x)])?)?;
    let (shared, input) = (session.clone(), x.clone());
    let worker = std::thread::spawn(move || shared.run(&[("x", &input)]));
    check_both(&worker.join().unwrap()?)?;
    let run = session.start(&[("x", &x)], &[("negative", Output::Host)])?;
    assert_eq!(run.wait()?[0].as_slice::<f32>()?, NEGATIVES);

    assert_eq!(kind_of(session.run(&[])), ErrorKind::Argument);
    assert_eq!(
        kind_of(builder.commit_from_file(path.with_extension("absent"))),
        ErrorKind::File
    );
    assert_eq!(
        kind_of(builder.commit_from_memory(b"no model")),
        ErrorKind::Model
    );

    let fixed = builder
        .clone()
        .with_dimension_override("n", 3)
        .commit_from_file(path)?;
    assert_eq!(fixed.inputs()[0].shape, Some(vec![Dimension::Fixed(3)]));
    assert_eq!(kind_of(fixed.run(&[("x", &x)])), ErrorKind::Argument);

    let small = builder.with_memory_limit(1 << 16).commit_from_file(path)?;
    let large = Tensor::from_vec(&[1 << 20], vec![0.0_f32; 1 << 20])?;
    assert_eq!(kind_of(small.run(&[("x", &large)])), ErrorKind::Memory);
    Ok(())
}

// ---- On the program's own device

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut context) = (Box::pin(future), task::Context::from_waker(Waker::noop()));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut context) {
            return value;
        }
    }
}

fn open_device() -> Result<Context> {
    let adapter = block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap();
    let descriptor = wgpu::DeviceDescriptor {
        required_features: tenon::wished_features(&adapter),
        required_limits: tenon::wished_limits(&adapter, wgpu::Limits::default()),
        ..Default::default()
    };
    let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
    let context = Context::from_wgpu(&device, &queue, &ContextOptions::default())?;
    assert_eq!(context.wgpu(), Some((&device, &queue)));
    assert_eq!(context.info().device, adapter.get_info().name);
    Ok(context)
}

fn buffers(context: &Context) -> Result<()> {
    use wgpu::BufferUsages as Usages;
    let (device, queue) = context.wgpu().unwrap();
    let session = Session::builder()
        .with_context(context)
        .commit_from_memory(&model(&["n"]))?;
    let [source, target] = [(); 2].map(|()| {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 16,
            usage: Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST,
            mapped_at_creation: false,
        })
    });
    queue.write_buffer(&source, 0, &raw(&X));
    let x = Tensor::from_buffer(context, source.slice(..), ElementType::Float32, &[4])?;
    let y = Tensor::from_buffer(context, target.slice(..), ElementType::Float32, &[4])?;

    let places = [("square", Output::Into(&y)), ("negative", Output::Device)];
    let outputs = session.run_with(&[("x", &x)], &places)?;
    assert!(outputs["negative"].is_on_device());
    assert_eq!(context.info().downloaded_bytes, 0);
    assert_eq!(outputs["negative"].to_vec::<f32>()?, NEGATIVES);
    assert_eq!(y.to_vec::<f32>()?, SQUARES);

    let mut encoder = device.create_command_encoder(&Default::default());
    let places = [("square", Output::Host), ("negative", Output::Device)];
    let recording = session.record(&mut encoder, &[("x", &x)], &places)?;
    let negative = recording.output("negative")?;
    let slice = negative.buffer()?;
    encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), &target, 0, 16);
    queue.submit([encoder.finish()]);
    let mut run = recording.submitted()?;
    let outputs = loop {
        if let Some(outputs) = run.poll()? {
            break outputs;
        }
    };
    check_both(&outputs)?;
    assert_eq!(y.to_vec::<f32>()?, NEGATIVES);
    Ok(())
}

fn texture(context: &Context) -> Result<()> {
    let (device, queue) = context.wgpu().unwrap();
    let texture = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d {
            width: 3,
            height: 1,
            depth_or_array_layers: 1,
        },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_DST,
        view_formats: &[],
    });
    let texels = [1, 2, 3, 255, 10, 20, 30, 255, 40, 50, 60, 255];
    queue.write_texture(
        texture.as_image_copy(),
        &texels,
        Default::default(),
        texture.size(),
    );

    let mut options = ImageOptions::default();
    (options.mip_level, options.layer, options.linear) = (0, 0, false);
    (options.origin, options.size) = ([1, 0], [2, 1]);
    (options.channels, options.channels_last) = (Some("bgr"), true);
    (options.mean, options.scale) = ([0.0, 0.0, 1.0, 0.0], [255.0; 4]);
    options.filter = Filter::Nearest;
    let x = Tensor::from_texture(
        context,
        &texture,
        ElementType::Float32,
        &[1, 2, 3],
        &options,
    )?;

    let (sender, reports) = mpsc::channel();
    let session = Session::builder()
        .with_context(context)
        .with_profiler(move |profile| sender.send((profile.table(), profile.trace())).unwrap())
        .commit_from_memory(&model(&["height", "width", "channels"]))?;
    let negative = session.run(&[("x", &x)])?["negative"].to_f64()?;
    let rounded = Vec::from_iter(negative.into_iter().map(f64::round));
    assert_eq!(rounded, [-30.0, -20.0, 245.0, -60.0, -50.0, 215.0]);
    let (table, trace) = reports.try_recv().unwrap();
    assert!(table.contains("Neg") && trace.contains("traceEvents"));
    Ok(())
}

fn main() -> Result<()> {
    let path = Path::new(&std::env::args_os().nth(1).unwrap()).join("model.onnx");
    std::fs::write(&path, model(&["n"])).unwrap();
    tensors()?;
    on_the_cpu(&path)?;
    let context = open_device()?;
    buffers(&context)?;
    texture(&context)?;
    println!("ok");
    Ok(())
}
