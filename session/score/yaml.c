#include "session/score/yaml.h"

#include <yaml.h>

#include "base/library.h"
#include "base/text.h"

#define MERGE_TAG "tag:yaml.org,2002:merge"

enum {
    DEPTH_MAX = 256,
    ALIASED_VALUES_MAX = 10 * 1000 * 1000,
};

struct libyaml {
    LIBRARY_FUNCTION(yaml_parser_initialize);
    LIBRARY_FUNCTION(yaml_parser_set_input_string);
    LIBRARY_FUNCTION(yaml_parser_parse);
    LIBRARY_FUNCTION(yaml_parser_delete);
    LIBRARY_FUNCTION(yaml_event_delete);
};

/* A value, with its measures as if every alias in it were written out. */
struct node {
    json_t *value;
    int64_t count;
    int64_t height;
    bool merges; /* as a key: it is "<<", and not quoted as text */
};

/* A list or mapping that has not ended yet. */
struct frame {
    struct node node;
    char *anchor;
    json_t *key; /* that waits for its value */
    bool key_merges;
};

struct reader {
    struct libyaml library;
    yaml_parser_t parser;
    bool has_parser;
    const char *name;
    const char *text;
    yaml_mark_t mark; /* of the latest event */
    json_t *anchors;  /* name: [value, count, height] */
    int64_t aliased_values;
    struct frame frames[DEPTH_MAX];
    size_t depth;
    json_t *root;
};

static void frame_free(struct frame *frame)
{
    json_decref(frame->node.value);
    json_decref(frame->key);
    free(frame->anchor);
}

static void reader_free(struct reader *reader)
{
    while (reader->depth > 0)
        frame_free(&reader->frames[--reader->depth]);
    json_decref(reader->anchors);
    json_decref(reader->root);
    if (reader->has_parser)
        reader->library.yaml_parser_delete(&reader->parser);
}

static int locate(const struct reader *reader, int code, struct tt_error *error)
{
    return error_prefix(error, code, "%s, line %zu, column %zu", reader->name, reader->mark.line + 1,
                        reader->mark.column + 1);
}

#define refuse(reader, error, ...) locate(reader, error_set(error, TT_INVALID, __VA_ARGS__), error)

static int describe_syntax_error(struct reader *reader, struct tt_error *error)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return error_no_memory(error);
    reader->mark = parser->problem_mark;
    /* A bad character is reported by its offset alone. */
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++) {
        reader->mark.line += reader->text[i] == '\n';
        reader->mark.column = reader->text[i] == '\n' ? 0 : reader->mark.column + 1;
    }
    int code = refuse(reader, error, "not valid YAML: %s", parser->problem ? parser->problem : "bad syntax");
    if (parser->context)
        error_append(error, ", %s from line %zu", parser->context, parser->context_mark.line + 1);
    return code;
}

/* The mapping's own members win, wherever they stand, and so does an earlier source over a later one. */
static int merge(const struct reader *reader, json_t *mapping, json_t *sources, struct tt_error *error)
{
    size_t count = json_is_array(sources) ? json_array_size(sources) : 1;
    for (size_t i = 0; i < count; i++) {
        json_t *source = json_is_array(sources) ? json_array_get(sources, i) : sources;
        if (!json_is_object(source))
            return refuse(reader, error, "'<<' merges a mapping or a list of them, not %s",
                          json_type_name(source));
        if (json_object_update_missing(mapping, source) < 0)
            return error_no_memory(error);
    }
    return 0;
}

static int add_to_mapping(const struct reader *reader, struct frame *frame, struct node node,
                          struct tt_error *error)
{
    json_t *value = node.value;
    if (!frame->key) {
        if (json_is_array(value) || json_is_object(value))
            return refuse(reader, error, "a key must be text, not %s; put it in quotes",
                          json_type_name(value));
        frame->key = json_incref(value);
        frame->key_merges = node.merges;
        return 0;
    }
    AUTO_JSON json_t *key = TAKE(frame->key);
    const char *name = json_is_string(key) ? json_string_value(key) : "null";
    if (frame->key_merges)
        return merge(reader, frame->node.value, value, error);
    return json_set(frame->node.value, name, json_incref(value), error);
}

/* Puts a finished value, which it borrows, in its place. */
static int place(struct reader *reader, struct node node, const char *anchor, struct tt_error *error)
{
    TRY(allocated(node.value, error));
    if (anchor)
        TRY(json_set(reader->anchors, anchor,
                     json_pack("[OII]", node.value, (json_int_t)node.count, (json_int_t)node.height), error));
    if (reader->depth == 0) {
        if (json_is_null(node.value))
            return 0;
        if (reader->root)
            return refuse(reader, error, "this ends a second document; keep only one in the file");
        reader->root = json_incref(node.value);
        return 0;
    }
    struct frame *parent = &reader->frames[reader->depth - 1];
    parent->node.count += node.count;
    parent->node.height = GREATER(parent->node.height, node.height + 1);
    if (json_is_object(parent->node.value))
        return add_to_mapping(reader, parent, node, error);
    return json_append(parent->node.value, json_incref(node.value), error);
}

static int take_scalar(struct reader *reader, const yaml_event_t *event, struct tt_error *error)
{
    const char *text = (const char *)event->data.scalar.value;
    bool is_null = event->data.scalar.plain_implicit && TEXT_IN(text, "", "~", "null", "Null", "NULL");
    AUTO_JSON json_t *value = is_null ? json_null() : json_lossy(text, event->data.scalar.length);
    bool merges = text_equal(text, "<<") && (event->data.scalar.plain_implicit ||
                                             text_equal((const char *)event->data.scalar.tag, MERGE_TAG));
    return place(reader, (struct node){value, 1, 0, merges}, (const char *)event->data.scalar.anchor, error);
}

static int take_alias(struct reader *reader, const char *anchor, struct tt_error *error)
{
    const json_t *entry = json_object_get(reader->anchors, anchor);
    if (!entry)
        return refuse(reader, error, "no value with the anchor '&%.100s' ends before this alias", anchor);
    struct node node = {json_array_get(entry, 0), json_integer_value(json_array_get(entry, 1)),
                        json_integer_value(json_array_get(entry, 2))};
    reader->aliased_values += node.count;
    if (reader->aliased_values > ALIASED_VALUES_MAX || node.height + (int64_t)reader->depth > DEPTH_MAX)
        return refuse(reader, error, "aliases expand to more than %d values or %d levels; use $ref instead",
                      ALIASED_VALUES_MAX, DEPTH_MAX);
    return place(reader, node, NULL, error);
}

static int begin(struct reader *reader, json_t *(*make)(void), const yaml_char_t *anchor,
                 struct tt_error *error)
{
    if (reader->depth == DEPTH_MAX)
        return refuse(reader, error, "nested more than %d levels deep; use $ref instead", DEPTH_MAX);
    struct frame *frame = &reader->frames[reader->depth++];
    *frame = (struct frame){{make(), 1, 1}, anchor ? strdup((const char *)anchor) : NULL};
    return frame->node.value && (!anchor || frame->anchor) ? 0 : error_no_memory(error);
}

static int end(struct reader *reader, struct tt_error *error)
{
    if (reader->depth == 0)
        return refuse(reader, error, "not valid YAML: an end with no start");
    CLEANUP(frame_free) struct frame frame = reader->frames[--reader->depth];
    return place(reader, frame.node, frame.anchor, error);
}

static int take_event(struct reader *reader, const yaml_event_t *event, struct tt_error *error)
{
    reader->mark = event->start_mark;
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return take_scalar(reader, event, error);
    case YAML_ALIAS_EVENT:
        return take_alias(reader, (const char *)event->data.alias.anchor, error);
    case YAML_SEQUENCE_START_EVENT:
        return begin(reader, json_array, event->data.sequence_start.anchor, error);
    case YAML_MAPPING_START_EVENT:
        return begin(reader, json_object, event->data.mapping_start.anchor, error);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        return end(reader, error);
    default:
        return 0;
    }
}

static int start(struct reader *reader, size_t size, struct tt_error *error)
{
    struct libyaml *library = &reader->library;
    const struct library_symbol symbols[] = {LIBRARY_SYMBOL(library, yaml_parser_initialize),
                                             LIBRARY_SYMBOL(library, yaml_parser_set_input_string),
                                             LIBRARY_SYMBOL(library, yaml_parser_parse),
                                             LIBRARY_SYMBOL(library, yaml_parser_delete),
                                             LIBRARY_SYMBOL(library, yaml_event_delete),
                                             {0}};
    int code = library_load("libyaml-0.so.2", symbols, error);
    if (code < 0)
        return error_prefix(error, code, "%s is not JSON, so it is read as YAML", reader->name);
    reader->anchors = json_object();
    reader->has_parser = library->yaml_parser_initialize(&reader->parser);
    if (!reader->anchors || !reader->has_parser)
        return error_no_memory(error);
    library->yaml_parser_set_input_string(&reader->parser, (const unsigned char *)reader->text, size);
    return 0;
}

int yaml_to_json(const char *text, size_t size, const char *name, json_t **out, struct tt_error *error)
{
    CLEANUP(reader_free) struct reader reader = {.name = name, .text = text};
    TRY(start(&reader, size, error));
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!reader.library.yaml_parser_parse(&reader.parser, &event))
            return describe_syntax_error(&reader, error);
        ended = event.type == YAML_STREAM_END_EVENT;
        int code = take_event(&reader, &event, error);
        reader.library.yaml_event_delete(&event);
        TRY(code);
    }
    *out = reader.root ? TAKE(reader.root) : json_null();
    return 0;
}
