#include "cli/terminal/console.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/terminal/signals.h"

enum {
    FLUSH_BYTES = 32 << 10,
    COLUMNS_DEFAULT = 80,
    PARAGRAPH_COLUMNS_MAX = 100
};

struct console console_open(int fd)
{
    struct console console = {.fd = fd};
    struct winsize size = {0};
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return console;
    const char *no_colour = getenv("NO_COLOR");
    console.is_terminal = true;
    console.has_cursor = !text_equal(getenv("TERM"), "dumb");
    console.has_colour = console.has_cursor && !(no_colour && no_colour[0]);
    console.columns = size.ws_col > 0 ? size.ws_col : COLUMNS_DEFAULT;
    return console;
}

void console_free(struct console *console)
{
    buffer_free(&console->pending);
    if (console->utf8)
        freelocale(console->utf8);
}

static void write_out(struct console *console, const void *bytes, size_t size)
{
    if (console->failure || size == 0)
        return;
    console->has_written = true;
    console->failure = signals_write_all(console->fd, bytes, size);
}

static void fail(struct console *console, int number)
{
    if (!console->failure)
        console->failure = number;
}

void console_flush(struct console *console)
{
    if (console->pending.failed)
        fail(console, ENOMEM);
    write_out(console, console->pending.data, console->pending.size);
    buffer_truncate(&console->pending, 0);
}

int console_check(const struct console *console, struct tt_error *error)
{
    if (!console->failure)
        return 0;
    errno = console->failure;
    return error_errno(error, "cannot write to %s", console->fd == STDOUT_FILENO ? "stdout" : "stderr");
}

int console_deliver(struct console *console, struct tt_error *error)
{
    console_flush(console);
    if (poll(&(struct pollfd){console->fd, 0}, 1, 0) > 0)
        fail(console, EPIPE);
    return console_check(console, error);
}

void console_raw(struct console *console, const void *bytes, size_t size)
{
    if (size == 0 || console->failure)
        return;
    console->mid_line = ((const char *)bytes)[size - 1] != '\n';
    if (console->pending.size + size > FLUSH_BYTES)
        console_flush(console);
    if (size < FLUSH_BYTES)
        buffer_add(&console->pending, bytes, size);
    else
        write_out(console, bytes, size);
}

static int write_raw(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    console_raw(context, bytes, size);
    return console_check(context, error);
}

struct sink console_raw_sink(struct console *console)
{
    return (struct sink){write_raw, console};
}

static bool is_hidden(uint32_t character)
{
    static const uint32_t ranges[][2] = {
        {0x00, 0x1f},     {0x7f, 0x9f},     {0x061c, 0x061c}, {0x200b, 0x200b}, {0x200e, 0x200f},
        {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f},
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1])
            return true;
    return false;
}

static void escape_character(struct buffer *out, uint32_t character)
{
    if (character == '\n')
        buffer_add_text(out, "\\n");
    else if (character == '\t')
        buffer_add_text(out, "\\t");
    else if (character == '\r')
        buffer_add_text(out, "\\r");
    else if (character < 0x80)
        buffer_printf(out, "\\x%02" PRIx32, character);
    else if (character <= 0xffff)
        buffer_printf(out, "\\u%04" PRIx32, character);
    else
        buffer_printf(out, "\\U%08" PRIx32, character);
}

static void escape(struct buffer *out, const char *bytes, size_t size, bool keep_tabs)
{
    size_t plain = 0;
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = utf8_decode(bytes + at, size - at, &character);
        if (length > 0 && (!is_hidden(character) || (keep_tabs && character == '\t'))) {
            at += length;
            continue;
        }
        buffer_add(out, bytes + plain, at - plain);
        if (length > 0)
            escape_character(out, character);
        else
            buffer_printf(out, "\\x%02x", (unsigned char)bytes[at]);
        at += GREATER(length, 1);
        plain = at;
    }
    if (plain < size)
        buffer_add(out, bytes + plain, size - plain);
}

void console_escape(struct buffer *out, const char *bytes, size_t size)
{
    escape(out, bytes, size, false);
}

static void add_styled(struct console *console, enum style style, const char *bytes, size_t size,
                       bool keep_tabs)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1", [STYLE_DIM] = "2",      [STYLE_GOOD] = "32",
        [STYLE_BAD] = "31", [STYLE_WARNING] = "33", [STYLE_NAME] = "36",
    };
    if (size == 0)
        return;
    bool styled = console->has_colour && style != STYLE_PLAIN;
    if (styled)
        buffer_printf(&console->pending, "\033[%sm", codes[style]);
    escape(&console->pending, bytes, size, keep_tabs);
    if (styled)
        buffer_add_text(&console->pending, "\033[m");
    console->mid_line = true;
}

PRINTF_LIKE(3, 0)
static void add_formatted(struct console *console, enum style style, const char *format, va_list arguments)
{
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    if (size < 0) {
        fail(console, ENOMEM);
        return;
    }
    add_styled(console, style, text, (size_t)size, false);
    free(text);
}

void console_print(struct console *console, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(console, style, format, arguments);
    va_end(arguments);
}

void console_print_code(struct console *console, enum style style, const char *bytes, size_t size)
{
    add_styled(console, style, bytes, size, true);
}

void console_spaces(struct console *console, size_t count)
{
    for (; count > 0; count--)
        buffer_add_char(&console->pending, ' ');
}

void console_end_line(struct console *console)
{
    console_raw(console, "\n", 1);
}

void console_note(struct console *console, enum style style, const char *format, ...)
{
    if (console->mid_line)
        console_end_line(console);
    console_print(console, style, "tasktrail:");
    console_spaces(console, 1);
    va_list arguments;
    va_start(arguments, format);
    add_formatted(console, STYLE_PLAIN, format, arguments);
    va_end(arguments);
    console_end_line(console);
    console_flush(console);
}

void console_last_words(const struct console *console, const char *before, const struct tt_error *failure,
                        const char *after)
{
    struct tt_error plain = *failure;
    for (char *at = plain.message; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    const char *const parts[] = {before, plain.message, after};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        (void)signals_write_all(console->fd, parts[i], strlen(parts[i]));
}

void console_paragraph(struct console *console, enum style style, size_t indent, const char *text)
{
    size_t right = console->columns ? LESSER(console->columns, PARAGRAPH_COLUMNS_MAX) : COLUMNS_DEFAULT;
    size_t room = right > indent + 20 ? right - indent : 20;
    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space)
            space = strchr(text, ' ');
        if (!space)
            break;
        console_line(console, style, "%.*s", (int)(space - text), text);
        console_spaces(console, indent);
        text = space + 1;
    }
    console_line(console, style, "%s", text);
}

/* The process keeps the C locale, on which the library's matching depends. */
static size_t character_columns(struct console *console, uint32_t character)
{
    if (character < 0x80)
        return 1;
    if (!console->utf8_tried) {
        console->utf8_tried = true;
        console->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    }
    if (!console->utf8)
        return 1;
    locale_t before = uselocale(console->utf8);
    int columns = wcwidth((wchar_t)character);
    uselocale(before);
    return columns < 0 ? 1 : (size_t)columns;
}

size_t console_fit(struct console *console, const char *text, size_t most, size_t *columns_out)
{
    size_t size = strlen(text);
    size_t at = 0;
    size_t columns = 0;
    while (at < size) {
        uint32_t character = '?';
        size_t length = utf8_decode(text + at, size - at, &character);
        size_t more = character_columns(console, character);
        if (columns + more > most)
            break;
        columns += more;
        at += GREATER(length, 1);
    }
    *columns_out = columns;
    return at;
}

void console_show_progress(void *context, const char *activity, uint64_t files, uint64_t bytes)
{
    struct console *console = context;
    /* A command's unfinished last line must not be written over. */
    if (console->mid_line)
        console_end_line(console);
    buffer_add_text(&console->pending, "\r\033[K");
    if (activity) {
        char text[128];
        (void)snprintf(text, sizeof text, "%s: %" PRIu64 " file%s%s%s", activity, files,
                       files == 1 ? "" : "s", bytes ? ", " : "", bytes ? units_format_size(bytes).text : "");
        console_print(console, STYLE_DIM, "%.*s", (int)console->columns - 1, text);
    }
    console->mid_line = false;
    console_flush(console);
}
