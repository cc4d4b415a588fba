// Chooses the SIMD loops.
#ifndef TENON_PROVIDERS_CPU_ISA_H
#define TENON_PROVIDERS_CPU_ISA_H

#include "backend/capabilities.h"
#include "base/error.h"
#include "providers/cpu/simd/loops.h"

// The set of this name, or with NULL the best that the processor has.
Status isa_choose(const char *name, Isa *isa, Capabilities *capabilities);

// In WebAssembly, the fastest that are exact on this engine.
const Int8Loops *engine_int8_loops(void);

#endif
