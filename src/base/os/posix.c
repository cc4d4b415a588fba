// The operating system's services, on POSIX.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "base/os/platform.h"

#ifndef _WIN32
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#endif

#include "base/os/posix.h"
#include "base/text.h"

enum { NS_PER_US = 1000, US_PER_S = 1000000 };

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_US * US_PER_S + (uint64_t)time.tv_nsec;
}

// ---- Files

static Status fail_with_errno(void) {
    if (errno == ENOENT) {
        return fail(TENON_ERROR_FILE, "no such file");
    }
    return fail(errno == ENOMEM ? TENON_ERROR_MEMORY : TENON_ERROR_FILE, "%s", strerror(errno));
}

Status file_open(const char *path, int *descriptor) {
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not hang us
    return *descriptor < 0 ? fail_with_errno() : TENON_OK;
}

Status file_describe(int descriptor, struct stat *facts) {
    if (fstat(descriptor, facts) != 0) {
        return fail_with_errno();
    }
    if (!S_ISREG(facts->st_mode)) {
        return fail(TENON_ERROR_FILE, S_ISDIR(facts->st_mode) ? "it is a directory, not a file"
                                                              : "it is not a regular file");
    }
    return TENON_OK;
}

uint64_t modified_ns(const struct stat *facts) {
#ifdef __APPLE__
    return nanoseconds(facts->st_mtimespec);
#else
    return nanoseconds(facts->st_mtim);
#endif
}

Status file_map_open(int descriptor, size_t size, MappedFile *file) {
    if (size == 0) {
        *file = (MappedFile){(const uint8_t *)"", 0};
        return TENON_OK;
    }
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) {
        return fail_with_errno();
    }
    *file = (MappedFile){bytes, size};
    return TENON_OK;
}

Status file_map(const char *path, MappedFile *file) {
    *file = (MappedFile){0};
    int descriptor = -1;
    struct stat facts;
    TRY(file_open(path, &descriptor));
    Status status = file_describe(descriptor, &facts);
    if (status == TENON_OK) {
        status = file_map_open(descriptor, (size_t)facts.st_size, file);
    }
    close(descriptor);
    return status;
}

void file_unmap(MappedFile *file) {
    if (file->size) {
        munmap((void *)file->bytes, file->size);
    }
    *file = (MappedFile){0};
}

void file_drop_pages(const void *bytes, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t before = (uintptr_t)bytes % page;
    if (size >= page) {
        madvise((char *)bytes - before, size + before, MADV_DONTNEED);
    }
}

void prefer_large_pages(void *bytes, size_t size) {
    const size_t page = (size_t)2 << 20;
    size_t before = (page - (uintptr_t)bytes % page) % page;
    if (size >= before + page) {
#ifdef MADV_HUGEPAGE
        madvise((char *)bytes + before, (size - before) / page * page, MADV_HUGEPAGE);
#endif
    }
}

Status file_write(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        return fail_with_errno();
    }
    bool is_whole = fwrite(bytes, 1, size, file) == size;
    return fclose(file) == 0 && is_whole ? TENON_OK : fail_with_errno();
}

Status file_replace(const char *path, const void *bytes, size_t size) {
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s" DRAFT_SUFFIX "XXXXXX", path) >= (int)sizeof draft) {
        return fail(TENON_ERROR_FILE, "its path is too long");
    }
    for (char *slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(draft, S_IRWXU);
        *slash = '/';
    }
    int descriptor = mkstemp(draft);
    if (descriptor < 0) {
        return fail_with_errno();
    }
    close(descriptor);
    Status status = file_write(draft, bytes, size);
    status = status == TENON_OK && rename(draft, path) != 0 ? fail_with_errno() : status;
    if (status != TENON_OK) {
        (void)unlink(draft);
    }
    return status;
}

void file_touch(const char *path) {
    (void)utimensat(AT_FDCWD, path, NULL, 0);
}

bool file_remove(const char *path) {
    return unlink(path) == 0 || errno == ENOENT;
}

void folder_list(const char *folder, void (*visit)(void *user, const FileEntry *entry),
                 void *user) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return;
    }
    int descriptor = dirfd(listing);
    for (const struct dirent *item = readdir(listing); item && descriptor >= 0;
         item = readdir(listing)) {
        struct stat facts;
        if (fstatat(descriptor, item->d_name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(facts.st_mode)) {
            visit(user, &(FileEntry){item->d_name, (uint64_t)facts.st_size, modified_ns(&facts)});
        }
    }
    closedir(listing);
}

char *path_resolve(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_string(arena, resolved, strlen(resolved)) : NULL;
}

const char *environment_get(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// ---- Libraries. They stay loaded: GPU drivers do not survive being unloaded.

void *library_open(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        error_set("%s", dlerror());
    }
    return library;
}

void *library_open_beside(const char *name) {
    static const char marker = 0;
    Dl_info code = {0};
    const char *candidates[] = {dladdr(&marker, &code) ? code.dli_fname : NULL, "/proc/self/exe"};
    for (int index = 0; index < COUNT_OF(candidates); index++) {
        char path[PATH_MAX];
        // A program's own name is whatever started it, which need not be a path.
        if (!candidates[index] || candidates[index][0] != '/' ||
            !realpath(candidates[index], path)) {
            continue;
        }
        size_t folder = (size_t)(strrchr(path, '/') + 1 - path);
        if (strlen(name) < sizeof path - folder) {
            memcpy(path + folder, name, strlen(name) + 1);
            if (access(path, R_OK) == 0) {
                return library_open(path);
            }
        }
    }
    error_set("%s was not found", name);
    return NULL;
}

#ifdef __linux__
typedef struct Search {
    const char *part;
    char path[PATH_MAX];
} Search;

static int match_library(struct dl_phdr_info *library, size_t size, void *user) {
    (void)size;
    Search *search = user;
    return strstr(library->dlpi_name, search->part) &&
           snprintf(search->path, sizeof search->path, "%s", library->dlpi_name) > 0;
}

void library_pin(const char *part) {
    Search search = {.part = part};
    if (dl_iterate_phdr(match_library, &search)) {
        (void)dlopen(search.path, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    }
}
#else
void library_pin(const char *part) {
    (void)part;
}
#endif

void (*library_symbol(void *library, const char *name))(void) {
    void *address = dlsym(library, name);
    void (*function)(void) = NULL;
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

// ---- Time and threads

uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return nanoseconds(now);
}

void sleep_us(unsigned microseconds) {
    if (microseconds == 0) {
        sched_yield();
        return;
    }
    struct timespec time = {microseconds / US_PER_S, (long)(microseconds % US_PER_S) * NS_PER_US};
    nanosleep(&time, NULL);
}

bool thread_start(pthread_t *thread, void *(*work)(void *user), void *user) {
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    bool is_started = pthread_create(thread, NULL, work, user) == 0;
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return is_started;
}

// A sandbox may forbid the call. The clock and the process's number then still differ.
uint64_t random_seed(void) {
    uint64_t seed = clock_ns() ^ (uint64_t)getpid() << 40U;
    (void)!getentropy(&seed, sizeof seed);
    return seed;
}

// ---- The process's share of the machine

// Reads up to two numbers from a file of a control group. Any that are absent become 0.
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX];
    char line[64] = "";
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    FILE *file = fits ? fopen(path, "r") : NULL;
    bool has_line = file && fgets(line, sizeof line, file);
    if (file) {
        (void)fclose(file);
    }
    char *rest = line;
    numbers[0] = has_line ? strtoll(line, &rest, 10) : 0;
    numbers[1] = has_line ? strtoll(rest, NULL, 10) : 0;
}

// `amount`, or the limit of the group in `folder` if that is less.
typedef int64_t (*GroupLimit)(int64_t amount, const char *folder);

// The first version of cgroups has the quota in two files.
static int64_t within_quota(int64_t cores, const char *folder) {
    int64_t limit[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] <= 0) {
        int64_t period[2];
        read_numbers(folder, "cpu.cfs_quota_us", limit);
        read_numbers(folder, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] > 0 && limit[1] > 0 ? min_i64(cores, ceil_div(limit[0], limit[1])) : cores;
}

static int64_t within_memory_limit(int64_t bytes, const char *folder) {
    int64_t limit[2];
    read_numbers(folder, "memory.max", limit);
    if (limit[0] <= 0) {
        read_numbers(folder, "memory.limit_in_bytes", limit);
    }
    return limit[0] > 0 ? min_i64(bytes, limit[0]) : bytes;
}

// A group is bound by all those above it. In a container, only the top of its path may exist.
static int64_t within_groups(int64_t amount, const char *hierarchy, const char *group,
                             GroupLimit within) {
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s/", hierarchy, group);
    if (length >= (int)sizeof folder) {
        return amount;
    }
    const char *path = folder + length - strlen(group) - 1;
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        amount = within(amount, folder);
    }
    return amount;
}

static bool has_controller(const char *list, const char *controller) {
    size_t length = 0;
    for (const char *item = NULL; (item = text_next_item(&list, &length));) {
        if (length == strlen(controller) && strncmp(item, controller, length) == 0) {
            return true;
        }
    }
    return false;
}

// The second version of cgroups has one hierarchy, and the first has one for each controller.
static int64_t within_own_groups(int64_t amount, const char *controller, GroupLimit within) {
    char line[PATH_MAX]; // number:controllers:path
    FILE *file = fopen("/proc/self/cgroup", "r");
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) {
            continue;
        }
        *group++ = '\0';
        if (!*controllers || has_controller(controllers, controller)) {
            amount = within_groups(amount, *controllers ? controller : ".", group, within);
        }
    }
    if (file) {
        (void)fclose(file);
    }
    return amount;
}

int core_count(void) {
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        cores = CPU_COUNT(&allowed);
    }
#endif
    return (int)max_i64(within_own_groups(cores, "cpu", within_quota), 1);
}

uint64_t machine_memory(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    int64_t bytes = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
    return (uint64_t)within_own_groups(bytes, "memory", within_memory_limit);
}

// ---- The processor

bool system_allows_amx(void) {
#if defined(__linux__) && defined(__x86_64__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

bool system_has_dotprod(void) {
#if defined(__linux__) && defined(__aarch64__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__APPLE__) && defined(__aarch64__)
    return true; // every Mac of that kind has it
#else
    return false;
#endif
}

#endif
