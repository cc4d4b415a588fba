// A library to preload. The process then has MOCK_GIBIBYTES of memory, and finds the files about
// its control groups under its working folder.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long sysconf(int name) {
    long (*real)(int) = (long (*)(int))dlsym(RTLD_NEXT, "sysconf");
    const char *gibibytes = getenv("MOCK_GIBIBYTES");
    return name == _SC_PHYS_PAGES && gibibytes
               ? strtol(gibibytes, NULL, 10) * (1L << 30) / real(_SC_PAGESIZE)
               : real(name);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) =
        (FILE * (*)(const char *, const char *)) dlsym(RTLD_NEXT, "fopen");
    return real(path[0] == '/' && strstr(path, "/cgroup") ? path + 1 : path, mode);
}
