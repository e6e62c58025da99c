#include <float.h>

#include "base/clock.h"
#include "base/json.h"
#include "support.h"

/* Takes over `json`. */
static void assert_prints(json_t *json, const char *expected)
{
    AUTO_BUFFER struct buffer out = {0};
    json_add_to_buffer(&out, json, JSON_SORT_KEYS);
    json_decref(json);
    assert_string_equal(buffer_text(&out), expected);
}

static void seconds_print_without_noise(UNUSED void **state)
{
    assert_prints(json_seconds(30 * NS_PER_SECOND), "30");
    assert_prints(json_seconds(100 * NS_PER_MS), "0.1");
    assert_prints(json_seconds(INT64_C(86400123456000)), "86400.123456");
}

static void the_largest_numbers_do_not_round_to_infinity(UNUSED void **state)
{
    assert_prints(json_real(-DBL_MAX), "-1.7976931348623157e308");
    assert_prints(json_real(1.0 / 3), "0.333333333333333");
}

static void durations_survive_a_round_trip(UNUSED void **state)
{
    uint64_t seed = 3;
    for (int i = 0; i < 1000; i++) {
        int64_t duration_ns = (int64_t)(1 + seeded_below(&seed, 2000000000)) * NS_PER_US;
        AUTO_JSON json_t *object = json_pack("{s:o}", "t", json_seconds(duration_ns));
        assert_int_equal(json_get_duration_ns(object, "t"), duration_ns);
    }
}

static void any_bytes_become_a_string(UNUSED void **state)
{
    assert_prints(json_lossy("x\0\xff", 3), "\"x\\u0000\xef\xbf\xbd\"");
    assert_prints(json_lossy(NULL, 0), "\"\"");
    assert_prints(json_text(NULL), "null");
}

static void exact_bytes_travel_as_base64_only_if_they_must(UNUSED void **state)
{
    AUTO_JSON json_t *object = json_object();
    assert_int_equal(json_set_exact(object, "good", "\xc3\xa9", NULL), 0);
    assert_int_equal(json_set_exact(object, "bad", "\xe9", NULL), 0);
    assert_false(json_has(object, "good_base64"));
    assert_string_equal(json_get_text(object, "bad_base64"), "6Q==");
    assert_new_string(json_get_exact(object, "good"), "\xc3\xa9");
    assert_new_string(json_get_exact(object, "bad"), "\xe9");
    assert_null(json_get_exact(object, "absent"));
}

static void errors_give_the_place(UNUSED void **state)
{
    static const char text[] = "{\"a\": 1,\n \"a\": 2}";
    struct tt_error error = {0};
    json_t *json = NULL;
    assert_int_equal(json_parse(text, sizeof text - 1, "policy.json", &json, &error), TT_INVALID);
    assert_mentions(&error, "policy.json, line 2");
    assert_int_equal(json_parse(NULL, 0, "empty", &json, NULL), TT_INVALID);
    assert_int_equal(json_parse("1 2", 3, "two", &json, NULL), TT_INVALID);
}

static void files_may_have_a_byte_order_mark(UNUSED void **state)
{
    write_text("utf-8", "\xef\xbb\xbf[1]");
    write_bytes("utf-16le", "\xff\xfe[\0001\0]\0", 8);
    write_bytes("utf-16be", "\xfe\xff\0[\0001\0]", 8);
    for (const char *const *name = STRINGS("utf-8", "utf-16le", "utf-16be"); *name; name++) {
        json_t *json = NULL;
        assert_int_equal(json_read_file(*name, &json, NULL), 0);
        assert_prints(json, "[1]");
    }
}

static void a_failed_allocation_is_passed_on(UNUSED void **state)
{
    AUTO_JSON json_t *object = json_object();
    AUTO_JSON json_t *array = json_array();
    assert_int_equal(json_set(object, "key", NULL, NULL), TT_NO_MEMORY);
    assert_int_equal(json_merge(object, NULL, NULL), TT_NO_MEMORY);
    assert_int_equal(json_append(array, NULL, NULL), TT_NO_MEMORY);
}

static void public_readers_can_be_nested(UNUSED void **state)
{
    AUTO_JSON json_t *json = json_pack("{s:[i]}", "list", 5);
    const tt_value *value = json_to_value(json);
    assert_int_equal(tt_value_integer(tt_value_at(tt_value_get(value, "list"), 0)), 5);
    assert_int_equal(tt_value_integer(tt_value_at(tt_value_get(value, "absent"), 0)), 0);
    assert_null(tt_value_string(value, NULL));
    assert_new_string(tt_value_to_json(value), "{\"list\":[5]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seconds_print_without_noise),
        cmocka_unit_test(the_largest_numbers_do_not_round_to_infinity),
        cmocka_unit_test(durations_survive_a_round_trip),
        cmocka_unit_test(any_bytes_become_a_string),
        cmocka_unit_test(exact_bytes_travel_as_base64_only_if_they_must),
        cmocka_unit_test(errors_give_the_place),
        TEST_IN_FOLDER(files_may_have_a_byte_order_mark),
        cmocka_unit_test(a_failed_allocation_is_passed_on),
        cmocka_unit_test(public_readers_can_be_nested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
