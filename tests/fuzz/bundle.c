/* The target for importing a bundle, and for all that then reads the session. Anyone can write a chain with
 * right hashes, so the target supplies them. */
#include "session/bundle/bundle.h"

#include <inttypes.h>

#include "archive/bundle.h"
#include "tests/fuzz/fixture.h"
#include "tests/fuzz/targets.h"

#define NAME "imported"

static void add_member(struct bundle_writer *writer, char *name, const struct buffer *bytes)
{
    struct tt_error error;
    MUST(bundle_writer_add(writer, name, bytes, &error));
    free(name);
}

static void add_event(struct buffer *lines, struct chain_head *head, const char *type, const json_t *body)
{
    AUTO_FREE char *text = json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY);
    head->n++;
    head->hash = audit_event_hash(head->hash.text, head->n, type, text);
    buffer_printf(lines, "%" PRId64 "\t%s\t%s\t%s\n", head->n, head->hash.text, type, text);
}

static void write_bundle(const json_t *values, struct buffer *out)
{
    struct tt_error error;
    AUTO_JSON json_t *manifest = json_pack("{ss si ss s[]}", "format", BUNDLE_FORMAT, "version",
                                           BUNDLE_VERSION, "session", NAME, "signatures");
    AUTO_BUFFER struct buffer events = {0};
    struct chain_head head = {0};
    JSON_EACH(value, values) {
        const char *type = json_object_iter_key(json_object_iter(value));
        json_t *body = json_object_get(value, type);
        if (text_equal(type, "open"))
            (void)json_object_set(manifest, "id", json_object_get(body, "id"));
        if (text_equal(type, "manifest"))
            (void)json_object_update(manifest, body);
        else if (type)
            add_event(&events, &head, type, body);
    }
    AUTO_JSON json_t *ending = json_pack("{ss sI}", "head", head.hash.text, "events", (json_int_t)head.n);
    CHECK(json_object_update_missing(manifest, ending) == 0);

    CLEANUP(bundle_writer_free_p) struct bundle_writer *writer = NULL;
    MUST(bundle_writer_new(buffer_sink(out), &writer, &error));
    AUTO_BUFFER struct buffer bytes = {0};
    json_add_to_buffer(&bytes, manifest, 0);
    add_member(writer, strdup(BUNDLE_MANIFEST), &bytes);
    JSON_EACH(value, values) {
        buffer_truncate(&bytes, 0);
        if (json_is_string(value) && text_decode_base64(&bytes, json_string_value(value)))
            add_member(
                writer,
                text_format(BUNDLE_OBJECTS "%s", digest_hex(digest_of(buffer_text(&bytes), bytes.size)).text),
                &bytes);
    }
    add_member(writer, strdup(BUNDLE_EVENTS "00000001.tsv"), &events);
    MUST(bundle_writer_finish(writer, &error));
}

static int keep_item(void *context, const tt_value *item)
{
    fuzz_check_json(json_from_value(item));
    return json_array_append_new(context, json_deep_copy(json_from_value(item)));
}

static int drop_bytes(UNUSED void *context, UNUSED const void *bytes, UNUSED size_t size)
{
    return 0;
}

static void check_result(tt_value **result)
{
    fuzz_check_json(json_from_value(*result));
    tt_value_free(TAKE(*result));
}

static void read_steps(struct tt_session *session, const json_t *imported)
{
    struct tt_error error;
    tt_value *result = NULL;
    AUTO_JSON json_t *steps = json_array();
    MUST(tt_session_log(session, NULL, keep_item, steps, &error));
    int64_t commands = 0;
    JSON_EACH(step, steps) {
        int64_t seq = json_get_integer(step, "seq");
        CHECK(seq == (int64_t)step_index + 1);
        commands += TEXT_IN(json_get_text(step, "kind"), "command", "trial");
        MUST(tt_session_show(session, seq, &result, &error));
        check_result(&result);
        (void)ACCEPTED(tt_session_output(session, seq, NULL, drop_bytes, NULL, &error));
        AUTO_FREE char *after = text_format("@%" PRId64, seq);
        if (ACCEPTED(tt_session_diff(session, "base", after, &result, &error)))
            check_result(&result);
    }
    CHECK(commands == json_get_integer(imported, "commands"));
    MUST(tt_session_status(session, NULL, &result, &error));
    check_result(&result);
    MUST(tt_session_blame(session, NULL, "src", keep_item, steps, &error));
    MUST(tt_store_grep(session->store, "o", NULL, keep_item, steps, &error));
    MUST(tt_store_sessions(session->store, keep_item, steps, &error));
}

static void check_json_file(const char *path)
{
    struct tt_error error;
    AUTO_JSON json_t *document = NULL;
    MUST(json_read_file(path, &document, &error));
}

static void write_reports(struct tt_session *session)
{
    struct tt_error error;
    AUTO_FREE char *path = fuzz_path("exported");
    MUST(tt_session_report(session, path, NULL, &error));
    MUST(tt_session_export(session, "native", path, NULL, &error));
    MUST(tt_session_export(session, "atif", path, NULL, &error));
    check_json_file(path);
    AUTO_FREE char *folder = fuzz_path("reports");
    AUTO_FREE char *report = fuzz_path("reports/report.json");
    MUST(tt_session_close(session, &(tt_close_options){sizeof(tt_close_options), folder}, NULL, &error));
    check_json_file(report);
}

static void check_sound(struct tt_store *store)
{
    struct tt_error error;
    tt_value *result = NULL;
    MUST(tt_store_verify(store, NULL, &result, &error));
    AUTO_JSON json_t *verdict = json_from_value(result);
    AUTO_FREE char *text = tt_value_to_json(result);
    CHECK_THAT(json_get_bool(verdict, "ok") && json_get_integer(verdict, "sessions") == 1, text);
}

/* What is imported can be exported, and is then the same session. */
static void check_round_trip(struct tt_session *session, const json_t *imported)
{
    struct tt_error error;
    AUTO_FREE char *path = fuzz_path("exported");
    MUST(tt_session_export(session, "bundle", path, NULL, &error));
    tt_value *result = NULL;
    MUST(tt_store_import(session->store, path, NULL, &result, &error));
    AUTO_JSON json_t *again = json_from_value(result);
    CHECK(!json_get_bool(again, "added"));
    CHECK(text_equal(json_get_text(again, "head"), json_get_text(imported, "head")));
}

/* JSON values: {TYPE: BODY} is an event, {"manifest": {...}} overrides members of the manifest, and a string
 * is an object, in base64. */
void fuzz_bundle(struct span input)
{
    struct tt_error error;
    AUTO_JSON json_t *values = fuzz_json_values(input);
    if (!values)
        return;
    AUTO_BUFFER struct buffer file = {0};
    write_bundle(values, &file);
    AUTO_FREE char *path = fuzz_write_file("bundle", span_of_buffer(&file));
    CLEANUP(tt_store_free_p) struct tt_store *store = fuzz_new_store("importing");
    tt_value *result = NULL;
    if (!ACCEPTED(tt_store_import(store, path, &(tt_import_options){sizeof(tt_import_options), NAME}, &result,
                                  &error))) {
        AUTO_JSON json_t *sessions = json_array();
        MUST(tt_store_sessions(store, keep_item, sessions, &error));
        CHECK(json_array_size(sessions) == 0);
        return;
    }
    AUTO_JSON json_t *imported = json_from_value(result);
    CLEANUP(tt_session_free_p) struct tt_session *session = NULL;
    MUST(tt_session_find(store, NAME, &session, &error));
    read_steps(session, imported);
    write_reports(session);
    check_round_trip(session, imported);
    check_sound(store);
}
