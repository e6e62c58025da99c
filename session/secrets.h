/* The secrets that a session's policy names, and the files that they got into. */
#pragma once

#include "archive/diff.h"
#include "base/redact.h"
#include "session/session.h"

/* Reads their values from this process's environment. If they are `required`, one that is not set is an
 * error. */
int secrets_read(const struct tt_session *session, bool required, struct secrets *out,
                 struct tt_error *error);

/* Refuses a frozen policy whose variables (`env`, all of them) or labels would put a secret
 * into the trail. */
int secrets_refuse_stored(const json_t *policy, const json_t *env, struct tt_error *error);

/* Sets a step_end event's `secrets_in_files`, if any changed file holds a secret, or has one in its path. */
int secrets_find_in_changes(const struct secrets *secrets, struct archive *archive,
                            const struct changes *changes, json_t *end, struct tt_error *error);
