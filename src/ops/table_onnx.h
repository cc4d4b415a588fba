// The operators of ONNX's default domain; table.h describes the rows.
#ifndef TENON_OPS_TABLE_ONNX_H
#define TENON_OPS_TABLE_ONNX_H

#define ONNX_OPERATORS(X)                                                                          \
    X(ONNX, Abs, unary, MAP_ABS, 1, "X -> Y : ~consumed_inputs[:6]")                               \
    X(ONNX, Acos, unary, MAP_ACOS, 7, "input -> output")                                           \
    X(ONNX, Acosh, unary, MAP_ACOSH, 9, "input -> output")                                         \
    X(ONNX, Add, binary, MAP_ADD, 7, "A B -> C")                                                   \
    X(ONNX, AffineGrid, affine_grid, 0, 20, "theta size -> grid : align_corners")                  \
    X(ONNX, And, binary, MAP_AND, 7, "A B -> C")                                                   \
    X(ONNX, ArgMax, arg_reduce, REDUCE_ARG_MAX, 1,                                                 \
      "data -> reduced : axis keepdims select_last_index[12:]")                                    \
    X(ONNX, ArgMin, arg_reduce, REDUCE_ARG_MIN, 1,                                                 \
      "data -> reduced : axis keepdims select_last_index[12:]")                                    \
    X(ONNX, Asin, unary, MAP_ASIN, 7, "input -> output")                                           \
    X(ONNX, Asinh, unary, MAP_ASINH, 9, "input -> output")                                         \
    X(ONNX, Atan, unary, MAP_ATAN, 7, "input -> output")                                           \
    X(ONNX, Atanh, unary, MAP_ATANH, 9, "input -> output")                                         \
    X(ONNX, Attention, attention, 0, 23,                                                           \
      "Q K V attn_mask past_key past_value nonpad_kv_seqlen[24:] -> Y present_key "                \
      "present_value qk_matmul_output : is_causal kv_num_heads left_window_size[25:] "             \
      "q_num_heads qk_matmul_output_mode(0|1|2|3) right_window_size[25:] scale softcap "           \
      "softmax_precision(1|10|11|16)")                                                             \
    X(ONNX, AveragePool, average_pool, 0, 1,                                                       \
      "X -> Y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) ceil_mode[10:] "                     \
      "count_include_pad[7:] dilations[19:] kernel_shape pads strides")                            \
    X(ONNX, BatchNormalization, batch_norm, 0, 7,                                                  \
      "X scale B mean var -> Y running_mean[14:] running_var[14:] !mean[:14] !var[:14] "           \
      "!saved_mean[:14] !saved_var[:14] : epsilon momentum spatial[:9] training_mode[14:]")        \
    X(ONNX, Bernoulli, bernoulli, 0, 15, "input -> output : dtype seed")                           \
    X(ONNX, BitCast, bit_cast, 0, 26, "input -> output : to")                                      \
    X(ONNX, BitShift, bit_shift, 0, 11, "X Y -> Z : direction(LEFT|RIGHT)")                        \
    X(ONNX, BitwiseAnd, binary, MAP_AND, 18, "A B -> C")                                           \
    X(ONNX, BitwiseNot, unary, MAP_NOT, 18, "X -> Y")                                              \
    X(ONNX, BitwiseOr, binary, MAP_OR, 18, "A B -> C")                                             \
    X(ONNX, BitwiseXor, binary, MAP_XOR, 18, "A B -> C")                                           \
    X(ONNX, BlackmanWindow, blackman_window, 0, 17, "size -> output : output_datatype periodic")   \
    X(ONNX, Cast, cast, 0, 6,                                                                      \
      "input -> output : round_mode[24:](up|down|nearest) saturate[19:] to")                       \
    X(ONNX, CastLike, cast_like, 0, 15,                                                            \
      "input target_type -> output : round_mode[24:](up|down|nearest) saturate[19:]")              \
    X(ONNX, CausalConvWithState, causal_conv, 0, 27,                                               \
      "input weight bias past_state -> output present_state : activation(none|silu|swish) "        \
      "dilation[29:]")                                                                             \
    X(ONNX, Ceil, unary, MAP_CEIL, 1, "X -> Y : ~consumed_inputs[:6]")                             \
    X(ONNX, Celu, celu, 0, 12, "X -> Y : alpha")                                                   \
    X(ONNX, CenterCropPad, center_crop_pad, 0, 18, "input_data shape -> output_data : axes")       \
    X(ONNX, Clip, clip, 0, 1,                                                                      \
      "input min[11:] max[11:] -> output : ~consumed_inputs[:6] max[:11] min[:11]")                \
    X(ONNX, Col2Im, col2im, 0, 18,                                                                 \
      "input image_shape block_shape -> output : dilations pads strides")                          \
    X(ONNX, Compress, compress, 0, 9, "input condition -> output : axis")                          \
    X(ONNX, Concat, concat, 0, 4, "inputs... -> concat_result : axis")                             \
    X(ONNX, ConcatFromSequence, concat_from_sequence, 0, 11,                                       \
      "input_sequence -> concat_result : axis new_axis")                                           \
    X(ONNX, ConstantOfShape, constant_of_shape, 0, 9, "input -> output : value")                   \
    X(ONNX, Conv, conv, 0, 1,                                                                      \
      "X W B -> Y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) dilations group "                \
      "kernel_shape pads strides")                                                                 \
    X(ONNX, ConvInteger, conv_integer, 0, 10,                                                      \
      "x w x_zero_point w_zero_point -> y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) "        \
      "dilations group kernel_shape pads strides")                                                 \
    X(ONNX, ConvTranspose, conv_transpose, 0, 1,                                                   \
      "X W B -> Y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) dilations group "                \
      "kernel_shape output_padding output_shape pads strides")                                     \
    X(ONNX, Cos, unary, MAP_COS, 7, "input -> output")                                             \
    X(ONNX, Cosh, unary, MAP_COSH, 9, "input -> output")                                           \
    X(ONNX, CumProd, cumulative, REDUCE_PRODUCT, 26, "x axis -> y : exclusive reverse")            \
    X(ONNX, CumSum, cumulative, REDUCE_SUM, 11, "x axis -> y : exclusive reverse")                 \
    X(ONNX, DFT, dft, 0, 17, "input dft_length axis[20:] -> output : axis[:20] inverse onesided")  \
    X(ONNX, DeformConv, deform_conv, 0, 19,                                                        \
      "X W offset B mask -> Y : dilations group kernel_shape offset_group pads strides")           \
    X(ONNX, DepthToSpace, depth_to_space, 0, 1, "input -> output : blocksize mode[11:](DCR|CRD)")  \
    X(ONNX, DequantizeLinear, dequantize_linear, 0, 10,                                            \
      "x x_scale x_zero_point -> y : axis[13:] block_size[21:] output_dtype[23:]")                 \
    X(ONNX, DequantizePacked, dequantize_packed, 0, 29,                                            \
      "x -> y : format(gguf:q1_0|gguf:q2_0|gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|"     \
      "gguf:q8_1|gguf:q2_k|gguf:q3_k|gguf:q4_k|gguf:q5_k|gguf:q6_k|gguf:q8_k|gguf:iq4_nl|"         \
      "gguf:iq4_xs|gguf:tq1_0|gguf:tq2_0|gguf:mxfp4|gguf:nvfp4) output_dtype shape")               \
    X(ONNX, Det, det, 0, 11, "X -> Y")                                                             \
    X(ONNX, Div, div, 0, 7, "A B -> C")                                                            \
    X(ONNX, Dropout, dropout, 0, 7,                                                                \
      "data ratio[12:] training_mode[12:] -> output mask : ~ratio[:12] ~seed[12:]")                \
    X(ONNX, DynamicQuantizeLinear, dynamic_quantize_linear, 0, 11, "x -> y y_scale y_zero_point")  \
    X(ONNX, Einsum, einsum, 0, 12, "Inputs... -> Output : equation")                               \
    X(ONNX, Elu, elu, 0, 1, "X -> Y : alpha ~consumed_inputs[:6]")                                 \
    X(ONNX, Equal, binary, MAP_EQUAL, 7, "A B -> C")                                               \
    X(ONNX, Erf, erf, 0, 9, "input -> output")                                                     \
    X(ONNX, Exp, unary, MAP_EXP, 1, "input -> output : ~consumed_inputs[:6]")                      \
    X(ONNX, Expand, expand, 0, 8, "input shape -> output")                                         \
    X(ONNX, Expm1, expm1, 0, 29, "input -> output")                                                \
    X(ONNX, EyeLike, eye_like, 0, 9, "input -> output : dtype k")                                  \
    X(ONNX, Flatten, flatten, 0, 1, "input -> output : axis")                                      \
    X(ONNX, Floor, unary, MAP_FLOOR, 1, "X -> Y : ~consumed_inputs[:6]")                           \
    X(ONNX, GRU, recurrent, CELL_GRU, 1,                                                           \
      "X W R B sequence_lens initial_h -> Y Y_h : activation_alpha activation_beta "               \
      "activations(Sigmoid|Tanh|Relu|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|"     \
      "Elu|Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size "          \
      "layout[14:] linear_before_reset[3:] ~output_sequence[:7]")                                  \
    X(ONNX, Gather, gather, 0, 1, "data indices -> output : axis")                                 \
    X(ONNX, GatherElements, gather_elements, 0, 11, "data indices -> output : axis")               \
    X(ONNX, GatherND, gather_nd, 0, 11, "data indices -> output : batch_dims[12:]")                \
    X(ONNX, GeGLU, geglu, 0, 29, "A B -> Y : approximate(none|tanh)")                              \
    X(ONNX, Gelu, gelu, false, 20, "X -> Y : approximate(none|tanh)")                              \
    X(ONNX, Gemm, gemm, 0, 7, "A B C -> Y : alpha beta transA transB")                             \
    X(ONNX, GlobalAveragePool, global_average_pool, 0, 1, "X -> Y")                                \
    X(ONNX, GlobalLpPool, global_lp_pool, 0, 2, "X -> Y : p")                                      \
    X(ONNX, GlobalMaxPool, global_max_pool, 0, 1, "X -> Y")                                        \
    X(ONNX, Greater, binary_swapped, MAP_LESS, 7, "A B -> C")                                      \
    X(ONNX, GreaterOrEqual, binary_swapped, MAP_LESS_EQUAL, 12, "A B -> C")                        \
    X(ONNX, GridSample, grid_sample, 0, 16,                                                        \
      "X grid -> Y : align_corners mode(linear|bilinear|nearest|cubic|bicubic) "                   \
      "padding_mode(zeros|border|reflection)")                                                     \
    X(ONNX, GroupNormalization, group_norm, 0, 18,                                                 \
      "X scale bias -> Y : epsilon num_groups ~stash_type[21:]")                                   \
    X(ONNX, GroupedMatMul, grouped_matmul, 0, 29,                                                  \
      "input weights group_indices bias -> output : transB")                                       \
    X(ONNX, HammingWindow, hamming_window, 0, 17,                                                  \
      "size -> output : alpha[29:] beta[29:] output_datatype periodic")                            \
    X(ONNX, HannWindow, hann_window, 0, 17, "size -> output : output_datatype periodic")           \
    X(ONNX, HardSigmoid, hard_sigmoid, 0, 1, "X -> Y : alpha beta ~consumed_inputs[:6]")           \
    X(ONNX, HardSwish, hard_swish, 0, 14, "X -> Y")                                                \
    X(ONNX, Hardmax, hardmax, 0, 1, "input -> output : axis")                                      \
    X(ONNX, Identity, identity, 0, 1, "input -> output")                                           \
    X(ONNX, If, control, CONTROL_IF, 1, "cond -> outputs... : else_branch then_branch")            \
    X(ONNX, ImageScaler, image_scaler, 0, 1, "input -> output : bias scale")                       \
    X(ONNX, InstanceNormalization, instance_norm, 0, 1,                                            \
      "input scale B -> output : ~consumed_inputs[:6] epsilon")                                    \
    X(ONNX, IsInf, is_inf, 0, 10, "X -> Y : detect_negative detect_positive")                      \
    X(ONNX, IsNaN, unary, MAP_IS_NAN, 9, "X -> Y")                                                 \
    X(ONNX, LRN, lrn, 0, 1, "X -> Y : alpha beta bias size")                                       \
    X(ONNX, LSTM, recurrent, CELL_LSTM, 1,                                                         \
      "X W R B sequence_lens initial_h initial_c P -> Y Y_h Y_c : activation_alpha "               \
      "activation_beta activations(Sigmoid|Tanh|Relu|Affine|LeakyRelu|ThresholdedRelu|"            \
      "ScaledTanh|HardSigmoid|Elu|Softsign|Softplus) clip "                                        \
      "direction(forward|reverse|bidirectional) "                                                  \
      "hidden_size input_forget layout[14:] ~output_sequence[:7]")                                 \
    X(ONNX, LayerNormalization, layer_norm, true, 1,                                               \
      "X Scale B -> Y Mean InvStdDev : axis epsilon stash_type(0|1|10|11|16)")                     \
    X(ONNX, LeakyRelu, leaky_relu, 0, 1, "X -> Y : alpha ~consumed_inputs[:6]")                    \
    X(ONNX, Less, binary, MAP_LESS, 7, "A B -> C")                                                 \
    X(ONNX, LessOrEqual, binary, MAP_LESS_EQUAL, 12, "A B -> C")                                   \
    X(ONNX, LinearAttention, linear_attention, 0, 27,                                              \
      "query key value past_state decay beta -> output present_state states[29:] : "               \
      "~chunk_size kv_num_heads q_num_heads scale "                                                \
      "update_rule(linear|gated|delta|gated_delta) v_num_heads[29:]")                              \
    X(ONNX, Log, unary, MAP_LOG, 1, "input -> output : ~consumed_inputs[:6]")                      \
    X(ONNX, Log1p, unary, MAP_LOG1P, 29, "input -> output")                                        \
    X(ONNX, LogCumSumExp, log_cum_sum_exp, 0, 29, "X -> Y : axis")                                 \
    X(ONNX, LogSoftmax, softmax, true, 1, "input -> output : axis")                                \
    X(ONNX, Loop, control, CONTROL_LOOP, 1, "M cond initial... -> outputs... : body")              \
    X(ONNX, LpNormalization, lp_norm, 0, 1, "input -> output : axis p(1|2)")                       \
    X(ONNX, LpPool, lp_pool, 0, 2,                                                                 \
      "X -> Y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) ceil_mode[18:] dilations[18:]"       \
      " kernel_shape p pads strides")                                                              \
    X(ONNX, MatMul, matmul, 0, 1, "A B -> Y")                                                      \
    X(ONNX, MatMulInteger, matmul_integer, 0, 10, "A B a_zero_point b_zero_point -> Y")            \
    X(ONNX, Max, variadic, MAP_MAX, 1, "data_0... -> max : ~consumed_inputs[:6]")                  \
    X(ONNX, MaxPool, max_pool, 0, 1,                                                               \
      "X -> Y Indices[8:] : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) ceil_mode[10:] "         \
      "dilations[10:] kernel_shape pads storage_order[8:](0|1) strides")                           \
    X(ONNX, MaxRoiPool, max_roi_pool, 0, 1, "X rois -> Y : pooled_shape spatial_scale")            \
    X(ONNX, MaxUnpool, max_unpool, 0, 9, "X I output_shape -> output : kernel_shape pads strides") \
    X(ONNX, Mean, mean, 0, 1, "data_0... -> mean : ~consumed_inputs[:6]")                          \
    X(ONNX, MeanVarianceNormalization, mean_variance_norm, 0, 9, "X -> Y : axes epsilon[29:]")     \
    X(ONNX, MelWeightMatrix, mel_weight_matrix, 0, 17,                                             \
      "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz -> output : "         \
      "output_datatype")                                                                           \
    X(ONNX, Min, variadic, MAP_MIN, 1, "data_0... -> min : ~consumed_inputs[:6]")                  \
    X(ONNX, Mish, mish, 0, 18, "X -> Y")                                                           \
    X(ONNX, Mod, mod, 0, 10, "A B -> C : fmod(0|1)")                                               \
    X(ONNX, Mul, binary, MAP_MUL, 7, "A B -> C")                                                   \
    X(ONNX, Multinomial, multinomial, 0, 7, "input -> output : dtype sample_size seed")            \
    X(ONNX, Neg, unary, MAP_NEG, 1, "X -> Y : ~consumed_inputs[:6]")                               \
    X(ONNX, NegativeLogLikelihoodLoss, likelihood_loss, 0, 12,                                     \
      "input target weight -> loss : ignore_index reduction(mean|sum|none)")                       \
    X(ONNX, NonMaxSuppression, non_max_suppression, 0, 10,                                         \
      "boxes scores max_output_boxes_per_class iou_threshold score_threshold -> "                  \
      "selected_indices : center_point_box")                                                       \
    X(ONNX, NonZero, non_zero, 0, 9, "X -> Y")                                                     \
    X(ONNX, Not, unary, MAP_NOT, 1, "X -> Y")                                                      \
    X(ONNX, OneHot, one_hot, 0, 9, "indices depth values -> output : axis")                        \
    X(ONNX, Optional, optional, 0, 15, "input -> output : ~type")                                  \
    X(ONNX, OptionalGetElement, optional_get_element, 0, 15, "input -> output")                    \
    X(ONNX, OptionalHasElement, optional_has_element, 0, 15, "input -> output")                    \
    X(ONNX, Or, binary, MAP_OR, 7, "A B -> C")                                                     \
    X(ONNX, PRelu, prelu, 0, 7, "X slope -> Y")                                                    \
    X(ONNX, Pack, pack, 0, 29, "X -> Y : axis bits group_size output_type radix")                  \
    X(ONNX, Pad, pad, 0, 2,                                                                        \
      "data pads[11:] constant_value[11:] axes[18:] -> output : "                                  \
      "mode(constant|reflect|edge|wrap) pads[:11] value[:11]")                                     \
    X(ONNX, Pow, pow, 0, 7, "X Y -> Z")                                                            \
    X(ONNX, QLinearConv, qlinear_conv, 0, 10,                                                      \
      "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B -> y : "               \
      "auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) dilations group kernel_shape pads "           \
      "strides")                                                                                   \
    X(ONNX, QLinearMatMul, qlinear_matmul, 0, 10,                                                  \
      "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point -> y")                   \
    X(ONNX, QuantizeLinear, quantize_linear, 0, 10,                                                \
      "x y_scale y_zero_point -> y : axis[13:] block_size[21:] output_dtype[21:] "                 \
      "precision[23:](0|1|10|11|16) saturate[19:]")                                                \
    X(ONNX, RMSNormalization, layer_norm, false, 23,                                               \
      "X scale -> Y : axis epsilon stash_type(0|1|10|11|16)")                                      \
    X(ONNX, RNN, recurrent, CELL_PLAIN, 1,                                                         \
      "X W R B sequence_lens initial_h -> Y Y_h : activation_alpha activation_beta "               \
      "activations(Sigmoid|Tanh|Relu|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|"     \
      "Elu|Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size "          \
      "layout[14:] ~output_sequence[:7]")                                                          \
    X(ONNX, RandomNormal, random_normal, false, 1, "-> output : dtype mean scale seed shape")      \
    X(ONNX, RandomNormalLike, random_normal, true, 1, "input -> output : dtype mean scale seed")   \
    X(ONNX, RandomUniform, random_uniform, false, 1, "-> output : dtype high low seed shape")      \
    X(ONNX, RandomUniformLike, random_uniform, true, 1, "input -> output : dtype high low seed")   \
    X(ONNX, Range, range, 0, 11, "start limit delta -> output : stash_type[27:]")                  \
    X(ONNX, Reciprocal, reciprocal, 0, 1, "X -> Y : ~consumed_inputs[:6]")                         \
    X(ONNX, ReduceL1, reduce_l1, 0, 1,                                                             \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceL2, reduce_l2, 0, 1,                                                             \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceLogSum, reduce_log_sum, 0, 1,                                                    \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceLogSumExp, reduce_log_sum_exp, 0, 1,                                             \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceMax, reduce, REDUCE_MAX, 1,                                                      \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceMean, reduce_mean, 0, 1,                                                         \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceMin, reduce, REDUCE_MIN, 1,                                                      \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceProd, reduce, REDUCE_PRODUCT, 1,                                                 \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, ReduceSum, reduce, REDUCE_SUM, 1,                                                      \
      "data axes[13:] -> reduced : axes[:13] keepdims noop_with_empty_axes[13:]")                  \
    X(ONNX, ReduceSumSquare, reduce_sum_square, 0, 1,                                              \
      "data axes[18:] -> reduced : axes[:18] keepdims noop_with_empty_axes[18:]")                  \
    X(ONNX, Relu, relu, 0, 1, "X -> Y : ~consumed_inputs[:6]")                                     \
    X(ONNX, Reshape, reshape, 0, 5, "data shape -> reshaped : allowzero[14:]")                     \
    X(ONNX, Resize, resize, 0, 10,                                                                 \
      "X roi[11:] scales sizes[11:] -> Y : antialias[18:] axes[18:] "                              \
      "coordinate_transformation_mode[11:](half_pixel|half_pixel_symmetric|pytorch_half_pixel|"    \
      "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize)"                          \
      " cubic_coeff_a[11:] exclude_outside[11:] extrapolation_value[11:] "                         \
      "keep_aspect_ratio_policy[18:](stretch|not_larger|not_smaller) "                             \
      "mode(nearest|linear|cubic) "                                                                \
      "nearest_mode[11:](round_prefer_floor|round_prefer_ceil|floor|ceil)")                        \
    X(ONNX, ReverseSequence, reverse_sequence, 0, 10,                                              \
      "input sequence_lens -> Y : batch_axis time_axis")                                           \
    X(ONNX, RoiAlign, roi_align, 0, 10,                                                            \
      "X rois batch_indices -> Y : "                                                               \
      "coordinate_transformation_mode[16:](half_pixel|output_half_pixel) mode(avg|max) "           \
      "output_height output_width sampling_ratio spatial_scale")                                   \
    X(ONNX, RotaryEmbedding, rotary_embedding, 0, 23,                                              \
      "X cos_cache sin_cache position_ids -> Y : interleaved num_heads rotary_embedding_dim")      \
    X(ONNX, Round, unary, MAP_ROUND, 11, "X -> Y")                                                 \
    X(ONNX, STFT, stft, 0, 17, "signal frame_step window frame_length -> output : onesided")       \
    X(ONNX, Scan, control, CONTROL_SCAN, 8,                                                        \
      "!sequence_lens[:9] inputs... -> outputs... : body directions[:9](0|1) num_scan_inputs "     \
      "scan_input_axes[9:] scan_input_directions[9:](0|1) scan_output_axes[9:] "                   \
      "scan_output_directions[9:](0|1)")                                                           \
    X(ONNX, Scatter, scatter_elements, 0, 9, "data indices updates -> output : axis")              \
    X(ONNX, ScatterElements, scatter_elements, 0, 11,                                              \
      "data indices updates -> output : axis reduction[16:](none|add|mul|min|max|mean)")           \
    X(ONNX, ScatterND, scatter_nd, 0, 11,                                                          \
      "data indices updates -> output : reduction[16:](none|add|mul|min|max|mean)")                \
    X(ONNX, Selu, selu, 0, 6, "X -> Y : alpha gamma")                                              \
    X(ONNX, SequenceAt, sequence_at, 0, 11, "input_sequence position -> tensor")                   \
    X(ONNX, SequenceConstruct, sequence_construct, 0, 11, "inputs... -> output_sequence")          \
    X(ONNX, SequenceEmpty, sequence_empty, 0, 11, "-> output : dtype")                             \
    X(ONNX, SequenceErase, sequence_erase, 0, 11, "input_sequence position -> output_sequence")    \
    X(ONNX, SequenceInsert, sequence_insert, 0, 11,                                                \
      "input_sequence tensor position -> output_sequence")                                         \
    X(ONNX, SequenceLength, sequence_length, 0, 11, "input_sequence -> length")                    \
    X(ONNX, SequenceMap, control, CONTROL_MAP, 17,                                                 \
      "input_sequence additional_inputs... -> out_sequence... : body")                             \
    X(ONNX, Shape, shape, 0, 1, "data -> shape : end[15:] start[15:]")                             \
    X(ONNX, Shrink, shrink, 0, 9, "input -> output : bias lambd")                                  \
    X(ONNX, Sigmoid, unary, MAP_SIGMOID, 1, "X -> Y : ~consumed_inputs[:6]")                       \
    X(ONNX, Sign, sign, 0, 9, "input -> output")                                                   \
    X(ONNX, SimplifiedLayerNormalization, layer_norm, false, 1,                                    \
      "X scale -> Y inv_std_var : axis epsilon stash_type(0|1|10|11|16)")                          \
    X(ONNX, Sin, unary, MAP_SIN, 7, "input -> output")                                             \
    X(ONNX, Sinh, unary, MAP_SINH, 9, "input -> output")                                           \
    X(ONNX, Size, size, 0, 1, "data -> size")                                                      \
    X(ONNX, Slice, slice, 0, 1,                                                                    \
      "data starts[10:] ends[10:] axes[10:] steps[10:] -> output : axes[:10] ends[:10] "           \
      "starts[:10]")                                                                               \
    X(ONNX, Softmax, softmax, false, 1, "input -> output : axis")                                  \
    X(ONNX, SoftmaxCrossEntropyLoss, cross_entropy_loss, 0, 12,                                    \
      "scores labels weights -> output log_prob : ignore_index reduction(mean|sum|none)")          \
    X(ONNX, Softplus, softplus, 0, 1, "X -> Y")                                                    \
    X(ONNX, Softsign, softsign, 0, 1, "input -> output")                                           \
    X(ONNX, SpaceToDepth, space_to_depth, 0, 1, "input -> output : blocksize mode[28:](DCR|CRD)")  \
    X(ONNX, Split, split, 0, 2,                                                                    \
      "input split[13:] -> outputs... : axis num_outputs[18:] split[:13]")                         \
    X(ONNX, SplitToSequence, split_to_sequence, 0, 11,                                             \
      "input split -> output_sequence : axis keepdims")                                            \
    X(ONNX, Sqrt, unary, MAP_SQRT, 1, "X -> Y : ~consumed_inputs[:6]")                             \
    X(ONNX, Squeeze, squeeze, 0, 1, "data axes[13:] -> squeezed : axes[:13]")                      \
    X(ONNX, Sub, binary, MAP_SUB, 7, "A B -> C")                                                   \
    X(ONNX, Sum, variadic, MAP_ADD, 1, "data_0... -> sum : ~consumed_inputs[:6]")                  \
    X(ONNX, SwiGLU, swiglu, 0, 28, "A B -> Y : alpha")                                             \
    X(ONNX, Swish, swish, 0, 24, "X -> Y : alpha")                                                 \
    X(ONNX, Tan, unary, MAP_TAN, 7, "input -> output")                                             \
    X(ONNX, Tanh, unary, MAP_TANH, 1, "input -> output : ~consumed_inputs[:6]")                    \
    X(ONNX, TensorScatter, tensor_scatter, 0, 24,                                                  \
      "past_cache update write_indices -> present_cache : axis mode(linear|circular)")             \
    X(ONNX, ThresholdedRelu, thresholded_relu, 0, 1, "X -> Y : alpha")                             \
    X(ONNX, Tile, tile, 0, 6, "input repeats -> output")                                           \
    X(ONNX, TopK, top_k, 0, 1,                                                                     \
      "X K[10:] -> Values Indices : axis k[:10] largest[11:] ~sorted[11:]")                        \
    X(ONNX, Transpose, transpose, 0, 1, "data -> transposed : perm")                               \
    X(ONNX, Trilu, trilu, 0, 14, "input k -> output : upper")                                      \
    X(ONNX, Unique, unique, 0, 11, "X -> Y indices inverse_indices counts : axis sorted")          \
    X(ONNX, Unpack, unpack, 0, 29, "X count -> Y : axis bits group_size radix")                    \
    X(ONNX, Unsqueeze, unsqueeze, 0, 1, "data axes[13:] -> expanded : axes[:13]")                  \
    X(ONNX, Upsample, resize, 0, 7, "X scales[9:] -> Y : mode(nearest|linear|cubic) scales[:9]")   \
    X(ONNX, Where, where, 0, 9, "condition X Y -> output")                                         \
    X(ONNX, Xor, binary, MAP_XOR, 7, "A B -> C")

#endif
