#include "base/redact.h"

#include "base/text.h"

int secrets_add(struct secrets *secrets, const char *name, const char *value, struct tt_error *error)
{
    if (!value[0])
        return 0;
    if (secrets->values.count == SECRETS_MAX)
        return error_set(error, TT_LIMIT, "a command can have at most %d secrets, its lease's token included",
                         SECRETS_MAX);
    strlist_add(&secrets->names, name);
    TRY(strlist_check(&secrets->names, error));
    strlist_add(&secrets->values, value);
    return strlist_check(&secrets->values, error);
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->values.count; i++)
        explicit_bzero(secrets->values.items[i], strlen(secrets->values.items[i]));
    strlist_free(&secrets->names);
    strlist_free(&secrets->values);
}

static int pass_on(struct redactor *redactor, const char *bytes, size_t size, struct tt_error *error)
{
    return redactor->target.write ? sink_write(redactor->target, bytes, size, error) : 0;
}

/* Where the earliest secret that is cut off by the end could start, at or after `from`; else the end. */
static size_t undecided_from(const struct redactor *redactor, size_t from)
{
    const struct buffer *held = &redactor->held;
    size_t earliest = held->size;
    for (size_t i = 0; i < redactor->secrets->values.count; i++) {
        const char *value = redactor->secrets->values.items[i];
        for (size_t at = held->size - LESSER(strlen(value) - 1, held->size - from); at < earliest; at++)
            if (memcmp(held->data + at, value, held->size - at) == 0)
                earliest = at;
    }
    return earliest;
}

/* The secret that occurs first from `from` on, the longest if several do.
 * `next` remembers each one's place. */
static size_t first_secret(const struct redactor *redactor, size_t from, size_t *next)
{
    const struct buffer *held = &redactor->held;
    char *const *values = redactor->secrets->values.items;
    size_t best = 0;
    for (size_t i = 0; i < redactor->secrets->values.count; i++) {
        if (from == 0 || next[i] < from) {
            const char *found = memmem(held->data + from, held->size - from, values[i], strlen(values[i]));
            next[i] = found ? (size_t)(found - held->data) : held->size;
        }
        if (next[i] < next[best] || (next[i] == next[best] && strlen(values[i]) > strlen(values[best])))
            best = i;
    }
    return best;
}

static int drain(struct redactor *redactor, bool at_end, struct tt_error *error)
{
    struct buffer *held = &redactor->held;
    size_t next[SECRETS_MAX] = {0};
    size_t done = 0;
    size_t limit = at_end ? held->size : undecided_from(redactor, 0);
    while (done < limit) {
        size_t secret = first_secret(redactor, done, next);
        size_t plain_end = LESSER(next[secret], limit);
        TRY(pass_on(redactor, held->data + done, plain_end - done, error));
        done = plain_end;
        if (done == limit)
            break;
        AUTO_FREE char *mark = text_format("[secret:%s]", redactor->secrets->names.items[secret]);
        TRY(allocated(mark, error));
        TRY(pass_on(redactor, mark, strlen(mark), error));
        redactor->found |= UINT64_C(1) << secret;
        done += strlen(redactor->secrets->values.items[secret]);
        if (done > limit)
            limit = undecided_from(redactor, done);
    }
    if (done > 0)
        memmove(held->data, held->data + done, held->size - done);
    buffer_truncate(held, held->size - done);
    return 0;
}

static int write_to_redactor(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    struct redactor *redactor = context;
    if (!secrets_any(redactor->secrets))
        return pass_on(redactor, bytes, size, error);
    buffer_add(&redactor->held, bytes, size);
    TRY(buffer_check(&redactor->held, error));
    return drain(redactor, false, error);
}

struct sink redactor_sink(struct redactor *redactor)
{
    return (struct sink){write_to_redactor, redactor};
}

int redactor_flush(struct redactor *redactor, struct tt_error *error)
{
    return drain(redactor, true, error);
}

void redactor_free(struct redactor *redactor)
{
    buffer_free(&redactor->held);
}

int redact_bytes(const struct secrets *secrets, const char *bytes, size_t size, struct buffer *out,
                 struct tt_error *error)
{
    CLEANUP(redactor_free) struct redactor redactor = {secrets, buffer_sink(out)};
    TRY(sink_write(redactor_sink(&redactor), bytes, size, error));
    return redactor_flush(&redactor, error);
}

int redact_json(const struct secrets *secrets, json_t *json, struct tt_error *error)
{
    if (!secrets_any(secrets))
        return 0;
    JSON_EACH(item, json)
        TRY(redact_json(secrets, item, error));
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(json, key, member)
        TRY(redact_json(secrets, member, error));
    if (!json_is_string(json))
        return 0;

    AUTO_BUFFER struct buffer masked = {0};
    AUTO_BUFFER struct buffer text = {0};
    TRY(redact_bytes(secrets, json_string_value(json), json_string_length(json), &masked, error));
    text_add_utf8(&text, buffer_text(&masked), masked.size);
    return text.failed || json_string_setn_nocheck(json, buffer_text(&text), text.size) < 0
               ? error_no_memory(error)
               : 0;
}
