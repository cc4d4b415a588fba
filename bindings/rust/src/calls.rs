//! What calls into the core share: statuses, strings and its messages.

use std::ffi::{CString, c_char, c_int, c_void};
use std::{panic, ptr, sync::Once};

use crate::error::{Error, ErrorKind, Result};
use crate::ffi;
use crate::layer::abi;

pub(crate) fn check(status: ffi::Status) -> Result<()> {
    use ErrorKind::*;
    if status == ffi::OK {
        return Ok(());
    }
    let kinds = [Argument, File, Model, Unsupported, Unavailable, Memory];
    let kind = kinds
        .into_iter()
        .find(|&kind| kind as ffi::Status == status);
    // SAFETY: the message is valid until this thread's next call.
    let message = unsafe { abi::string(ffi::tenon_last_error()) };
    Err(Error::new(kind.unwrap_or(Device), message))
}

/// Makes a handle with a call that stores one and returns a status.
pub(crate) fn create<T>(call: impl FnOnce(&mut *mut T) -> ffi::Status) -> Result<*mut T> {
    let mut handle = ptr::null_mut();
    check(call(&mut handle))?;
    Ok(handle)
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::argument(format!("{text:?} holds a NUL character")))
}

pub(crate) fn forward_messages_to_log() {
    use log::Level::*;
    const LEVELS: [log::Level; 4] = [Error, Warn, Info, Debug];

    unsafe extern "C" fn forward(_: *mut c_void, level: c_int, message: *const c_char) {
        // A panic must not unwind into C, and its hook has reported it already.
        let _ = panic::catch_unwind(|| {
            // SAFETY: the core passes a string.
            log::log!(target: "tenon", LEVELS[level as usize], "{}", unsafe { abi::string(message) });
        });
    }

    static ONCE: Once = Once::new();
    // SAFETY: the logger needs no data, and any thread may call it.
    ONCE.call_once(|| unsafe {
        ffi::tenon_set_logger(Some(forward), ptr::null_mut(), ffi::LOG_DEBUG)
    });
}
