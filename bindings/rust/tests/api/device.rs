//! The host's device, buffers and encoders.

use std::sync::mpsc;

use tenon::ErrorKind::{Argument, Device, Unsupported};
use tenon::{Context, ContextOptions, ElementType, Output, Session, Tensor};
use wgpu::Features;

use crate::support::*;

#[test]
fn buffers_go_in_and_out_with_no_transfer_and_no_new_objects() {
    let host = Host::new();
    assert_eq!(host.context.wgpu(), Some((&host.device, &host.queue)));
    let (session, source, target) = (
        host.session("square"),
        host.buffer(&X),
        host.buffer(&[7.0; 72]),
    );
    let (x, y) = (
        host.wrap(source.slice(..)).unwrap(),
        host.wrap(target.slice(256..)).unwrap(),
    );
    let run = || {
        session
            .run_with(&[("x", &x)], &[("y", Output::Into(&y))])
            .unwrap()
    };
    run();
    let before = host.context.info();
    run();
    assert_eq!(host.context.info(), before);
    assert_eq!((before.uploaded_bytes, before.downloaded_bytes), (0, 0));
    assert_eq!(
        host.read(target.slice(..)),
        [&[7.0; 64][..], &SQUARES, &[7.0; 4]].concat()
    );
}

#[test]
fn output_stays_on_the_device_and_feeds_another_run() {
    let host = Host::new();
    let session = host.session("square");
    let outputs = session
        .run_with(&[("x", &vector(&X))], &[("y", Output::Device)])
        .unwrap();
    let y = &outputs["y"];
    assert_fails(y.as_slice::<f32>(), Argument, "on a device");
    assert_eq!(host.read(y.buffer().unwrap()), SQUARES);
    assert_eq!(y.to_vec::<f32>().unwrap(), SQUARES);
    assert_eq!(
        session.run(&[("x", y)]).unwrap()[0]
            .as_slice::<f32>()
            .unwrap(),
        [1.0, 16.0, 81.0, 256.0]
    );
    assert_fails(vector(&X).buffer(), Argument, "not on a WebGPU device");
}

#[test]
fn recorded_runs_lie_between_the_hosts_commands() {
    let host = Host::new();
    let session = host.session("square");
    let [origin, source, target] = [X, [0.0; 4], [0.0; 4]].map(|values| host.buffer(&values));
    let x = host.wrap(source.slice(..)).unwrap();
    let mut encoder = host.encoder();
    encoder.copy_buffer_to_buffer(&origin, 0, &source, 0, None);
    let first = session
        .record(&mut encoder, &[("x", &x)], &[("y", Output::Device)])
        .unwrap();
    let y = first.output("y").unwrap();
    let second = session
        .record(&mut encoder, &[("x", &y)], &[("y", Output::Host)])
        .unwrap();
    assert_fails(second.output("y"), Argument, "until the run has ended");
    let slice = y.buffer().unwrap();
    encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), &target, 0, slice.size());
    assert_eq!(host.read(target.slice(..)), [0.0; 4]);
    host.queue.submit([encoder.finish()]);
    drop(first.submitted().unwrap());
    let mut run = second.submitted().unwrap();
    let outputs = std::iter::repeat_with(|| run.poll().unwrap())
        .flatten()
        .next()
        .unwrap();
    assert_eq!(
        outputs["y"].as_slice::<f32>().unwrap(),
        [1.0, 16.0, 81.0, 256.0]
    );
    assert_eq!(host.read(target.slice(..)), SQUARES);
}

#[test]
fn recording_and_encoder_can_be_dropped_in_either_order() {
    let host = Host::new();
    let (session, x) = (host.session("square"), vector(&X));
    let record = || {
        let mut encoder = host.encoder();
        let recording = session
            .record(&mut encoder, &[("x", &x)], &[("y", Output::Host)])
            .unwrap();
        (encoder, recording)
    };
    drop(record());
    let (encoder, recording) = record();
    drop(recording);
    host.queue.submit([encoder.finish()]);
    assert_eq!(
        session.run(&[("x", &x)]).unwrap()[0]
            .as_slice::<f32>()
            .unwrap(),
        SQUARES
    );
}

#[test]
fn model_with_a_read_back_is_not_recorded_but_runs() {
    let host = Host::new();
    let cpu = Context::new("cpu", &Default::default()).unwrap();
    let builder = Session::builder()
        .with_context(&host.context)
        .with_context(&cpu);
    let session = builder.commit_from_file(model("nonzero")).unwrap();
    let (buffer, mut encoder) = (host.buffer(&[0.0, 2.0, 0.0, 3.0]), host.encoder());
    let x = host.wrap(buffer.slice(..)).unwrap();
    assert_fails(
        session.record(&mut encoder, &[("x", &x)], &[("y", Output::Host)]),
        Unsupported,
        "cannot be recorded",
    );
    host.queue.submit([encoder.finish()]);
    session.prepare(&[("x", &x)]).unwrap();
    assert_eq!(
        session.run(&[("x", &x)]).unwrap()[0]
            .as_slice::<i64>()
            .unwrap(),
        [1, 3]
    );
}

#[test]
fn unfit_buffers_are_refused() {
    let host = Host::new();
    let (session, buffer) = (host.session("square"), host.buffer(&[0.0; 128]));
    assert_fails(host.wrap(buffer.slice(4..)), Argument, "multiple of 256");
    assert_fails(host.wrap(buffer.slice(..8)), Argument, "too small");
    assert_fails(host.wrap(buffer.slice(..0)), Argument, "empty");
    let (x, y) = (
        host.wrap(buffer.slice(..)).unwrap(),
        host.wrap(buffer.clone().slice(..)).unwrap(),
    );
    assert_fails(
        session.run_with(&[("x", &x)], &[("y", Output::Into(&y))]),
        Argument,
        "shares memory",
    );
}

#[test]
fn destroyed_buffer_is_an_error_and_the_session_goes_on() {
    let host = Host::new();
    let (session, buffer) = (host.session("square"), host.buffer(&X));
    let x = host.wrap(buffer.slice(..)).unwrap();
    session.run(&[("x", &x)]).unwrap();
    buffer.destroy();
    assert_fails(session.run(&[("x", &x)]), Device, "destroyed");
    assert_eq!(
        session.run(&[("x", &vector(&X))]).unwrap()[0]
            .as_slice::<f32>()
            .unwrap(),
        SQUARES
    );
}

#[test]
fn lost_device_is_an_error_and_the_hosts_callback_hears_of_it() {
    for is_warm in [false, true] {
        for stays_on_device in [false, true] {
            let host = Host::new();
            let (sender, losses) = mpsc::channel();
            host.device
                .set_device_lost_callback(move |reason, _| sender.send(reason).unwrap());
            let session = host.session("square");
            let (x, y) = (
                host.wrap(host.buffer(&X).slice(..)).unwrap(),
                host.wrap(host.buffer(&X).slice(..)).unwrap(),
            );
            let output = if stays_on_device {
                Output::Into(&y)
            } else {
                Output::Host
            };
            let run = || session.run_with(&[("x", &x)], &[("y", output)]);
            if is_warm {
                run().unwrap();
            }
            host.device.destroy();
            assert_fails(run(), Device, "was lost");
            // wgpu 31 shows the loss at once, so Tenon has no cause to poll.
            #[cfg(feature = "wgpu-31")]
            host.device.poll(wgpu::PollType::Poll).unwrap();
            assert_eq!(losses.try_recv(), Ok(wgpu::DeviceLostReason::Destroyed));
        }
    }
}

#[test]
fn run_outlives_all_that_it_was_made_from() {
    let run = Host::new()
        .session("square")
        .start(&[("x", &vector(&X))], &[("y", Output::Device)])
        .unwrap();
    let outputs = std::thread::spawn(|| run.wait()).join().unwrap().unwrap();
    assert_eq!(outputs[0].to_vec::<f32>().unwrap(), SQUARES);
}

#[test]
fn threads_share_a_session() {
    let session = &Host::new().session("square");
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            scope.spawn(move || {
                for turn in 0..25 {
                    let value = (thread * 100 + turn) as f32;
                    let outputs = session
                        .run(&[("x", &vector(&vec![value; thread]))])
                        .unwrap();
                    assert_eq!(
                        outputs[0].as_slice::<f32>().unwrap(),
                        vec![value * value; thread]
                    );
                }
            });
        }
    });
}

#[test]
fn prepared_session_compiles_nothing_more() {
    let host = Host::new();
    let (session, x) = (host.session("square"), vector(&X));
    session.prepare(&[("x", &x)]).unwrap();
    let compiled = host.context.info().pipelines_created;
    session.run(&[("x", &x)]).unwrap();
    assert!(compiled > 0 && host.context.info().pipelines_created == compiled);
}

#[test]
fn profiler_needs_timestamps_and_names_the_nodes() {
    let profile = |features| {
        let (sender, reports) = mpsc::channel();
        let session = Session::builder()
            .with_context(&Host::with_features(features).context)
            .with_profiler(move |profile| sender.send([profile.table(), profile.trace()]).unwrap())
            .commit_from_file(model("square"))?;
        let run = session.start(&[("x", &vector(&X))], &[("y", Output::Host)])?;
        drop(session);
        run.wait().map(|_| reports.try_recv().unwrap())
    };
    assert_fails(profile(Features::empty()), Unsupported, "timestamp");
    for extra in [Features::empty(), Features::TIMESTAMP_QUERY_INSIDE_PASSES] {
        let [table, trace] = profile(Features::TIMESTAMP_QUERY | extra).unwrap();
        assert!(
            table.contains("Mul") && trace.contains("traceEvents"),
            "{table}{trace}"
        );
    }
}

#[test]
fn the_adapter_lets_a_hosts_matrix_units_round_operands() {
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let descriptor = wgpu::DeviceDescriptor {
        required_features: tenon::wished_features(&adapter)
            | tenon::wished_experimental_features(&adapter),
        // SAFETY: the tests' adapter is known to serve its matrix units.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let mut options = ContextOptions::default();
    options.settings = "webgpu.matrix_units=1,webgpu.tile=20".into();
    // float16 rounds each element to 1.
    let x = Tensor::from_slice(&[32, 32], &[1.0 + 1.0 / 4096.0_f32; 1024]).unwrap();
    let product = |context: tenon::Result<Context>| {
        let session = Session::builder()
            .with_context(&context.unwrap())
            .with_precision(ElementType::Float16)
            .commit_from_file(model("matmul"))
            .unwrap();
        let outputs = session.run(&[("x", &x)]).unwrap();
        outputs["y"].to_vec::<f32>().unwrap()
    };
    let rounded = product(Context::from_wgpu_adapter(
        &adapter, &device, &queue, &options,
    ));
    assert_eq!(rounded, [32.0; 1024]);
    let whole = product(Context::from_wgpu(&device, &queue, &options));
    assert!(whole.iter().all(|sum| (sum - 32.015_625).abs() < 1e-4));
}

#[test]
fn panic_in_a_hosts_callback_does_not_unwind_through_the_core() {
    let host = Host::new();
    let (session, x) = (host.session("square"), vector(&X));
    session.run(&[("x", &x)]).unwrap();
    host.queue
        .on_submitted_work_done(|| panic!("the host's own"));
    assert_fails(session.run(&[("x", &x)]), Device, "");
}

#[test]
fn error_in_recorded_commands_reaches_the_hosts_scope() {
    let host = Host::new();
    let (session, buffer) = (host.session("square"), host.buffer(&X));
    let (x, mut encoder) = (host.wrap(buffer.slice(..)).unwrap(), host.encoder());
    let recording = session
        .record(&mut encoder, &[("x", &x)], &[("y", Output::Device)])
        .unwrap();
    buffer.destroy();
    let scope = host.device.push_error_scope(wgpu::ErrorFilter::Validation);
    host.queue.submit([encoder.finish()]);
    assert!(
        pollster::block_on(scope.pop())
            .unwrap()
            .to_string()
            .contains("destroyed")
    );
    drop(recording);
}

#[test]
fn another_devices_buffer_is_an_error() {
    let (host, strangers) = Host::with_strangers();
    for stranger in strangers {
        let foreign = stranger.buffer(&X);
        assert_fails(
            host.wrap(foreign.slice(..)),
            Argument,
            "buffer comes from another",
        );
    }
}

#[test]
fn another_devices_encoder_is_an_error_and_stays_usable() {
    let (host, strangers) = Host::with_strangers();
    let (session, x) = (host.session("square"), vector(&X));
    for stranger in strangers {
        let mut encoder = stranger.encoder();
        let recording = session.record(&mut encoder, &[("x", &x)], &[("y", Output::Device)]);
        assert_fails(recording, Argument, "encoder comes from another");
        stranger.queue.submit([encoder.finish()]);
    }
}

#[test]
fn another_devices_queue_is_an_error() {
    let (host, strangers) = Host::with_strangers();
    for stranger in strangers {
        let context = Context::from_wgpu(&host.device, &stranger.queue, &Default::default());
        assert_fails(context, Argument, "queue comes from another");
    }
}
