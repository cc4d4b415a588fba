// Matrix units, in the same words for naga's cooperative matrices and Dawn's subgroup matrices.
// A fragment is a matrix that one subgroup holds. Places and pitches count vec4s.

var<workgroup> operands: array<vec4<f16>, OPERAND_VEC4S>;
var<workgroup> sums: array<vec4f, SUM_VEC4S>;

#if IS_NAGA
alias Left = coop_mat${UNIT_M}x${UNIT_M}<f16, A>;
alias Right = coop_mat${UNIT_M}x${UNIT_M}<f16, B>;
alias Sums = coop_mat${UNIT_M}x${UNIT_M}<f32, C>;

fn load_left(at: u32, pitch: u32) -> Left {
    return coopLoadT<Left>(&operands[at], pitch);
}

fn load_right(at: u32, pitch: u32) -> Right {
    return coopLoadT<Right>(&operands[at], pitch);
}

fn load_right_transposed(at: u32, pitch: u32) -> Right {
    return coopLoad<Right>(&operands[at], pitch);
}

fn multiply_add(left: Left, right: Right, added: Sums) -> Sums {
    return coopMultiplyAdd(left, right, added);
}

fn store_sums(at: u32, pitch: u32, fragment: Sums) {
    coopStoreT(fragment, &sums[at], pitch);
}
#else
alias Left = subgroup_matrix_left<f16, UNIT_K, UNIT_M>;
alias Right = subgroup_matrix_right<f16, UNIT_N, UNIT_K>;
alias Sums = subgroup_matrix_result<f32, UNIT_N, UNIT_M>;

fn load_left(at: u32, pitch: u32) -> Left {
    return subgroupMatrixLoad<Left, row_major>(&operands, at, pitch);
}

fn load_right(at: u32, pitch: u32) -> Right {
    return subgroupMatrixLoad<Right, row_major>(&operands, at, pitch);
}

fn load_right_transposed(at: u32, pitch: u32) -> Right {
    return subgroupMatrixLoad<Right, col_major>(&operands, at, pitch);
}

fn multiply_add(left: Left, right: Right, added: Sums) -> Sums {
    return subgroupMatrixMultiplyAccumulate(left, right, added);
}

fn store_sums(at: u32, pitch: u32, fragment: Sums) {
    subgroupMatrixStore<row_major>(&sums, at, fragment, pitch);
}
#end
