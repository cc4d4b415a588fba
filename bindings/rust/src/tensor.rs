//! Tensors in host memory and in buffers.

use std::ffi::{c_int, c_void};
use std::{fmt, ptr};

use crate::calls::{check, create};
use crate::error::{Error, Result};
use crate::layer::abi;
use crate::{Context, Element, ElementType, ValueKind, ffi};

/// A type, a shape, and dense row-major elements on the host or on a device. Clones share them.
///
/// One on the host never changes. It may also stand for a sequence or a map; see [`Tensor::kind`].
pub struct Tensor(pub(crate) *mut ffi::Tensor);

// SAFETY: the core lets several threads use a tensor at once, and nothing writes to host memory
// that a `Tensor` refers to.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// A host tensor with a copy of `elements`.
    pub fn from_slice<T: Element>(shape: &[i64], elements: &[T]) -> Result<Self> {
        // SAFETY: elements have no padding.
        let bytes = unsafe { abi::slice(elements.as_ptr().cast(), size_of_val(elements)) };
        Self::from_bytes(T::TYPE, shape, bytes)
    }

    /// The same from bytes, for any element type.
    pub fn from_bytes(element_type: ElementType, shape: &[i64], bytes: &[u8]) -> Result<Self> {
        // SAFETY: it has no data. It only refuses a wrong shape, which may be a huge one, in time.
        unsafe { Self::wrap(element_type, shape, ptr::null_mut(), bytes.len()) }?;
        // SAFETY: the shape outlives the call.
        let tensor = Self(create(|made| unsafe {
            ffi::tenon_tensor_create(element_type as c_int, shape.as_ptr(), shape.len(), made)
        })?);
        // SAFETY: the tensor is new, so nothing else reads it.
        check(unsafe { ffi::tenon_tensor_write(tensor.0, bytes.as_ptr().cast(), bytes.len()) })?;
        Ok(tensor)
    }

    /// A host tensor that takes over `elements`, with no copy.
    pub fn from_vec<T: Element>(shape: &[i64], elements: Vec<T>) -> Result<Self> {
        unsafe extern "C" fn release<T>(owner: *mut c_void) {
            // SAFETY: the core calls this once, with the box below, when nothing reads it any more.
            drop(unsafe { Box::from_raw(owner.cast::<Vec<T>>()) });
        }

        let data = elements.as_ptr().cast_mut().cast();
        // SAFETY: the tensor comes to own the elements before anything reads them.
        let tensor = unsafe { Self::wrap(T::TYPE, shape, data, size_of_val(elements.as_slice())) }?;
        let owner = Box::into_raw(Box::new(elements)).cast();
        // SAFETY: the tensor is new, moving a `Vec` leaves its elements in place, and any thread may
        // drop them.
        check(unsafe { ffi::tenon_tensor_set_release(tensor.0, Some(release::<T>), owner) })?;
        Ok(tensor)
    }

    /// Fails unless the shape has `length` bytes. The caller sees to it that `data` lasts.
    unsafe fn wrap(
        element_type: ElementType,
        shape: &[i64],
        data: *mut c_void,
        length: usize,
    ) -> Result<Self> {
        // SAFETY: the shape outlives the call, which does not read the data.
        let tensor = Self(create(|made| unsafe {
            ffi::tenon_tensor_wrap(
                element_type as c_int,
                shape.as_ptr(),
                shape.len(),
                data,
                made,
            )
        })?);
        match tensor.byte_count() {
            needed if needed == length => Ok(tensor),
            needed => Err(Error::argument(format!(
                "a {element_type:?} tensor of shape {shape:?} has {needed} bytes, but {length} were given"
            ))),
        }
    }

    /// A host tensor from a serialised ONNX `TensorProto`, as found in `.pb` files.
    pub fn from_proto(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the call copies the bytes.
        create(|made| unsafe {
            ffi::tenon_value_parse(bytes.as_ptr().cast(), bytes.len(), ptr::null(), made)
        })
        .map(Self)
    }

    /// An input or an output over a slice of your buffer, which it keeps alive.
    ///
    /// The buffer needs the usage `STORAGE`; also `COPY_SRC` to be read by the host, and `COPY_DST`
    /// to be written by it. The slice starts at a multiple of the device's storage alignment. Keep
    /// the tensor between runs: its bind groups go with it.
    pub fn from_buffer(
        context: &Context,
        slice: wgpu::BufferSlice,
        element_type: ElementType,
        shape: &[i64],
    ) -> Result<Self> {
        context.check_owns("buffer", slice.buffer())?;
        // To the core, 0 bytes would mean the rest of the buffer.
        if slice.size() == 0 && !shape.contains(&0) {
            return Err(Error::argument("the slice of the buffer is empty"));
        }
        let range = ffi::WebGpuBuffer {
            buffer: abi::handle(slice.buffer()),
            offset: slice.offset(),
            bytes: slice.size(),
            ..Default::default()
        };
        // SAFETY: the layer clones the buffer during the call.
        create(|made| unsafe {
            ffi::tenon_webgpu_wrap_buffer(
                context.0,
                &range,
                element_type as c_int,
                shape.as_ptr(),
                shape.len(),
                made,
            )
        })
        .map(Self)
    }

    /// Adds a reference to a live value.
    pub(crate) unsafe fn retained(handle: *mut ffi::Tensor) -> Self {
        // SAFETY: the caller vouches for the handle.
        unsafe { ffi::tenon_tensor_retain(handle) };
        Self(handle)
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        // SAFETY: the tensor is live.
        ElementType::from_number(unsafe { ffi::tenon_tensor_type(self.0) })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[i64] {
        // SAFETY: the shape lasts as long as the tensor.
        unsafe {
            abi::slice(
                ffi::tenon_tensor_shape(self.0),
                ffi::tenon_tensor_rank(self.0),
            )
        }
    }

    /// Whether it lies on a device rather than on the host.
    pub fn is_on_device(&self) -> bool {
        // SAFETY: the tensor is live.
        !unsafe { ffi::tenon_tensor_context(self.0) }.is_null()
    }

    /// Where it lies on a wgpu device. Once the tensor is dropped, later runs may write there.
    pub fn buffer(&self) -> Result<wgpu::BufferSlice<'_>> {
        let mut range = ffi::WebGpuBuffer::default();
        if self.count() == 0 {
            return Err(Error::argument("an empty tensor lies in no buffer"));
        }
        // SAFETY: the handle points into the layer's table, where it stays while the tensor lives.
        let buffer = unsafe {
            check(ffi::tenon_webgpu_get_buffer(self.0, &mut range))?;
            &*range.buffer.cast::<wgpu::Buffer>()
        };
        Ok(buffer.slice(range.offset..range.offset + range.bytes))
    }

    /// The elements of a host tensor, with no copy.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_type(T::TYPE)?;
        if self.is_on_device() {
            return Err(Error::argument(
                "the tensor is on a device (copy it with to_vec)",
            ));
        }
        // SAFETY: host memory is aligned to its type, never changes, and lasts as long as the tensor.
        unsafe {
            let data = ffi::tenon_tensor_data(self.0).cast::<u8>();
            if T::TYPE == ElementType::Bool
                && abi::slice(data, self.count()).iter().any(|&byte| byte > 1)
            {
                return Err(Error::argument(
                    "the tensor has bytes that are neither 0 nor 1 (copy it with to_vec)",
                ));
            }
            Ok(abi::slice(data.cast(), self.count()))
        }
    }

    /// Copies the elements. It waits for the device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type(T::TYPE)?;
        let mut elements = Vec::<T>::with_capacity(self.count());
        let bytes = elements.as_mut_ptr().cast::<u8>();
        // SAFETY: the read fills the capacity, and only a bool has bit patterns that are invalid.
        unsafe {
            check(ffi::tenon_tensor_read(
                self.0,
                bytes.cast(),
                self.count() * size_of::<T>(),
            ))?;
            if T::TYPE == ElementType::Bool {
                (0..self.count())
                    .for_each(|index| *bytes.add(index) = u8::from(*bytes.add(index) != 0));
            }
            elements.set_len(self.count());
        }
        Ok(elements)
    }

    /// Copies the bytes, of any element type. It waits for the device.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.check_kind(ValueKind::Tensor)?;
        let mut bytes = vec![0; self.byte_count()];
        // SAFETY: the destination is as long as is said.
        check(unsafe { ffi::tenon_tensor_read(self.0, bytes.as_mut_ptr().cast(), bytes.len()) })?;
        Ok(bytes)
    }

    /// Converts the elements, of any type, to `f64`. It waits for the device.
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        self.check_kind(ValueKind::Tensor)?;
        let mut values = vec![0.0; self.count()];
        // SAFETY: the destination is as long as is said.
        check(unsafe {
            ffi::tenon_tensor_read_doubles(self.0, values.as_mut_ptr(), values.len())
        })?;
        Ok(values)
    }

    pub(crate) fn count(&self) -> usize {
        // SAFETY: the tensor is live.
        unsafe { ffi::tenon_tensor_count(self.0) }
    }

    fn byte_count(&self) -> usize {
        // SAFETY: the tensor is live.
        unsafe { ffi::tenon_tensor_bytes(self.0) }
    }

    pub(crate) fn check_type(&self, wanted: ElementType) -> Result<()> {
        self.check_kind(ValueKind::Tensor)?;
        match self.element_type() {
            held if held == wanted => Ok(()),
            held => Err(Error::argument(format!(
                "the tensor holds {held:?}, not {wanted:?}"
            ))),
        }
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        // SAFETY: the tensor is live.
        unsafe { ffi::tenon_tensor_retain(self.0) };
        Self(self.0)
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `self` holds.
        unsafe { ffi::tenon_tensor_release(self.0) }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.kind() {
            ValueKind::Tensor => write!(formatter, "{:?}{:?}", self.element_type(), self.shape()),
            kind => write!(formatter, "{kind:?}"),
        }
    }
}
