/* Changing JSON values as values. Mutations of bytes nearly all break the syntax,
 * and so test only Jansson. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Loads the keys and strings to try, from a dictionary in libFuzzer's format. */
void mutate_load_words(const char *path);

/* As LLVMFuzzerCustomMutator. Returns 0 if the data is not a series of JSON values,
 * or would grow too long. */
size_t mutate_json(uint8_t *data, size_t size, size_t most, unsigned seed);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
