// Reads one provider's items from a list of settings.
#include "base/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

bool settings_next(const char **list, const char *prefix, Arena *arena, Setting *setting,
                   Status *status) {
    size_t skipped = strlen(prefix);
    size_t length = 0;
    const char *item = text_next_item(list, &length);
    while (item && strncmp(item, prefix, skipped) != 0) {
        item = text_next_item(list, &length);
    }
    char *name = item ? arena_string(arena, item + skipped, length - skipped) : NULL;
    *status = item && !name ? fail_memory() : TENON_OK;
    if (!name) {
        return false;
    }
    char *value = strchr(name, '='); // the runtime has seen that there is one
    *value++ = '\0';
    *setting = (Setting){name, value, item, (int)length};
    return true;
}

bool setting_number(const char *value, int most, int *number) {
    char *end = NULL;
    long read = strtol(value, &end, 10);
    *number = (int)read;
    return end != value && *end == '\0' && read >= 0 && read <= most;
}

bool setting_choice(const char *value, const char *off, const char *on, bool *is_on) {
    *is_on = strcmp(value, on) == 0;
    return *is_on || strcmp(value, off) == 0;
}

bool setting_path(const char *value, const char **path) {
    *path = value;
    return *value != '\0';
}
