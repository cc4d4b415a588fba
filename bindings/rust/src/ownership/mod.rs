//! Whether a wgpu object comes from a given device. Each version of wgpu tells in its own way.

#[cfg_attr(feature = "wgpu-30", path = "wgpu_30.rs")]
#[cfg_attr(feature = "wgpu-31", path = "wgpu_31.rs")]
mod version;

use crate::error::{Error, Result};
pub use version::Owned;

pub fn check_owner(device: &wgpu::Device, kind: &str, object: &impl Owned) -> Result<()> {
    if object.is_foreign_to(device) {
        return Err(Error::argument(format!(
            "the {kind} comes from another wgpu device than the context's"
        )));
    }
    Ok(())
}
