// Gives files to a fuzz target, with no need for libFuzzer:  replay_NAME [--fail] FILE...
// With --fail, each file is given once more for each of its allocations, and that one fails.
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint8_t *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    long length = ftell(file);
    CHECK(length > 0 && fseek(file, 0, SEEK_SET) == 0);
    *size = (size_t)length;
    uint8_t *bytes = malloc(*size);
    CHECK(bytes && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}

int main(int count, char **arguments) {
    bool fails = count > 1 && strcmp(arguments[1], "--fail") == 0;
    size_t failures = 0;
    for (int index = 1 + fails; index < count; index++) {
        size_t size = 0;
        uint8_t *bytes = read_file(arguments[index], &size);
        fprintf(stderr, "%s\n", arguments[index]);
        LLVMFuzzerTestOneInput(bytes, size);
        for (size_t point = fails ? fuzz_heap.made : 0; point > 0; point--, failures++) {
            fuzz_heap.failing = point;
            LLVMFuzzerTestOneInput(bytes, size);
        }
        fuzz_heap.failing = 0;
        free(bytes);
    }
    printf("%d files, %zu failed allocations\n", count - 1 - fails, failures);
    return 0;
}
