// What a model says about itself.
#include <string.h>

#include "fixture.h"

// Protobuf lets fields follow a whole message. Each of these is a key, a length and the bytes.
static const char FIELDS[] = "\x12\x05maker"
                             "\x1a\x03"
                             "2.1"
                             "\x22\x03org"
                             "\x28\x80\x80\x80\x80\x80\x20" // the version, a number
                             "\x32\x04says"
                             "\x72\x09\x0a\x01k\x12\x04some"
                             "\x72\x06\x0a\x04none";
static const char DAMAGED_PAIR[] = "\x72\x03\x0a\x05k";

static tenon_status open_with(const char *fields, tenon_session **session) {
    Bytes model = model_bytes(&DOUBLING);
    size_t size = model.size + strlen(fields);
    char *bytes = malloc(size + 1);
    assert_non_null(bytes);
    memcpy(bytes, model.data, model.size);
    memcpy(bytes + model.size, fields, strlen(fields) + 1);
    tenon_session_options options = {sizeof options, .providers = "cpu", .copy_bytes = true};
    tenon_status status = tenon_session_create_from_bytes(bytes, size, &options, session);
    free(bytes);
    free(model.data);
    return status;
}

TEST(the_fields_are_those_of_the_file) {
    tenon_session *session = NULL;
    tenon_model_info info = {.size = sizeof info};
    assert_ok(open_with(FIELDS, &session));
    assert_ok(tenon_session_get_model(session, &info));
    assert_string_equal(info.producer_name, "maker");
    assert_string_equal(info.producer_version, "2.1");
    assert_string_equal(info.domain, "org");
    assert_int_equal(info.version, 1LL << 40);
    assert_string_equal(info.description, "says");
    assert_string_equal(info.graph_name, "");
    assert_int_equal(info.key_count, 2);
    assert_string_equal(info.keys[0], "k");
    assert_string_equal(info.values[0], "some");
    assert_string_equal(info.keys[1], "none");
    assert_string_equal(info.values[1], "");
    tenon_session_release(session);
}

TEST(an_older_struct_gets_only_its_own_fields) {
    tenon_session *session = NULL;
    tenon_model_info info = {.size = offsetof(tenon_model_info, domain)};
    assert_ok(open_with("", &session));
    assert_ok(tenon_session_get_model(session, &info));
    assert_string_equal(info.producer_version, "");
    assert_null(info.domain);
    tenon_session_release(session);
}

TEST(a_damaged_pair_is_refused) {
    tenon_session *session = NULL;
    assert_status(open_with(DAMAGED_PAIR, &session), TENON_ERROR_MODEL, "damaged");
}

int main(void) {
    const struct CMUnitTest tests[] = {BARE_TEST(the_fields_are_those_of_the_file),
                                       BARE_TEST(an_older_struct_gets_only_its_own_fields),
                                       BARE_TEST(a_damaged_pair_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
