//! The kernel times of a run.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use crate::ffi;

/// The kernel times of one run; see [`SessionBuilder::with_profiler`](crate::SessionBuilder::with_profiler).
pub struct Profile(*const ffi::Profile);

impl Profile {
    /// Text, with a line for each kernel and totals for each kind.
    pub fn table(&self) -> String {
        self.print(ffi::PROFILE_TABLE)
    }

    /// JSON for Chrome's and Perfetto's trace viewers.
    pub fn trace(&self) -> String {
        self.print(ffi::PROFILE_TRACE)
    }

    fn print(&self, format: ffi::ProfileFormat) -> String {
        // SAFETY: a profile is only lent to the callback, and the buffer is as long as is said.
        unsafe {
            let length = ffi::tenon_profile_print(self.0, format, ptr::null_mut(), 0);
            let mut text = vec![0u8; length + 1];
            ffi::tenon_profile_print(self.0, format, text.as_mut_ptr().cast(), text.len());
            String::from_utf8_lossy(&text[..length]).into_owned()
        }
    }
}

pub(crate) struct Profiler(pub Box<dyn Fn(&Profile) + Send + Sync>);

/// `profiler` points to a live `Profiler`.
pub(crate) unsafe extern "C" fn report(profiler: *mut c_void, profile: *const ffi::Profile) {
    // SAFETY: every run holds the session's state, where the profiler lies.
    let profiler = unsafe { &*profiler.cast::<Profiler>() };
    // A panic must not unwind into C, and its hook has reported it already.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| profiler.0(&Profile(profile))));
}
