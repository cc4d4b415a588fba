//! A program on the crate `ort`. It prints what it finds, for test_ort_clients.py.
use std::collections::BTreeMap;

use ort::session::Session;
use ort::value::{DynMapValueType, DynTensorValueType, Tensor};

fn ramp(shape: &[usize]) -> ort::Result<Tensor<f32>> {
    let data = (0..shape.iter().product()).map(|index: usize| (index % 17) as f32 / 8.0 - 1.0);
    Tensor::from_array((shape.to_vec(), data.collect::<Vec<_>>()))
}

fn classify(session: &mut Session) -> ort::Result<()> {
    for outlet in session.inputs().iter().chain(session.outputs()) {
        println!("{} {}", outlet.name(), outlet.dtype());
    }
    println!("{:?}", session.metadata()?.custom("labels"));
    {
        let results = session.run(ort::inputs![ramp(&[2, 3, 8, 8])?])?;
        println!("{:?}", results["chances"].try_extract_tensor::<f32>()?);
        println!("{:?}", results["label"].try_extract_tensor::<i64>()?);
    }
    let mut binding = session.create_binding()?;
    binding.bind_input("image", &ramp(&[1, 3, 8, 8])?)?;
    binding.bind_output_to_device("chances", &session.allocator().memory_info())?;
    {
        let results = session.run_binding(&binding)?;
        println!("{:?}", results["chances"].try_extract_tensor::<f32>()?);
    }
    let error = session.run(ort::inputs![ramp(&[2, 3])?]).err();
    println!("{:?}", error.map(|error| error.code()));
    session.end_profiling().map(drop)
}

fn pass_values(session: &mut Session) -> ort::Result<()> {
    let words = Tensor::from_string_array(([3], &["oak", "ash", "björk"][..]))?;
    let results = session.run(ort::inputs![words, ramp(&[2, 3])?])?;
    println!("{:?}", results["picked"].try_extract_strings()?);
    let rows = results["rows"].try_extract_sequence::<DynTensorValueType>()?;
    println!("{:?}", rows[1].try_extract_tensor::<f32>()?);
    let maps = results["ranked"].try_extract_sequence::<DynMapValueType>()?;
    let map = maps[1].try_extract_map::<i64, f32>()?;
    println!("{:?}", BTreeMap::from_iter(map));
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let env = ort::init().build()?;
    let mut builder = Session::builder(&env)?.with_profiling("profile")?;
    classify(&mut builder.commit_from_file("net.onnx")?)?;
    let bytes = std::fs::read("values.onnx")?;
    pass_values(&mut Session::builder(&env)?.commit_from_memory(&bytes)?)?;
    Ok(())
}
