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

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void) {
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

// Not every compiler has names for the later features.
enum { EAX, EBX, ECX, EDX };
static bool has_feature(unsigned page, int word, unsigned bit) {
    enum { EXTENDED_FEATURES = 7 };
    unsigned words[4] = {0};
    __get_cpuid_count(EXTENDED_FEATURES, page, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[word] >> bit & 1;
}

static bool has_avx2_vnni(void) {
    enum { AVX_VNNI = 4 };
    return has_avx2() && has_feature(1, EAX, AVX_VNNI);
}

#if defined(__linux__)
__attribute__((target("xsave"))) static bool system_saves_tiles(void) {
    enum { TILE_DATA = 18 };
    return _xgetbv(0) >> TILE_DATA & 1;
}

// The permission to use AMX is asked for later, by the first int8 GEMM.
static bool has_amx(void) {
    enum { AMX_INT8 = 25 };
    return has_avx512_vnni() && has_feature(0, EDX, AMX_INT8) && system_saves_tiles();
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
    isa->int8 = choice->int8;
    capabilities->has_int8_dot = choice->has_int8_dot;
    if (choice->has_amx) {
        add_matrix_unit(capabilities, (MatrixUnit){TENON_INT8, TENON_INT32, 16, 16, 64, false});
    }
    return TENON_OK;
}
