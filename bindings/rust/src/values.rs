//! Strings, sequences and maps, which go by the same handle as tensors of numbers.

use std::collections::HashMap;
use std::hash::Hash;
use std::str;

use crate::calls::{check, create};
use crate::error::{Error, Result};
use crate::layer::abi;
use crate::{ElementType, Tensor, ffi};

/// What a [`Tensor`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValueKind {
    /// Numbers or strings, with a shape.
    Tensor,
    /// Tensors, or maps, of one type.
    Sequence,
    /// Keys with their values.
    Map,
    /// An optional that is absent. One that is present is simply its contents.
    Absent,
}

pub trait List: Sized {
    fn to_tensor(list: Vec<Self>) -> Result<Tensor>;
    fn from_tensor(tensor: &Tensor) -> Result<Vec<Self>>;
}

/// A Rust type for a map's values. `i64` and `String` also serve as keys.
pub trait MapElement: List {}

macro_rules! map_numbers {
    ($($number:ty),*) => {$(
        impl MapElement for $number {}
        impl List for $number {
            fn to_tensor(list: Vec<Self>) -> Result<Tensor> {
                Tensor::from_vec(&[list.len() as i64], list)
            }

            fn from_tensor(tensor: &Tensor) -> Result<Vec<Self>> {
                tensor.to_vec()
            }
        }
    )*};
}

map_numbers!(i64, f32, f64);

impl MapElement for String {}
impl List for String {
    fn to_tensor(list: Vec<Self>) -> Result<Tensor> {
        Tensor::from_strings(&[list.len() as i64], &list)
    }

    fn from_tensor(tensor: &Tensor) -> Result<Vec<Self>> {
        Ok(tensor.as_strings()?.into_iter().map(Self::from).collect())
    }
}

impl Tensor {
    /// A host tensor with a copy of `strings`.
    pub fn from_strings(shape: &[i64], strings: &[impl AsRef<str>]) -> Result<Self> {
        let count = (shape.iter()).try_fold(1_i64, |count, &size| count.checked_mul(size));
        if count != Some(strings.len() as i64) {
            let given = strings.len();
            let message = format!("a tensor of shape {shape:?} cannot have {given} strings");
            return Err(Error::argument(message));
        }
        // SAFETY: the shape outlives the call.
        let tensor = Self(create(|made| unsafe {
            ffi::tenon_tensor_create(ffi::STRING, shape.as_ptr(), shape.len(), made)
        })?);
        for (index, text) in strings.iter().map(AsRef::as_ref).enumerate() {
            // SAFETY: the tensor is new, so nothing else reads it, and the call copies the text.
            check(unsafe {
                ffi::tenon_tensor_set_string(tensor.0, index, text.as_ptr().cast(), text.len())
            })?;
        }
        Ok(tensor)
    }

    /// A sequence of tensors, or of maps, of one type. It shares their elements.
    pub fn from_sequence(items: &[Self]) -> Result<Self> {
        let handles = Vec::from_iter(items.iter().map(|item| item.0));
        // SAFETY: the items are live, and the call retains them.
        create(|made| unsafe { ffi::tenon_sequence_create(handles.as_ptr(), handles.len(), made) })
            .map(Self)
    }

    /// A map of these keys and values.
    pub fn from_map<K: MapElement + Eq, V: MapElement>(
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self> {
        let (keys, values) = entries.into_iter().unzip();
        let (keys, values) = (K::to_tensor(keys)?, V::to_tensor(values)?);
        // SAFETY: the lists are live, and the call retains them.
        create(|made| unsafe { ffi::tenon_map_create(keys.0, values.0, made) }).map(Self)
    }

    /// Whether it is a tensor, or one of the other values that a model takes and gives.
    pub fn kind(&self) -> ValueKind {
        // SAFETY: the tensor is live.
        match unsafe { ffi::tenon_tensor_kind(self.0) } {
            ffi::TENSOR => ValueKind::Tensor,
            ffi::SEQUENCE => ValueKind::Sequence,
            ffi::MAP => ValueKind::Map,
            _ => ValueKind::Absent,
        }
    }

    /// The strings in row-major order, with no copy of their text. It fails unless they are UTF-8.
    pub fn as_strings(&self) -> Result<Vec<&str>> {
        self.check_type(ElementType::String)?;
        let text = |index| {
            let mut size = 0;
            // SAFETY: the index is in range, and the text never changes while the tensor lives.
            let bytes = unsafe {
                let start = ffi::tenon_tensor_string(self.0, index, &mut size);
                abi::slice(start.cast::<u8>(), size)
            };
            str::from_utf8(bytes)
                .map_err(|_| Error::argument(format!("string {index} is not UTF-8")))
        };
        (0..self.count()).map(text).collect()
    }

    /// The items of a sequence, which share their elements with it.
    pub fn to_sequence(&self) -> Result<Vec<Self>> {
        self.check_kind(ValueKind::Sequence)?;
        // SAFETY: the sequence is live, and holds an item for each index.
        unsafe {
            let item = |index| Self::retained(ffi::tenon_sequence_item(self.0, index));
            Ok((0..ffi::tenon_sequence_length(self.0)).map(item).collect())
        }
    }

    /// Copies the entries of a map.
    pub fn to_map<K: MapElement + Eq + Hash, V: MapElement>(&self) -> Result<HashMap<K, V>> {
        self.check_kind(ValueKind::Map)?;
        // SAFETY: the map is live, and holds both lists.
        let [keys, values] = unsafe {
            [ffi::tenon_map_keys(self.0), ffi::tenon_map_values(self.0)]
                .map(|list| Self::retained(list))
        };
        let (keys, values) = (K::from_tensor(&keys)?, V::from_tensor(&values)?);
        Ok(keys.into_iter().zip(values).collect())
    }

    pub(crate) fn check_kind(&self, wanted: ValueKind) -> Result<()> {
        match self.kind() {
            kind if kind == wanted => Ok(()),
            kind => Err(Error::argument(format!(
                "the value's kind is {kind:?}, not {wanted:?}"
            ))),
        }
    }
}
