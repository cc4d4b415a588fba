//! wgpu 31 leads from most objects to their device, and refuses all those of another one.

use std::sync::Arc;

use wgpu::wgc::resource::ParentDevice;

use crate::layer::resolve;

pub trait Owned {
    fn is_foreign_to(&self, device: &wgpu::Device) -> bool;
}

macro_rules! ask_the_core {
    ($($object:ty),*) => {$(
        impl Owned for $object {
            fn is_foreign_to(&self, device: &wgpu::Device) -> bool {
                let both = self.as_core().zip(device.as_core());
                both.is_some_and(|(object, device)| !Arc::ptr_eq(object.device(), &device))
            }
        }
    )*};
}
ask_the_core!(wgpu::CommandEncoder, wgpu::Queue, wgpu::Texture);

/// A buffer has no `as_core`, so this names it in commands that are never submitted.
impl Owned for wgpu::Buffer {
    fn is_foreign_to(&self, device: &wgpu::Device) -> bool {
        let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
        let mut encoder = device.create_command_encoder(&Default::default());
        let transition = wgpu::BufferTransition {
            buffer: self,
            state: wgpu::BufferUses::empty(),
        };
        encoder.transition_resources([transition].into_iter(), [].into_iter());
        encoder.finish();
        resolve(scope.pop()).is_some_and(|error| error.to_string().contains("doesn't match Device"))
    }
}
