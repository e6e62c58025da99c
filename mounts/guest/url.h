/* The URL of a call to an OpenAPI operation. */
#pragma once

#include <jansson.h>

/* Fills in the path's {parameters}, and appends the arguments that `places` calls "query". Gives a new
 * string, or NULL: then `missing_out` gets the name of a parameter that has no value, as a new string, unless
 * it was memory that was lacking. */
char *url_build(const char *path, json_t *arguments, const json_t *places, char **missing_out);
