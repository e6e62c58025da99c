#include "session/bundle/stage.h"

#include <inttypes.h>
#include <stdio.h>

#include "archive/pack.h"
#include "audit/signature.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/bundle/bundle.h"
#include "session/bundle/fields.h"
#include "session/common/names.h"
#include "session/store/withheld.h"

enum {
    MANIFEST_MEMBERS = 7,
    SIGNATURE_MEMBERS = 2,
    PART_MAX_BYTES = BUNDLE_EVENT_MAX_BYTES + 2 * BUNDLE_PART_BYTES,
};

void bundle_stage_free(struct bundle_stage *stage)
{
    bundle_check_free(&stage->check);
    cleanup_close(&stage->ids_fd);
    archive_release(&stage->hold);
    archive_close(stage->archive);
    database_close(stage->trail);
    if (stage->folder)
        (void)remove_tree(AT_FDCWD, stage->folder, NULL); /* what is left, gc removes */
    free(stage->folder);
    json_decref(stage->manifest);
    bundle_reader_free(stage->reader);
}

static int not_a_bundle(struct tt_error *error)
{
    return error_set(error, TT_INVALID,
                     "it does not start with a bundle's " BUNDLE_MANIFEST
                     "; give a file that 'export' wrote");
}

static int check_manifest(const json_t *manifest, struct tt_error *error)
{
    if (!text_equal(json_get_text(manifest, "format"), BUNDLE_FORMAT))
        return not_a_bundle(error);
    int64_t version = json_get_integer(manifest, "version");
    if (version > BUNDLE_VERSION)
        return error_set(error, TT_UNSUPPORTED,
                         "it is a bundle of format version %" PRId64
                         ", newer than the version %d that this tasktrail reads; upgrade tasktrail",
                         version, BUNDLE_VERSION);
    struct digest head;
    const json_t *signatures = json_object_get(manifest, "signatures");
    if (version < BUNDLE_VERSION_WHOLE || json_object_size(manifest) != MANIFEST_MEMBERS ||
        name_check("session", json_get_text(manifest, "session"), NULL) < 0 ||
        name_check("id", json_get_text(manifest, "id"), NULL) < 0 ||
        !digest_parse(json_get_text(manifest, "head"), &head) || json_get_integer(manifest, "events") < 1 ||
        !json_is_array(signatures))
        return error_set(error, TT_DAMAGED, "its manifest is malformed");
    JSON_EACH(signature, signatures) {
        if (json_object_size(signature) != SIGNATURE_MEMBERS)
            return error_set(error, TT_DAMAGED, "a signature is malformed");
        TRY(signature_check(signature, json_get_text(manifest, "head"), error));
    }
    return 0;
}

int bundle_stage_open(struct bundle_stage *stage, int fd, struct tt_error *error)
{
    TRY(bundle_reader_new(fd, &stage->reader, error));
    struct bundle_member member;
    int found = bundle_reader_next(stage->reader, &member, error);
    TRY(found);
    if (!found || !text_equal(member.name, BUNDLE_MANIFEST))
        return not_a_bundle(error);
    AUTO_BUFFER struct buffer text = {0};
    TRY(bundle_reader_load(stage->reader, BUNDLE_MANIFEST_MAX_BYTES, &text, error));
    int code = bundle_check_json_size(buffer_text(&text), text.size, error);
    if (code < 0)
        return error_prefix(error, code, BUNDLE_MANIFEST);
    /* Unlike json_parse, this refuses a NUL in a string, after which a name could hide anything. */
    json_error_t problem;
    TRY(json_try_parse(buffer_text(&text), text.size, JSON_REJECT_DUPLICATES, &stage->manifest, &problem,
                       error));
    if (!stage->manifest)
        return error_set(error, TT_DAMAGED, "its manifest is not valid JSON (%s)", problem.text);
    return check_manifest(stage->manifest, error);
}

static int make_folder(struct bundle_stage *stage, const struct tt_store *store, struct tt_error *error)
{
    struct digest_hex suffix;
    TRY(random_hex(16, &suffix, error));
    stage->folder = text_format("%s/tmp/import-%s", store->path, suffix.text);
    TRY(allocated(stage->folder, error));
    AUTO_FREE char *archive_path = path_join(stage->folder, "archive");
    AUTO_FREE char *trail_path = path_join(stage->folder, "audit.db");
    AUTO_FREE char *ids_path = path_join(stage->folder, "ids");
    if (!archive_path || !trail_path || !ids_path)
        return error_no_memory(error);

    TRY(archive_open(archive_path, &stage->archive, error));
    TRY(archive_hold(stage->archive, &stage->hold, error));
    stage->ids_fd = open(ids_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (stage->ids_fd < 0)
        return error_errno(error, "cannot create %s", ids_path);
    return audit_open_draft(trail_path, &stage->trail, error);
}

static int stage_withheld(struct bundle_stage *stage, struct buffer *bytes, struct tt_error *error)
{
    enum {
        LINE_BYTES = 2 * DIGEST_SIZE + 1
    };
    struct bundle_member member;
    int found = bundle_reader_next(stage->reader, &member, error);
    TRY(found);
    if (!found || !text_equal(member.name, BUNDLE_WITHHELD))
        return error_set(error, TT_DAMAGED, "its member '" BUNDLE_WITHHELD "' is missing or out of place");
    TRY(bundle_reader_load(stage->reader, (size_t)WITHHELD_MAX * LINE_BYTES, bytes, error));
    AUTO_BUFFER struct buffer ids = {0};
    for (size_t at = 0; at < bytes->size; at += LINE_BYTES) {
        char *line = bytes->data + at;
        bool is_whole = bytes->size - at >= LINE_BYTES && line[LINE_BYTES - 1] == '\n';
        struct digest id;
        if (is_whole)
            line[LINE_BYTES - 1] = '\0';
        if (!is_whole || !digest_parse(line, &id))
            return error_set(error, TT_DAMAGED, "its member '" BUNDLE_WITHHELD "' is not lines of hashes");
        buffer_add(&ids, &id, sizeof id);
    }
    TRY(buffer_check(&ids, error));
    return archive_withhold(stage->archive, &ids, error);
}

static int stage_object(struct bundle_stage *stage, const char *name, struct buffer *bytes,
                        struct tt_error *error)
{
    TRY(bundle_reader_load(stage->reader, OBJECT_MAX_BYTES, bytes, error));
    struct digest id;
    TRY(archive_put(stage->archive, buffer_text(bytes), bytes->size, &id, error));
    if (!text_equal(digest_hex(id).text, name + strlen(BUNDLE_OBJECTS)))
        return error_set(error, TT_DAMAGED, "its member '%.200s' does not match its hash", name);
    stage->objects++;
    if (fs_write_all(stage->ids_fd, &id, sizeof id) < 0)
        return error_errno(error, "cannot write in %s", stage->folder);
    return 0;
}

static int stage_event(struct bundle_stage *stage, char *line, struct tt_error *error)
{
    struct event event = {stage->head.n + 1};
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRId64, event.n);
    if (!text_equal(strsep(&line, "\t"), number) || event.n > json_get_integer(stage->manifest, "events"))
        return error_set(error, TT_DAMAGED, "event %s is missing or out of place", number);
    event.hash = strsep(&line, "\t");
    event.type = strsep(&line, "\t");
    event.body = line;
    if (!event.body)
        return error_set(error, TT_DAMAGED, "event %s is malformed", number);
    /* First, since it has the limits that make parsing safe. */
    TRY(bundle_check_event(&stage->check, &event, error));
    return audit_append_exact(stage->trail, STAGED_CHAIN, &stage->head, &event, error);
}

static int stage_events(struct bundle_stage *stage, const char *name, struct buffer *bytes,
                        struct tt_error *error)
{
    char expected[48];
    (void)snprintf(expected, sizeof expected, BUNDLE_EVENTS "%08" PRId64 ".tsv", ++stage->parts);
    if (!text_equal(name, expected))
        return error_set(error, TT_DAMAGED, "its member '%.200s' is unknown or out of place", name);
    TRY(bundle_reader_load(stage->reader, PART_MAX_BYTES, bytes, error));
    if (bytes->size == 0 || strlen(bytes->data) != bytes->size || bytes->data[bytes->size - 1] != '\n')
        return error_set(error, TT_DAMAGED, "its member '%s' is not lines of text", expected);
    for (char *rest = bytes->data; rest && *rest;)
        TRY(stage_event(stage, strsep(&rest, "\n"), error));
    return 0;
}

static int check_whole(const struct bundle_stage *stage, struct tt_error *error)
{
    if (stage->head.n != json_get_integer(stage->manifest, "events") ||
        !text_equal(stage->head.hash.text, json_get_text(stage->manifest, "head")))
        return error_set(error, TT_DAMAGED, "its events do not end in the head that its manifest names");
    TRY(bundle_check_finish(&stage->check, error));
    if (!text_equal(json_get_text(stage->check.opening, "id"), json_get_text(stage->manifest, "id")))
        return error_set(error, TT_DAMAGED, "its events are those of another session");
    /* The walk found each of its objects, so any further member is a stranger or a repeat. */
    if (walk_object_count(stage->check.walk) != stage->objects)
        return error_set(error, TT_DAMAGED, "it holds an object twice, or one that no event refers to");
    if (walk_withheld_count(stage->check.walk) != archive_withheld(stage->archive)->size / DIGEST_SIZE)
        return error_set(error, TT_DAMAGED, "it withholds a content twice, or one that no event refers to");
    return 0;
}

int bundle_stage_fill(struct bundle_stage *stage, const struct tt_store *store, struct tt_error *error)
{
    TRY(make_folder(stage, store, error));
    TRY(bundle_check_start(&stage->check, stage->archive, NULL, NULL, error));
    AUTO_BUFFER struct buffer bytes = {0};
    if (json_get_integer(stage->manifest, "version") > BUNDLE_VERSION_WHOLE)
        TRY(stage_withheld(stage, &bytes, error));
    struct bundle_member member;
    int found = 0;
    while ((found = bundle_reader_next(stage->reader, &member, error)) > 0) {
        bool is_object = stage->parts == 0 && text_starts_with(member.name, BUNDLE_OBJECTS);
        TRY((is_object ? stage_object : stage_events)(stage, member.name, &bytes, error));
    }
    TRY(found);
    return check_whole(stage, error);
}

int bundle_stage_copy_objects(struct bundle_stage *stage, struct archive *target, struct tt_error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    for (uint64_t i = 0; i < stage->objects; i++) {
        struct digest id;
        errno = ENODATA;
        if (fs_read_at(stage->ids_fd, &id, sizeof id, i * sizeof id) != sizeof id)
            return error_errno(error, "cannot read back the list of objects in %s", stage->folder);
        buffer_truncate(&bytes, 0);
        TRY(archive_get(stage->archive, id, &bytes, error));
        TRY((tree_is_tagged(&bytes) ? archive_put_in_parts : archive_put)(target, buffer_text(&bytes),
                                                                          bytes.size, &id, error));
    }
    return 0;
}
