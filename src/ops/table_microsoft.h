// The operators of com.microsoft; table.h describes the rows.
#ifndef TENON_OPS_TABLE_MICROSOFT_H
#define TENON_OPS_TABLE_MICROSOFT_H

#define MICROSOFT_OPERATORS(X)                                                                     \
    X(MICROSOFT, Attention, projected_attention, true, 1,                                          \
      "input weights bias mask_index past attention_bias ~past_sequence_length -> output "         \
      "present : do_rotary(0) mask_filter_value num_heads past_present_share_buffer(0) "           \
      "qkv_hidden_sizes ~rotary_embedding_dim scale unidirectional")                               \
    X(MICROSOFT, BiasAdd, variadic, MAP_ADD, 1, "X bias skip -> Y")                                \
    X(MICROSOFT, BiasGelu, gelu, false, 1, "A B -> C")                                             \
    X(MICROSOFT, BiasSoftmax, bias_softmax, 0, 1, "data bias -> output : axis is_inner_broadcast") \
    X(MICROSOFT, BiasSplitGelu, bias_split_gelu, 0, 1, "X bias -> Y")                              \
    X(MICROSOFT, CDist, distances, 0, 1, "A B -> C : metric(sqeuclidean|euclidean)")               \
    X(MICROSOFT, CausalConvWithState, laid_out_causal_conv, 0, 1,                                  \
      "input weight bias past_state -> output present_state !state_update : "                      \
      "activation(none|silu|swish) channels_last dilation input_channel_offset(0) "                \
      "input_channels(0) ndim(1) state_channels_last(-1) state_length(0) "                         \
      "state_update_capacity(0) state_window(0)")                                                  \
    X(MICROSOFT, DequantizeLinear, dequantize_linear, 0, 1, "x x_scale x_zero_point -> y : axis")  \
    X(MICROSOFT, DynamicQuantizeLSTM, quantised_lstm, CELL_LSTM, 1,                                \
      "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale "                  \
      "R_zero_point -> Y Y_h Y_c : activation_alpha activation_beta "                              \
      "activations(Sigmoid|Tanh|Relu|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|"     \
      "Elu|Softsign|Softplus) clip direction(forward|reverse|bidirectional) hidden_size "          \
      "input_forget")                                                                              \
    X(MICROSOFT, DynamicQuantizeMatMul, dynamic_quantize_matmul, 0, 1,                             \
      "A B b_scale b_zero_point bias -> Y")                                                        \
    X(MICROSOFT, EmbedLayerNormalization, embed_layer_norm, false, 1,                              \
      "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta"       \
      " mask position_ids -> output mask_index embedding_sum : epsilon ~mask_index_type")          \
    X(MICROSOFT, FastGelu, gelu, true, 1, "X bias -> Y")                                           \
    X(MICROSOFT, FusedConv, conv, 0, 1,                                                            \
      "X W B Z -> Y : activation(|Relu|Tanh|Sigmoid|LeakyRelu|Clip|HardSigmoid) "                  \
      "activation_params auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) dilations group "           \
      "kernel_shape pads strides")                                                                 \
    X(MICROSOFT, FusedGemm, fused_gemm, 0, 1,                                                      \
      "A B C -> Y : "                                                                              \
      "activation(Elu|HardSigmoid|LeakyRelu|Relu|Selu|Sigmoid|Softplus|"                           \
      "Softsign|Tanh|ThresholdedRelu)"                                                             \
      " activation_alpha activation_beta activation_gamma alpha beta transA transB")               \
    X(MICROSOFT, FusedMatMul, matmul, 0, 1,                                                        \
      "A B -> Y : alpha transA transB transBatchA transBatchB")                                    \
    X(MICROSOFT, GatedAdd, gated_add, 0, 1, "X Y gate !gate_weight -> output")                     \
    X(MICROSOFT, GatedDeltaNet, gated_delta_net, 0, 1,                                             \
      "query key value !cu_seqlens decay beta initial_state a_log dt_bias !capture_count "         \
      "!state_update_active -> output final_state !state_update : "                                \
      "beta_activation(none|sigmoid) ~chunk_size "                                                 \
      "gate_activation(none|softplus|qwen|sigmoid|kda) gate_lower_bound qk_l2_norm scale "         \
      "state_update_capacity(0) update_rule(linear|gated|delta|gated_delta)")                      \
    X(MICROSOFT, GatedRMSNorm, gated_rms_norm, 0, 1,                                               \
      "X scale gate -> Y : activation(silu|swish|sigmoid) epsilon")                                \
    X(MICROSOFT, GatherBlockQuantized, gather_block_quantized, 0, 1,                               \
      "data indices scales zero_points -> output : bits(2|4|8) block_size gather_axis "            \
      "quantize_axis")                                                                             \
    X(MICROSOFT, GatherND, gather_nd, 0, 1, "data indices -> output")                              \
    X(MICROSOFT, Gelu, gelu, false, 1, "X -> Y")                                                   \
    X(MICROSOFT, GemmFastGelu, gemm_fast_gelu, true, 1, "X W bias -> Y")                           \
    X(MICROSOFT, GridSample, grid_sample, 0, 1,                                                    \
      "X Grid -> Y : align_corners mode(bilinear|nearest|bicubic) "                                \
      "padding_mode(zeros|border|reflection)")                                                     \
    X(MICROSOFT, GroupNorm, group_norm_activated, 0, 1,                                            \
      "X gamma beta -> Y : activation channels_last epsilon groups")                               \
    X(MICROSOFT, GroupQueryAttention, group_query_attention, 0, 1,                                 \
      "query key value past_key past_value seqlens_k total_sequence_length cos_cache "             \
      "sin_cache position_ids attention_bias head_sink k_scale v_scale q_norm_weight "             \
      "k_norm_weight query_seqlens -> output present_key present_value !output_qk : causal "       \
      "do_rotary k_norm_epsilon k_quant_type(NONE|PER_TENSOR|PER_CHANNEL) "                        \
      "kv_cache_bit_width(0|4|8) kv_num_heads local_window_size num_heads q_norm_epsilon "         \
      "qk_norm_epsilon qk_output(0) rotary_interleaved scale sliding_window_cache "                \
      "smooth_softmax softcap v_quant_type(NONE|PER_TENSOR|PER_CHANNEL)")                          \
    X(MICROSOFT, Inverse, inverse, 0, 1, "X -> Y")                                                 \
    X(MICROSOFT, LinearAttention, grouped_linear_attention, 0, 1,                                  \
      "query key value past_state decay beta -> output present_state : ~chunk_size "               \
      "kv_num_heads q_num_heads scale state_window(0) "                                            \
      "update_rule(linear|gated|delta|gated_delta)")                                               \
    X(MICROSOFT, LinearAttentionGate, linear_attention_gate, 0, 1,                                 \
      "a dt_bias decay_scale b -> decay beta")                                                     \
    X(MICROSOFT, MRotaryEmbedding, multimodal_rotary_embedding, 0, 1,                              \
      "input position_ids cos_cache sin_cache -> output : interleaved is_packed_batching(0) "      \
      "mrope_layout mrope_section num_heads rotary_embedding_dim scale")                           \
    X(MICROSOFT, MatMulBnb4, matmul_bnb4, 0, 1,                                                    \
      "A B absmax -> Y : K N block_size quant_type(0|1) ~training_mode transB")                    \
    X(MICROSOFT, MatMulIntegerToFloat, matmul_integer_to_float, 0, 1,                              \
      "A B a_scale b_scale a_zero_point b_zero_point bias -> Y")                                   \
    X(MICROSOFT, MatMulNBits, matmul_n_bits, 0, 1,                                                 \
      "A B scales zero_points g_idx bias -> Y : K N accuracy_level bits(2|4|8) block_size "        \
      "weight_prepacked(0)")                                                                       \
    X(MICROSOFT, MoE, experts, false, 1,                                                           \
      "input router_probs fc1_experts_weights fc1_experts_bias fc2_experts_weights "               \
      "fc2_experts_bias fc3_experts_weights fc3_experts_bias -> output : activation_alpha "        \
      "activation_beta activation_type(relu|relu2|gelu|silu|identity|swiglu|geglu) k "             \
      "normalize_routing_weights swiglu_fusion swiglu_limit swiglu_limit_after_activation "        \
      "use_sparse_mixer")                                                                          \
    X(MICROSOFT, MultiHeadAttention, multi_head_attention, 0, 1,                                   \
      "query key value bias key_padding_mask attention_bias past_key past_value "                  \
      "!past_sequence_length !cache_indirection -> output present_key present_value qk : "         \
      "mask_filter_value num_heads scale unidirectional")                                          \
    X(MICROSOFT, NhwcConv, channels_last_conv, 0, 1,                                               \
      "X W B -> Y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) dilations group "                \
      "kernel_shape pads strides")                                                                 \
    X(MICROSOFT, NhwcMaxPool, channels_last_bytes, true, 1,                                        \
      "x -> y : auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) ceil_mode dilations "                \
      "kernel_shape pads strides")                                                                 \
    X(MICROSOFT, QAttention, quantised_attention, true, 1,                                         \
      "input weight bias input_scale weight_scale mask_index input_zero_point "                    \
      "weight_zero_point past -> output present : do_rotary(0) mask_filter_value num_heads "       \
      "past_present_share_buffer(0) scale unidirectional")                                         \
    X(MICROSOFT, QEmbedLayerNormalization, embed_layer_norm, true, 1,                              \
      "input_ids segment_ids word_embedding_quant position_embedding_quant segment_embedding "     \
      "gamma_quant beta_quant mask word_embedding_scale position_embedding_scale "                 \
      "segment_embedding_scale gamma_scale beta_scale word_embedding_zero_point "                  \
      "position_embedding_zero_point segment_embedding_zero_point gamma_zero_point "               \
      "beta_zero_point -> layernorm_out mask_index_out : epsilon")                                 \
    X(MICROSOFT, QGemm, quantised_gemm, 0, 1,                                                      \
      "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point -> Y : alpha "         \
      "transA transB")                                                                             \
    X(MICROSOFT, QLinearAdd, qlinear_binary, MAP_ADD, 1,                                           \
      "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point -> C")                   \
    X(MICROSOFT, QLinearAveragePool, qlinear_unary, 0, 1,                                          \
      "X x_scale x_zero_point y_scale y_zero_point -> Y : "                                        \
      "auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) ceil_mode channels_last "                     \
      "count_include_pad kernel_shape pads strides")                                               \
    X(MICROSOFT, QLinearConcat, qlinear_concat, 0, 1,                                              \
      "Y_scale Y_zero_point inputs... -> Y : axis")                                                \
    X(MICROSOFT, QLinearConv, channels_last_bytes, false, 1,                                       \
      "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B -> y : "               \
      "auto_pad(|NOTSET|SAME_UPPER|SAME_LOWER|VALID) channels_last dilations group "               \
      "kernel_shape pads strides")                                                                 \
    X(MICROSOFT, QLinearGlobalAveragePool, qlinear_unary, 0, 1,                                    \
      "X x_scale x_zero_point y_scale y_zero_point -> Y : channels_last")                          \
    X(MICROSOFT, QLinearLeakyRelu, qlinear_unary, 0, 1,                                            \
      "X X_scale X_zero_point Y_scale Y_zero_point -> Y : alpha")                                  \
    X(MICROSOFT, QLinearMul, qlinear_binary, MAP_MUL, 1,                                           \
      "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point -> C")                   \
    X(MICROSOFT, QLinearSigmoid, qlinear_unary, MAP_SIGMOID, 1,                                    \
      "X X_scale X_zero_point Y_scale Y_zero_point -> Y")                                          \
    X(MICROSOFT, QLinearSoftmax, qlinear_unary, false, 1,                                          \
      "X X_scale x_zero_point y_scale y_zero_point -> Y : axis opset")                             \
    X(MICROSOFT, QLinearWhere, qlinear_where, 0, 1,                                                \
      "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point -> Z")         \
    X(MICROSOFT, QMoE, experts, true, 1,                                                           \
      "input router_probs fc1_experts_weights fc1_scales fc1_experts_bias fc2_experts_weights"     \
      " fc2_scales fc2_experts_bias fc3_experts_weights fc3_scales fc3_experts_bias "              \
      "fc1_zero_points fc2_zero_points fc3_zero_points router_weights !fc1_global_scale "          \
      "!fc2_global_scale !fc1_act_scale !fc2_act_scale !fc1_act_block_scale "                      \
      "!fc2_act_block_scale -> output : accuracy_level activation_alpha activation_beta "          \
      "activation_type(relu|relu2|gelu|silu|identity|swiglu|geglu) k "                             \
      "normalize_routing_weights swiglu_fusion swiglu_limit swiglu_limit_after_activation "        \
      "use_sparse_mixer block_size expert_weight_bits(2|4|8) fc1_expert_weight_bits(2|4|8) "       \
      "fc2_expert_weight_bits(2|4|8) fc3_expert_weight_bits(2|4|8) quant_type(int) "               \
      "weights_prepacked")                                                                         \
    X(MICROSOFT, QuantizeLinear, quantize_linear, 0, 1, "x y_scale y_zero_point -> y : axis")      \
    X(MICROSOFT, QuickGelu, quick_gelu, 0, 1, "X -> Y : alpha")                                    \
    X(MICROSOFT, RelativePositionBias, relative_position_bias, 0, 1,                               \
      "bias_table query_length key_length -> output : is_bidirectional max_distance")              \
    X(MICROSOFT, RotaryEmbedding, positioned_rotary_embedding, 0, 1,                               \
      "input position_ids cos_cache sin_cache -> output : interleaved is_packed_batching(0)"       \
      " num_heads rotary_embedding_dim ~scale")                                                    \
    X(MICROSOFT, SkipGroupNorm, skip_group_norm, 0, 1,                                             \
      "X gamma beta skip bias -> Y S : activation channels_last epsilon groups")                   \
    X(MICROSOFT, SkipLayerNormalization, skip_layer_norm, true, 1,                                 \
      "input skip gamma beta bias -> output mean inv_std_var input_skip_bias_sum : epsilon")       \
    X(MICROSOFT, SkipSimplifiedLayerNormalization, skip_layer_norm, false, 1,                      \
      "input skip gamma bias -> output mean inv_std_var input_skip_bias_sum : epsilon")            \
    X(MICROSOFT, TransposeMatMul, matmul, 0, 1, "A B -> Y : alpha transA transB")                  \
    X(MICROSOFT, Trilu, trilu, 0, 1, "X k -> Y : upper")

#endif
