//! Sessions: how they are made, and what they say of their models.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use crate::calls::{c_string, check, create};
use crate::error::{Error, Result};
use crate::layer::abi;
use crate::profile::{self, Profile, Profiler};
use crate::{Context, ContextOptions, ElementType, ffi};

/// One axis of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dimension {
    /// It has this size.
    Fixed(i64),
    /// It has any size. The name may be empty.
    Free(String),
}

/// What a model declares of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// Its name.
    pub name: String,
    /// `Undefined` if the model does not say.
    pub element_type: ElementType,
    /// `None` if the model does not say.
    pub shape: Option<Vec<Dimension>>,
    /// It is a sequence. The types and the shape are then those of its items.
    pub is_sequence: bool,
    /// As an input, it may be left out.
    pub is_optional: bool,
    /// The type of the keys, if it is a map. `element_type` is then that of the values.
    pub key_type: Option<ElementType>,
}

impl ValueInfo {
    fn read(get: impl FnOnce(&mut ffi::ValueInfo) -> ffi::Status) -> Result<Self> {
        let mut info = ffi::ValueInfo::default();
        check(get(&mut info))?;
        // SAFETY: the session has filled in a name, and a size and a name for each axis.
        unsafe {
            let dimension = |axis| match *info.shape.add(axis) {
                ..0 => Dimension::Free(abi::string(*info.dim_names.add(axis))),
                size => Dimension::Fixed(size),
            };
            Ok(Self {
                name: abi::string(info.name),
                element_type: ElementType::from_number(info.r#type),
                shape: usize::try_from(info.rank)
                    .ok()
                    .map(|rank| (0..rank).map(dimension).collect()),
                is_sequence: info.is_sequence,
                is_optional: info.is_optional,
                key_type: (info.key_type != 0)
                    .then(|| ElementType::from_number(info.key_type as ffi::Type)),
            })
        }
    }
}

/// The options of a session. By default it runs on the best real GPU, and then on the CPU.
#[derive(Clone, Default)]
#[must_use]
pub struct SessionBuilder {
    providers: Option<String>,
    contexts: Vec<Context>,
    context_options: ContextOptions,
    is_strict: bool,
    memory_limit: u64,
    loop_limit: u64,
    assumed_opset: u16,
    precision: Option<ElementType>,
    dimensions: Vec<(String, i64)>,
    profiler: Option<Arc<Profiler>>,
}

impl SessionBuilder {
    /// Providers in order of preference, such as `["webgpu", "cpu"]`. A node goes to the first that
    /// takes it. One that is unavailable is skipped with a warning.
    pub fn with_execution_providers(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned());
        self.providers = Some(Vec::from_iter(names).join(","));
        self
    }

    /// Uses `context` for its provider. With no list of providers, the contexts are the list.
    pub fn with_context(mut self, context: &Context) -> Self {
        self.contexts.push(context.clone());
        self
    }

    /// The options of the contexts that the session opens by itself.
    pub fn with_context_options(mut self, options: ContextOptions) -> Self {
        self.context_options = options;
        self
    }

    /// Fails unless the first provider is available and takes every node.
    pub fn with_strict(mut self, is_strict: bool) -> Self {
        self.is_strict = is_strict;
        self
    }

    /// The bytes that a run's tensors may take at once. 0 means 16 GiB, or less on a small machine.
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// The iterations that all of a run's loops may take together. 0 means a million.
    pub fn with_loop_limit(mut self, turns: u64) -> Self {
        self.loop_limit = turns;
        self
    }

    /// The opset to run a model as, if its own is later than Tenon knows. 0 refuses such a model.
    pub fn with_assumed_opset(mut self, opset: u16) -> Self {
        self.assumed_opset = opset;
        self
    }

    /// With `Float16`, WebGPU's matrix units round the operands of a float32 model's products.
    pub fn with_precision(mut self, precision: ElementType) -> Self {
        self.precision = Some(precision);
        self
    }

    /// Fixes one of the model's named dimensions.
    pub fn with_dimension_override(mut self, name: &str, size: i64) -> Self {
        self.dimensions.push((name.into(), size));
        self
    }

    /// Times the kernels of each run, and calls `profiler` inside the call that sees it end. A wgpu
    /// device needs the feature `TIMESTAMP_QUERY`.
    pub fn with_profiler(mut self, profiler: impl Fn(&Profile) + Send + Sync + 'static) -> Self {
        self.profiler = Some(Arc::new(Profiler(Box::new(profiler))));
        self
    }

    /// Loads the model's file and its external data, and keeps them even if they are saved over.
    pub fn commit_from_file(&self, path: impl AsRef<Path>) -> Result<Session> {
        let path = path.as_ref();
        let not_utf8 = || Error::argument(format!("the path {path:?} is not UTF-8"));
        let path = c_string(path.to_str().ok_or_else(not_utf8)?)?;
        // SAFETY: the arguments outlive the call.
        self.commit(|options, made| unsafe {
            ffi::tenon_session_create(path.as_ptr(), options, made)
        })
    }

    /// Copies the model from `bytes`.
    pub fn commit_from_memory(&self, bytes: &[u8]) -> Result<Session> {
        // SAFETY: the options ask for a copy of the bytes.
        self.commit(|options, made| unsafe {
            ffi::tenon_session_create_from_bytes(bytes.as_ptr().cast(), bytes.len(), options, made)
        })
    }

    fn commit(
        &self,
        call: impl FnOnce(&ffi::SessionOptions, &mut *mut ffi::Session) -> ffi::Status,
    ) -> Result<Session> {
        let providers = self.providers.as_deref().map(c_string).transpose()?;
        let contexts = Vec::from_iter(self.contexts.iter().map(|context| context.0));
        let names = self
            .dimensions
            .iter()
            .map(|(name, _)| c_string(name))
            .collect::<Result<Vec<_>>>()?;
        let dims = names
            .iter()
            .zip(&self.dimensions)
            .map(|(name, &(_, size))| ffi::Dim {
                name: name.as_ptr(),
                size,
            });
        let dims = Vec::from_iter(dims);
        let handle = self.context_options.with_raw(|context_options| {
            let options = ffi::SessionOptions {
                providers: providers.as_ref().map_or(ptr::null(), |text| text.as_ptr()),
                contexts: contexts.as_ptr(),
                context_count: contexts.len(),
                context_options,
                strict: self.is_strict,
                copy_bytes: true,
                dims: dims.as_ptr(),
                dim_count: dims.len(),
                memory_limit: self.memory_limit,
                loop_limit: self.loop_limit,
                assumed_opset: self.assumed_opset.into(),
                precision: self
                    .precision
                    .map_or(ffi::FLOAT32, |kind| kind as ffi::Type),
                ..Default::default()
            };
            create(|made| call(&options, made)).map(Handle)
        })?;
        Session::describe(handle, self.profiler.clone())
    }
}

struct Handle(*mut ffi::Session);

// SAFETY: the core lets several threads use a session at once.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `self` holds.
        unsafe { ffi::tenon_session_release(self.0) }
    }
}

struct State {
    handle: Handle,
    inputs: Vec<ValueInfo>,
    overridable: Vec<ValueInfo>,
    outputs: Vec<ValueInfo>,
    contexts: Vec<Context>,
    _profiler: Option<Arc<Profiler>>,
}

/// A model, ready to run from any number of threads at once. Clones refer to the same session.
#[derive(Clone)]
pub struct Session(Arc<State>);

impl Session {
    /// The default options, to change and then commit.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    fn describe(handle: Handle, profiler: Option<Arc<Profiler>>) -> Result<Self> {
        let session = handle.0;
        // SAFETY: the session is live, and its state keeps the profiler.
        unsafe {
            if let Some(profiler) = &profiler {
                check(ffi::tenon_session_set_profiler(
                    session,
                    Some(profile::report),
                    Arc::as_ptr(profiler).cast_mut().cast(),
                ))?;
            }
            let list = |count, get: unsafe extern "C" fn(_, _, *mut ffi::ValueInfo) -> _| {
                let read = |index| ValueInfo::read(|info| get(session.cast_const(), index, info));
                (0..count).map(read).collect::<Result<Vec<_>>>()
            };
            let context = |index| Context::retained(ffi::tenon_session_context(session, index));
            Ok(Self(Arc::new(State {
                inputs: list(
                    ffi::tenon_session_input_count(session),
                    ffi::tenon_session_get_input,
                )?,
                overridable: list(
                    ffi::tenon_session_overridable_count(session),
                    ffi::tenon_session_get_overridable,
                )?,
                outputs: list(
                    ffi::tenon_session_output_count(session),
                    ffi::tenon_session_get_output,
                )?,
                contexts: (0..).map_while(context).collect(),
                handle,
                _profiler: profiler,
            })))
        }
    }

    pub(crate) fn handle(&self) -> *mut ffi::Session {
        self.0.handle.0
    }

    /// The model's inputs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.0.inputs
    }

    /// The initializers that the model also lists as inputs. A run may give a tensor for one.
    pub fn overridable_initializers(&self) -> &[ValueInfo] {
        &self.0.overridable
    }

    /// The model's outputs.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.0.outputs
    }

    /// Its contexts in order, without those of providers that were unavailable.
    pub fn contexts(&self) -> &[Context] {
        &self.0.contexts
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Session");
        fields
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
