//! Running a session: at once, in the background, or inside the host's commands.

use std::ffi::CString;
use std::ops::Index;
use std::{fmt, ptr};

use crate::calls::{c_string, check, create};
use crate::error::{Error, Result};
use crate::{Context, Session, Tensor, ffi};

/// Where an output goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Output<'a> {
    /// To a new tensor on the host.
    Host,
    /// To a new tensor on the session's wgpu device, or else on that of its first provider.
    /// Strings, sequences and maps go to the host even so.
    Device,
    /// Into a tensor on a device, such as one over your buffer or texture.
    Into(&'a Tensor),
}

/// The outputs of a run, in the order asked for. Index it by name or by position.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(String, Tensor)>);

impl Outputs {
    /// The output of that name, if it was asked for.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter()
            .find_map(|(own, tensor)| (own == name).then_some(tensor))
    }

    /// Each name with its tensor.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
}

impl Index<usize> for Outputs {
    type Output = Tensor;

    fn index(&self, position: usize) -> &Tensor {
        &self.0[position].1
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name)
            .unwrap_or_else(|| panic!("the run has no output {name:?}"))
    }
}

/// An array for the core, with the names that it points to.
#[derive(Default)]
struct Bindings {
    items: Vec<ffi::Binding>,
    names: Vec<CString>,
}

impl Bindings {
    fn new<'a>(pairs: impl Iterator<Item = (&'a str, Option<&'a Tensor>)>) -> Result<Self> {
        let mut bindings = Self::default();
        let mut tensors = Vec::new();
        for (name, tensor) in pairs {
            bindings.names.push(c_string(name)?);
            tensors.push(tensor.map_or(ptr::null_mut(), |tensor| tensor.0));
        }
        let items = bindings.names.iter().zip(tensors);
        bindings
            .items
            .extend(items.map(|(name, tensor)| ffi::Binding {
                name: name.as_ptr(),
                tensor,
            }));
        Ok(bindings)
    }

    fn of_inputs(inputs: &[(&str, &Tensor)]) -> Result<Self> {
        Self::new(inputs.iter().map(|&(name, tensor)| (name, Some(tensor))))
    }

    fn of_outputs(outputs: &[(&str, Output)]) -> Result<Self> {
        for (name, output) in outputs {
            // Others may hold a slice of a host tensor.
            if matches!(output, Output::Into(tensor) if !tensor.is_on_device()) {
                let message = format!(
                    "output {name:?} cannot be written into a host tensor (use Output::Host)"
                );
                return Err(Error::argument(message));
            }
        }
        Self::new(outputs.iter().map(|&(name, output)| match output {
            Output::Into(tensor) => (name, Some(tensor)),
            _ => (name, None),
        }))
    }
}

/// What follows a read-back midway is pending, and no error.
fn check_prepared(status: ffi::Status) -> Result<()> {
    if status == ffi::PENDING {
        Ok(())
    } else {
        check(status)
    }
}

impl Session {
    /// Runs the model, waits, and returns all of its outputs on the host.
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        let outputs = self
            .outputs()
            .iter()
            .map(|output| (output.name.as_str(), Output::Host));
        self.run_with(inputs, &Vec::from_iter(outputs))
    }

    /// Runs the model for the outputs that are listed, and waits.
    pub fn run_with(
        &self,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
    ) -> Result<Outputs> {
        self.start(inputs, outputs)?.wait()
    }

    /// Starts a run, which submits its own commands, and returns without waiting for a device.
    pub fn start(&self, inputs: &[(&str, &Tensor)], outputs: &[(&str, Output)]) -> Result<Run> {
        let made = self.with_options(inputs, outputs, |options| {
            // SAFETY: the options outlive the call, and the run retains their tensors.
            create(|made| unsafe { ffi::tenon_run_start(self.handle(), &options, made) })
        })??;
        Ok(self.adopt(made, outputs))
    }

    /// Puts a run's commands into your encoder. Commands that you add later see its outputs.
    ///
    /// The session's wgpu device must run the whole model with no read-back midway; otherwise the
    /// error says why not, and nothing is recorded.
    pub fn record(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
    ) -> Result<Recording> {
        let recording = self.record_unless_pending(encoder, inputs, outputs, false)?;
        Ok(recording.expect("only a run that must be prepared can be pending"))
    }

    /// Like `record`, but it records nothing and gives `None` where it would have to plan or
    /// compile. [`Session::prepare_run`] does that ahead, on any thread.
    pub fn record_if_prepared(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
    ) -> Result<Option<Recording>> {
        self.record_unless_pending(encoder, inputs, outputs, true)
    }

    fn record_unless_pending(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
        only_if_prepared: bool,
    ) -> Result<Option<Recording>> {
        if let Some(context) = self.device_context() {
            context.check_owns("encoder", encoder)?;
        }
        let mut made = ptr::null_mut();
        let status = self.with_options(inputs, outputs, |mut options| {
            options.only_if_prepared = only_if_prepared;
            let encoder = ptr::from_mut(encoder).cast();
            // SAFETY: as for `start`; and the core encodes nothing, and leaves no pass open, after the call.
            unsafe { ffi::tenon_webgpu_record(self.handle(), encoder, &options, &mut made) }
        })?;
        if only_if_prepared && status == ffi::PENDING {
            return Ok(None);
        }
        check(status)?;
        Ok(Some(Recording(self.adopt(made, outputs))))
    }

    /// Plans, compiles and uploads what a run with such inputs needs, on any thread, so that the
    /// run starts at once. What follows a read-back midway is left to the first run.
    pub fn prepare(&self, inputs: &[(&str, &Tensor)]) -> Result<()> {
        let inputs = Bindings::of_inputs(inputs)?;
        // SAFETY: the bindings outlive the call.
        let status = unsafe {
            ffi::tenon_session_prepare(
                self.handle(),
                inputs.items.as_ptr(),
                inputs.items.len(),
                None,
                ptr::null_mut(),
            )
        };
        check_prepared(status)
    }

    /// Like `prepare`, for a run with these outputs too. A texture as output can need another plan.
    pub fn prepare_run(
        &self,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
    ) -> Result<()> {
        // SAFETY: the options outlive the call.
        check_prepared(self.with_options(inputs, outputs, |options| unsafe {
            ffi::tenon_session_prepare_run(self.handle(), &options, None, ptr::null_mut())
        })?)
    }

    fn adopt(&self, handle: *mut ffi::Run, outputs: &[(&str, Output)]) -> Run {
        Run {
            handle,
            names: outputs.iter().map(|&(name, _)| name.into()).collect(),
            _session: self.clone(),
        }
    }

    fn with_options<T>(
        &self,
        inputs: &[(&str, &Tensor)],
        outputs: &[(&str, Output)],
        call: impl FnOnce(ffi::RunOptions) -> T,
    ) -> Result<T> {
        if outputs.is_empty() {
            return Err(Error::argument("a run needs at least one output"));
        }
        let (given, wanted) = (Bindings::of_inputs(inputs)?, Bindings::of_outputs(outputs)?);
        let places = Vec::from_iter(outputs.iter().map(|(_, output)| {
            match output {
                Output::Device => self
                    .device_context()
                    .map_or(ptr::null_mut(), |context| context.0),
                _ => ptr::null_mut(),
            }
        }));
        Ok(call(ffi::RunOptions {
            inputs: given.items.as_ptr(),
            input_count: given.items.len(),
            outputs: wanted.items.as_ptr(),
            output_count: wanted.items.len(),
            output_contexts: places.as_ptr(),
            ..Default::default()
        }))
    }

    fn device_context(&self) -> Option<&Context> {
        let wgpu = self
            .contexts()
            .iter()
            .find(|context| context.wgpu().is_some());
        wgpu.or(self.contexts().first())
    }
}

/// One inference in flight. Dropping it never waits, and starts no further work.
#[must_use = "dropping a run cancels the work that it has not yet submitted"]
pub struct Run {
    handle: *mut ffi::Run,
    names: Vec<String>,
    _session: Session, // for its profiler
}

// SAFETY: a run may belong to any thread, one at a time.
unsafe impl Send for Run {}
// SAFETY: through `&Run`, the core only reads.
unsafe impl Sync for Run {}

impl Run {
    /// Moves the run on as far as it can without waiting. `None` means "poll again".
    pub fn poll(&mut self) -> Result<Option<Outputs>> {
        // SAFETY: the run is live, and borrowed exclusively.
        match unsafe { ffi::tenon_run_poll(self.handle) } {
            ffi::PENDING => Ok(None),
            status => check(status).and_then(|()| self.outputs()).map(Some),
        }
    }

    /// Waits for the run to end.
    pub fn wait(self) -> Result<Outputs> {
        // SAFETY: the run is live, and owned.
        check(unsafe { ffi::tenon_run_wait(self.handle) })?;
        self.outputs()
    }

    fn output(&self, index: usize) -> Result<Tensor> {
        // SAFETY: the run is live, and holds its outputs.
        unsafe {
            let handle = ffi::tenon_run_output(self.handle, index);
            if handle.is_null() {
                return Err(Error::argument(
                    "the output is not there until the run has ended",
                ));
            }
            Ok(Tensor::retained(handle))
        }
    }

    fn outputs(&self) -> Result<Outputs> {
        let named = |(index, name): (usize, &String)| Ok((name.clone(), self.output(index)?));
        self.names
            .iter()
            .enumerate()
            .map(named)
            .collect::<Result<_>>()
            .map(Outputs)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: the run is live, and owned.
        unsafe { ffi::tenon_run_release(self.handle) }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Run")
            .field("outputs", &self.names)
            .finish_non_exhaustive()
    }
}

/// A run whose commands lie in your encoder. It holds the memory that they write, so keep it until
/// you have submitted them or thrown them away.
#[derive(Debug)]
#[must_use = "keep it until the encoder's commands are submitted, and then call `submitted`"]
pub struct Recording(Run);

impl Recording {
    /// An output on the device, for your later commands or another recording.
    pub fn output(&self, name: &str) -> Result<Tensor> {
        let index = self.0.names.iter().position(|own| own == name);
        let tensor = self.0.output(
            index.ok_or_else(|| Error::argument(format!("the run has no output {name:?}")))?,
        )?;
        // One on the host has yet to be written, which a slice of it must never see.
        if !tensor.is_on_device() {
            return Err(Error::argument(format!(
                "output {name:?} goes to the host, so it is not there until the run has ended"
            )));
        }
        Ok(tensor)
    }

    /// Says that you have submitted the commands. Poll the run for outputs on the host, or drop it.
    pub fn submitted(self) -> Result<Run> {
        // SAFETY: the run is live, and owned.
        check(unsafe { ffi::tenon_webgpu_submitted(self.0.handle) })?;
        Ok(self.0)
    }
}
