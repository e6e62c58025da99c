/* An archive in a new working directory, and a listing of folders that does not use the archive's code. */
#pragma once

#include "archive/capture.h"
#include "tests/base/support.h"

struct fixture {
    void *folder;
    struct archive *archive; /* in "archive", and held */
    struct archive_hold hold;
    struct scan scan; /* for the folder "work" */
    struct tt_error error;
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define ARCHIVE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

void fixture_open(struct fixture *f);
void fixture_close(struct fixture *f);

/* Each expects `f` in scope. */
#define OK(call) expect_code(f, #call, call, 0)
#define FAILS(code, call) expect_code(f, #call, call, code)
void expect_code(const struct fixture *f, const char *call, int code, int expected);

#define MUST(call) assert_return_code(call, errno)

struct snapshot capture_with(struct fixture *f, const char *path, struct scan *scan,
                             struct capture_options options);
/* With the fixture's scan. */
struct snapshot capture_work(struct fixture *f);
/* With an empty scan. */
struct snapshot capture_afresh(struct fixture *f, const char *path);
/* Into a new folder. `scan_out` may be NULL. */
void copy_to(struct fixture *f, struct snapshot snapshot, const char *path, struct scan *scan_out);
int apply_to_work(struct fixture *f, struct snapshot target);
/* Distrusts, captures, checks and applies, as a session does, and asserts that a capture of only what is
 * marked misses nothing. Returns what was there before. */
struct snapshot restore_work(struct fixture *f, struct snapshot target);

/* Waits until the stamps of all that was written so far can be trusted. */
void let_stamps_settle(void);
void set_mtime(const char *path, int64_t mtime_ns);
int64_t mtime_of(const char *path);
unsigned mode_of(const char *path);
/* Changes a byte, keeping the size and the mtime. */
void flip_byte(const char *path, off_t offset);
void assert_file_holds(const char *path, const char *text);
void assert_same_id(struct digest a, struct digest b);

struct item {
    char *path;
    char type; /* 'f', 'l' or 'd' */
    unsigned mode;
    int64_t mtime_ns;
    struct digest bytes; /* the SHA-256 of a whole file or of a link's target */
};

struct listing {
    struct item items[1024]; /* sorted by path */
    size_t count;
};

struct listing *listing_of(const char *root);
void listing_free(struct listing *listing);
#define AUTO_LISTING CLEANUP(listing_free_p)
DEFINE_CLEANUP(struct listing *, listing_free)

const struct item *listing_find(const struct listing *listing, const char *path);
/* Times aside. */
bool item_equal(const struct item *a, const struct item *b);
void assert_folder_is(const char *root, const struct listing *expected, bool with_times);
