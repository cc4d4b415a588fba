// WGSL's table. It has no 64-bit types, so the library computes with pairs of words.
#include "gpu/codegen/wgsl.h"

extern const char buffer_wgsl[];
extern const char integer_wgsl[];
extern const char long_wgsl[];
extern const char real_wgsl[];

static Status print_library(Text *library) {
    for (int is_signed = 0; is_signed <= 1; is_signed++) {
        const Variable variables[] = {{"IS_SIGNED", is_signed, NULL},
                                      {"S", 0, is_signed ? "i" : "u"}};
        TRY(template_expand(library, integer_wgsl, variables, COUNT_OF(variables)));
        TRY(template_expand(library, long_wgsl, variables, COUNT_OF(variables)));
    }
    return template_expand(library, real_wgsl, NULL, 0);
}

#define WORD_PAIRS "vec2u", "vec2u", "array<vec2u, 4>"

const Language wgsl_language = {
    .classes =
        {[CLASS_F32] =
             {"f32", "f32", "f32", "vec4f", {"0f", "1f", "infinity()", "from_bits(0xff800000)"}},
         [CLASS_I32] = {"i32", "i32", "i32", "vec4i", {"0i", "1i", "0x7fffffffi", "~0x7fffffffi"}},
         [CLASS_U32] = {"u32", "u32", "u32", "vec4u", {"0u", "1u", "~0u", "0u"}},
         [CLASS_F64] = {"f64", WORD_PAIRS, {NULL}},
         [CLASS_I64] = {"i64",
                        WORD_PAIRS,
                        {"vec2u()", "vec2u(1, 0)", "vec2u(~0u, 0x7fffffff)",
                         "vec2u(0, 0x80000000)"}},
         [CLASS_U64] = {"u64", WORD_PAIRS, {"vec2u()", "vec2u(1, 0)", "vec2u(~0u)", "vec2u()"}}},
    .narrowest_store = 32,
    .prelude = "",
    .uniform = "    ${NAME}: ${TYPE},\n",
    .opening = "}\n"
               "@group(0) @binding(0) var<uniform> u: Uniforms;\n"
               "#if HAS_CHECKS\n"
               "@group(0) @binding(2) var<storage, read_write> error_word: atomic<u32>;\n"
               "#end\n\n",
    .constant = "const ${NAME} = ${VALUE}u;\n",
    .buffer = buffer_wgsl,
    .closing = "\n@compute @workgroup_size(THREADS)\n"
               "fn main(@builtin(workgroup_id) id: vec3u,\n"
               "#if HAS_SUBGROUPS\n"
               "        @builtin(subgroup_id) subgroup: u32,\n"
               "#end\n"
               "        @builtin(local_invocation_index) thread: u32) {\n"
               "    let group = id.x + id.y * 32768u;\n"
               "    if group < u.groups {\n"
               "#if HAS_SUBGROUPS\n"
               "        run(group, thread, subgroup);\n"
               "#else\n"
               "        run(group, thread);\n"
               "#end\n"
               "    }\n"
               "}\n",
    .print_library = print_library};
