#include "mounts/guest/url.h"

#include <ctype.h>
#include <float.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct url {
    FILE *text;
    bool has_query;
    bool failed;
    char *missing;
};

/* Percent-encodes all but letters, digits and `kept`. */
static void add_encoded(FILE *out, const char *bytes, size_t size, const char *kept)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        fprintf(out, isalnum(byte) || (byte && strchr(kept, byte)) ? "%c" : "%%%02X", byte);
    }
}

static void add_data(FILE *out, const char *bytes, size_t size)
{
    add_encoded(out, bytes, size, "-._~");
}

/* The fewest digits that give the same number back. */
static size_t real_digits(double number)
{
    int digits = DBL_DIG;
    for (; digits < DBL_DECIMAL_DIG; digits++) {
        char text[40];
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    return (size_t)digits;
}

/* A string as it is, and anything else as JSON. */
static void add_value(struct url *url, const json_t *value)
{
    if (json_is_string(value)) {
        add_data(url->text, json_string_value(value), json_string_length(value));
        return;
    }
    size_t digits = json_is_real(value) ? real_digits(json_real_value(value)) : 0;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(digits));
    if (text)
        add_data(url->text, text, strlen(text));
    url->failed |= !text;
    free(text);
}

/* OpenAPI's "simple" style: a list's items, or an object's keys and values, between commas. */
static void add_path_value(struct url *url, json_t *value)
{
    if (!json_is_array(value) && !json_is_object(value))
        add_value(url, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i > 0 ? "," : "", url->text);
        add_value(url, json_array_get(value, i));
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        fputs(at == json_object_iter(value) ? "" : ",", url->text);
        add_data(url->text, json_object_iter_key(at), strlen(json_object_iter_key(at)));
        fputs(",", url->text);
        add_value(url, json_object_iter_value(at));
    }
}

static void add_path_parameter(struct url *url, const char *start, size_t size, const json_t *arguments)
{
    char *name = strndup(start, size);
    json_t *value = name ? json_object_get(arguments, name) : NULL;
    if (!value || json_is_null(value)) {
        url->failed = true;
        url->missing = name;
        return;
    }
    add_path_value(url, value);
    free(name);
}

static void add_path(struct url *url, const char *path, const json_t *arguments)
{
    while (*path && !url->failed) {
        const char *end = *path == '{' ? strchr(path, '}') : NULL;
        if (end)
            add_path_parameter(url, path + 1, (size_t)(end - path - 1), arguments);
        else
            add_encoded(url->text, path, 1, "-._~/!$&'()*+,;=:@%?");
        url->has_query |= *path == '?';
        path = end ? end + 1 : path + 1;
    }
}

static void add_pair(struct url *url, const char *name, const json_t *value)
{
    if (json_is_null(value))
        return;
    fputs(url->has_query ? "&" : "?", url->text);
    url->has_query = true;
    add_data(url->text, name, strlen(name));
    fputs("=", url->text);
    add_value(url, value);
}

/* OpenAPI's exploded "form" style: a pair for each item of a list, and for each member of an object. */
static void add_query_parameter(struct url *url, const char *name, json_t *value)
{
    if (!json_is_array(value) && !json_is_object(value))
        add_pair(url, name, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        add_pair(url, name, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        add_pair(url, json_object_iter_key(at), json_object_iter_value(at));
}

char *url_build(const char *path, json_t *arguments, const json_t *places, char **missing_out)
{
    char *text = NULL;
    size_t size = 0;
    struct url url = {open_memstream(&text, &size)};
    if (!url.text)
        return NULL;
    add_path(&url, path, arguments);
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        const char *place = json_string_value(json_object_get(places, json_object_iter_key(at)));
        if (place && strcmp(place, "query") == 0)
            add_query_parameter(&url, json_object_iter_key(at), json_object_iter_value(at));
    }
    url.failed |= ferror(url.text) != 0;
    if (fclose(url.text) == 0 && !url.failed)
        return text;
    free(text);
    *missing_out = url.missing;
    return NULL;
}
