// Reads one provider's items from a list such as "cuda.tf32=0, webgpu.debug=1".
#ifndef TENON_BASE_SETTINGS_H
#define TENON_BASE_SETTINGS_H

#include "base/error.h"
#include "base/memory.h"

typedef struct Setting {
    char *name; // without the prefix
    char *value;
    const char *item; // all of it as it was written, for a message
    int length;
} Setting;

// Steps to the next item that has the prefix, and copies its name and value into the arena. False
// at the end, and when memory runs out, which `status` then tells.
bool settings_next(const char **list, const char *prefix, Arena *arena, Setting *setting,
                   Status *status);

// These read a setting's value, and return false if it is not of their kind.
bool setting_number(const char *value, int most, int *number);
bool setting_choice(const char *value, const char *off, const char *on, bool *is_on);
bool setting_path(const char *value, const char **path);

#endif
