/* The default runner of tool calls: prints {"method", "url"} for the call on stdin, and sends nothing. */
#include <stdio.h>
#include <stdlib.h>

#include "mounts/guest/runner_protocol.h"
#include "mounts/guest/url.h"

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "%s\n", why);
    exit(EXIT_FAILURE);
}

int main(void)
{
    const char *method = getenv(RUNNER_METHOD_VARIABLE);
    const char *places = getenv(RUNNER_PLACES_VARIABLE);
    const json_t *call = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    const char *path = json_string_value(json_object_get(call, "path"));
    if (!method || !places || !path)
        fail("this needs a call on stdin, $" RUNNER_METHOD_VARIABLE " and $" RUNNER_PLACES_VARIABLE);

    char *missing = NULL;
    char *url = url_build(path, json_object_get(call, "arguments"), json_loads(places, 0, NULL), &missing);
    if (missing) {
        fprintf(stderr, "the path parameter '%s' is missing\n", missing);
        exit(EXIT_FAILURE);
    }
    if (!url)
        fail("out of memory");
    const json_t *answer = json_pack("{ss ss}", "method", method, "url", url);
    free(url);
    if (!answer || json_dumpf(answer, stdout, JSON_COMPACT) < 0 || puts("") < 0 || fflush(stdout) != 0)
        fail("cannot print the request");
    return EXIT_SUCCESS;
}
