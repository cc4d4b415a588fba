// Pooling and depthwise convolution. A thread takes neighbouring channels of one result pixel.

#if LANES == 1
alias Item = ${SCALAR};
#else
alias Item = vec4<${SCALAR}>;
#end

fn combine(a: Item, b: Item) -> Item {
    #if LANES == 1
    return ${CLASS}_${COMBINE}(a, b);
    #else
    var both = Item();
    #for lane 4
    both[${lane}] = ${CLASS}_${COMBINE}(a[${lane}], b[${lane}]);
    #end
    return both;
    #end
}

// One tap's share of the result. It loads from inside the image whatever the tap, since without
// branches the loads of all taps can be under way together.
fn tap_value(tap: u32, batch: u32, channel: u32, corner: vec3u) -> Item {
    var rest = tap;
    var offset = 0u;
    var is_inside = true;
    #for i RANK
    {
        #if UNROLLED
        let size = size${RANK - 1 - i};
        #else
        let size = u.size${RANK - 1 - i};
        #end
        let position = corner[${RANK - 1 - i}] + rest % size * u.dilation${RANK - 1 - i};
        #if IS_PADDED
        is_inside &= position < u.extent${RANK - 1 - i};
        #end
        offset += position * u.step${RANK - 1 - i};
        rest /= size;
    }
    #end
    let loaded = Item(image_beside(0, batch, channel / MULTIPLIER, select(0u, offset, is_inside)));
    var value = select(Item(${IDENTITY}), loaded, is_inside);
    #if HAS_WEIGHTS
    value *= weights(0, tap, channel);
    #end
    return value;
}

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if (item >= u.count) {
        return;
    }
    let channel = item % u.channels * LANES;
    let pixel = item / u.channels;
    var batch = pixel;
    var corner = vec3u();
    #for i RANK
    corner[${RANK - 1 - i}] =
        batch % u.positions${RANK - 1 - i} * u.stride${RANK - 1 - i} - u.pad${RANK - 1 - i};
    batch /= u.positions${RANK - 1 - i};
    #end
    var result = Item(${IDENTITY});
    #if UNROLLED
    #for tap UNROLLED
    result = combine(result, tap_value(${tap}, batch, channel, corner));
    #end
    #else
    for (var tap = 0u; tap < u.taps; tap++) {
        result = combine(result, tap_value(tap, batch, channel, corner));
    }
    #end
    output_store(0, pixel, channel, epilogue(0, pixel, channel, result));
}
