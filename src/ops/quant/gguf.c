// DequantizePacked: the blocks of GGUF's formats. Every value here is [blocks, something].
#include "ops/idioms.h"
#include "ops/table.h"

enum { BYTE_BITS = 8, MANTISSA_BITS = 23 };

// Numbers of `bits` bits, from byte `at` of a block on. Each run of `run` bytes holds `run` numbers
// in its lowest bits, the next `run` in the bits above those, and so on.
typedef struct Field {
    int at;
    int bits;
    int run;
} Field;

// A block is scales * codes + offsets. Its elements share each of those in equal parts.
typedef struct Scaling {
    Value scales;
    Value offsets; // or NULL
} Scaling;

typedef struct Format Format;
struct Format {
    const char *name;
    int elements;
    int bytes;
    Scaling (*scaling)(Value blocks, int at);
    int scale_at; // the block's own scale
    Value (*decode)(Value blocks, const Format *format);
    Field low;  // of a code's bits
    Field high; // with no bits, if it has none
    int zero;
};

// ---- Reading bytes

static Value shifted_up(Value x, int bits) {
    return binary(MAP_SHIFT_LEFT, x, scalar_like(x, bits));
}

static Value shifted_down(Value x, int bits) {
    return binary(MAP_SHIFT_RIGHT, x, scalar_like(x, bits));
}

static Value low_bits(Value x, int bits) {
    return both(x, scalar_like(x, (1U << (unsigned)bits) - 1));
}

static Value real(Value x) {
    return cast(x, TENON_FLOAT32);
}

static Value float_at(Value blocks, int at, Type type) {
    Value bits = scalar(blocks->graph, type == TENON_FLOAT16 ? TENON_UINT16 : TENON_UINT32, 0);
    for (int byte = 0; byte < type_bits(type) / BYTE_BITS; byte++) {
        Value part = cast(slice(blocks, 1, at + byte, 1), bits->type);
        bits = byte > 0 ? either(bits, shifted_up(part, byte * BYTE_BITS)) : part;
    }
    return real(bitcast(bits, type));
}

static Value half_at(Value blocks, int at) {
    return float_at(blocks, at, TENON_FLOAT16);
}

static Value signed_bytes(Value blocks, int at, int count) {
    return real(bitcast(slice(blocks, 1, at, count), TENON_INT8));
}

static Value read_field(Value blocks, Field field, int count) {
    int bytes = count * field.bits / BYTE_BITS;
    Value runs = reshape(slice(blocks, 1, field.at, bytes),
                         SHAPE(dim(blocks, 0), bytes / field.run, 1, field.run));
    Value shifts = along(field_shifts(blocks->graph, field.bits), 0, 2);
    return merge_axes(low_bits(binary(MAP_SHIFT_RIGHT, runs, shifts), field.bits), 1, 4);
}

static Value read_numbers(Value blocks, Field low, Field high, int count, int zero) {
    Value numbers = read_field(blocks, low, count);
    if (high.bits > 0) {
        numbers = either(numbers, shifted_up(read_field(blocks, high, count), low.bits));
    }
    return plus(real(numbers), -zero);
}

// ---- Codes

static Value plain_codes(Value blocks, const Format *format) {
    return read_numbers(blocks, format->low, format->high, format->elements, format->zero);
}

static Value byte_codes(Value blocks, const Format *format) {
    return signed_bytes(blocks, format->low.at, format->elements);
}

static Value looked_up(Value blocks, const Format *format, const float *levels) {
    Value table =
        literal(blocks->graph, TENON_FLOAT32, SHAPE(1U << (unsigned)format->low.bits), levels);
    return gather(table, 0, as_index(read_field(blocks, format->low, format->elements)), false);
}

static Value sign_codes(Value blocks, const Format *format) {
    return plus(scaled_by(plain_codes(blocks, format), 2), -1);
}

static Value nonlinear_codes(Value blocks, const Format *format) {
    static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
    return looked_up(blocks, format, levels);
}

// Twice the values of float4e2m1. The scales are halved to match.
static Value float4_codes(Value blocks, const Format *format) {
    static const float levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return looked_up(blocks, format, levels);
}

// A byte is a fraction of 256, and the codes are its first digits in base 3.
static Value ternary_codes(Value blocks, const Format *format) {
    static const struct {
        int at, run, digits;
    } parts[] = {{0, 32, 5}, {32, 16, 5}, {48, 4, 4}};
    static const int32_t powers[] = {1, 3, 9, 27, 81};
    Value codes[COUNT_OF(parts)];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        Value bytes = cast(unsqueeze(slice(blocks, 1, parts[i].at, parts[i].run), 1), TENON_INT32);
        Value factors = literal(blocks->graph, TENON_INT32, SHAPE(parts[i].digits, 1), powers);
        Value digits =
            shifted_down(scaled_by(low_bits(mul(bytes, factors), BYTE_BITS), 3), BYTE_BITS);
        codes[i] = merge_axes(cast(digits, TENON_UINT8), 1, 3);
    }
    return plus(real(concat(codes, COUNT_OF(codes), 1)), -format->zero);
}

// ---- Scales

static Scaling half_scale(Value blocks, int at) {
    return (Scaling){half_at(blocks, at), NULL};
}

static Scaling float_scale(Value blocks, int at) {
    return (Scaling){float_at(blocks, at, TENON_FLOAT32), NULL};
}

static Scaling affine_scale(Value blocks, int at) {
    return (Scaling){half_at(blocks, at), half_at(blocks, at + 2)};
}

static Scaling with_minima(Value blocks, int at, Value scales, Value minima) {
    return (Scaling){mul(half_at(blocks, at), real(scales)),
                     unary(MAP_NEG, mul(half_at(blocks, at + 2), real(minima)))};
}

static Scaling q2_k_scales(Value blocks, int at) {
    Value pairs = slice(blocks, 1, 0, 16);
    return with_minima(blocks, at, low_bits(pairs, 4), shifted_down(pairs, 4));
}

static Scaling q3_k_scales(Value blocks, int at) {
    Value scales = read_numbers(blocks, (Field){96, 4, 8}, (Field){104, 2, 4}, 16, 32);
    return (Scaling){mul(half_at(blocks, at), scales), NULL};
}

// Eight numbers of 6 bits. The last four have their top bits above the first four.
static Value six_bit_numbers(Value first, Value nibbles) {
    Value last = either(nibbles, shifted_up(shifted_down(first, 6), 4));
    return concat((Value[]){low_bits(first, 6), last}, 2, 1);
}

static Scaling q4_k_scales(Value blocks, int at) {
    Value nibbles = slice(blocks, 1, 12, 4);
    return with_minima(blocks, at, six_bit_numbers(slice(blocks, 1, 4, 4), low_bits(nibbles, 4)),
                       six_bit_numbers(slice(blocks, 1, 8, 4), shifted_down(nibbles, 4)));
}

static Scaling q6_k_scales(Value blocks, int at) {
    return (Scaling){mul(half_at(blocks, at), signed_bytes(blocks, 192, 16)), NULL};
}

static Scaling iq4_xs_scales(Value blocks, int at) {
    Value scales = read_numbers(blocks, (Field){4, 4, 1}, (Field){2, 2, 1}, 8, 32);
    return (Scaling){mul(half_at(blocks, at), scales), NULL};
}

// 2^(byte - 128), of which the two lowest are subnormal.
static Scaling mxfp4_scale(Value blocks, int at) {
    Value byte = cast(slice(blocks, 1, at, 1), TENON_INT32);
    Value bits =
        where(less(byte, scalar_like(byte, 2)), shifted_up(plus(byte, 1), MANTISSA_BITS - 2),
              shifted_up(plus(byte, -1), MANTISSA_BITS));
    return (Scaling){bitcast(bits, TENON_FLOAT32), NULL};
}

// Half of a float8e4m3 without its sign. The byte 127 stands for zero, and no byte for NaN.
static Scaling nvfp4_scales(Value blocks, int at) {
    enum { BIAS_CHANGE = 127 - 8, ZERO = 127 };
    Value byte = cast(slice(blocks, 1, at, 4), TENON_INT32);
    Value size = low_bits(byte, 7);
    Value normal =
        bitcast(shifted_up(plus(size, BIAS_CHANGE * 8), MANTISSA_BITS - 3), TENON_FLOAT32);
    Value scales = where(less(size, scalar_like(size, 8)), scaled_by(real(size), 0x1p-10), normal);
    return (Scaling){where(equal(byte, scalar_like(byte, ZERO)), scalar_like(scales, 0), scales),
                     NULL};
}

// ---- Formats

static const Format formats[] = {
    {"gguf:q1_0", 128, 18, half_scale, 0, sign_codes, {2, 1, 1}, {0}, 0},
    {"gguf:q2_0", 64, 18, half_scale, 0, plain_codes, {2, 2, 1}, {0}, 1},
    {"gguf:q4_0", 32, 18, half_scale, 0, plain_codes, {2, 4, 16}, {0}, 8},
    {"gguf:q4_1", 32, 20, affine_scale, 0, plain_codes, {4, 4, 16}, {0}, 0},
    {"gguf:q5_0", 32, 22, half_scale, 0, plain_codes, {6, 4, 16}, {2, 1, 1}, 16},
    {"gguf:q5_1", 32, 24, affine_scale, 0, plain_codes, {8, 4, 16}, {4, 1, 1}, 0},
    {"gguf:q8_0", 32, 34, half_scale, 0, byte_codes, {2, 8, 1}, {0}, 0},
    {"gguf:q8_1", 32, 36, half_scale, 0, byte_codes, {4, 8, 1}, {0}, 0},
    {"gguf:q2_k", 256, 84, q2_k_scales, 80, plain_codes, {16, 2, 32}, {0}, 0},
    {"gguf:q3_k", 256, 110, q3_k_scales, 108, plain_codes, {32, 2, 32}, {0, 1, 32}, 4},
    {"gguf:q4_k", 256, 144, q4_k_scales, 0, plain_codes, {16, 4, 32}, {0}, 0},
    {"gguf:q5_k", 256, 176, q4_k_scales, 0, plain_codes, {48, 4, 32}, {16, 1, 32}, 0},
    {"gguf:q6_k", 256, 210, q6_k_scales, 208, plain_codes, {0, 4, 64}, {128, 2, 32}, 32},
    {"gguf:q8_k", 256, 292, float_scale, 0, byte_codes, {4, 8, 1}, {0}, 0},
    {"gguf:iq4_nl", 32, 18, half_scale, 0, nonlinear_codes, {2, 4, 16}, {0}, 0},
    {"gguf:iq4_xs", 256, 136, iq4_xs_scales, 0, nonlinear_codes, {8, 4, 16}, {0}, 0},
    {"gguf:tq1_0", 256, 54, half_scale, 52, ternary_codes, {0}, {0}, 1},
    {"gguf:tq2_0", 256, 66, half_scale, 64, plain_codes, {0, 2, 32}, {0}, 1},
    {"gguf:mxfp4", 32, 17, mxfp4_scale, 0, float4_codes, {1, 4, 16}, {0}, 0},
    {"gguf:nvfp4", 64, 36, nvfp4_scales, 0, float4_codes, {4, 4, 8}, {0}, 0},
};

static const Format *read_format(Op *op) {
    const char *names[COUNT_OF(formats) + 1] = {0};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        names[i] = formats[i].name;
    }
    expect_attr(op, "format");
    return &formats[attr_choice(op, "format", names)];
}

void lower_dequantize_packed(Op *op) {
    const Format *format = read_format(op);
    Shape shape = to_shape(op, attr_ints(op, "shape"));
    Type type = attr_type(op, "output_dtype", TENON_FLOAT32);
    Value x = input(op, 0);
    if (x->type != TENON_UINT8) {
        op_invalid(op, "x is %s, but must be uint8", type_name(x->type));
    }
    if (!type_is_float(type) || type_bits(type) < 16) {
        op_invalid(op, "output_dtype is %s, but must be a float of 16 bits or more",
                   type_name(type));
    }
    if (shape.rank == 0) {
        op_invalid(op, "attribute shape is missing or empty");
        return;
    }
    int64_t count = shape_count(&shape) / format->elements;
    expect_multiple(op, "the last size in shape", shape.dims[shape.rank - 1], format->elements);
    if (!expect_shape(op, x, "x", SHAPE(size_product(op, count, format->bytes)))) {
        return;
    }
    Value blocks = reshape(x, SHAPE(count, format->bytes));
    Scaling scaling = format->scaling(blocks, format->scale_at);
    int64_t parts = dim(scaling.scales, 1);
    Value codes = split_axis(format->decode(blocks, format), 1, parts, format->elements / parts);
    Value y = mul(codes, unsqueeze(scaling.scales, 2));
    y = scaling.offsets != NULL ? add(y, unsqueeze(scaling.offsets, 2)) : y;
    output(op, 0, reshape(cast(y, type), shape));
}
