//! Strings, sequences, maps and overridden initializers.

use std::collections::HashMap;

use tenon::ErrorKind::Argument;
use tenon::{ElementType, Output, Session, Tensor, ValueKind};

use crate::support::*;

#[test]
fn strings_pass_in_and_out_whole() {
    let x = Tensor::from_strings(&[2, 2], &["", "naïve 🦜", "a\0b", "last"]).unwrap();
    let y = on_cpu("texts").run(&[("x", &x)]).unwrap()["y"].clone();
    drop(x);
    assert_eq!(
        (y.element_type(), y.shape()),
        (ElementType::String, &[2, 2][..])
    );
    assert_eq!(y.as_strings().unwrap(), ["", "a\0b", "naïve 🦜", "last"]);
}

#[test]
fn classifier_gives_labels_and_maps_on_the_host() {
    let on_gpu = Session::builder().with_context(&Host::new().context);
    let x = Tensor::from_slice(&[2, 2], &[-0.25_f32, 0.75, 1.0, 0.0]).unwrap();
    for session in [
        on_cpu("classifier"),
        on_gpu.commit_from_file(model("classifier")).unwrap(),
    ] {
        let declared = &session.outputs()[1];
        assert!(declared.is_sequence && declared.key_type == Some(ElementType::String));
        assert_eq!(session.outputs()[0].key_type, None);
        let wanted = [("label", Output::Device), ("scores", Output::Device)];
        let outputs = session.run_with(&[("x", &x)], &wanted).unwrap();
        assert_eq!(outputs["label"].as_strings().unwrap(), ["cat", "dog"]);
        let rows = outputs["scores"].to_sequence().unwrap();
        drop((outputs, session));
        let expected = |cat, dog| HashMap::from([("cat".into(), cat), ("dog".into(), dog)]);
        let maps = Vec::from_iter(rows.iter().map(|row| row.to_map::<String, f32>().unwrap()));
        assert_eq!(maps, [expected(0.75, 0.25), expected(0.0, 1.0)]);
        assert_fails(
            rows[0].to_map::<i64, f32>(),
            Argument,
            "holds String, not Int64",
        );
    }
}

#[test]
fn map_is_an_input() {
    let session = on_cpu("vectorizer");
    let x = Tensor::from_map([(5, "five".to_owned()), (7, "seven".to_owned())]).unwrap();
    let outputs = session.run(&[("x", &x)]).unwrap();
    assert_eq!(outputs[0].as_strings().unwrap(), ["seven", "five"]);
    let wrong = Tensor::from_map([(5, 1.0_f32)]).unwrap();
    assert_fails(
        session.run(&[("x", &wrong)]),
        Argument,
        "maps int64 to float32",
    );
}

#[test]
fn sequences_pass_in_and_out() {
    let items = Tensor::from_sequence(&[vector(&X)]).unwrap();
    let inputs = [("items", &items), ("x", &vector(&SQUARES))];
    let outputs = on_cpu("sequence").run(&inputs).unwrap();
    assert_eq!(outputs[0].kind(), ValueKind::Sequence);
    let longer = outputs[0].to_sequence().unwrap();
    let elements = longer.iter().map(|item| item.as_slice::<f32>().unwrap());
    assert_eq!(Vec::from_iter(elements), [X, SQUARES]);
    assert_eq!(items.to_sequence().unwrap().len(), 1);
}

#[test]
fn values_of_another_kind_or_type_are_errors() {
    let strings = Tensor::from_strings(&[], &["a"]).unwrap();
    let sequence = Tensor::from_sequence(&[vector(&X)]).unwrap();
    assert_fails(
        Tensor::from_strings(&[2], &["a"]),
        Argument,
        "cannot have 1 strings",
    );
    assert_fails(Tensor::from_strings(&[-1, -1], &["a"]), Argument, "");
    assert_fails(
        Tensor::from_bytes(ElementType::String, &[0], &[]),
        Argument,
        "",
    );
    assert_fails(strings.as_slice::<i32>(), Argument, "holds String");
    assert_fails(strings.to_bytes(), Argument, "no numbers or bytes");
    assert_fails(vector(&X).as_strings(), Argument, "holds Float32");
    assert_fails(vector(&X).to_sequence(), Argument, "Tensor, not Sequence");
    assert_fails(sequence.as_slice::<f32>(), Argument, "Sequence, not Tensor");
    assert_fails(sequence.to_f64(), Argument, "Sequence, not Tensor");
    assert_fails(sequence.to_map::<i64, f32>(), Argument, "Sequence, not Map");
    let latin = Tensor::from_proto(b"\x10\x08\x32\x01\xe9").unwrap();
    assert_fails(latin.as_strings(), Argument, "string 0 is not UTF-8");
}

#[test]
fn input_overrides_an_initializer_for_one_run() {
    let (session, x) = (on_cpu("overridable"), vector(&[1.0, 10.0]));
    assert_eq!(session.inputs().len(), 1);
    assert_eq!(session.overridable_initializers()[0].name, "w");
    let outputs = session
        .run(&[("x", &x), ("w", &vector(&[5.0, 7.0]))])
        .unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [5.0, 70.0]);
    let outputs = session.run(&[("x", &x)]).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [2.0, 30.0]);
}
