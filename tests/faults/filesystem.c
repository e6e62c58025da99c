/* A library to preload into tasktrail, which makes every filesystem seem of the type whose magic number is in
 * $TASKTRAIL_FILESYSTEM. Mounting a real network filesystem would take root and a server. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/vfs.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int statfs64(const char *path, struct statfs64 *out)
{
    int result = ((__typeof__(statfs64) *)dlsym(RTLD_NEXT, "statfs64"))(path, out);
    const char *magic = getenv("TASKTRAIL_FILESYSTEM");
    if (result == 0 && magic)
        out->f_type = strtol(magic, NULL, 0);
    return result;
}
