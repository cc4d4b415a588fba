//! Translates WGSL files as wgpu does for Metal and Direct3D 12.
//!
//! Usage: `translate checked|trusted FILE...`. Beside NAME.wgsl it writes NAME.metal, and
//! NAME.ENTRY.PROFILE.hlsl for each entry point, for FXC and for DXC.

use std::{error::Error, fs, path::Path, process::ExitCode};

use naga::back::{hlsl, msl};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, ShaderStage};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn validate(module: &Module, capabilities: Capabilities) -> Result<ModuleInfo> {
    Ok(Validator::new(ValidationFlags::all(), capabilities).validate(module)?)
}

fn write_msl(module: &Module, path: &Path, is_checked: bool) -> Result<()> {
    let policy = if is_checked {
        BoundsCheckPolicy::Restrict
    } else {
        BoundsCheckPolicy::Unchecked
    };
    let options = msl::Options {
        lang_version: (2, 3), // macOS 11
        force_loop_bounding: is_checked,
        bounds_check_policies: BoundsCheckPolicies {
            index: policy,
            buffer: policy,
            image_load: policy,
            ..Default::default()
        },
        ..Default::default()
    };
    let info = validate(module, msl::supported_capabilities())?;
    let (text, translated) = msl::write_string(module, &info, &options, &Default::default())?;
    for name in translated.entry_point_names {
        name?;
    }
    Ok(fs::write(path.with_extension("metal"), text)?)
}

fn write_hlsl(module: &Module, path: &Path, is_checked: bool) -> Result<()> {
    let info = validate(module, hlsl::supported_capabilities())?;
    for shader_model in [hlsl::ShaderModel::V5_1, hlsl::ShaderModel::V6_2] {
        let options = hlsl::Options {
            shader_model,
            force_loop_bounding: is_checked,
            restrict_indexing: is_checked,
            ..Default::default()
        };
        let mut text = String::new();
        let translated = hlsl::Writer::new(&mut text, &options, &Default::default())
            .write(module, &info, None)?;
        for (entry, name) in module.entry_points.iter().zip(translated.entry_point_names) {
            let stage = match entry.stage {
                ShaderStage::Vertex => "vs",
                ShaderStage::Fragment => "ps",
                _ => "cs",
            };
            let ending = format!("{}.{stage}_{}.hlsl", name?, shader_model.to_str());
            fs::write(path.with_extension(ending), &text)?;
        }
    }
    Ok(())
}

fn translate(path: &Path, is_checked: bool) -> Result<()> {
    let module = naga::front::wgsl::parse_str(&fs::read_to_string(path)?)?;
    write_msl(&module, path, is_checked)?;
    write_hlsl(&module, path, is_checked)
}

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1);
    let is_checked = words.next().as_deref() == Some("checked");
    let mut status = ExitCode::SUCCESS;
    for path in words {
        if let Err(error) = translate(Path::new(&path), is_checked) {
            eprintln!("{path}: {error:?}");
            status = ExitCode::FAILURE;
        }
    }
    status
}
