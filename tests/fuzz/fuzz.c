#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"

#define PART_SEPARATOR "\n%%\n"

static char *folder;

static void remove_folder(void)
{
    if (folder)
        (void)remove_tree(AT_FDCWD, folder, NULL);
    free(TAKE(folder));
}

void fuzz_fail(const char *file, int line, const char *claim, const char *detail)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n%s\n", file, line, claim, detail);
    remove_folder();
    abort();
}

bool fuzz_accepted(int code, const struct tt_error *error, const char *file, int line)
{
    bool is_bad_path = error->os_error == ENOTDIR || error->os_error == ENAMETOOLONG;
    if (code == TT_NO_MEMORY || (code == TT_SYSTEM && !is_bad_path))
        fuzz_fail(file, line, "a refusal blames the input", error->message);
    if (code < 0 && !error->message[0])
        fuzz_fail(file, line, "a refusal has a message", tt_code_name(code));
    return code >= 0;
}

struct span fuzz_take_part(struct span *input)
{
    const char *end = memmem(input->start, input->size, PART_SEPARATOR, strlen(PART_SEPARATOR));
    struct span part = {input->start, end ? (size_t)(end - input->start) : input->size};
    *input = span_from(*input, part.size);
    span_skip(input, PART_SEPARATOR);
    return part;
}

char *fuzz_string(struct span bytes)
{
    char *text = strndup(bytes.start, bytes.size);
    CHECK(text);
    return text;
}

int fuzz_memory_file(struct span bytes)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    CHECK(fd >= 0 && fs_write_at(fd, bytes.start, bytes.size, 0) == 0);
    return fd;
}

char *fuzz_path(const char *name)
{
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        AUTO_FREE char *pattern = path_join(parent ? parent : "/tmp", "tasktrail-fuzz-XXXXXX");
        CHECK(pattern && mkdtemp(pattern));
        folder = realpath(pattern, NULL);
        CHECK(folder && atexit(remove_folder) == 0);
    }
    char *path = path_join(folder, name);
    CHECK(path);
    return path;
}

char *fuzz_write_file(const char *name, struct span bytes)
{
    char *path = fuzz_path(name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    CHECK(fd >= 0 && fs_write_all(fd, bytes.start, bytes.size) == 0);
    return path;
}

json_t *fuzz_json_values(struct span text)
{
    AUTO_JSON json_t *values = json_array();
    for (text = span_trim(text); text.size > 0;) {
        json_error_t place;
        json_t *value = json_loadb(text.start, text.size,
                                   JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, &place);
        if (json_array_append_new(values, value) < 0)
            return NULL;
        text = span_trim(span_from(text, LESSER((size_t)place.position, text.size)));
    }
    return TAKE(values);
}

void fuzz_check_json(const json_t *value)
{
    struct tt_error error;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *again = NULL;
    MUST(json_write(buffer_sink(&text), value, 0, "", &error));
    MUST(json_parse(text.data, text.size, "what was written", &again, &error));
}
