//! ONNX test directories, on a device that Tenon opens through the crate's device layer.

use std::error::Error;
use std::path::Path;

use tenon::{Context, ElementType, Session, Tensor};

// The defaults of `tenon test`, by which the lists of conformance/ are drawn up.
const RELATIVE_TOLERANCE: f64 = 1e-3;
const ABSOLUTE_TOLERANCE: f64 = 1e-5;
const TOLERANCE_OF_16_BITS: f64 = 1e-2;

fn load(data_set: &Path, kind: &str) -> Result<Vec<Tensor>, Box<dyn Error>> {
    let files =
        (0..).map_while(|index| std::fs::read(data_set.join(format!("{kind}_{index}.pb"))).ok());
    Ok(files
        .map(|bytes| Tensor::from_proto(&bytes))
        .collect::<Result<_, _>>()?)
}

fn is_close(actual: f64, expected: f64, element_type: ElementType) -> bool {
    let (relative, absolute) = match element_type {
        ElementType::Float16 | ElementType::Bfloat16 => {
            (TOLERANCE_OF_16_BITS, TOLERANCE_OF_16_BITS)
        }
        _ => (RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE),
    };
    actual == expected
        || (actual.is_nan() && expected.is_nan())
        || (actual - expected).abs() <= absolute + relative * expected.abs()
}

fn check(context: &Context, folder: &Path) -> Result<(), Box<dyn Error>> {
    let builder = Session::builder().with_context(context).with_strict(true);
    let session = builder.commit_from_file(folder.join("model.onnx"))?;
    let data_sets = (0..).map(|number| folder.join(format!("test_data_set_{number}")));
    for data_set in data_sets.take_while(|path| path.exists()) {
        let (inputs, wanted) = (load(&data_set, "input")?, load(&data_set, "output")?);
        let names = session.inputs().iter().map(|input| input.name.as_str());
        let outputs = session.run(&Vec::from_iter(names.zip(&inputs)))?;
        assert_eq!(outputs.iter().len(), wanted.len());
        for ((name, actual), expected) in outputs.iter().zip(&wanted) {
            if (actual.element_type(), actual.shape())
                != (expected.element_type(), expected.shape())
            {
                return Err(format!("{name} is {actual:?}, not {expected:?}").into());
            }
            if actual.element_type() == ElementType::String {
                if actual.as_strings()? != expected.as_strings()? {
                    return Err(format!("{name} has {:?}", actual.as_strings()?).into());
                }
                continue;
            }
            let mut pairs = actual.to_f64()?.into_iter().zip(expected.to_f64()?);
            if let Some((actual, expected)) =
                pairs.find(|&(a, b)| !is_close(a, b, actual.element_type()))
            {
                return Err(format!("{name} has {actual}, not {expected}").into());
            }
        }
    }
    Ok(())
}

/// `TENON_TEST_CASES` names a file that lists them, one to a line.
#[test]
#[ignore = "tests/bindings/test_rust.py supplies the list"]
fn listed_folders_give_the_recorded_outputs() {
    let list = std::fs::read_to_string(std::env::var("TENON_TEST_CASES").unwrap()).unwrap();
    let context = Context::new("webgpu", &Default::default()).unwrap();
    let failure = |folder| {
        Some(format!(
            "{folder}: {}",
            check(&context, Path::new(folder)).err()?
        ))
    };
    let failures = Vec::from_iter(list.lines().filter_map(failure));
    assert!(
        !list.is_empty() && failures.is_empty(),
        "{}",
        failures.join("\n")
    );
}
