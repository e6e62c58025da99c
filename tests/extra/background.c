/* Runs a background step in a new session on this folder, and prints the library's version and the output. */
#include <stdio.h>
#include <tasktrail.h>

static int64_t seq_of(const tt_value *step)
{
    return tt_value_integer(tt_value_get(step, "seq"));
}

int main(void)
{
    tt_exec_options options = TT_OPTIONS_INIT(tt_exec_options);
    options.command = "echo in the background";
    options.background = true;
    tt_error error;
    tt_store *store = NULL;
    tt_session *session = NULL;
    tt_value *started = NULL;
    tt_value *ended = NULL;
    bool failed = tt_store_open(NULL, &store, &error) < 0 ||
                  tt_session_open(store, "background", NULL, &session, &error) < 0 ||
                  tt_session_exec(session, &options, &started, &error) < 0 ||
                  tt_session_wait(session, seq_of(started), NULL, &ended, &error) < 0;
    printf("%s: %s", tt_version(),
           failed ? error.message
                  : tt_value_string(tt_value_get(tt_value_get(ended, "stdout"), "text"), NULL));
    tt_value_free(started);
    tt_value_free(ended);
    tt_session_free(session);
    tt_store_free(store);
    return failed;
}
