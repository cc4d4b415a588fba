//! Sessions and tensors, with no device of the host's.

use std::sync::Mutex;

use tenon::ErrorKind::{Argument, File, Memory, Model, Unsupported};
use tenon::{Context, ContextOptions, Dimension, ElementType, Output, Session, Tensor};

use crate::support::*;

#[test]
fn session_describes_its_model() {
    let session = on_cpu("square");
    let [input] = session.inputs() else {
        panic!("{session:?}")
    };
    assert_eq!(
        (input.name.as_str(), input.element_type),
        ("x", ElementType::Float32)
    );
    assert_eq!(input.shape, Some(vec![Dimension::Free("N".into())]));
    assert_eq!(session.outputs()[0].name, "y");
    assert_eq!(session.contexts()[0].info().provider, "cpu");
    assert!(session.contexts()[0].wgpu().is_none());
}

#[test]
fn metadata_is_that_of_the_file() {
    let metadata = on_cpu("described").metadata();
    assert_eq!(
        [
            metadata.producer_name,
            metadata.producer_version,
            metadata.domain,
            metadata.description,
            metadata.graph_name,
            metadata.graph_description
        ],
        ["maker", "2.1", "org", "says", "g", ""]
    );
    assert_eq!(metadata.version, 7);
    assert_eq!(metadata.custom, [("labels".into(), "a,b".into())].into());
}

#[test]
fn vector_is_taken_over_and_lasts_as_long_as_a_run_needs_it() {
    let elements = X.to_vec();
    let address = elements.as_ptr();
    let x = Tensor::from_vec(&[4], elements).unwrap();
    assert_eq!(x.clone().as_slice::<f32>().unwrap().as_ptr(), address);
    let run = on_cpu("square").start(&[("x", &x)], &[("y", Output::Host)]);
    drop(x);
    assert_eq!(
        run.unwrap().wait().unwrap()[0].as_slice::<f32>().unwrap(),
        SQUARES
    );
    let empty = Tensor::from_vec(&[0], Vec::<f32>::new()).unwrap();
    assert_eq!(
        on_cpu("square").run(&[("x", &empty)]).unwrap()[0].shape(),
        [0]
    );
    assert_fails(
        Tensor::from_vec(&[5], X.to_vec()),
        Argument,
        "has 20 bytes, but 16",
    );
}

#[test]
fn dimension_can_be_fixed() {
    let builder = Session::builder()
        .with_execution_providers(["cpu"])
        .with_dimension_override("N", 3);
    let session = builder.commit_from_file(model("square")).unwrap();
    assert_eq!(session.inputs()[0].shape, Some(vec![Dimension::Fixed(3)]));
    assert_fails(session.run(&[("x", &vector(&X))]), Argument, "expects [3]");
}

#[test]
fn memory_limit_bounds_a_runs_tensors() {
    let x = vector(&[3.0; 1 << 16]);
    let run = |bytes| {
        Session::builder()
            .with_execution_providers(["cpu"])
            .with_memory_limit(bytes)
            .commit_from_file(model("square"))?
            .run(&[("x", &x)])
    };
    assert_fails(run(1 << 17), Memory, "limit");
    let outputs = run(1 << 20).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [9.0; 1 << 16]);
}

#[test]
fn loop_limit_bounds_a_runs_turns() {
    let session = Session::builder()
        .with_execution_providers(["cpu"])
        .with_loop_limit(3)
        .commit_from_file(model("doubling"))
        .unwrap();
    let run = |turns: i64| {
        let turns = Tensor::from_slice(&[], &[turns]).unwrap();
        session.run(&[("turns", &turns), ("x", &vector(&X))])
    };
    assert_fails(run(4), Unsupported, "limit");
    let outputs = run(3).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), X.map(|x| x * 8.0));
}

#[test]
fn model_of_a_later_opset_needs_an_assumed_one() {
    let builder = Session::builder().with_execution_providers(["cpu"]);
    assert_fails(builder.commit_from_file(model("future")), Unsupported, "99");
    let builder = builder.with_assumed_opset(26);
    let session = builder.commit_from_file(model("future")).unwrap();
    let outputs = session.run(&[("x", &vector(&X))]).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), X.map(|x| -x));
}

#[test]
fn precision_is_float32_or_float16() {
    let open = |precision| {
        let builder = Session::builder().with_execution_providers(["cpu"]);
        builder
            .with_precision(precision)
            .commit_from_file(model("described"))
    };
    open(ElementType::Float16).unwrap();
    assert_fails(open(ElementType::Int8), Argument, "precision");
}

#[test]
fn list_of_one_element_stands_for_a_scalar() {
    let outputs = on_cpu("described").run(&[("x", &vector(&[3.0]))]).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [-3.0]);
}

#[test]
fn outputs_outlive_the_session_and_the_session_its_bytes() {
    let mut bytes = std::fs::read(model("square")).unwrap();
    let session = Session::builder()
        .with_execution_providers(["cpu"])
        .commit_from_memory(&bytes)
        .unwrap();
    bytes.fill(0);
    let first = session.run(&[("x", &vector(&X))]).unwrap();
    let empty = session.run(&[("x", &vector(&[]))]).unwrap();
    session.run(&[("x", &vector(&SQUARES))]).unwrap();
    drop(session);
    assert_eq!(first["y"].as_slice::<f32>().unwrap(), SQUARES);
    assert_eq!(empty[0].as_slice::<f32>().unwrap(), []);
}

#[test]
fn mistakes_are_errors_that_say_why() {
    let (session, x) = (on_cpu("square"), vector(&X));
    let builder = Session::builder().with_execution_providers(["cpu"]);
    assert_fails(builder.commit_from_file("absent.onnx"), File, "absent.onnx");
    assert_fails(builder.commit_from_memory(b"no model"), Model, "");
    assert_fails(builder.commit_from_memory(b""), Model, "");
    assert_fails(session.run(&[]), Argument, "\"x\" is missing");
    assert_fails(session.run(&[("z", &x)]), Argument, "no input \"z\"");
    assert_fails(session.run(&[("x\0", &x)]), Argument, "NUL");
    assert_fails(
        session.run_with(&[("x", &x)], &[]),
        Argument,
        "at least one output",
    );
    assert_fails(
        session.run_with(&[("x", &x)], &[("y", Output::Into(&vector(&X)))]),
        Argument,
        "host tensor",
    );
    let mut options = ContextOptions::default();
    options.settings = "cpu.colour=red".into();
    assert_fails(Context::new("cpu", &options), Argument, "colour");
}

#[test]
fn tensors_check_their_size_and_type() {
    assert_fails(
        Tensor::from_slice(&[5], &X),
        Argument,
        "has 20 bytes, but 16",
    );
    assert_fails(Tensor::from_slice(&[1 << 36], &X), Argument, "");
    assert_fails(Tensor::from_slice(&[-4], &X), Argument, "");
    assert_fails(Tensor::from_slice(&[i64::MAX, 4], &X), Argument, "");
    assert_fails(
        Tensor::from_bytes(ElementType::Undefined, &[], &[]),
        Argument,
        "",
    );
    assert_fails(
        vector(&X).as_slice::<i32>(),
        Argument,
        "holds Float32, not Int32",
    );
    assert_fails(vector(&X).to_vec::<f64>(), Argument, "holds Float32");
    let flags = Tensor::from_bytes(ElementType::Bool, &[3], &[0, 1, 7]).unwrap();
    assert_fails(flags.as_slice::<bool>(), Argument, "neither 0 nor 1");
    assert_eq!(flags.to_vec::<bool>().unwrap(), [false, true, true]);
    let nibbles = Tensor::from_bytes(ElementType::Int4, &[3], &[0xf1, 0x07]).unwrap();
    assert_eq!(nibbles.to_f64().unwrap(), [1.0, -1.0, 7.0]);
    assert_eq!(nibbles.to_bytes().unwrap(), [0xf1, 0x07]);
}

#[test]
fn messages_go_to_the_log_crate() {
    struct Logger(Mutex<Vec<String>>);
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            self.0
                .lock()
                .unwrap()
                .push(format!("{}: {}", record.target(), record.args()));
        }
        fn flush(&self) {}
    }
    static LOGGER: Logger = Logger(Mutex::new(Vec::new()));
    log::set_logger(&LOGGER).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    on_cpu("square").run(&[("x", &vector(&X))]).unwrap();
    assert!(
        LOGGER
            .0
            .lock()
            .unwrap()
            .iter()
            .any(|line| line.starts_with("tenon: "))
    );
}
