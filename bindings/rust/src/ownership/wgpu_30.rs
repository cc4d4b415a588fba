//! wgpu 30 cannot name an object's device, and takes one of another `Instance` for whichever of its
//! own has the same number. But a device shares one mutex, around its error sink, with all that it
//! makes, and `Debug` holds that mutex while it prints the sink. So, in the middle of printing an
//! object, the object's own device prints its sink as locked, and any other device prints the sink.

use std::fmt::{self, Debug, Write};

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

pub trait Owned {
    fn is_foreign_to(&self, device: &wgpu::Device) -> bool;
}

impl<T: Debug> Owned for T {
    fn is_foreign_to(&self, device: &wgpu::Device) -> bool {
        let mut is_foreign = false;
        for _ in 0..LOOKS {
            visit_sink(self, || visit_sink(device, || is_foreign = true));
        }
        is_foreign
    }
}
