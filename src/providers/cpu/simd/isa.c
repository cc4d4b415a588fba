// The instruction sets, and which of them this processor has.
#include "providers/cpu/simd/isa.h"

#include <string.h>

#include "base/os/platform.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

typedef struct Choice {
    const char *name;
    bool (*is_present)(void);
    const Isa *loops;
    const Int8Loops *int8;
    bool has_int8_dot;
    bool has_amx;
} Choice;

static bool always(void) {
    return true;
}

#if defined(__x86_64__)
#define CHOICE_NAMES "baseline, avx2, avx2_vnni, avx512, avx512_vnni or (on Linux) amx"

// cpuid is read directly: not every compiler names the later features, and zig lacks the table
// behind __builtin_cpu_supports. It is slow in a virtual machine, so it is read once.
enum { BASIC_FEATURES = 1, EXTENDED_FEATURES = 7 };
enum { BIT_VBMI = 1 << 1, BIT_AVX_VNNI = 1 << 4, BIT_AMX_INT8 = 1 << 25 };
enum { SAVES_AVX = 0x6, SAVES_AVX512 = 0xE6, SAVES_TILES = 1 << 18 };

typedef struct Leaf {
    unsigned eax, ebx, ecx, edx;
} Leaf;

static Leaf basic, extended, later;
static unsigned saved; // the registers that the system saves for each thread

static Leaf read_leaf(unsigned number, unsigned page) {
    Leaf leaf = {0};
    __get_cpuid_count(number, page, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

__attribute__((target("xsave"))) static void read_features(void) {
    basic = read_leaf(BASIC_FEATURES, 0);
    extended = read_leaf(EXTENDED_FEATURES, 0);
    later = read_leaf(EXTENDED_FEATURES, 1);
    saved = basic.ecx & bit_OSXSAVE ? (unsigned)_xgetbv(0) : 0;
}

static bool has_all(const unsigned *word, unsigned bits) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_features);
    return (*word & bits) == bits;
}

static bool has_avx2(void) {
    return has_all(&saved, SAVES_AVX) && has_all(&basic.ecx, bit_FMA | bit_F16C) &&
           has_all(&extended.ebx, bit_AVX2);
}

static bool has_avx2_vnni(void) {
    return has_avx2() && has_all(&later.eax, BIT_AVX_VNNI);
}

static bool has_avx512(void) {
    return has_avx2() && has_all(&saved, SAVES_AVX512) &&
           has_all(&extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}

static bool has_avx512_vnni(void) {
    return has_avx512() && has_all(&extended.ecx, bit_AVX512VNNI);
}

#if defined(__linux__)
// The permission to use AMX is asked for later, by the first int8 GEMM.
static bool has_amx(void) {
    return has_avx512_vnni() && has_all(&extended.edx, BIT_AMX_INT8) &&
           has_all(&saved, SAVES_TILES);
}
#endif
#elif defined(__aarch64__)
#define CHOICE_NAMES "baseline or dotprod"
#else
#define CHOICE_NAMES "baseline"
#endif

// The best first.
static const Choice choices[] = {
#if defined(__x86_64__)
#if defined(__linux__)
    {"amx", has_amx, &isa_avx512, &int8_amx, true, true},
#endif
    {"avx512_vnni", has_avx512_vnni, &isa_avx512, &int8_avx512_vnni, true, false},
    {"avx512", has_avx512, &isa_avx512, &int8_avx512, false, false},
    {"avx2_vnni", has_avx2_vnni, &isa_avx2, &int8_avx2_vnni, true, false},
    {"avx2", has_avx2, &isa_avx2, &int8_avx2, false, false},
#elif defined(__aarch64__)
    {"dotprod", system_has_dotprod, &isa_baseline, &int8_dotprod, true, false},
#endif
    {"baseline", always, &isa_baseline, &int8_baseline, false, false}};

static const Choice *best_choice(void) {
    const Choice *choice = choices;
    while (!choice->is_present()) {
        choice++;
    }
    return choice;
}

static const Choice *named_choice(const char *name) {
    for (int at = 0; at < COUNT_OF(choices); at++) {
        if (strcmp(choices[at].name, name) == 0) {
            return &choices[at];
        }
    }
    return NULL;
}

Status isa_choose(const char *name, Isa *isa, Capabilities *capabilities) {
    const Choice *choice = name ? named_choice(name) : best_choice();
    if (!choice) {
        return fail(TENON_ERROR_ARGUMENT, "cpu.isa is \"%s\", but must be " CHOICE_NAMES, name);
    }
    if (name && !choice->is_present()) {
        return fail(TENON_ERROR_UNAVAILABLE, "this processor has no %s (use cpu.isa=%s)",
                    choice->name, best_choice()->name);
    }
    *isa = *choice->loops;
    isa->name = choice->name;
#ifdef __wasm__
    isa->int8 = engine_int8_loops();
#else
    isa->int8 = choice->int8;
#endif
#if defined(__x86_64__)
    if (choice->loops == &isa_avx512 && choice->has_int8_dot && has_all(&extended.ecx, BIT_VBMI)) {
        isa->look_up_bytes = look_up_vbmi;
    }
#endif
    capabilities->has_int8_dot = choice->has_int8_dot;
    if (choice->has_amx) {
        add_matrix_unit(capabilities, (MatrixUnit){TENON_INT8, TENON_INT32, 16, 16, 64, false});
    }
    return TENON_OK;
}
