//! What a device was opened with, as the core's `Capabilities` of `backend/capabilities.h`.

use std::ffi::c_int;

use crate::ffi;

const MAX_MATRIX_UNITS: usize = 32;

#[repr(C)]
struct MatrixUnit {
    operands: ffi::Type,
    sums: ffi::Type,
    m: u16,
    n: u16,
    k: u16,
    is_tf32: bool,
}

#[repr(C)]
pub struct Capabilities {
    has_float16: bool,
    has_int8_dot: bool,
    min_subgroup: u16,
    max_subgroup: u16,
    matrix_unit_count: c_int,
    matrix_units: [MatrixUnit; MAX_MATRIX_UNITS],
}

fn core_type(scalar: wgpu::CooperativeScalarType) -> ffi::Type {
    match scalar {
        wgpu::CooperativeScalarType::F32 => ffi::FLOAT32,
        wgpu::CooperativeScalarType::F16 => ffi::FLOAT16,
        wgpu::CooperativeScalarType::I32 => ffi::INT32,
        wgpu::CooperativeScalarType::U32 => ffi::UINT32,
    }
}

impl Capabilities {
    pub fn describe(&mut self, device: &wgpu::Device, is_plain: bool) {
        self.has_float16 = device.features().contains(wgpu::Features::SHADER_F16);
        self.has_int8_dot = !is_plain; // naga's WGSL always has packed dot products
        if device.features().contains(wgpu::Features::SUBGROUP) {
            let adapter = device.adapter_info();
            self.min_subgroup = adapter.subgroup_min_size as u16;
            self.max_subgroup = adapter.subgroup_max_size as u16;
        }
    }

    /// Only an adapter lists them, and a host's device does not lead to its adapter.
    pub fn list_matrix_units(&mut self, adapter: &wgpu::Adapter) {
        let rows = adapter.cooperative_matrix_properties();
        let wrapping = rows.iter().filter(|row| !row.saturating_accumulation);
        for (unit, row) in self.matrix_units.iter_mut().zip(wrapping) {
            *unit = MatrixUnit {
                operands: core_type(row.ab_type),
                sums: core_type(row.cr_type),
                m: row.m_size as u16,
                n: row.n_size as u16,
                k: row.k_size as u16,
                is_tf32: false,
            };
            self.matrix_unit_count += 1;
        }
    }
}
