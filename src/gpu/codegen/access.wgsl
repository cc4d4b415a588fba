#if 0
// One tensor of a kernel, in portable code. The printer has defined NAME_at(x, y, z), the address
// in elements. For the kernels:
//   NAME(x, y, z)                   the lanes; for a table or an iota, their addresses
//   NAME_beside(x, y, z, offset)    the same, moved along axes that no coordinate counts
//   NAME_store(x, y, z, value)
// They are built on what the language's buffer template defines:
//   NAME_raw(at), NAME_decode(raw)  with IS_VEC4: a load in two steps, so that work can hide the wait
//   NAME_load(at)                   without, or with IS_MODIFIED: one element
//   NAME_put(at, value)             one vec4 or one element, likewise
//   buffer0                         with IS_UPDATED: the output, as atomic words or 64-bit codes
#end

#if IS_WRITTEN
fn ${NAME}_store(x: u32, y: u32, z: u32, value: ${VALUE}) {
    #if IS_VEC4 || LANES == 1
    ${NAME}_put(${NAME}_at(x, y, z), value);
    #else
    #for lane 4
    ${NAME}_put(${NAME}_at(x, y, z + ${lane}), value[${lane}]);
    #end
    #end
}
#else
fn ${NAME}_beside(x: u32, y: u32, z: u32, offset: u32) -> ${VALUE} {
    #if IS_VEC4
    return ${NAME}_decode(${NAME}_raw(${NAME}_at(x, y, z) + offset));
    #else
    #for lane LANES
    #if IS_SAME && lane > 0
    let value${lane} = value0;
    #elif IS_READ
    let value${lane} = ${NAME}_load(${NAME}_at(x, y, z + ${lane}) + offset);
    #else
    let value${lane} = ${NAME}_at(x, y, z + ${lane}) + offset;
    #end
    #end
    #if LANES == 1
    return value0;
    #else
    return ${VALUE}(value0, value1, value2, value3);
    #end
    #end
}

fn ${NAME}(x: u32, y: u32, z: u32) -> ${VALUE} {
    return ${NAME}_beside(x, y, z, 0);
}
#end
