//! The part of `tenon.h`, `webgpu.h` and `core/glue.c` that the crate calls.

use std::ffi::{c_char, c_int, c_void};

pub use crate::layer::abi::{Device, OK, PENDING, Status, Wishes, slice, string};

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
opaque!(Context, Session, Tensor, Run, Profile);

/// Structs that start with their own size, and whose other fields default to zero.
macro_rules! sized {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {$(
        #[repr(C)]
        pub struct $name {
            pub size: usize,
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is a number, a flag or a raw pointer.
                Self { size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
            }
        }
    )*};
}

sized! {
    ContextOptions {
        threads: c_int,
        settings: *const c_char,
        keep_alive: bool,
    }
    ContextInfo {
        provider: *const c_char,
        device: *const c_char,
        is_software: bool,
        device_bytes: u64,
        peak_device_bytes: u64,
        staging_bytes: u64,
        uploaded_bytes: u64,
        downloaded_bytes: u64,
        buffers_created: u64,
        pipelines_created: u64,
        bind_groups_created: u64,
    }
    SessionOptions {
        providers: *const c_char,
        contexts: *const *mut Context,
        context_count: usize,
        context_options: *const ContextOptions,
        strict: bool,
        copy_bytes: bool,
        dims: *const Dim,
        dim_count: usize,
        external_data: *const c_void,
        external_data_count: usize,
        extra_outputs: *const *const c_char,
        extra_output_count: usize,
        memory_limit: u64,
        loop_limit: u64,
        assumed_opset: c_int,
    }
    ModelInfo {
        producer_name: *const c_char,
        producer_version: *const c_char,
        domain: *const c_char,
        version: i64,
        description: *const c_char,
        graph_name: *const c_char,
        graph_description: *const c_char,
        keys: *const *const c_char,
        values: *const *const c_char,
        key_count: usize,
    }
    ValueInfo {
        name: *const c_char,
        element_type: c_int,
        rank: c_int,
        shape: *const i64,
        dim_names: *const *const c_char,
        is_sequence: bool,
        is_optional: bool,
    }
    RunOptions {
        inputs: *const Binding,
        input_count: usize,
        outputs: *const Binding,
        output_count: usize,
        keep_on_device: bool,
        on_done: *const c_void,
        user: *mut c_void,
        output_contexts: *const *mut Context,
    }
    Buffer {
        buffer: *const wgpu::Buffer,
        offset: u64,
        bytes: u64,
    }
    Texture {
        texture: *const wgpu::Texture,
        mip_level: u32,
        layer: u32,
        x: u32,
        y: u32,
        width: u32,
        height: u32,
        channels: *const c_char,
        channels_last: bool,
        linear: bool,
        filter: c_int,
        mean: [f32; 4],
        scale: [f32; 4],
    }
}

#[repr(C)]
pub struct Dim {
    pub name: *const c_char,
    pub size: i64,
}

#[repr(C)]
pub struct Binding {
    pub name: *const c_char,
    pub tensor: *mut Tensor,
}

pub type Logger = unsafe extern "C" fn(*mut c_void, c_int, *const c_char);
pub type Profiler = unsafe extern "C" fn(*mut c_void, *const Profile);

// To the core, pointers to wgpu's objects are opaque handles, which only come back to the layer.
#[allow(improper_ctypes)]
unsafe extern "C" {
    pub safe fn tenon_last_error() -> *const c_char;
    pub fn tenon_set_logger(logger: Logger, user: *mut c_void, level: c_int);

    pub fn tenon_context_create(
        provider: *const c_char,
        options: &ContextOptions,
        context: &mut *mut Context,
    ) -> Status;
    pub fn tenon_context_retain(context: *mut Context);
    pub fn tenon_context_release(context: *mut Context);
    pub fn tenon_context_get_info(context: *mut Context, info: &mut ContextInfo) -> Status;

    pub fn tenon_tensor_create(
        element_type: c_int,
        shape: *const i64,
        rank: usize,
        tensor: &mut *mut Tensor,
    ) -> Status;
    pub fn tenon_tensor_wrap(
        element_type: c_int,
        shape: *const i64,
        rank: usize,
        data: *mut c_void,
        tensor: &mut *mut Tensor,
    ) -> Status;
    pub fn tenon_tensor_set_release(
        tensor: *mut Tensor,
        release: unsafe extern "C" fn(*mut c_void),
        user: *mut c_void,
    ) -> Status;
    pub fn tenon_value_parse(
        bytes: *const u8,
        size: usize,
        declared: Option<&ValueInfo>,
        value: &mut *mut Tensor,
    ) -> Status;
    pub fn tenon_tensor_retain(tensor: *mut Tensor);
    pub fn tenon_tensor_release(tensor: *mut Tensor);
    pub fn tenon_tensor_kind(tensor: *const Tensor) -> c_int;
    pub fn tenon_tensor_type(tensor: *const Tensor) -> c_int;
    pub fn tenon_tensor_rank(tensor: *const Tensor) -> usize;
    pub fn tenon_tensor_shape(tensor: *const Tensor) -> *const i64;
    pub fn tenon_tensor_count(tensor: *const Tensor) -> usize;
    pub fn tenon_tensor_bytes(tensor: *const Tensor) -> usize;
    pub fn tenon_tensor_data(tensor: *const Tensor) -> *mut u8;
    pub fn tenon_tensor_context(tensor: *const Tensor) -> *mut Context;
    pub fn tenon_tensor_read(tensor: *mut Tensor, destination: *mut u8, size: usize) -> Status;
    pub fn tenon_tensor_write(tensor: *mut Tensor, source: *const u8, size: usize) -> Status;
    pub fn tenon_tensor_read_doubles(
        tensor: *mut Tensor,
        destination: *mut f64,
        count: usize,
    ) -> Status;

    pub fn tenon_session_create(
        path: *const c_char,
        options: &SessionOptions,
        session: &mut *mut Session,
    ) -> Status;
    pub fn tenon_session_create_from_bytes(
        bytes: *const u8,
        size: usize,
        options: &SessionOptions,
        session: &mut *mut Session,
    ) -> Status;
    pub fn tenon_session_release(session: *mut Session);
    pub fn tenon_session_context(session: *const Session, index: usize) -> *mut Context;
    pub fn tenon_session_get_model(session: *const Session, info: &mut ModelInfo) -> Status;
    pub fn tenon_session_input_count(session: *const Session) -> usize;
    pub fn tenon_session_output_count(session: *const Session) -> usize;
    pub fn tenon_session_get_input(
        session: *const Session,
        index: usize,
        info: &mut ValueInfo,
    ) -> Status;
    pub fn tenon_session_get_output(
        session: *const Session,
        index: usize,
        info: &mut ValueInfo,
    ) -> Status;
    pub fn tenon_session_prepare(
        session: *mut Session,
        inputs: *const Binding,
        count: usize,
        progress: *const c_void,
        user: *mut c_void,
    ) -> Status;
    pub fn tenon_session_set_profiler(
        session: *mut Session,
        profiler: Profiler,
        user: *const c_void,
    ) -> Status;
    pub fn tenon_profile_print(
        profile: *const Profile,
        format: c_int,
        buffer: *mut u8,
        size: usize,
    ) -> usize;

    pub fn tenon_run_start(
        session: *mut Session,
        options: &RunOptions,
        run: &mut *mut Run,
    ) -> Status;
    pub fn tenon_run_poll(run: *mut Run) -> Status;
    pub fn tenon_run_wait(run: *mut Run) -> Status;
    pub fn tenon_run_output(run: *const Run, index: usize) -> *mut Tensor;
    pub fn tenon_run_release(run: *mut Run);

    pub fn tenon_webgpu_import(
        device: &Device,
        options: &ContextOptions,
        context: &mut *mut Context,
    ) -> Status;
    pub fn tenon_webgpu_get_device(context: *mut Context, device: &mut Device) -> Status;
    pub fn tenon_webgpu_wrap_buffer(
        context: *mut Context,
        buffer: &Buffer,
        element_type: c_int,
        shape: *const i64,
        rank: usize,
        tensor: &mut *mut Tensor,
    ) -> Status;
    pub fn tenon_webgpu_wrap_texture(
        context: *mut Context,
        texture: &Texture,
        element_type: c_int,
        shape: *const i64,
        rank: usize,
        tensor: &mut *mut Tensor,
    ) -> Status;
    pub fn tenon_webgpu_get_buffer(tensor: *const Tensor, buffer: &mut Buffer) -> Status;
    pub fn tenon_webgpu_record(
        session: *mut Session,
        encoder: *mut wgpu::CommandEncoder,
        options: &RunOptions,
        run: &mut *mut Run,
    ) -> Status;
    pub fn tenon_webgpu_submitted(run: *mut Run) -> Status;

    pub safe fn tenon_rust_wishes() -> Wishes;
}
