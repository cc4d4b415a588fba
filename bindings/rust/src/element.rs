//! The types of a tensor's elements.

use std::ffi::c_int;

macro_rules! element_types {
    ($($name:ident = $number:literal / $bits:literal $(as $rust:ty)?,)*) => {
        /// An element type, with ONNX's name and number. Types below a byte are packed, low bits first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum ElementType {
            $($name = $number,)*
        }

        impl ElementType {
            pub(crate) fn from_number(number: c_int) -> Self {
                match number {
                    $($number => Self::$name,)*
                    _ => Self::Undefined,
                }
            }

            /// The size of one element, or 0 for strings.
            pub fn bits(self) -> usize {
                match self {
                    $(Self::$name => $bits,)*
                }
            }
        }

        $($(
            impl Sealed for $rust {}
            impl Element for $rust {
                const TYPE: ElementType = ElementType::$name;
            }
        )?)*
    };
}

element_types! {
    Undefined = 0 / 0,
    Float32 = 1 / 32 as f32,
    Uint8 = 2 / 8 as u8,
    Int8 = 3 / 8 as i8,
    Uint16 = 4 / 16 as u16,
    Int16 = 5 / 16 as i16,
    Int32 = 6 / 32 as i32,
    Int64 = 7 / 64 as i64,
    String = 8 / 0,
    Bool = 9 / 8 as bool,
    Float16 = 10 / 16,
    Float64 = 11 / 64 as f64,
    Uint32 = 12 / 32 as u32,
    Uint64 = 13 / 64 as u64,
    Bfloat16 = 16 / 16,
    Float8E4M3Fn = 17 / 8,
    Float8E4M3FnUz = 18 / 8,
    Float8E5M2 = 19 / 8,
    Float8E5M2FnUz = 20 / 8,
    Uint4 = 21 / 4,
    Int4 = 22 / 4,
    Float4E2M1 = 23 / 4,
    Float8E8M0 = 24 / 8,
    Uint2 = 25 / 2,
    Int2 = 26 / 2,
    Float6E2M3 = 27 / 8,
    Float6E3M2 = 28 / 8,
}

pub trait Sealed {}

/// A Rust type that a tensor can hold. The other element types go as bytes.
pub trait Element: Sealed + Copy + Default {
    /// The element type that it stands for.
    const TYPE: ElementType;
}
