// Between a rectangle of a texture and a dense image tensor. It either LOADS the texture, or writes
// it: as a storage texture (STORES), as a render target (DRAWS), or through a buffer of texels.

struct Uniforms {
    mean: vec4f,
    scale: vec4f,
    to_channel: mat4x4f,
    to_component: mat4x4f,
    starts: vec4u,
    part: vec4u, // x, y, width and height of the pixels of this pass
    corner: vec2u,
    area: vec2u,
    size: vec2u, // of the tensor
    channels: u32,
    step: u32,
    page_elements: u32,
    row_words: u32,
    opacity: f32,
}
@group(0) @binding(0) var<uniform> u: Uniforms;

const PER_WORD = ${32 / BITS}u;

fn element_at(pixel: vec2u, channel: u32) -> u32 {
    return u.starts[channel] + (pixel.y * u.size.x + pixel.x) * u.step;
}

// Not a product, in which one infinite lane would turn the others into NaN.
fn shuffle(matrix: mat4x4f, lanes: vec4f) -> vec4f {
    var result = vec4f();
    #for lane 4
    result += select(matrix[${lane}] * lanes[${lane}], vec4f(), matrix[${lane}] == vec4f());
    #end
    return result;
}

#if CONVERTS && DRAWS
fn convert(encoded: vec4f) -> vec4f {
    let colour = saturate(encoded.rgb);
    return vec4f(select(pow((colour + 0.055) / 1.055, vec3f(2.4)), colour / 12.92,
        colour <= vec3f(0.04045)), encoded.a);
}
#elif CONVERTS
fn convert(light: vec4f) -> vec4f {
    let colour = saturate(light.rgb);
    let curved = 1.055 * pow(max(colour, vec3f(0.003)), vec3f(1 / 2.4)) - 0.055;
    let encoded = vec4f(select(curved, colour * 12.92, colour <= vec3f(0.0031308)), light.a);
    return round(encoded * 255) / 255;
}
#else
fn convert(texel: vec4f) -> vec4f {
    return texel;
}
#end

#if LOADS
@group(0) @binding(2) var image: texture_2d<f32>;

fn fetch(pixel: vec2u) -> vec4f {
    return convert(textureLoad(image, u.corner + pixel, 0));
}
#else
@group(0) @binding(${2 - DRAWS}) var<storage, read> elements: array<u32>;

fn fetch(pixel: vec2u) -> vec4f {
    var value = vec4f();
    for (var channel = 0u; channel < u.channels; channel++) {
        let at = element_at(pixel, channel);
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
    let value = (shuffle(u.to_channel, resample(pixel, u.area, u.size)) - u.mean) * u.scale;
    for (var channel = 0u; channel < u.channels; channel++) {
        let at = element_at(pixel, channel);
        if at >= u.page_elements {
            continue;
        }
        #if BITS == 32
        elements[at] = bitcast<u32>(value[channel]);
        #else
        #if BITS == 8
        let code = u32(round(clamp(value[channel], 0, 255)));
        #else
        let code = ${TYPE}_encode(value[channel]);
        #end
        let shift = at % PER_WORD * ${BITS};
        atomicAnd(&elements[at / PER_WORD], ~(((1u << ${BITS}) - 1) << shift));
        atomicOr(&elements[at / PER_WORD], code << shift);
        #end
    }
}
#else
// `pixel` counts from the rectangle's corner.
fn texel(pixel: vec2u) -> vec4f {
    let value = resample(pixel, u.size, u.area) / u.scale + u.mean;
    return convert(shuffle(u.to_component, value) + vec4f(0, 0, 0, u.opacity));
}

#if DRAWS
@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index % 2) * 4 - 1, f32(index / 2) * 4 - 1, 0, 1);
}

@fragment
fn main(@builtin(position) position: vec4f) -> @location(0) vec4f {
    return texel(vec2u(position.xy) - u.corner);
}
#else
#if STORES
@group(0) @binding(1) var image: texture_storage_2d<${FORMAT}, write>;
#else
@group(0) @binding(1) var<storage, read_write> texels: array<u32>;
#end

@compute @workgroup_size(${SIDE}, ${SIDE})
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= u.part.zw) {
        return;
    }
    let value = texel(u.part.xy + id.xy - u.corner);
    #if STORES
    textureStore(image, u.part.xy + id.xy, value);
    #elif IS_HALF
    #for word 2
    texels[id.y * u.row_words + id.x * 2 + ${word}] =
        float16_encode(value[${2 * word}]) | (float16_encode(value[${2 * word + 1}]) << 16);
    #end
    #elif IS_SINGLE
    texels[id.y * u.row_words + id.x] = bitcast<u32>(value.r);
    #elif IS_SWAPPED
    texels[id.y * u.row_words + id.x] = pack4x8unorm(value.bgra);
    #else
    texels[id.y * u.row_words + id.x] = pack4x8unorm(value);
    #end
}
#end
#end
