// Defines ISA_TABLE and INT8_TABLE, for vectors of LANES and panels of PANEL_VECTORS.
#ifndef TENON_PROVIDERS_CPU_SIMD_TABLE_H
#define TENON_PROVIDERS_CPU_SIMD_TABLE_H

#include "providers/cpu/simd/block_quantised.h"
#include "providers/cpu/simd/boxes.h"
#include "providers/cpu/simd/bytes.h"
#include "providers/cpu/simd/columns.h"
#include "providers/cpu/simd/convert.h"
#include "providers/cpu/simd/depthwise.h"
#include "providers/cpu/simd/gemm.h"
#include "providers/cpu/simd/int8_gemm.h"
#include "providers/cpu/simd/longs.h"
#include "providers/cpu/simd/maps.h"
#include "providers/cpu/simd/planar.h"
#include "providers/cpu/simd/takes.h"
#include "providers/cpu/simd/transpose.h"
#include "providers/cpu/simd/winograd.h"

#ifdef __wasm_simd128__
#include "providers/cpu/simd/gemm_pairs.h"
#include "providers/cpu/simd/int8_relaxed.h"
#define WORD_GEMM paired_gemm
#else
#define WORD_GEMM word_gemm
#endif

#define FLOAT_ENTRY(FUNCTION, arity, result) [MAP_##FUNCTION] = float_##FUNCTION,
#define WORD_ENTRY(FUNCTION, arity, result) [MAP_##FUNCTION] = word_##FUNCTION,
#define IDIOM_ENTRY(NAME, arity, result) [IDIOM_##NAME] = idiom_##NAME,
#define INT_ENTRY(FUNCTION, arity, result) [MAP_##FUNCTION] = int_##FUNCTION,
#define LONG_ENTRY(FUNCTION, arity, out_size, first_size, result)                                  \
    [MAP_##FUNCTION] = long_##FUNCTION,

const Isa ISA_TABLE = {
    .lanes = LANES,
    .panel_columns = PANEL,
    .maps = {[CLASS_F32] = {[MAP_WHERE] = word_WHERE, FLOAT_MAPS(FLOAT_ENTRY)},
             [CLASS_I32] = {WORD_MAPS(WORD_ENTRY) INT_MAPS(INT_ENTRY)},
             [CLASS_U32] = {WORD_MAPS(WORD_ENTRY)},
             [CLASS_I64] = {LONG_MAPS(LONG_ENTRY)}},
    .casts = {[CLASS_F32] = {[CLASS_I32] = cast_float_to_int},
              [CLASS_I32] = {[CLASS_F32] = cast_int_to_float,
                             [CLASS_U32] = copy_words,
                             [CLASS_I64] = long_from_int},
              [CLASS_I64] = {[CLASS_I32] = long_to_int},
              [CLASS_U32] = {[CLASS_F32] = cast_word_to_float, [CLASS_I32] = copy_words}},
    .idioms = {IDIOMS(IDIOM_ENTRY)},
    .copy_words = copy_words,
    .copy_spaced_words = copy_spaced_words,
    .interleave_words = interleave_words,
    .take_words = take_words,
    .take_word_rows = take_word_rows,
    .narrow_indices = long_to_index,
    .count_up = count_up,
    .are_all_true = are_all_true,
    .find_offsets = find_offsets,
    .softmax = softmax_rows,
    .log_softmax = log_softmax_rows,
    .transpose_words = transpose_words,
    .transpose_narrow = {transpose_bytes, HAS_RARE_PATHS ? transpose_halves : NULL},
    .loads = {[TENON_UINT8] = load_uint8,
              [TENON_INT8] = load_int8,
              [TENON_BOOL] = load_bool,
              [TENON_UINT16] = load_uint16,
              [TENON_INT16] = load_int16,
              [TENON_FLOAT16] = load_float16,
              [TENON_BFLOAT16] = load_bfloat16},
    .stores = {[TENON_UINT8] = store_bytes,
               [TENON_INT8] = store_bytes,
               [TENON_BOOL] = store_bool,
               [TENON_UINT16] = store_halves,
               [TENON_INT16] = store_halves,
               [TENON_FLOAT16] = store_float16,
               [TENON_BFLOAT16] = store_bfloat16},
    .row_folds = {[MAP_ADD] = row_sums, [MAP_MIN] = row_minima, [MAP_MAX] = row_maxima},
    .column_folds = {[MAP_ADD] = column_sums, [MAP_MIN] = column_minima, [MAP_MAX] = column_maxima},
    .row_dots = row_dots,
    .gemm = any_gemm,
    .dense_gemms = {[CLASS_F64] = double_gemm,
                    [CLASS_I32] = WORD_GEMM,
                    [CLASS_U32] = WORD_GEMM,
                    [CLASS_I64] = long_gemm,
                    [CLASS_U64] = long_gemm},
    .sliding_ints = sliding_ints,
    .word_multiply_add = word_multiply_add,
    .scale_ints = scale_ints,
    .depthwise_int8 = depthwise_int8,
    .requantise = requantise,
#if LANES > 4
    .quantise = quantise,
#endif
    .look_up = look_up,
    .decode_panel = decode_panel,
    .quantised_gemv = quantised_gemv,
    .scatter_sums = HAS_RARE_PATHS ? scatter_sums : NULL,
    .overlaps_any = overlaps_any,
    .sum_rows = HAS_RARE_PATHS ? sum_rows : NULL,
    .convolve_planes = convolve_planes,
    .to_points = to_points,
    .to_pixels = to_pixels,
    .taps_to_points = taps_to_points,
    .pair_pixels = pair_pixels,
    .join_pairs = join_pairs,
    .depthwise = {FOR_DEPTHWISE(LIST_DEPTHWISE)},
#if LANES > 4
    .byte_depthwise = {FOR_DEPTHWISE(LIST_BYTE_DEPTHWISE)},
#endif
    .add_moments = add_moments,
    .rescale_columns = rescale_columns,
    .track_extremes = track_extremes,
    .normalise = normalise_rows,
    .exponentiate = exponentiate,
};

#endif
