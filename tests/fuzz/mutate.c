#include "tests/fuzz/mutate.h"

#include <float.h>

#include "base/fs.h"
#include "tests/fuzz/fuzz.h"

/* The mutator's own branches are not coverage. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)
#endif

enum {
    GROWTH_BYTES = 64,
    DICTIONARY_MAX_BYTES = 16 << 20,
};

static struct strlist words;
static unsigned state;

/* Where a value is: in an array if it has no key. */
struct slot {
    json_t *parent;
    const char *key;
    size_t index;
    json_t *value;
};

void mutate_load_words(const char *path)
{
    struct tt_error error;
    AUTO_BUFFER struct buffer text = {0};
    MUST(fs_read_file(AT_FDCWD, path, DICTIONARY_MAX_BYTES, &text, &error));
    for (struct span rest = span_of_buffer(&text); rest.size > 0;) {
        struct span line = span_take_line(&rest);
        AUTO_BUFFER struct buffer word = {0};
        /* Each byte is written \xHH, and quotes surround them. */
        for (size_t at = 1; at + 4 < line.size; at += 4)
            buffer_add_char(&word, (char)strtol(line.start + at + 2, NULL, 16));
        if (utf8_is_valid(buffer_text(&word), word.size))
            strlist_add(&words, buffer_text(&word));
    }
}

static size_t below(size_t bound)
{
    return (size_t)rand_r(&state) % bound;
}

static const char *any_word(void)
{
    return words.count > 0 ? words.items[below(words.count)] : "";
}

static void choose_within(json_t *parent, struct slot *chosen, size_t *seen)
{
    JSON_EACH(item, parent) {
        if (below(++*seen) == 0)
            *chosen = (struct slot){parent, NULL, item_index, item};
        choose_within(item, chosen, seen);
    }
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(parent, key, member) {
        if (below(++*seen) == 0)
            *chosen = (struct slot){parent, key, 0, member};
        choose_within(member, chosen, seen);
    }
}

static struct slot any_slot(json_t *values)
{
    struct slot chosen = {0};
    size_t seen = 0;
    choose_within(values, &chosen, &seen);
    return chosen;
}

static json_t *any_value(json_t *values)
{
    static const json_int_t integers[] = {
        0, 1, 2, 3, -1, -9, 124, 137, 256, INT32_MAX, INT32_MIN, 1 + (1 << 20), INT64_MAX, INT64_MIN};
    static const double reals[] = {0.5, 1.0 / 3, -0.5, 2, 1e-9, 9.3e9, 1e19, -1e19, 1e308, DBL_MAX};
    switch (below(12)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(below(3));
    case 2:
    case 3:
        return json_integer(integers[below(COUNT_OF(integers))]);
    case 4:
        return json_real(reals[below(COUNT_OF(reals))]);
    case 5:
        return below(2) ? json_array() : json_object();
    case 6:
        return json_pack("[o]", any_value(values));
    case 7:
        return json_pack("{so}", any_word(), any_value(values));
    case 8:
        return json_deep_copy(any_slot(values).value);
    default:
        return json_string(any_word());
    }
}

static json_t *changed_string(const json_t *string)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *old = json_string_value(string);
    size_t size = json_string_length(string);
    size_t choice = below(8);
    if (choice < 2)
        return json_string(any_word());
    if (choice < 4) {
        size_t at = choice == 2 ? below(size + 1) : below(2) * size;
        buffer_add(&text, old, at);
        buffer_add_text(&text, any_word());
        buffer_add(&text, old + at, size - at);
        return json_lossy(buffer_text(&text), text.size);
    }
    /* Logs hold JSON in strings. */
    char *bytes = buffer_extend(&text, size + GROWTH_BYTES);
    CHECK(bytes);
    memcpy(bytes, old, size);
    size_t changed =
        old[0] == '{' ? mutate_json((uint8_t *)bytes, size, text.size, (unsigned)rand_r(&state)) : 0;
    return json_lossy(bytes, changed ? changed : LLVMFuzzerMutate((uint8_t *)bytes, size, text.size));
}

static void put(struct slot slot, json_t *value)
{
    if (slot.key)
        json_object_set_new(slot.parent, slot.key, value);
    else
        json_array_set_new(slot.parent, slot.index, value);
}

static void change(json_t *values)
{
    struct slot slot = any_slot(values);
    struct slot other = any_slot(values);
    size_t choice = below(10);
    if (!slot.value)
        return;
    if (choice < 4 && json_is_string(slot.value)) {
        put(slot, changed_string(slot.value));
    } else if (choice < 6) {
        put(slot, any_value(values));
    } else if (choice < 8 && slot.key) {
        bool copies = other.key && below(3) == 0;
        json_object_set_new(slot.parent, copies ? other.key : any_word(),
                            copies ? json_deep_copy(other.value) : any_value(values));
    } else if (choice < 8) {
        json_array_insert_new(slot.parent, below(json_array_size(slot.parent) + 1),
                              json_deep_copy(slot.value));
    } else if (choice == 8) {
        size_t count = json_array_size(values);
        json_array_insert_new(values, below(count + 1), json_deep_copy(json_array_get(values, below(count))));
    } else if (slot.key) {
        json_object_del(slot.parent, slot.key);
    } else {
        json_array_remove(slot.parent, slot.index);
    }
}

size_t mutate_json(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    state = seed;
    AUTO_JSON json_t *values = fuzz_json_values((struct span){(const char *)data, size});
    for (size_t left = 1 + below(2); values && left > 0; left--)
        change(values);
    AUTO_BUFFER struct buffer text = {0};
    JSON_EACH(value, values) {
        AUTO_FREE char *line = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        buffer_printf(&text, "%s\n", line ? line : "");
    }
    if (text.size > most)
        return 0;
    memcpy(data, buffer_text(&text), text.size);
    return text.size;
}

#ifdef __clang__
#pragma clang attribute pop
#endif
