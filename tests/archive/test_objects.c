/* Objects, packs, the index and contents. */
#include <stdio.h>

#include "base/lock.h"
#include "base/pool.h"
#include "tests/archive/fixture.h"

static struct digest put_text(struct fixture *f, const char *text)
{
    struct digest id;
    OK(archive_put(f->archive, text, strlen(text), &id, &f->error));
    OK(archive_commit(f->archive, &f->error));
    return id;
}

static int get_text(struct fixture *f, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    TRY(archive_get(f->archive, digest_of(text, strlen(text)), &bytes, &f->error));
    assert_string_equal(buffer_text(&bytes), text);
    return 0;
}

static void list_packs(struct strlist *names)
{
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, "archive/packs");
    MUST(fs_list(fd, names));
}

static char *only_pack(void)
{
    AUTO_STRLIST struct strlist names = {0};
    list_packs(&names);
    assert_int_equal(names.count, 1);
    return text_format("archive/packs/%s", strlist_items(&names)[0]);
}

static off_t size_of(const char *path)
{
    struct stat status = {0};
    MUST(stat(path, &status));
    return status.st_size;
}

static void lose_index(struct fixture *f)
{
    fixture_close(f);
    MUST(unlink("archive/index.db"));
    fixture_open(f);
}

static void a_record_is_as_documented_and_is_stored_once(void **state)
{
    struct fixture *f = *state;
    struct digest id = put_text(f, "hello");
    put_text(f, "hello");
    put_text(f, "");
    fixture_close(f);
    fixture_open(f);
    put_text(f, "hello");
    OK(get_text(f, ""));

    AUTO_FREE char *pack = only_pack();
    AUTO_BUFFER struct buffer bytes = {0};
    OK(fs_read_file(AT_FDCWD, pack, 1000, &bytes, &f->error));
    assert_int_equal(bytes.size, 49);
    assert_memory_equal(bytes.data, "\x89TT1\0\0\0\5\0\0\0\5", 12);
    assert_memory_equal(bytes.data + 12, id.bytes, DIGEST_SIZE);
    assert_string_equal(bytes.data + 44, "hello");
}

static void what_was_not_committed_is_forgotten(void **state)
{
    struct fixture *f = *state;
    struct digest id;
    OK(archive_put(f->archive, "read back", 9, &id, &f->error));
    OK(get_text(f, "read back"));
    OK(archive_put(f->archive, "dropped", 7, &id, &f->error));
    archive_release(&f->hold);
    OK(archive_hold(f->archive, &f->hold, &f->error));
    FAILS(TT_DAMAGED, get_text(f, "dropped"));
    assert_mentions(&f->error, "missing");
    put_text(f, "dropped");
    OK(get_text(f, "dropped"));
}

static void a_hold_keeps_gc_away_until_the_last_release(void **state)
{
    struct fixture *f = *state;
    AUTO_CLOSE int fd = lock_open(AT_FDCWD, "archive/gc.lock", NULL);
    struct archive_hold inner = {0};
    OK(archive_hold(f->archive, &inner, &f->error));
    archive_release(&inner);
    assert_int_equal(lock_try(fd, 0, LOCK_EXCLUSIVE, NULL), 0);
    archive_release(&f->hold);
    assert_int_equal(lock_try(fd, 0, LOCK_EXCLUSIVE, NULL), 1);
}

static void a_torn_tail_is_passed_over(void **state)
{
    struct fixture *f = *state;
    put_text(f, "before");
    AUTO_FREE char *pack = only_pack();
    /* A header that claims 4096 bytes, and so all of the record that will follow it. */
    static const char torn[50] = "\x89TT1\0\0\x10\0\0\0\x10\0";
    AUTO_CLOSE int fd = open(pack, O_WRONLY | O_APPEND | O_CLOEXEC);
    MUST(fs_write_all(fd, torn, sizeof torn));
    put_text(f, "after");
    MUST(fs_write_all(fd, torn, 7));
    assert_new_string(only_pack(), pack);
    for (int round = 0; round < 2; round++) {
        OK(get_text(f, "before"));
        OK(get_text(f, "after"));
        lose_index(f);
    }
}

static void no_flipped_byte_gives_wrong_bytes(void **state)
{
    struct fixture *f = *state;
    char compressible[300] = {0};
    memset(compressible, 'z', sizeof compressible - 1);
    put_text(f, "plain");
    AUTO_FREE char *pack = only_pack();
    off_t plain_end = size_of(pack);
    put_text(f, compressible);
    assert_true(size_of(pack) < 200);
    for (off_t at = 0; at < size_of(pack); at++) {
        flip_byte(pack, at);
        FAILS(at < plain_end ? TT_DAMAGED : 0, get_text(f, "plain"));
        /* A zstd frame has bits that change nothing. */
        int code = get_text(f, compressible);
        assert_true(code == 0 || (code == TT_DAMAGED && at >= plain_end));
        flip_byte(pack, at);
    }
}

static void a_rebuilt_index_leaves_out_damage_which_a_put_then_mends(void **state)
{
    struct fixture *f = *state;
    put_text(f, "first");
    put_text(f, "second");
    AUTO_FREE char *pack = only_pack();
    flip_byte(pack, 45);
    write_text("archive/packs/notes.txt", "not a pack");
    lose_index(f);
    FAILS(TT_DAMAGED, get_text(f, "first"));
    OK(get_text(f, "second"));
    put_text(f, "first");
    OK(get_text(f, "first"));
}

static void a_missing_pack_and_a_ruined_index_are_named(void **state)
{
    struct fixture *f = *state;
    put_text(f, "text");
    AUTO_FREE char *pack = only_pack();
    fixture_close(f);
    MUST(unlink(pack));
    fixture_open(f);
    FAILS(TT_DAMAGED, get_text(f, "text"));
    assert_mentions(&f->error, ".pack is missing");
    fixture_close(f);
    (void)unlink("archive/index.db-wal");
    write_text("archive/index.db", "This is not a database, though it is long enough to look like one.");
    fixture_open(f);
    FAILS(TT_DAMAGED, get_text(f, "text"));
    assert_mentions(&f->error, "the packs will rebuild it");
}

static void two_writers_never_share_a_pack(void **state)
{
    struct fixture *f = *state;
    CLEANUP(fixture_close) struct fixture other = {0};
    fixture_open(&other);
    put_text(f, "old");
    struct digest id;
    OK(archive_put(f->archive, "both", 4, &id, &f->error));
    OK(archive_put(f->archive, "mine", 4, &id, &f->error));
    put_text(&other, "both");
    put_text(&other, "theirs");
    struct object first;
    struct object later;
    assert_int_equal(archive_find(other.archive, digest_of("both", 4), &first, NULL), 1);
    OK(archive_commit(f->archive, &f->error));
    /* A walk knows an object by its place. */
    assert_int_equal(archive_find(other.archive, first.id, &later, NULL), 1);
    assert_int_equal(later.location.pack, first.location.pack);
    AUTO_STRLIST struct strlist names = {0};
    list_packs(&names);
    assert_int_equal(names.count, 2);
    for (const char *const *text = STRINGS("old", "both", "mine", "theirs"); *text; text++) {
        OK(get_text(f, *text));
        OK(get_text(&other, *text));
    }
}

enum {
    WRITERS = 4,
    OBJECTS_EACH = 60,
};

struct writer {
    pthread_t thread;
    int first;
    int code;
    struct tt_error error;
};

static int write_objects(struct writer *writer)
{
    CLEANUP(archive_close_p) struct archive *archive = NULL;
    TRY(archive_open("archive", &archive, &writer->error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(archive, &hold, &writer->error));
    for (int number = writer->first; number < writer->first + OBJECTS_EACH; number++) {
        struct digest id;
        TRY(archive_put(archive, &number, sizeof number, &id, &writer->error));
        if (number % 10 == 0)
            TRY(archive_commit(archive, &writer->error));
    }
    return archive_commit(archive, &writer->error);
}

static void *run_writer(void *context)
{
    struct writer *writer = context;
    writer->code = write_objects(writer);
    return NULL;
}

static void writers_that_race_on_a_new_archive_lose_nothing(void **state)
{
    struct fixture *f = *state;
    struct writer writers[WRITERS] = {0};
    for (int i = 0; i < WRITERS; i++) {
        writers[i].first = i * OBJECTS_EACH / 2;
        OK(thread_start(&writers[i].thread, run_writer, &writers[i], &f->error));
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i].thread, NULL);
    for (int i = 0; i < WRITERS; i++)
        assert_string_equal(writers[i].code < 0 ? writers[i].error.message : "", "");
    for (int round = 0; round < 2; round++) {
        for (int number = 0; number < (WRITERS + 1) * OBJECTS_EACH / 2; number++) {
            AUTO_BUFFER struct buffer bytes = {0};
            OK(archive_get(f->archive, digest_of(&number, sizeof number), &bytes, &f->error));
            assert_memory_equal(bytes.data, &number, sizeof number);
        }
        lose_index(f);
    }
}

static void any_range_of_a_content_reads_back(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = 1;
    AUTO_BUFFER struct buffer bytes = {0};
    for (size_t i = 0; i < 2 * CHUNK_BYTES + 7; i++)
        buffer_add_char(&bytes, (char)seeded_below(&seed, 256));
    const size_t marks[] = {0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, bytes.size};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        size_t size = marks[i];
        struct content content;
        OK(content_store(f->archive, bytes.data, size, &content, &f->error));
        assert_int_equal(digest_equal(content.id, digest_of(bytes.data, size)), size <= CHUNK_BYTES);
        for (size_t j = 0; j < COUNT_OF(marks); j++) {
            size_t offset = LESSER(marks[j], size);
            uint64_t length = j % 2 ? UINT64_MAX : 3;
            AUTO_BUFFER struct buffer part = {0};
            OK(content_read(f->archive, content, marks[j], length, buffer_sink(&part), &f->error));
            assert_int_equal(part.size, LESSER(size - offset, length));
            assert_memory_equal(buffer_text(&part), bytes.data + offset, part.size);
        }
        AUTO_BUFFER struct buffer whole = {0};
        content.size++;
        FAILS(TT_DAMAGED, content_load(f->archive, content, &whole, &f->error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(a_record_is_as_documented_and_is_stored_once),
        ARCHIVE_TEST(what_was_not_committed_is_forgotten),
        ARCHIVE_TEST(a_hold_keeps_gc_away_until_the_last_release),
        ARCHIVE_TEST(a_torn_tail_is_passed_over),
        ARCHIVE_TEST(no_flipped_byte_gives_wrong_bytes),
        ARCHIVE_TEST(a_rebuilt_index_leaves_out_damage_which_a_put_then_mends),
        ARCHIVE_TEST(a_missing_pack_and_a_ruined_index_are_named),
        ARCHIVE_TEST(two_writers_never_share_a_pack),
        ARCHIVE_TEST(writers_that_race_on_a_new_archive_lose_nothing),
        ARCHIVE_TEST(any_range_of_a_content_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
