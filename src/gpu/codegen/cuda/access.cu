#if 0
// One tensor of a kernel. The printer has defined NAME_at(x, y, z), the address in elements.
//   NAME(x, y, z)                   the lanes; for a table or an iota, their addresses
//   NAME(x, y, z, offset)           the same, moved along axes that no coordinate counts
//   NAME_codes(x, y, z)             four lanes as they are stored
//   NAME_store(x, y, z, values)
#end

#if IS_WRITTEN
INLINE void ${NAME}_store(u32 x, u32 y, u32 z, Lanes<${SCALAR}, ${LANES}> values) const {
    #if IS_VECTOR
    store_vector<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z), values);
    #else
    EACH(lane, ${LANES}) {
        store<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z + lane), values[lane]);
    }
    #end
}
#else
#if IS_READ && LANES == 4
INLINE Lanes<Code<type_${TYPE}>, 4> ${NAME}_codes(u32 x, u32 y, u32 z) const {
    #if IS_VECTOR
    return load_codes<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z));
    #else
    Lanes<Code<type_${TYPE}>, 4> codes;
    EACH(lane, 4) { codes[lane] = type_${TYPE}::encode(${NAME}(x, y, z)[lane]); }
    return codes;
    #end
}

#end
INLINE Lanes<${SCALAR}, ${LANES}> ${NAME}(u32 x, u32 y, u32 z, u32 offset = 0) const {
    #if IS_VECTOR
    return load_vector<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z) + offset);
    #elif IS_SAME
    return spread<${LANES}>(load<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z) + offset));
    #else
    Lanes<${SCALAR}, ${LANES}> values;
    EACH(lane, ${LANES}) {
        #if IS_READ
        values[lane] = load<type_${TYPE}>(buffers[${BINDING}], ${NAME}_at(x, y, z + lane) + offset);
        #else
        values[lane] = ${NAME}_at(x, y, z + lane) + offset;
        #end
    }
    return values;
    #end
}
#end
