//! Whether a wgpu object comes from a given device.
//!
//! wgpu has no call for that, and takes an object of another `Instance` for whichever object of its
//! own has the same number. But a device shares one mutex, around its error sink, with all that it
//! makes, and `Debug` holds that mutex while it prints the sink. So, in the middle of printing an
//! object, the object's own device prints its sink as locked, and any other device prints the sink.

use std::fmt::{self, Debug, Write};

use crate::error::{Error, Result};

/// What the sink prints when its mutex could be taken.
const SINK: &str = "ErrorSink";
/// Another thread may hold either mutex for a moment, which hides a foreign object from one look.
const LOOKS: usize = 3;

/// Prints `object` to nowhere, and calls `at_sink` while that holds the mutex of its error sink.
fn visit_sink(object: &dyn Debug, at_sink: impl FnMut()) {
    struct Visitor<F>(F);

    impl<F: FnMut()> Write for Visitor<F> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if text != SINK {
                return Ok(());
            }
            self.0();
            Err(fmt::Error) // nothing more needs printing
        }
    }

    let _ = write!(Visitor(at_sink), "{object:?}");
}

pub fn check_owner(device: &wgpu::Device, kind: &str, object: &dyn Debug) -> Result<()> {
    let mut is_foreign = false;
    for _ in 0..LOOKS {
        visit_sink(object, || visit_sink(device, || is_foreign = true));
    }
    if is_foreign {
        return Err(Error::argument(format!(
            "the {kind} comes from another wgpu device than the context's"
        )));
    }
    Ok(())
}
