/* The command line, parsed. */
#ifndef TENON_CLI_OPTIONS_H
#define TENON_CLI_OPTIONS_H

#include "text.h"

#include <tenon/tenon.h>

/* One bit each, so that a flag can list the commands that take it. */
typedef enum CommandBit {
    COMMAND_RUN = 1,
    COMMAND_TEST = 2,
    COMMAND_BENCH = 4,
    COMMAND_INFO = 8,
    COMMAND_DEVICES = 16,
    COMMAND_COMPARE = 32
} CommandBit;

enum { MAX_CHANNELS = 4 };

typedef struct Number {
    bool is_given;
    double value;
} Number;

typedef struct ChannelValues {
    size_t count; /* 0 if not given; 1 stands for every channel */
    double values[MAX_CHANNELS];
} ChannelValues;

typedef struct Extent {
    int width;
    int height;
} Extent;

/* A model's value is (pixel * scale - mean) / deviation, with pixels from 0 to 255. */
typedef struct PictureOptions {
    Extent resize; /* zero if not given */
    bool crop;
    bool bgr;
    bool imagenet;
    Number scale;
    ChannelValues mean;
    ChannelValues deviation;
} PictureOptions;

typedef struct Tolerance {
    Number relative;
    Number absolute;
    Number max_error; /* if given, it judges in place of the other two */
} Tolerance;

typedef struct Dims {
    tenon_dim *items;
    size_t count;
} Dims;

typedef struct Options {
    Strings operands;
    bool help;
    bool json;
    tenon_log_level log_level;

    const char *providers;
    bool strict;
    Number threads;
    uint64_t memory_limit;
    uint64_t loop_limit;
    Number assumed_opset;
    bool rounds_to_float16;
    Dims dims;
    const char *settings;
    bool debug;
    const char *kernel_folder;
    const char *dump_stage;

    Strings inputs;
    PictureOptions picture;
    const char *output_folder;
    bool png;
    const char *labels;
    Number top;
    const char *profile;

    Tolerance tolerance;
    Number runs;
    Number warmup;
    Number seconds;
} Options;

bool options_parse(CommandBit command, char **arguments, Options *options);
void options_print_help(CommandBit command);

static inline double number_or(Number number, double fallback) {
    return number.is_given ? number.value : fallback;
}

#endif
