/* Finding the number in a score command's output, which may be of any size. */
#include <locale.h>
#include <math.h>

#include "session/search/search.h"

enum {
    LINE_MAX_BYTES = 512
};

struct reader {
    locale_t locale; /* the caller's may have a decimal comma */
    char line[LINE_MAX_BYTES];
    size_t size;
    bool spoiled; /* the line cannot be a number */
    double last;
};

static void end_line(struct reader *reader)
{
    reader->line[reader->size] = '\0';
    char *end = NULL;
    double number = strtod_l(reader->line, &end, reader->locale);
    if (!reader->spoiled && end != reader->line && !end[strspn(end, " \t\r")])
        reader->last = number;
    reader->size = 0;
    reader->spoiled = false;
}

static int read_bytes(void *context, const void *bytes, size_t size)
{
    struct reader *reader = context;
    for (const char *at = bytes; size > 0; at++, size--) {
        if (*at == '\n')
            end_line(reader);
        else if (*at == '\0' || *at == 'x' || *at == 'X' || reader->size + 1 == sizeof reader->line)
            reader->spoiled = true; /* strtod would take an address such as 0x7f00 */
        else
            reader->line[reader->size++] = *at;
    }
    return 0;
}

int search_read_score(struct tt_session *session, int64_t seq, double *out, struct tt_error *error)
{
    struct reader reader = {.locale = newlocale(LC_ALL_MASK, "C", (locale_t)0), .last = NAN};
    TRY(allocated(reader.locale, error));
    int code = tt_session_output(session, seq, NULL, read_bytes, &reader, error);
    end_line(&reader);
    freelocale(reader.locale);
    TRY(code);
    *out = reader.last;
    return isfinite(reader.last) ? 1 : 0;
}
