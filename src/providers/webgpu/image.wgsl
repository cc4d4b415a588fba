// Between a rectangle of a texture and a dense image tensor. It either LOADS the texture, or writes
// it: as a storage texture (STORES), as a render target (DRAWS), or through a buffer of texels.
// Video is loaded from both of its planes at once, and written one plane at a time.

// See image_parts.h. A rectangle is x, y, width and height.
struct Uniforms {
    mean: vec4f,
    scale: vec4f,
    fill: vec4f,
    to_channel: mat4x4f,
    to_component: mat4x4f,
    starts: vec4u,
    part: vec4u,
    area: vec4u,
    picture: vec4u,
    luma: vec3f,
    code_unit: f32,
    zeros: vec3f,
    largest_code: f32,
    spans: vec3f,
    opacity: f32,
    siting: vec2f,
    flips: vec2u,
    width: u32,
    channels: u32,
    step: u32,
    page_elements: u32,
    row_words: u32,
}
@group(0) @binding(0) var<uniform> u: Uniforms;

const PER_WORD = ${32 / BITS}u;

fn element_at(pixel: vec2u, channel: u32) -> u32 {
    return u.starts[channel] + (pixel.y * u.width + pixel.x) * u.step;
}

// `pixel` counts from the rectangle's corner.
fn flipped(pixel: vec2u) -> vec2u {
    return select(pixel, u.area.zw - 1 - pixel, u.flips != vec2u());
}

// Not a product, in which one infinite lane would turn the others into NaN.
fn shuffle(matrix: mat4x4f, lanes: vec4f) -> vec4f {
    var result = vec4f();
    #for lane 4
    result += select(matrix[${lane}] * lanes[${lane}], vec4f(), matrix[${lane}] == vec4f());
    #end
    return result;
}

fn convert(value: vec4f) -> vec4f {
    #if CONVERTS
    let colour = saturate(value.rgb);
    #end
    #if CONVERTS && DRAWS
    return vec4f(select(pow((colour + 0.055) / 1.055, vec3f(2.4)), colour / 12.92,
        colour <= vec3f(0.04045)), value.a);
    #elif CONVERTS
    let curved = 1.055 * pow(max(colour, vec3f(0.003)), vec3f(1 / 2.4)) - 0.055;
    let encoded = vec4f(select(curved, colour * 12.92, colour <= vec3f(0.0031308)), value.a);
    return round(encoded * 255) / 255;
    #else
    return value;
    #end
}

#if LOADS
#if IS_EXTERNAL
alias Plane = texture_external;
#elif IS_UINT
alias Plane = texture_2d<u32>;
#else
alias Plane = texture_2d<f32>;
#end
@group(0) @binding(2) var image: Plane;

#if HAS_CHROMA
@group(0) @binding(3) var chroma: Plane;

// Samples outside the rectangle are left out, since a decoder's padding may hold anything.
fn chroma_sample(at: vec2f) -> vec2f {
    let last = (u.area.xy + u.area.zw - 1) / 2;
    return vec2f(textureLoad(chroma, vec2u(clamp(at, vec2f(u.area.xy / 2), vec2f(last))), 0).rg);
}

fn chroma_at(pixel: vec2u) -> vec2f {
    #if IS_NEAREST
    return chroma_sample(vec2f(pixel / 2));
    #else
    let place = (vec2f(pixel) - u.siting) / 2;
    let at = floor(place);
    let share = place - at;
    return mix(mix(chroma_sample(at), chroma_sample(at + vec2f(1, 0)), share.x),
        mix(chroma_sample(at + vec2f(0, 1)), chroma_sample(at + 1), share.x), share.y);
    #end
}
#end

fn fetch(pixel: vec2u) -> vec4f {
    let at = u.area.xy + flipped(pixel);
    #if IS_EXTERNAL
    return saturate(textureLoad(image, at));
    #else
    let value = vec4f(textureLoad(image, at, 0));
    #if HAS_CHROMA
    let yuv = (vec3f(value.r, chroma_at(at)) / u.code_unit - u.zeros) / u.spans;
    let rb = yuv.x + (2 - 2 * u.luma.rb) * yuv.zy;
    return saturate(vec4f(rb.x, (yuv.x - dot(u.luma.rb, rb)) / u.luma.g, rb.y, 1));
    #elif IS_VIDEO
    return saturate((value / u.code_unit - u.zeros.x) / u.spans.x);
    #elif IS_DEPTH
    return vec4f(value.r, 0, 0, 1);
    #else
    return convert(value);
    #end
    #end
}
#else
@group(0) @binding(${2 - DRAWS}) var<storage, read> elements: array<u32>;

fn fetch(pixel: vec2u) -> vec4f {
    var value = vec4f();
    for (var channel = 0u; channel < u.channels; channel++) {
        let at = element_at(u.picture.xy + pixel, channel);
        let element = f32(${TYPE}_decode(elements[at / PER_WORD] >> (at % PER_WORD * ${BITS})));
        // FXC cannot write to value[channel].
        value = select(value, vec4f(element), vec4u(0, 1, 2, 3) == vec4u(channel));
    }
    return value;
}
#end

// The value at a pixel of the resized image. Pixels are squares, and their centres are sampled.
fn resample(pixel: vec2u, source: vec2u, resized: vec2u) -> vec4f {
    #if !IS_RESIZED
    return fetch(pixel);
    #elif IS_NEAREST
    return fetch((2 * pixel + 1) * source / (2 * resized));
    #else
    let ratio = vec2f(source) / vec2f(resized);
    let centre = (vec2f(pixel) + 0.5) * ratio - 0.5;
    let reach = max(ratio * ${IS_ANTIALIASED}, vec2f(1));
    let first = vec2u(max(floor(centre - reach) + 1, vec2f()));
    let last = min(vec2u(ceil(centre + reach) - 1), source - 1);
    var sum = vec4f();
    var total = 0.0;
    for (var y = first.y; y <= last.y; y++) {
        for (var x = first.x; x <= last.x; x++) {
            let weights = max(1 - abs(vec2f(vec2u(x, y)) - centre) / reach, vec2f());
            sum += fetch(vec2u(x, y)) * (weights.x * weights.y);
            total += weights.x * weights.y;
        }
    }
    return sum / total;
    #end
}

#if LOADS
#if BITS == 32
@group(0) @binding(1) var<storage, read_write> elements: array<u32>;
#else
@group(0) @binding(1) var<storage, read_write> elements: array<atomic<u32>>;
#end

@compute @workgroup_size(${SIDE}, ${SIDE})
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= u.part.zw) {
        return;
    }
    let pixel = u.part.xy + id.xy;
    var value = u.fill;
    if all(pixel - u.picture.xy < u.picture.zw) {
        value = shuffle(u.to_channel, resample(pixel - u.picture.xy, u.area.zw, u.picture.zw));
    }
    let normalised = (value - u.mean) * u.scale;
    for (var channel = 0u; channel < u.channels; channel++) {
        let at = element_at(pixel, channel);
        if at < u.page_elements {
            #if BITS == 32
            elements[at] = bitcast<u32>(normalised[channel]);
            #else
            #if BITS == 8
            let code = u32(round(clamp(normalised[channel], 0, 255)));
            #else
            let code = ${TYPE}_encode(normalised[channel]);
            #end
            let shift = at % PER_WORD * ${BITS};
            atomicAnd(&elements[at / PER_WORD], ~(((1u << ${BITS}) - 1) << shift));
            atomicOr(&elements[at / PER_WORD], code << shift);
            #end
        }
    }
}
#else
// `pixel` counts from the texture's corner.
fn rgba_at(pixel: vec2u) -> vec4f {
    let value = resample(flipped(pixel - u.area.xy), u.picture.zw, u.area.zw) / u.scale + u.mean;
    return shuffle(u.to_component, value) + vec4f(0, 0, 0, u.opacity);
}

fn texel(pixel: vec2u) -> vec4f {
    #if !IS_VIDEO
    return convert(rgba_at(pixel));
    #else
    #if HAS_CHROMA
    // Along each axis, the weights are 1/2, 1/2 between two pixels, and 1/4, 1/2, 1/4 on one.
    var rgb = vec3f();
    for (var tap = 0; tap < 9; tap++) {
        let offset = vec2f(vec2i(tap % 3, tap / 3) - 1);
        let weights = 0.5 - abs(offset) / 4 + offset * u.siting / 2;
        let at = clamp(vec2f(2 * pixel) + offset, vec2f(u.area.xy), vec2f(u.area.xy + u.area.zw - 1));
        if weights.x * weights.y > 0 {
            rgb += saturate(rgba_at(vec2u(at)).rgb) * (weights.x * weights.y);
        }
    }
    #else
    let rgb = saturate(rgba_at(pixel).rgb);
    #end
    let y = dot(u.luma, rgb);
    let yuv = vec3f(y, (rgb.br - y) / (2 - 2 * u.luma.br));
    let codes = min(floor(yuv * u.spans + u.zeros + 0.5), vec3f(u.largest_code)) * u.code_unit;
    return vec4f(codes[${HAS_CHROMA}], codes.z, 0, 1);
    #end
}

// The bits of each component.
fn encode(value: vec4f) -> vec4u {
    #if IS_UINT
    return vec4u(clamp(value, vec4f(), vec4f(65535)) + 0.5);
    #elif STORES || DRAWS || CODE_BITS == 32
    return bitcast<vec4u>(value);
    #elif CODE_BITS == 10
    return vec4u(saturate(value) * vec4f(1023, 1023, 1023, 3) + 0.5);
    #elif !IS_FLOAT
    return vec4u(saturate(value) * f32((1u << ${CODE_BITS}) - 1) + 0.5);
    #else
    var held = value;
    #if CODE_BITS == 11
    held = clamp(value, vec4f(), vec4f(65024, 65024, 64512, 0));
    #end
    let halves = vec4u(float16_encode(held.r), float16_encode(held.g), float16_encode(held.b),
        float16_encode(held.a));
    #if CODE_BITS == 11
    // These floats are halves with no sign, and with 6, 6 and 5 bits of mantissa.
    return ((halves & vec4u(0x7fff)) + vec4u(8, 8, 16, 0)) >> vec4u(4, 4, 5, 0);
    #else
    return halves;
    #end
    #end
}

#if IS_UINT
alias Written = vec4u;
#else
alias Written = vec4f;
#end

#if DRAWS
@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index % 2) * 4 - 1, f32(index / 2) * 4 - 1, 0, 1);
}

@fragment
fn main(@builtin(position) position: vec4f) -> @location(0) Written {
    return bitcast<Written>(encode(texel(vec2u(position.xy))));
}
#elif STORES
@group(0) @binding(1) var image: texture_storage_2d<${FORMAT}, write>;

@compute @workgroup_size(${SIDE}, ${SIDE})
fn main(@builtin(global_invocation_id) id: vec3u) {
    if all(id.xy < u.part.zw) {
        textureStore(image, u.part.xy + id.xy, bitcast<Written>(encode(texel(u.part.xy + id.xy))));
    }
}
#else
@group(0) @binding(1) var<storage, read_write> texels: array<u32>;

// A thread packs one texel, or as many as share a word.
const PACKED = ${(TEXEL_BYTES + 3) / TEXEL_BYTES}u;

@compute @workgroup_size(${SIDE}, ${SIDE})
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = id.x * PACKED;
    if x >= u.part.z || id.y >= u.part.w {
        return;
    }
    var words = vec4u();
    for (var at = 0u; at < min(PACKED, u.part.z - x); at++) {
        var codes = encode(texel(u.part.xy + vec2u(x + at, id.y)));
        #if IS_SWAPPED
        codes = codes.bgra;
        #end
        #for lane COMPONENTS
        words[${lane * CODE_BITS / 32}] |=
            codes[${lane}] << (at * ${8 * TEXEL_BYTES} + ${lane * CODE_BITS % 32});
        #end
    }
    #for word (TEXEL_BYTES + 3) / 4
    texels[id.y * u.row_words + x * ${TEXEL_BYTES} / 4 + ${word}] = words[${word}];
    #end
}
#end
#end
