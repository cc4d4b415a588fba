// Reads one provider's items from a list of settings.
#include "base/settings.h"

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
