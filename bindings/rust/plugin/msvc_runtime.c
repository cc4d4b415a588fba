// What code for MSVC's ABI takes from that compiler's static runtime, and MinGW's lacks.

// Rust's panics are C++ exceptions, whose type's descriptor points to this table. Nothing reads it.
// NOLINTNEXTLINE(portability-no-assembler): the name is no C identifier
const void *const type_info_table __asm__("??_7type_info@@6B@") = 0;

// Every object that has floats refers to it.
int _fltused; // NOLINT(bugprone-reserved-identifier): the compiler asks for this name
