/* Objects that are stored in parts. */
#include "archive/collect.h"
#include "archive/split.h"
#include "tests/archive/fixture.h"

static void add_noise(struct buffer *out, uint64_t *seed, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_add_char(out, (char)seeded_below(seed, 256));
}

static struct object find(struct fixture *f, struct digest id)
{
    struct object object;
    assert_true(archive_find(f->archive, id, &object, &f->error) >= 0);
    return object;
}

static struct object put(struct fixture *f, const struct buffer *bytes)
{
    struct digest id;
    OK(archive_put_in_parts(f->archive, bytes->data, bytes->size, &id, &f->error));
    assert_same_id(id, digest_of(bytes->data, bytes->size));
    OK(archive_commit(f->archive, &f->error));
    return find(f, id);
}

/* From the packs, and then from memory. */
static int get(struct fixture *f, const struct buffer *wanted)
{
    archive_release(&f->hold);
    OK(archive_hold(f->archive, &f->hold, &f->error));
    AUTO_BUFFER struct buffer bytes = {0};
    for (size_t round = 0; round < 2; round++) {
        TRY(archive_get(f->archive, digest_of(wanted->data, wanted->size), &bytes, &f->error));
        assert_int_equal(bytes.size, (round + 1) * wanted->size);
        assert_memory_equal(bytes.data + round * wanted->size, wanted->data, wanted->size);
    }
    return 0;
}

static char *pack_of(struct object object)
{
    return text_format("archive/%s", pack_name(object.location.pack).text);
}

static void spoil(struct object object, uint64_t at)
{
    AUTO_FREE char *pack = pack_of(object);
    flip_byte(pack, (off_t)(object.location.offset + at));
}

static struct object first_part(struct fixture *f, const struct buffer *bytes)
{
    size_t size = split_first_part((const unsigned char *)bytes->data, bytes->size, SPLIT_PART_BYTES);
    return find(f, digest_of(bytes->data, size));
}

static void lose_index(struct fixture *f)
{
    fixture_close(f);
    MUST(unlink("archive/index.db"));
    fixture_open(f);
}

static void a_split_record_is_as_documented(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &(uint64_t){1}, 20000);
    struct object object = put(f, &bytes);
    AUTO_FREE char *path = pack_of(object);
    AUTO_BUFFER struct buffer pack = {0};
    OK(fs_read_file(AT_FDCWD, path, 100000, &pack, &f->error));
    const char *record = pack.data + object.location.offset;
    assert_int_equal(pack.size - object.location.offset, 76);
    assert_memory_equal(record, "\x89TT2\0\0\x4e\x20\0\0\0\x20", 12);
    assert_memory_equal(record + 12, object.id.bytes, DIGEST_SIZE);

    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer joined = {0};
    OK(archive_get(f->archive, *(const struct digest *)(record + 44), &list, &f->error));
    for (size_t at = 0; at < list.size; at += DIGEST_SIZE)
        OK(archive_get(f->archive, *(const struct digest *)(list.data + at), &joined, &f->error));
    assert_same_id(digest_of(joined.data, joined.size), object.id);
}

static void any_size_and_any_repetition_reads_back(void **state)
{
    struct fixture *f = *state;
    const size_t most = split_part_max(SPLIT_PART_BYTES);
    const size_t sizes[] = {1, DIGEST_SIZE, most, most + 1, 3 * most, 4 << 20};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t period = 1; period < 5000; period *= 8) {
            AUTO_BUFFER struct buffer bytes = {0};
            while (bytes.size < sizes[i])
                add_noise(&bytes, &(uint64_t){period}, LESSER(period, sizes[i] - bytes.size));
            put(f, &bytes);
            OK(get(f, &bytes));
        }
    }
}

static void an_edit_anywhere_adds_a_few_kilobytes(void **state)
{
    enum {
        EDITS = 40
    };
    struct fixture *f = *state;
    uint64_t seed = 2;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &seed, 1 << 20);
    uint64_t start = put(f, &bytes).location.offset;
    uint64_t end = start;
    for (int edit = 0; edit < EDITS; edit++) {
        size_t at = seeded_below(&seed, bytes.size - 100);
        size_t resume = at + seeded_below(&seed, 100);
        struct buffer next = {0};
        buffer_add(&next, bytes.data, at);
        add_noise(&next, &seed, 1 + seeded_below(&seed, 100));
        buffer_add(&next, bytes.data + resume, bytes.size - resume);
        buffer_free(&bytes);
        bytes = next;
        end = put(f, &bytes).location.offset;
        OK(get(f, &bytes));
    }
    assert_in_range((end - start) / EDITS, 1, 6000);
    lose_index(f);
    OK(get(f, &bytes));
}

/* As every object of a store of format 1 is. */
static void an_object_that_is_stored_whole_is_not_stored_again(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &(uint64_t){3}, 50000);
    struct digest id;
    OK(archive_put(f->archive, bytes.data, bytes.size, &id, &f->error));
    assert_int_equal(put(f, &bytes).location.length, PACK_HEADER_BYTES + bytes.size);
    assert_int_equal(first_part(f, &bytes).location.length, 0);
}

static void damage_to_any_piece_is_found_and_then_repaired(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &(uint64_t){4}, 200000);
    struct object object = put(f, &bytes);
    for (uint64_t at = 0; at < PACK_SPLIT_BYTES; at++) {
        spoil(object, at);
        FAILS(TT_DAMAGED, get(f, &bytes));
        spoil(object, at);
    }
    AUTO_BUFFER struct buffer parts = {0};
    OK(archive_parts(f->archive, object, &parts, &f->error));
    const struct digest victims[] = {first_part(f, &bytes).id, *(const struct digest *)parts.data, object.id};
    for (size_t i = 0; i < 2 * COUNT_OF(victims); i++) {
        spoil(find(f, victims[i / 2]), PACK_HEADER_BYTES);
        FAILS(TT_DAMAGED, get(f, &bytes));
        if (i % 2)
            lose_index(f);
        else
            archive_set_verifying(f->archive, true);
        put(f, &bytes);
        archive_set_verifying(f->archive, false);
        OK(get(f, &bytes));
        /* Leaves one copy of each piece. */
        fixture_close(f);
        OK(remove_tree(AT_FDCWD, "archive", &f->error));
        fixture_open(f);
        put(f, &bytes);
    }
}

static void a_record_that_its_parts_do_not_bear_out_is_never_indexed(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &(uint64_t){5}, 20000);
    struct object object = put(f, &bytes);
    AUTO_BUFFER struct buffer parts = {0};
    OK(archive_parts(f->archive, object, &parts, &f->error));
    const struct digest ids[] = {digest_of("other parts", 11), digest_of("its own list", 12)};
    const struct digest lists[] = {*(const struct digest *)parts.data, ids[1]};
    AUTO_FREE char *pack = pack_of(object);
    AUTO_CLOSE int fd = open(pack, O_WRONLY | O_APPEND | O_CLOEXEC);
    CLEANUP(codec_clear) struct codec codec = {0};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        OK(pack_encode_split(&codec, ids[i], (struct split){bytes.size, lists[i]}, &f->error));
        MUST(fs_write_all(fd, codec.record.data, codec.record.size));
    }
    lose_index(f);
    OK(get(f, &bytes));
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(find(f, ids[i]).location.length, 0);
}

static int read_own_list(UNUSED void *context, struct digest id, struct codec *codec, struct tt_error *error)
{
    return pack_encode_split(codec, id, (struct split){20000, id}, error);
}

static void a_record_that_is_its_own_list_is_damaged(void **state)
{
    struct fixture *f = *state;
    CLEANUP(codec_clear) struct codec codec = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    struct digest id = digest_of("loop", 4);
    OK(read_own_list(NULL, id, &codec, &f->error));
    FAILS(TT_DAMAGED, split_decode((struct record_source){read_own_list}, &codec, id, &bytes, &f->error));
}

static void a_withheld_file_with_the_bytes_of_a_part_hides_nothing_else(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer bytes = {0};
    add_noise(&bytes, &(uint64_t){6}, 20000);
    put(f, &bytes);
    struct digest part = first_part(f, &bytes).id;
    OK(archive_withhold(f->archive, &(struct buffer){(char *)&part, sizeof part}, &f->error));
    OK(get(f, &bytes));
    FAILS(TT_WITHHELD, archive_get(f->archive, part, &bytes, &f->error));
}

/* Keeps it as a file's content, which gc does not read. */
static int collect_all_but(struct fixture *f, const struct buffer *kept)
{
    CLEANUP(collection_free_p) struct collection *collection = NULL;
    struct walk *walk = NULL;
    TRY(collection_start(f->archive, (struct progress_listener){0}, &collection, &f->error));
    TRY(collection_walk_for(collection, "owner", &walk, &f->error));
    TRY(walk_content(walk, (struct content){digest_of(kept->data, kept->size), kept->size}, &f->error));
    return collection_sweep(collection, &(struct collected){0}, &f->error);
}

static void gc_keeps_the_parts_in_use_and_no_others(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer new = {0};
    add_noise(&old, &(uint64_t){7}, 400000);
    buffer_add(&new, old.data + old.size / 2, old.size / 2);
    put(f, &old);
    put(f, &new);
    OK(collect_all_but(f, &new));
    for (int round = 0; round < 2; round++) {
        OK(get(f, &new));
        assert_int_equal(first_part(f, &old).location.length, 0);
        assert_int_equal(find(f, digest_of(old.data, old.size)).location.length, 0);
        lose_index(f);
    }
    assert_in_range(put(f, &new).location.offset, new.size, new.size * 11 / 10);
}

static void a_gc_that_stops_early_has_forgotten_the_unused_split_objects(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer unused = {0};
    AUTO_BUFFER struct buffer damaged = {0};
    add_noise(&unused, &(uint64_t){8}, 20000);
    add_noise(&damaged, &(uint64_t){9}, 100);
    struct digest id = put(f, &unused).id;
    spoil(put(f, &damaged), PACK_HEADER_BYTES);
    uint64_t generation = archive_generation(f->archive);
    FAILS(TT_DAMAGED, collect_all_but(f, &damaged));
    assert_int_equal(find(f, id).location.length, 0);
    assert_int_not_equal(archive_generation(f->archive), generation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(a_split_record_is_as_documented),
        ARCHIVE_TEST(any_size_and_any_repetition_reads_back),
        ARCHIVE_TEST(an_edit_anywhere_adds_a_few_kilobytes),
        ARCHIVE_TEST(an_object_that_is_stored_whole_is_not_stored_again),
        ARCHIVE_TEST(damage_to_any_piece_is_found_and_then_repaired),
        ARCHIVE_TEST(a_record_that_its_parts_do_not_bear_out_is_never_indexed),
        ARCHIVE_TEST(a_record_that_is_its_own_list_is_damaged),
        ARCHIVE_TEST(a_withheld_file_with_the_bytes_of_a_part_hides_nothing_else),
        ARCHIVE_TEST(gc_keeps_the_parts_in_use_and_no_others),
        ARCHIVE_TEST(a_gc_that_stops_early_has_forgotten_the_unused_split_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
