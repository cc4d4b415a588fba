// Snapshots on POSIX, which copy on write. A small file is read. A large one is mapped under a
// lease, and when a writer comes, a copy in an unlinked file takes its place at the same address.
// Without a lease, that copy is made at once.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "base/os/snapshot.h"

#ifndef _WIN32
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/posix.h"

enum {
    SMALL_FILE_BYTES = 256 << 10,
    PART_ALIGNMENT = 16 << 20,
    MOST_PARTS = 8,
    BUFFER_BYTES = 64 << 10,
    DOUBT_PAUSE_US = 1000
};

typedef enum Health { INTACT, IN_DOUBT, SPOILT } Health;

struct Snapshot {
    Lease lease; // its descriptor is -1 once the contents no longer depend on the file
    bool was_leased;
    struct stat facts; // of the file that was loaded
    MappedFile contents;
    Status mapping_status;
    _Atomic Health health;
};

// ---- Copying. Writes to one file wait for each other, so each thread has a file of its own.

typedef struct Part {
    int source;
    off_t offset;
    size_t size;
    void *address;
    pthread_t thread;
    bool has_thread;
    bool is_copied;
} Part;

static bool read_fully(int descriptor, off_t offset, char *destination, size_t size) {
    ssize_t count = 1;
    for (size_t done = 0; done < size && count > 0; done += (size_t)count) {
        count = pread(descriptor, destination + done,
                      (size_t)min_i64((int64_t)(size - done), INT_MAX), offset + (off_t)done);
    }
    return count > 0;
}

// copy_file_range shares the blocks where it can, but stays within one file system.
static bool write_part(const Part *part, int target) {
    off_t at = part->offset;
    off_t end = at + (off_t)part->size;
#ifdef __linux__
    while (at < end &&
           copy_file_range(part->source, &at, target, NULL, (size_t)(end - at), 0) > 0) {
    }
#endif
    char buffer[BUFFER_BYTES];
    for (; at < end; at += BUFFER_BYTES) {
        size_t size = (size_t)min_i64(end - at, BUFFER_BYTES);
        if (!read_fully(part->source, at, buffer, size) ||
            write(target, buffer, size) != (ssize_t)size) {
            return false;
        }
    }
    return true;
}

static bool copy_to_folder(const Part *part, const char *folder) {
    char path[PATH_MAX];
    bool fits = folder && snprintf(path, sizeof path, "%s/tenon-XXXXXX", folder) < (int)sizeof path;
    int target = fits ? mkostemp(path, O_CLOEXEC) : -1;
    if (target < 0) {
        return false;
    }
    bool is_copied = unlink(path) == 0 && write_part(part, target) &&
                     mmap(part->address, part->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, target,
                          0) != MAP_FAILED;
    close(target);
    return is_copied;
}

// The memory is of the shared kind, since private pages would come back empty once dropped.
static bool copy_to_memory(const Part *part) {
    const int access = PROT_READ | PROT_WRITE;
    const int kind = MAP_SHARED | MAP_ANONYMOUS;
#ifdef __linux__ // where other threads may be reading, so the pages move in only once they are full
    void *copy = mmap(NULL, part->size, access, kind, -1, 0);
    bool is_copied =
        copy != MAP_FAILED && read_fully(part->source, part->offset, copy, part->size) &&
        mremap(copy, part->size, part->size, MREMAP_MAYMOVE | MREMAP_FIXED, part->address) !=
            MAP_FAILED;
    if (!is_copied && copy != MAP_FAILED) {
        munmap(copy, part->size);
    }
    return is_copied;
#else
    return mmap(part->address, part->size, access, kind | MAP_FIXED, -1, 0) != MAP_FAILED &&
           read_fully(part->source, part->offset, part->address, part->size);
#endif
}

// /var/tmp comes before /tmp, which is often in memory.
static void *copy_part(void *user) {
    Part *part = user;
    part->is_copied = copy_to_folder(part, environment_get("TMPDIR")) ||
                      copy_to_folder(part, "/var/tmp") || copy_to_folder(part, "/tmp") ||
                      copy_to_memory(part);
    return NULL;
}

// Puts a copy in the place of the file's mapping.
static bool copy_contents(const Snapshot *snapshot, Meanwhile meanwhile) {
    int64_t size = (int64_t)snapshot->contents.size;
    int64_t step = round_up(ceil_div(size, min_i64(core_count(), MOST_PARTS)), PART_ALIGNMENT);
    Part parts[MOST_PARTS];
    int count = 0;
    for (int64_t offset = 0; offset < size; offset += step) {
        Part *part = &parts[count++];
        *part = (Part){.source = snapshot->lease.descriptor,
                       .offset = offset,
                       .size = (size_t)min_i64(step, size - offset),
                       .address = (void *)(snapshot->contents.bytes + offset)};
        part->has_thread = size > SMALL_FILE_BYTES && thread_start(&part->thread, copy_part, part);
    }
    if (size > PART_ALIGNMENT && meanwhile.work) {
        meanwhile.work(meanwhile.user);
    }
    bool is_copied = true;
    for (int at = 0; at < count; at++) {
        if (parts[at].has_thread) {
            pthread_join(parts[at].thread, NULL);
        } else {
            parts[at].is_copied = copy_to_memory(&parts[at]);
        }
        is_copied = is_copied && parts[at].is_copied;
    }
    return is_copied;
}

// ---- Snapshots

static bool file_has_changed(const Snapshot *snapshot) {
    const struct stat *then = &snapshot->facts;
    struct stat now;
    return fstat(snapshot->lease.descriptor, &now) != 0 || now.st_size != then->st_size ||
           modified_ns(&now) != modified_ns(then);
}

static void close_file(Snapshot *snapshot) {
    if (snapshot->lease.descriptor >= 0) {
        close(snapshot->lease.descriptor);
        snapshot->lease.descriptor = -1;
    }
}

static Status map_contents(Snapshot *snapshot) {
    int descriptor = snapshot->lease.descriptor;
    TRY(file_describe(descriptor, &snapshot->facts));
    return file_map_open(descriptor, (size_t)snapshot->facts.st_size, &snapshot->contents);
}

static void map_leased(void *user) {
    Snapshot *snapshot = user;
    snapshot->mapping_status = map_contents(snapshot);
}

// A process that was stopped may have lost its lease, which shows only as the lease is ended. If
// there is no copy, zeros take the file's place, since reading past its new end raises SIGBUS.
static void save_from_writer(void *user) {
    Snapshot *snapshot = user;
    const MappedFile *contents = &snapshot->contents;
    snapshot->health = file_has_changed(snapshot) ? IN_DOUBT : INTACT;
    bool is_copied = copy_contents(snapshot, (Meanwhile){0});
    if (!is_copied) {
        snapshot->health = SPOILT;
        // NOLINTNEXTLINE(bugprone-unused-return-value): there is nothing else to try
        (void)mmap((void *)contents->bytes, contents->size, PROT_READ,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
    bool was_held = lease_end(&snapshot->lease);
    snapshot->health = is_copied && (was_held || !file_has_changed(snapshot)) ? INTACT : SPOILT;
    close_file(snapshot);
}

static Status fill(Snapshot *snapshot, const char *path, Meanwhile meanwhile) {
    TRY(file_open(path, &snapshot->lease.descriptor));
    TRY(file_describe(snapshot->lease.descriptor, &snapshot->facts));
    snapshot->was_leased =
        snapshot->facts.st_size > SMALL_FILE_BYTES && lease_take(&snapshot->lease, map_leased);
    if (snapshot->was_leased) {
        return snapshot->mapping_status;
    }
    TRY(map_contents(snapshot));
    bool is_copied = copy_contents(snapshot, meanwhile);
    if (file_has_changed(snapshot)) {
        return fail(TENON_ERROR_FILE,
                    "it was written to while it was being read (load it once it has been saved)");
    }
    close_file(snapshot);
    return is_copied ? TENON_OK
                     : fail(TENON_ERROR_FILE, "it cannot be read into memory or a temporary file "
                                              "(point TMPDIR at a disk with room for it)");
}

Status snapshot_take(const char *path, Meanwhile meanwhile, Snapshot **snapshot,
                     MappedFile *contents) {
    Snapshot *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->lease = (Lease){.descriptor = -1, .on_break = save_from_writer, .user = made};
    Status status = fill(made, path, meanwhile);
    if (status != TENON_OK) {
        snapshot_release(made);
        return status;
    }
    *snapshot = made;
    *contents = made->contents;
    return TENON_OK;
}

void snapshot_release(Snapshot *snapshot) {
    if (snapshot->was_leased) {
        lease_release(&snapshot->lease);
    }
    close_file(snapshot);
    file_unmap(&snapshot->contents);
    memory_free(snapshot);
}

bool snapshot_is_intact(const Snapshot *snapshot) {
    while (snapshot->health == IN_DOUBT) {
        sleep_us(DOUBT_PAUSE_US);
    }
    return snapshot->health == INTACT;
}
#endif
