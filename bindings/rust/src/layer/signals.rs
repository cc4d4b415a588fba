//! Signals, which say when the device has got somewhere.

use std::sync::{Arc, OnceLock};

use super::abi::{self, Status};
use super::device::Gpu;
use super::{give, status};
use crate::error::{Error, ErrorKind};

#[repr(C)]
pub struct Signal {
    gpu: *const Gpu,
    /// Shared with the callback, which may come on any thread after the signal's release.
    is_success: Arc<OnceLock<bool>>,
}

impl Signal {
    /// A signal, and the function that makes it arrive.
    pub fn new(gpu: &Gpu) -> (Self, impl FnOnce(bool) + Send + 'static) {
        let is_success = Arc::new(OnceLock::new());
        let signal = Self {
            gpu,
            is_success: is_success.clone(),
        };
        (signal, move |outcome| _ = is_success.set(outcome))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_gpu_fence(gpu: &Gpu, signal: *mut *mut Signal) -> Status {
    let make = || {
        let (signal, arrive) = Signal::new(gpu);
        gpu.queue.on_submitted_work_done(|| arrive(true));
        Ok(signal)
    };
    unsafe { give(gpu.core, signal, make) }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_signal_status(signal: &Signal) -> Status {
    let gpu = unsafe { &*signal.gpu };
    match signal.is_success.get() {
        None => abi::PENDING,
        Some(true) => status(gpu.core, || gpu.probe()), // a lost device calls all its work done
        Some(false) => status(gpu.core, || {
            Err(gpu.explain(Error::new(
                ErrorKind::Device,
                "the GPU did not finish its work",
            )))
        }),
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenon_gpu_signal_release(_signal: Option<Box<Signal>>) {}
