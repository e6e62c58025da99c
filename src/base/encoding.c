#include "base/encoding.h"

#include <string.h>

#include "base/cleanup.h"

struct encoding encoding_detect(const char *bytes, size_t size)
{
    unsigned char start[ENCODING_UNIT_MAX_BYTES] = {1, 1, 1, 1};
    memcpy(start, bytes, LESSER(sizeof start, size));
    if (start[0] == 0 || (start[0] == 0xfe && start[1] == 0xff))
        return (struct encoding){start[0] == 0 && start[1] == 0 ? 4 : 2, true};
    if (start[1] == 0 || (start[0] == 0xff && start[1] == 0xfe))
        return (struct encoding){start[2] == 0 && start[3] == 0 ? 4 : 2, false};
    return (struct encoding){1, false};
}

uint32_t encoding_read_unit(struct encoding encoding, const char *bytes, size_t size)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < LESSER(encoding.unit_bytes, size); i++) {
        uint32_t byte = (unsigned char)bytes[i];
        unit |= byte << (8 * (encoding.big_endian ? encoding.unit_bytes - 1 - i : i));
    }
    return unit;
}

bool encoding_starts_pair(uint32_t unit)
{
    return unit >> 10 == 0xd800 >> 10;
}

bool encoding_join_pair(uint32_t *unit, uint32_t next)
{
    if (next >> 10 != 0xdc00 >> 10)
        return false;
    *unit = 0x10000 + ((*unit & 0x3ff) << 10 | (next & 0x3ff));
    return true;
}
