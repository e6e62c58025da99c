/* The entry points for libFuzzer, which leaves options that start with "--" to us: --target=NAME chooses the
 * target, and without it they are listed, each with its `sources`. */
#include <stdio.h>

#include "base/clock.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

/* libFuzzer's own limit is of wall time, which says little on a busy machine. */
#define INPUT_CPU_MAX_NS (2 * NS_PER_SECOND)

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static const struct target *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (int i = 1; i < *argc; i++) {
        struct span word = span_of_text((*argv)[i]);
        if (span_skip(&word, "-dict="))
            mutate_load_words(word.start);
        else if (span_skip(&word, "--target="))
            for (const struct target *target = targets; target->name; target++)
                chosen = span_is(word, target->name) ? target : chosen;
    }
    if (chosen)
        return 0;
    for (const struct target *target = targets; target->name; target++)
        printf("%s %s\n", target->name, target->sources);
    exit(*argc > 1 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    chosen->run((struct span){size > 0 ? (const char *)data : "", size});
    CHECK(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns < INPUT_CPU_MAX_NS);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    size_t changed = chosen->form == INPUT_JSON && seed % 16 != 0 ? mutate_json(data, size, most, seed) : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, most);
}
