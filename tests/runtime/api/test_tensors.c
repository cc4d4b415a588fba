// Tensors that the host makes on a device, writes, or lends its memory to.
#include "fixture.h"

static tenon_tensor *create_on(tenon_context *place) {
    tenon_tensor *tensor = NULL;
    assert_ok(tenon_tensor_create_on(place, TENON_FLOAT32, SHAPE, 2, &tensor));
    return tensor;
}

static tenon_status write_input(tenon_tensor *tensor, int seed) {
    float values[ELEMENTS];
    for (size_t index = 0; index < ELEMENTS; index++) {
        values[index] = input_at(seed, index);
    }
    return tenon_tensor_write(tensor, values, sizeof values);
}

TEST(tensors_made_on_a_device_are_written_and_run_there) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = create_on(context);
    tenon_tensor *output = create_on(context);
    assert_ptr_equal(tenon_tensor_context(input), context);
    for (int seed = 1; seed <= 3; seed++) {
        assert_ok(write_input(input, seed));
        tenon_context_info before = context_info(context);
        assert_ok(run_into(session, input, output));
        assert_int_equal(context_info(context).downloaded_bytes, before.downloaded_bytes);
        assert_true(seed == 1 || context_info(context).uploaded_bytes == before.uploaded_bytes);
        assert_true(has_layers_values(output, seed));
    }
    tenon_session_release(session);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}

TEST(every_kind_of_memory_can_be_written) {
    tenon_context *cpu = NULL;
    assert_ok(tenon_context_default("cpu", NULL, &cpu));
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *output = input_tensor(0, ROWS);
    tenon_tensor *inputs[] = {
        create_on(cpu), buffer_tensor(0, ANY_USE),
        texture_tensor(WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst)};
    assert_non_null(tenon_tensor_data(inputs[0]));
    for (int index = 0; index < COUNT(inputs); index++) {
        assert_ok(write_input(inputs[index], index + 1));
        assert_ok(run_into(session, inputs[index], output));
        assert_true(has_layers_values(output, index + 1));
        tenon_tensor_release(inputs[index]);
    }
    tenon_tensor_release(output);
    tenon_session_release(session);
    tenon_context_release(cpu);
}

TEST(sizes_that_are_no_whole_words_go_there_and_back) {
    static const uint8_t given[] = {1, 2, 3, 4, 5};
    for (size_t count = 0; count <= sizeof given; count++) {
        uint8_t read[sizeof given] = {0};
        tenon_tensor *tensor = NULL;
        assert_ok(tenon_tensor_create_on(context, TENON_UINT8, &(int64_t){count}, 1, &tensor));
        assert_ok(tenon_tensor_write(tensor, given, count));
        assert_ok(tenon_tensor_read(tensor, read, count));
        assert_memory_equal(read, given, count);
        tenon_tensor_release(tensor);
    }
}

TEST(a_write_that_cannot_arrive_is_refused) {
    float value = 0;
    tenon_tensor *tensors[] = {create_on(context), buffer_tensor(0, WGPUBufferUsage_Storage), NULL,
                               NULL};
    assert_ok(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, NULL, &tensors[2]));
    assert_ok(tenon_sequence_create(tensors, 1, &tensors[3]));
    assert_status(tenon_tensor_write(tensors[0], &value, sizeof value), TENON_ERROR_ARGUMENT,
                  "has 160 bytes, but 4");
    assert_status(write_input(tensors[1], 1), TENON_ERROR_ARGUMENT, "CopyDst");
    assert_status(write_input(tensors[2], 1), TENON_ERROR_ARGUMENT, "memory");
    assert_status(write_input(tensors[3], 1), TENON_ERROR_ARGUMENT, "sequence");
    assert_ok(write_input(tensors[0], 1));
    for (int index = 0; index < COUNT(tensors); index++) {
        tenon_tensor_release(tensors[index]);
    }
    assert_status(tenon_tensor_create_on(context, TENON_UINT8, &(int64_t){1LL << 33}, 1, tensors),
                  TENON_ERROR_UNSUPPORTED, "can bind");
    assert_null(tensors[0]);
}

TEST(making_and_writing_survive_a_lack_of_memory) {
    atomic_int *countdowns[] = {&spy.failing_buffer, &spy.failing_allocation};
    for (int kind = 0; kind < COUNT(countdowns); kind++) {
        bool is_cut = true;
        for (int point = 1; is_cut; point++) {
            tenon_tensor *tensor = NULL;
            *countdowns[kind] = point;
            tenon_status status = tenon_tensor_create_on(context, TENON_FLOAT32, SHAPE, 2, &tensor);
            status = status == TENON_OK ? write_input(tensor, 1) : status;
            is_cut = atomic_exchange(countdowns[kind], 0) == 0;
            assert_true(status == TENON_OK || (is_cut && status == TENON_ERROR_MEMORY));
            tenon_tensor_release(tensor);
            spy_finish_work();
            assert_nothing_is_left();
            assert_ok(import_host(NULL));
        }
    }
}

static void count_call(void *calls) {
    ++*(int *)calls;
}

TEST(the_release_callback_comes_once_after_the_last_holder) {
    int calls = 0;
    tenon_tensor *sequence = NULL;
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    assert_ok(tenon_tensor_set_release(output, count_call, &calls));
    assert_status(tenon_tensor_set_release(output, count_call, NULL), TENON_ERROR_ARGUMENT,
                  "already");
    assert_ok(tenon_sequence_create(&output, 1, &sequence));
    tenon_run *run = start(session, input, output);
    tenon_tensor_release(output);
    tenon_tensor_release(sequence);
    assert_ok(tenon_run_wait(run));
    assert_int_equal(calls, 0);
    tenon_run_release(run);
    assert_int_equal(calls, 1);
    tenon_tensor_release(input);
    tenon_session_release(session);
    assert_int_equal(calls, 1);
}

TEST(a_run_may_be_the_last_holder_of_the_hosts_memory) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = NULL;
    float *values = malloc(TENSOR_BYTES);
    assert_ok(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, values, &input));
    assert_ok(tenon_tensor_set_release(input, free, values));
    assert_ok(write_input(input, 2));
    tenon_run *run = start(session, input, NULL);
    tenon_tensor_release(input);
    assert_ok(tenon_run_wait(run));
    assert_true(has_layers_values(tenon_run_output(run, 0), 2));
    tenon_run_release(run);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAIN_TEST(tensors_made_on_a_device_are_written_and_run_there),
        PLAIN_TEST(every_kind_of_memory_can_be_written),
        PLAIN_TEST(sizes_that_are_no_whole_words_go_there_and_back),
        PLAIN_TEST(a_write_that_cannot_arrive_is_refused),
        PLAIN_TEST(making_and_writing_survive_a_lack_of_memory),
        PLAIN_TEST(the_release_callback_comes_once_after_the_last_holder),
        PLAIN_TEST(a_run_may_be_the_last_holder_of_the_hosts_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
