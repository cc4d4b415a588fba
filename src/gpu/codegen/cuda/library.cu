// What every kernel may call. NVRTC gets no headers, so that no toolkit need be installed.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

#define INLINE __forceinline__
#define EACH(index, count) _Pragma("unroll") for (u32 index = 0; index < (count); index++)

constexpr u32 WARP = 32;
constexpr u32 WHOLE_WARP = ~0u;
constexpr f32 LOWEST_FINITE = -3.40282347e38f;

template <class T, u32 COUNT> struct alignas(COUNT == 4 && sizeof(T) <= 4 ? 4 * sizeof(T) : alignof(T)) Lanes {
    T items[COUNT];
    Lanes() = default;
    INLINE Lanes(T all) { EACH(lane, COUNT) { items[lane] = all; } }
    template <class... Rest> INLINE Lanes(T a, T b, Rest... rest) : items{a, b, T(rest)...} {}
    INLINE T &operator[](u32 lane) { return items[lane]; }
    INLINE const T &operator[](u32 lane) const { return items[lane]; }
};

// One lane also passes for a plain value, as it is in WGSL.
template <class T> struct Lanes<T, 1> {
    T item;
    Lanes() = default;
    INLINE Lanes(T value) : item(value) {}
    INLINE operator T() const { return item; }
    INLINE T &operator[](u32) { return item; }
    INLINE const T &operator[](u32) const { return item; }
};

template <class T> constexpr bool IS_REAL = T(0.5) != T(0);
template <class T> constexpr bool HAS_SIGN = T(-1) < T(0);
template <u32 BYTES> struct Unsigned { typedef u32 Type; };
template <> struct Unsigned<8> { typedef u64 Type; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::Type;

template <class To, class From> INLINE To bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> INLINE T from_bits(Bits<T> bits) { return bitcast<T>(bits); }
template <class T> INLINE Bits<T> to_bits(T value) { return bitcast<Bits<T>>(value); }

INLINE u32 least(u32 a, u32 b) { return a < b ? a : b; }

// Infinity for floats.
template <class T> INLINE T highest() {
    if constexpr (IS_REAL<T>) {
        return from_bits<f32>(0x7f800000u);
    } else {
        return T(~Bits<T>(0) >> HAS_SIGN<T>);
    }
}

template <class T> INLINE T lowest() {
    if constexpr (IS_REAL<T>) {
        return -highest<T>();
    } else {
        return ~highest<T>();
    }
}

// ---- Instructions that C++ has no words for

INLINE f32 half_to_float(u16 code) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
    return value;
}

INLINE u16 float_to_half(f32 value) {
    u16 code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
    return code;
}

template <class T> INLINE T from_lane_across(T value, u32 distance) {
    Lanes<u32, sizeof(T) / 4> words = bitcast<Lanes<u32, sizeof(T) / 4>>(value);
    EACH(at, sizeof(T) / 4) { words[at] = __shfl_xor_sync(WHOLE_WARP, words[at], distance); }
    return bitcast<T>(words);
}

// How far a field of a word is from the middle of its range. It is set into the mantissa of a float
// whose last place there is 1, which costs less than converting it.
template <u32 BITS> INLINE f32 centred_field(u32 word, u32 shift) {
    u32 place = shift % 16;
    u32 field = word >> (shift - place) & ((1u << BITS) - 1) << place;
    return from_bits<f32>(field | (150 - place) << 23) - f32((1u << (23 - place)) + (1u << (BITS - 1)));
}

// ---- The tensor cores. A warp multiplies 16 x 8 words by 8 x 8, where a word holds PACK numbers
// along K. With `high` = lane / 4 and `low` = lane % 4, a lane holds
//   of the left    [high][low], [high + 8][low], [high][low + 4], [high + 8][low + 4]
//   of the right   [low][high], [low + 4][high]
//   of the result  [high][2 low], [high][2 low + 1], [high + 8][2 low], [high + 8][2 low + 1]

typedef Lanes<u32, 4> Words;

template <bool USES_CORES> INLINE u32 to_word(f32 x) {
    u32 word = to_bits(x);
    if constexpr (USES_CORES) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(x));
    }
    return word;
}

INLINE u32 to_halves(f32 first, f32 second) {
    u32 word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    return word;
}

// The same in float32, through shuffles.
template <class Sums> __noinline__ Sums multiply_by_shuffles(Words left, u32 first, u32 second) {
    u32 lane = threadIdx.x % WARP;
    Sums sums = {};
    EACH(step, 8) {
        f32 right = from_bits<f32>(step < 4 ? first : second);
        f32 even = __shfl_sync(WHOLE_WARP, right, lane % 4 * 8 + step % 4);
        f32 odd = __shfl_sync(WHOLE_WARP, right, lane % 4 * 8 + 4 + step % 4);
        EACH(half, 2) {
            f32 own = from_bits<f32>(left[step / 4 * 2 + half]);
            f32 factor = __shfl_sync(WHOLE_WARP, own, lane / 4 * 4 + step % 4);
            sums[2 * half] += factor * even;
            sums[2 * half + 1] += factor * odd;
        }
    }
    return sums;
}

#define MULTIPLY_TILES(form)                                                                       \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(first), "r"(second))

template <bool USES_CORES, u32 PACK>
INLINE void multiply_tiles(Lanes<f32, 4> &sums, Words left, u32 first, u32 second) {
    if constexpr (!USES_CORES) {
        auto product = multiply_by_shuffles<Lanes<f32, 4>>(left, first, second);
        EACH(at, 4) { sums[at] += product[at]; }
    } else if constexpr (PACK == 2) {
        MULTIPLY_TILES("m16n8k16.row.col.f32.f16.f16.f32");
    } else {
        MULTIPLY_TILES("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
}

// ---- Indices along an axis

template <class T> INLINE bool map_is_inside(T index, u32 extent, bool counts_back) {
    return index >= (counts_back ? -i64(extent) : 0) && index < i64(extent);
}

// Clamped into range.
template <class T> INLINE u32 map_position(T index, u32 extent, bool counts_back) {
    T position = counts_back && index < 0 ? index + T(extent) : index;
    return position < 0 ? 0 : position < T(extent) ? u32(position) : extent - 1;
}

// ---- The element-wise functions, as ir/primitives.h defines them

template <class To, class From> INLINE To convert(From x) {
    if constexpr (IS_REAL<From> && !IS_REAL<To>) {
        return x != x                      ? To(0)
               : x >= From(highest<To>()) ? highest<To>()
               : x <= From(lowest<To>())  ? lowest<To>()
                                           : To(x);
    } else {
        return To(x);
    }
}

#define CONVERSION(To) template <class From> INLINE To map_to_##To(From x) { return convert<To>(x); }

CONVERSION(f32)
CONVERSION(f64)
CONVERSION(i32)
CONVERSION(u32)
CONVERSION(i64)
CONVERSION(u64)

template <class T> INLINE i32 map_to_bool(T x) { return x != 0; }

// Signed integers must wrap, so they compute as unsigned ones.
template <class T> INLINE auto wrapping(T x) {
    if constexpr (IS_REAL<T>) {
        return x;
    } else {
        return Bits<T>(x);
    }
}

#define REAL_FUNCTION(name, function)                                                              \
    INLINE f32 map_##name(f32 x) { return function##f(x); }                                        \
    INLINE f64 map_##name(f64 x) { return function(x); }

REAL_FUNCTION(abs, fabs)
REAL_FUNCTION(floor, floor)
REAL_FUNCTION(ceil, ceil)
REAL_FUNCTION(round, rint)
REAL_FUNCTION(sqrt, sqrt)
REAL_FUNCTION(exp, exp)
REAL_FUNCTION(log, log)
REAL_FUNCTION(log1p, log1p)
REAL_FUNCTION(sin, sin)
REAL_FUNCTION(cos, cos)
REAL_FUNCTION(tan, tan)
REAL_FUNCTION(asin, asin)
REAL_FUNCTION(acos, acos)
REAL_FUNCTION(atan, atan)
REAL_FUNCTION(sinh, sinh)
REAL_FUNCTION(cosh, cosh)
REAL_FUNCTION(tanh, tanh)
REAL_FUNCTION(asinh, asinh)
REAL_FUNCTION(acosh, acosh)
REAL_FUNCTION(atanh, atanh)
REAL_FUNCTION(erf, erf)

template <class T> INLINE T map_neg(T x) { return T(-wrapping(x)); }
template <class T> INLINE T map_abs(T x) { return x < 0 ? map_neg(x) : x; }
template <class T> INLINE T map_not(T x) { return ~x; }
template <class T> INLINE i32 map_is_nan(T x) { return x != x; }
template <class T> INLINE i32 map_is_inf(T x) { return map_abs(x) == highest<T>(); }
template <class T> INLINE T map_add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> INLINE T map_sub(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> INLINE T map_mul(T a, T b) { return T(wrapping(a) * wrapping(b)); }
template <class T> INLINE T map_min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T map_max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T map_least(T a, T b) { return map_min(a, b); }
template <class T> INLINE T map_greatest(T a, T b) { return map_max(a, b); }
template <class T> INLINE i32 map_equal(T a, T b) { return a == b; }
template <class T> INLINE i32 map_less(T a, T b) { return a < b; }
template <class T> INLINE i32 map_less_equal(T a, T b) { return a <= b; }
template <class T> INLINE T map_and(T a, T b) { return a & b; }
template <class T> INLINE T map_or(T a, T b) { return a | b; }
template <class T> INLINE T map_xor(T a, T b) { return a ^ b; }

template <class T> INLINE T map_sigmoid(T x) {
    T small = map_exp(-map_abs(x));
    return (x < 0 ? small : T(1)) / (1 + small);
}

INLINE f32 map_div(f32 a, f32 b) { return a / b; }
INLINE f64 map_div(f64 a, f64 b) { return a / b; }
INLINE f32 map_rem(f32 a, f32 b) { return fmodf(a, b); }
INLINE f64 map_rem(f64 a, f64 b) { return fmod(a, b); }
INLINE f32 map_pow(f32 a, f32 b) { return powf(a, b); }
INLINE f64 map_pow(f64 a, f64 b) { return pow(a, b); }

template <class T> INLINE T map_div(T a, T b) {
    return b == 0 ? T(0) : HAS_SIGN<T> && b == T(-1) ? map_neg(a) : a / b;
}

template <class T> INLINE T map_rem(T a, T b) {
    return b == 0 || (HAS_SIGN<T> && b == T(-1)) ? T(0) : a % b;
}

template <class T> INLINE T map_pow(T a, T b) {
    Bits<T> power = 1;
    Bits<T> square = a;
    for (Bits<T> rest = b; rest != 0; rest >>= 1) {
        power *= rest & 1 ? square : 1;
        square *= square;
    }
    return b < 0 && map_abs(a) != 1 ? T(0) : T(power);
}

template <class T> INLINE T map_shift_left(T a, T b) {
    return Bits<T>(b) < 8 * sizeof(T) ? T(Bits<T>(a) << b) : T(0);
}

template <class T> INLINE T map_shift_right(T a, T b) {
    return Bits<T>(b) < 8 * sizeof(T) ? a >> b : a < 0 ? T(-1) : T(0);
}

// ---- The part of WGSL that portable code uses; see printer.h

#define let const auto
#define var auto
#define alias using
#define error_word (*(u32 *)buffers[1])

template <class T, u32 COUNT> using array = Lanes<T, COUNT>;
template <class T> using atomic = T;
template <class T> using vec1 = Lanes<T, 1>;
template <class T> using vec4 = Lanes<T, 4>;
typedef Lanes<u32, 2> vec2u;
typedef Lanes<u32, 3> vec3u;
typedef Lanes<f32, 4> vec4f;

template <class T> INLINE void operator+=(vec4<T> &a, vec4<T> b) {
    EACH(lane, 4) { a[lane] = map_add(a[lane], b[lane]); }
}

template <class T> INLINE void operator*=(vec4<T> &a, vec4<T> b) {
    EACH(lane, 4) { a[lane] = map_mul(a[lane], b[lane]); }
}

template <class A, class B> INLINE auto select(A a, B b, bool takes_b) { return takes_b ? b : a; }

INLINE u32 insertBits(u32 word, u32 field, u32 shift, u32 bits) {
    return (word & ~(~0u >> (32 - bits) << shift)) | field << shift;
}

INLINE void workgroupBarrier() { __syncthreads(); }
INLINE void storageBarrier() { __syncthreads(); }
INLINE u32 countOneBits(u32 word) { return __popc(word); }
INLINE u32 firstLeadingBit(u32 word) { return 31 - __clz(word); }
INLINE u32 firstTrailingBit(u32 word) { return __ffs(word) - 1; }
INLINE u32 atomicLoad(u32 *word) { return *(volatile u32 *)word; }
INLINE u32 atomicExchange(u32 *word, u32 value) { return atomicExch(word, value); }
INLINE void add_atomically(u32 *word, f32 value) { atomicAdd((f32 *)word, value); }
INLINE void atomicStore(u32 *word, u32 value) { *(volatile u32 *)word = value; }

INLINE u32 workgroupUniformLoad(u32 *word) {
    __syncthreads();
    u32 value = *word;
    __syncthreads();
    return value;
}

struct Exchange {
    bool exchanged;
};

INLINE Exchange atomicCompareExchangeWeak(u32 *word, u32 old, u32 next) {
    return {atomicCAS(word, old, next) == old};
}
