/* Targets for the formats of a store's files and of bundles. Where a hash or a checksum guards a format, the
 * target supplies it. */
#include <limits.h>
#include <stdio.h>

#include "archive/bundle.h"
#include "archive/pack.h"
#include "archive/scan.h"
#include "base/fs.h"
#include "mounts/run/spool.h"
#include "tests/fuzz/fixture.h"
#include "tests/fuzz/targets.h"

enum {
    TAR_RECORD_BYTES = 512,
    TAR_AT_CHECKSUM = 148,
    TAR_CHECKSUM_BYTES = 8,
    MEMBER_MAX_BYTES = 1 << 20,
    SPOOL_HEADER_BYTES = 32,
    SPOOL_AT_DATA = 4096,
};

struct pack_check {
    int fd;
    struct codec codec;
    uint64_t end; /* of the latest record */
};

static int check_record(void *context, struct digest id, struct location location, struct tt_error *error)
{
    struct pack_check *check = context;
    AUTO_BUFFER struct buffer object = {0};
    CHECK(location.offset >= check->end);
    check->end = location.offset + location.length;
    TRY(pack_read(&check->codec, check->fd, location, error));
    TRY(pack_decode(&check->codec, id, &object, error));
    CHECK(digest_equal(digest_of(buffer_text(&object), object.size), id));
    return 0;
}

/* Parts, which are in turn bytes as they are, and an object that becomes a sound record. A last record
 * follows them, and whatever came before must not hide it. */
void fuzz_pack(struct span input)
{
    static struct codec codec; /* slow to set up */
    struct tt_error error;
    AUTO_BUFFER struct buffer pack = {0};
    for (bool last = false; !last;) {
        span_add(&pack, fuzz_take_part(&input));
        last = input.size == 0;
        struct span object = last ? span_of_text("the last object") : fuzz_take_part(&input);
        MUST(pack_encode(&codec, digest_of(object.start, object.size), object.start, object.size, false,
                         &error));
        span_add(&pack, span_of_buffer(&codec.record));
    }
    AUTO_CLOSE int fd = fuzz_memory_file(span_of_buffer(&pack));
    struct pack_check check = {fd};
    MUST(pack_scan(fd, 1, check_record, NULL, &check, &error));
    codec_clear(&check.codec);
    CHECK(check.end == pack.size);
}

static void check_entry(const struct tree_entry *entry)
{
    CHECK(entry->name[0] && !TEXT_IN(entry->name, ".", "..") && !strchr(entry->name, '/'));
    CHECK(strlen(entry->name) <= NAME_MAX && !(entry->mode & ~(ACCESSPERMS | S_ISVTX)));
    CHECK(entry->type == ENTRY_FILE || entry->type == ENTRY_FOLDER ||
          (entry->type == ENTRY_LINK && entry->content.size < PATH_MAX));
}

/* A tree; then a part, its times. */
void fuzz_tree(struct span input)
{
    struct tt_error error;
    CLEANUP(archive_release) struct archive_hold hold = fuzz_hold_archive();
    struct span bytes = fuzz_take_part(&input);
    struct snapshot snapshot;
    MUST(archive_put(hold.archive, bytes.start, bytes.size, &snapshot.tree, &error));
    CLEANUP(tree_free) struct tree tree = {0};
    if (!ACCEPTED(tree_load_without_times(hold.archive, snapshot.tree, 0, &tree, &error)))
        return;
    for (size_t i = 0; i < tree.count; i++) {
        check_entry(&tree.entries[i]);
        CHECK(tree_find(&tree, tree.entries[i].name) == &tree.entries[i]);
    }

    tree_free(&tree);
    MUST(archive_put(hold.archive, input.start, input.size, &snapshot.times, &error));
    bool has_times = ACCEPTED(tree_load(hold.archive, snapshot, 0, &tree, &error));
    /* A folder has one encoding only, or equal folders could have different ids. */
    CLEANUP(tree_builder_free) struct tree_builder builder = {0};
    for (size_t i = 0; i < tree.count; i++)
        tree_builder_add(&builder, &tree.entries[i]);
    struct snapshot again;
    MUST(tree_builder_finish(&builder, hold.archive, &again, &error));
    CHECK(digest_equal(again.tree, snapshot.tree) && digest_equal(again.times, snapshot.times) == has_times);
}

static int check_skipped(UNUSED void *context, const char *path, enum omission omission,
                         UNUSED struct tt_error *error)
{
    CHECK(path && omission_reason(omission)[0]);
    return 0;
}

/* A stat cache, without its checksum. */
void fuzz_stat_cache(struct span input)
{
    struct tt_error error;
    AUTO_BUFFER struct buffer file = {0};
    span_add(&file, input);
    buffer_add(&file, digest_of(input.start, input.size).bytes, DIGEST_SIZE);
    AUTO_FREE char *path = fuzz_write_file("stat-cache", span_of_buffer(&file));
    CLEANUP(scan_free) struct scan scan = {0};
    scan_load(&scan, path);
    if (!scan.root)
        return;
    MUST(scan_each_skipped(&scan, check_skipped, NULL, &error));

    scan.unsaved = true;
    scan_save(&scan, path);
    CLEANUP(scan_free) struct scan again = {0};
    scan_load(&again, path);
    CHECK(again.root && again.generation == scan.generation && again.root->count == scan.root->count);
    for (size_t i = 0; i < scan.root->count; i++) {
        const struct tree_entry *before = &scan.root->entries[i].entry;
        const struct tree_entry *after = &again.root->entries[i].entry;
        CHECK(text_equal(before->name, after->name) && entry_same(before, after));
    }
}

/* The output that a crash left behind: a header, and at once the data. */
void fuzz_spool(struct span input)
{
    struct tt_error error;
    struct span header = {input.start, LESSER(input.size, SPOOL_HEADER_BYTES)};
    struct span data = span_from(input, header.size);
    AUTO_FREE char *path = fuzz_write_file("spool", header);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    CHECK(fs_write_at(fd, data.start, data.size, SPOOL_AT_DATA) == 0);

    CLEANUP(spool_free_p) struct spool *spool = NULL;
    MUST(spool_open(AT_FDCWD, path, MEMBER_MAX_BYTES, &spool, &error));
    AUTO_BUFFER struct buffer output = {0};
    struct spool_summary summary;
    if (!ACCEPTED(spool_read(spool, buffer_sink(&output), &summary, &error)))
        return;
    AUTO_BUFFER struct buffer marker = {0};
    if (summary.omitted > 0)
        spool_add_marker(&marker, summary.omitted);
    CHECK(summary.omitted <= summary.bytes && summary.bytes - summary.omitted <= data.size);
    CHECK(output.size == summary.bytes - summary.omitted + marker.size && summary.head <= output.size);
    CHECK(memcmp(buffer_text(&output), data.start, summary.head) == 0);
    CHECK(summary.sha256_known == (summary.omitted == 0));
    CHECK(!summary.sha256_known ||
          digest_equal(summary.sha256, digest_of(buffer_text(&output), output.size)));
}

static void mend_tar_checksums(struct buffer *tar)
{
    for (size_t at = 0; at + TAR_RECORD_BYTES <= tar->size; at += TAR_RECORD_BYTES) {
        char *field = tar->data + at + TAR_AT_CHECKSUM;
        if (field[0] != '0')
            continue;
        memset(field, ' ', TAR_CHECKSUM_BYTES);
        unsigned sum = 0;
        for (size_t i = 0; i < TAR_RECORD_BYTES; i++)
            sum += (unsigned char)tar->data[at + i];
        (void)snprintf(field, TAR_CHECKSUM_BYTES, "%06o", sum & 0777777);
    }
}

static void add_frame(struct buffer *out, struct span bytes)
{
    static ZSTD_CCtx *compressor;
    compressor = compressor ? compressor : ZSTD_createCCtx();
    size_t room = ZSTD_compressBound(bytes.size);
    char *frame = buffer_extend(out, room);
    CHECK(compressor && frame && !ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1)));
    size_t size = ZSTD_compress2(compressor, frame, room, bytes.start, bytes.size);
    CHECK(!ZSTD_isError(size));
    buffer_truncate(out, size);
}

/* A tar archive, which is given right checksums and a frame; then a part, bytes to follow the frame. If it
 * starts as a frame does, it is the whole file. */
void fuzz_bundle_container(struct span input)
{
    struct tt_error error;
    AUTO_BUFFER struct buffer tar = {0};
    AUTO_BUFFER struct buffer file = {0};
    if (input.size < 4 || memcmp(input.start, "\x28\xb5\x2f\xfd", 4) != 0) {
        span_add(&tar, fuzz_take_part(&input));
        mend_tar_checksums(&tar);
        add_frame(&file, span_of_buffer(&tar));
    }
    span_add(&file, input);
    AUTO_CLOSE int fd = fuzz_memory_file(span_of_buffer(&file));
    CLEANUP(bundle_reader_free_p) struct bundle_reader *reader = NULL;
    if (!ACCEPTED(bundle_reader_new(fd, &reader, &error)))
        return;

    struct bundle_member member;
    AUTO_BUFFER struct buffer bytes = {0};
    size_t end = 0;
    int found = 0;
    while (ACCEPTED(found = bundle_reader_next(reader, &member, &error)) && found > 0) {
        if (!ACCEPTED(bundle_reader_load(reader, MEMBER_MAX_BYTES, &bytes, &error)))
            return;
        CHECK(bytes.size == member.size);
        end += TAR_RECORD_BYTES + (member.size + TAR_RECORD_BYTES - 1) / TAR_RECORD_BYTES * TAR_RECORD_BYTES;
    }
    /* Nothing may hide behind the members. */
    for (size_t at = end; found == 0 && at < tar.size; at++)
        CHECK(tar.data[at] == '\0' && input.size == 0);
}
