#include "session/replay/logs/text_source.h"

#include <zlib.h>

#include "base/fs.h"
#include "base/library.h"
#include "base/text.h"

enum {
    PIECE_BYTES = 64 << 10,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

struct gunzip {
    LIBRARY_FUNCTION(inflateInit2_);
    LIBRARY_FUNCTION(inflate);
    LIBRARY_FUNCTION(inflateReset);
    LIBRARY_FUNCTION(inflateEnd);
    z_stream stream;
    bool between_members;
    unsigned char input[PIECE_BYTES];
};

static int too_large(struct tt_error *error)
{
    return error_set(error, TT_LIMIT,
                     "it is larger than the limit of %d GiB for a log, once unpacked; split it into parts",
                     (int)(LOG_MAX_BYTES >> 30));
}

static int gunzip_start(struct gunzip **out, struct tt_error *error)
{
    AUTO_FREE struct gunzip *gunzip = calloc(1, sizeof *gunzip);
    TRY(allocated(gunzip, error));
    const struct library_symbol symbols[] = {LIBRARY_SYMBOL(gunzip, inflateInit2_),
                                             LIBRARY_SYMBOL(gunzip, inflate),
                                             LIBRARY_SYMBOL(gunzip, inflateReset),
                                             LIBRARY_SYMBOL(gunzip, inflateEnd),
                                             {0}};
    TRY(library_load("libz.so.1", symbols, error));
    if (gunzip->inflateInit2_(&gunzip->stream, GZIP_WINDOW_BITS, ZLIB_VERSION, sizeof(z_stream)) != Z_OK)
        return error_no_memory(error);
    *out = TAKE(gunzip);
    return 0;
}

int text_source_start(struct text_source *source, struct tt_error *error)
{
    hasher_start(&source->hasher);
    struct stat status;
    char magic[2] = {0};
    if (fstat(source->fd, &status) < 0 || fs_read_at(source->fd, magic, sizeof magic, 0) < 0)
        return error_errno(error, "cannot read it");
    if ((uint64_t)status.st_size > LOG_MAX_BYTES)
        return too_large(error);
    return memcmp(magic, "\x1f\x8b", sizeof magic) == 0 ? gunzip_start(&source->gunzip, error) : 0;
}

void text_source_free(struct text_source *source)
{
    if (source->gunzip)
        source->gunzip->inflateEnd(&source->gunzip->stream);
    free(TAKE(source->gunzip));
    buffer_free(&source->units);
}

/* Each of these fills up to PIECE_BYTES, and returns how many; 0 at the end. */
static int read_file(struct text_source *source, unsigned char *piece, struct tt_error *error)
{
    ssize_t got = fs_read_at(source->fd, piece, PIECE_BYTES, source->offset);
    if (got < 0)
        return error_errno(error, "cannot read it");
    source->offset += (uint64_t)got;
    hasher_add(&source->hasher, piece, (size_t)got);
    return (int)got;
}

static int read_unpacked(struct text_source *source, unsigned char *piece, struct tt_error *error)
{
    struct gunzip *gunzip = source->gunzip;
    z_stream *stream = &gunzip->stream;
    stream->next_out = piece;
    stream->avail_out = PIECE_BYTES;
    while (stream->avail_out > 0) {
        if (stream->avail_in == 0) {
            int got = read_file(source, gunzip->input, error);
            TRY(got);
            stream->next_in = gunzip->input;
            stream->avail_in = (uInt)got;
        }
        int result = gunzip->inflate(stream, Z_NO_FLUSH);
        if (result == Z_BUF_ERROR) {
            source->cut = !gunzip->between_members;
            break;
        }
        gunzip->between_members = result == Z_STREAM_END;
        if (result == Z_STREAM_END)
            result = gunzip->inflateReset(stream);
        if (result == Z_MEM_ERROR)
            return error_no_memory(error);
        if (result != Z_OK)
            return error_set(error, TT_INVALID, "its gzip data is damaged (%s); copy it again",
                             stream->msg ? stream->msg : "no reason given");
    }
    return (int)(PIECE_BYTES - stream->avail_out);
}

/* Returns how many bytes it used: all but a character that is not yet whole. */
static size_t convert(const struct text_source *source, struct buffer *out)
{
    size_t width = source->encoding.unit_bytes;
    if (width == 1) {
        buffer_add(out, source->units.data, source->units.size);
        return source->units.size;
    }
    size_t at = 0;
    for (; at + width <= source->units.size; at += width) {
        const char *bytes = source->units.data + at;
        uint32_t unit = encoding_read_unit(source->encoding, bytes, width);
        if (encoding_starts_pair(unit)) {
            if (at + 2 * width > source->units.size)
                break;
            if (encoding_join_pair(&unit, encoding_read_unit(source->encoding, bytes + width, width)))
                at += width;
        }
        if (!text_add_character(out, unit))
            (void)text_add_character(out, 0xfffd);
    }
    return at;
}

int text_source_read(struct text_source *source, struct buffer *out, struct tt_error *error)
{
    struct buffer *units = &source->units;
    size_t kept = units->size;
    unsigned char *piece = buffer_extend(units, PIECE_BYTES);
    TRY(allocated(piece, error));
    int got = (source->gunzip ? read_unpacked : read_file)(source, piece, error);
    TRY(got);
    buffer_truncate(units, kept + (size_t)got);
    if (got == 0)
        return 0;
    *source->bytes_used += (uint64_t)got;
    if (*source->bytes_used > LOG_MAX_BYTES)
        return too_large(error);

    if (source->encoding.unit_bytes == 0)
        source->encoding = encoding_detect(units->data, units->size);
    size_t used = convert(source, out);
    memmove(units->data, units->data + used, units->size - used);
    buffer_truncate(units, units->size - used);
    TRY(buffer_check(out, error));
    return 1;
}
