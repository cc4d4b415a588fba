//! A driver's reset on the host's device, played by the shim of `tests/support/device_loss/`.

use std::ffi::{c_char, c_int, c_void};

use tenon::{ErrorKind, Output};

use crate::support::*;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(c_int, c_int)>;
}

#[test]
#[ignore = "tests/bindings/test_rust.py supplies the shim"]
fn reset_is_an_error_and_a_new_device_works() {
    const RTLD_NOW: c_int = 2;
    // SAFETY: the shim's function has this type.
    let reset_at = unsafe {
        dlsym(
            dlopen(c"libvulkan.so.1".as_ptr(), RTLD_NOW),
            c"shim_reset_at".as_ptr(),
        )
    }
    .unwrap();
    for query in 0..3 {
        for output in [Output::Host, Output::Device] {
            let (session, x) = (Host::new().session("square"), vector(&X));
            let run = || session.run_with(&[("x", &x)], &[("y", output)]);
            assert_eq!(run().unwrap()[0].to_vec::<f32>().unwrap(), SQUARES);
            reset_at(1, query);
            assert_fails(run(), ErrorKind::Device, "was lost");
        }
    }
}
