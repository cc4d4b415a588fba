/* The table of flags, from which both the parser and the help are made. */
#include "options.h"

#include "failure.h"
#include "terminal.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Stores `text` in `field`. On failure the message says what was expected instead. */
typedef bool (*ValueParser)(const char *text, void *field);

/* A finite number, or a fraction such as 1/255. */
static bool read_real(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    if (end != text && *end == '/') {
        text = end + 1;
        *value /= strtod(text, &end);
    }
    return end != text && *end == '\0' && isfinite(*value);
}

static bool read_whole(const char *text, long long least, long long most, long long *value) {
    char *end = NULL;
    *value = strtoll(text, &end, 10);
    return end != text && *end == '\0' && *value >= least && *value <= most;
}

static bool parse_text(const char *text, void *field) {
    *(const char **)field = text;
    return *text || fail("a value");
}

static bool parse_repeated(const char *text, void *field) {
    strings_add(field, text);
    return *text || fail("a value");
}

static bool parse_whole_from(long long least, const char *text, Number *number) {
    long long value = 0;
    number->is_given = read_whole(text, least, INT_MAX, &value);
    number->value = (double)value;
    return number->is_given || fail("a whole number from %lld to %d", least, INT_MAX);
}

static bool parse_whole(const char *text, void *field) {
    return parse_whole_from(0, text, field);
}

static bool parse_count(const char *text, void *field) {
    return parse_whole_from(1, text, field);
}

static bool parse_precision(const char *text, void *field) {
    *(bool *)field = strcmp(text, "float16") == 0;
    return *(bool *)field || strcmp(text, "float32") == 0 || fail("float32 or float16");
}

static bool parse_turns(const char *text, void *field) {
    long long value = 0;
    bool ok = read_whole(text, 1, LLONG_MAX, &value);
    *(uint64_t *)field = (uint64_t)value;
    return ok || fail("a whole number above zero");
}

static bool parse_bytes(const char *text, void *field) {
    static const char *const UNITS[] = {"", "K", "M", "G", "T"};
    char *end = NULL;
    double number = strtod(text, &end);
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        double bytes = ldexp(number, 10 * (int)i);
        if (strcmp(end, UNITS[i]) == 0 && bytes >= 1 && bytes < (double)UINT64_MAX) {
            *(uint64_t *)field = (uint64_t)bytes;
            return true;
        }
    }
    return fail("a number of bytes, such as 512M or 1.5G");
}

static bool parse_amount(const char *text, void *field) {
    Number *number = field;
    number->is_given = read_real(text, &number->value) && number->value >= 0;
    return number->is_given || fail("a number that is not negative");
}

static bool parse_factor(const char *text, void *field) {
    return (parse_amount(text, field) && ((Number *)field)->value > 0) ||
           fail("a number above zero");
}

static bool parse_channels(const char *text, void *field) {
    ChannelValues *channels = field;
    Strings parts = strings_split(text, ',');
    bool ok = parts.count != 2 && parts.count <= MAX_CHANNELS;
    for (size_t i = 0; ok && i < parts.count; i++) {
        ok = read_real(parts.items[i], &channels->values[i]);
    }
    channels->count = parts.count;
    return ok || fail("1, 3 or 4 numbers separated by commas");
}

static bool parse_divisors(const char *text, void *field) {
    const ChannelValues *channels = field;
    if (!parse_channels(text, field)) {
        return false;
    }
    for (size_t i = 0; i < channels->count; i++) {
        if (channels->values[i] == 0) {
            return fail("numbers other than zero");
        }
    }
    return true;
}

static bool parse_extent(const char *text, void *field) {
    Strings parts = strings_split(text, 'x');
    long long width = 0;
    long long height = 0;
    if (parts.count != 2 || !read_whole(parts.items[0], 1, INT_MAX, &width) ||
        !read_whole(parts.items[1], 1, INT_MAX, &height)) {
        return fail("a width and a height, such as 640x480");
    }
    *(Extent *)field = (Extent){(int)width, (int)height};
    return true;
}

static bool parse_dim(const char *text, void *field) {
    const char *equals = strrchr(text, '=');
    long long size = 0;
    if (!equals || equals == text || !read_whole(equals + 1, 0, LLONG_MAX - 1, &size)) {
        return fail("NAME=SIZE, such as batch=1");
    }
    Dims *dims = field;
    tenon_dim dim = {format("%.*s", (int)(equals - text), text), size};
    size_t index = 0;
    while (index < dims->count && strcmp(dims->items[index].name, dim.name) != 0) {
        index++;
    }
    dims->items[index] = dim;
    dims->count += index == dims->count;
    return true;
}

static bool parse_setting(const char *text, void *field) {
    const char **settings = (const char **)field;
    *settings = join(*settings, ",", text);
    return (*text != '=' && strchr(text, '=')) || fail("NAME=VALUE, such as webgpu.power=low");
}

/* The path becomes a setting, and commas separate those. */
static bool parse_setting_path(const char *text, void *field) {
    return parse_text(text, field) && (!strchr(text, ',') || fail("a path without a comma"));
}

static bool parse_log_level(const char *text, void *field) {
    for (size_t level = 0; log_level_name(level); level++) {
        if (strcmp(text, log_level_name(level)) == 0) {
            *(tenon_log_level *)field = (tenon_log_level)level;
            return true;
        }
    }
    return fail("error, warning, info or debug");
}

typedef struct Flag {
    const char *name;
    const char *value; /* its name in the help */
    ValueParser parse; /* NULL for a switch, whose field is a bool */
    size_t field;
    unsigned commands;
    const char *help;
} Flag;

enum {
    TAKE_INPUTS = COMMAND_RUN | COMMAND_BENCH | COMMAND_INFO | COMMAND_COMPARE,
    OPEN_MODELS = TAKE_INPUTS | COMMAND_TEST,
    EVERY_COMMAND = OPEN_MODELS | COMMAND_DEVICES
};

#define FIELD(name) offsetof(Options, name)

static const Flag FLAGS[] = {
    {"--input", "[NAME=]FILE", parse_repeated, FIELD(inputs), TAKE_INPUTS,
     "a .npy, .pb or picture file, for an input or an initializer; repeat it"},
    {"--output-dir", "DIR", parse_text, FIELD(output_folder), COMMAND_RUN,
     "write each output there as NAME.npy"},
    {"--png", "", NULL, FIELD(png), COMMAND_RUN, "write the outputs that are pictures as NAME.png"},
    {"--labels", "FILE", parse_text, FIELD(labels), COMMAND_RUN,
     "class names, one a line; prints the top classes"},
    {"--top", "N", parse_count, FIELD(top), COMMAND_RUN, "how many classes to print (default 5)"},
    {"--rtol", "R", parse_amount, FIELD(tolerance.relative), COMMAND_TEST,
     "relative tolerance (default 1e-3; 1e-2 in 16-bit floats)"},
    {"--atol", "A", parse_amount, FIELD(tolerance.absolute), COMMAND_TEST,
     "absolute tolerance (default 1e-5; 1e-2 in 16-bit floats)"},
    {"--max-error", "E", parse_amount, FIELD(tolerance.max_error), COMMAND_TEST,
     "judge by relative L2 error instead"},
    {"--max-error", "E", parse_amount, FIELD(tolerance.max_error), COMMAND_COMPARE,
     "relative L2 error allowed (default 1e-4; 1e-2 in 16-bit floats)"},
    {"--runs", "N", parse_count, FIELD(runs), COMMAND_BENCH, "time this many runs"},
    {"--seconds", "S", parse_amount, FIELD(seconds), COMMAND_BENCH,
     "time runs for this long (default 1), and at least 5 of them"},
    {"--warmup", "N", parse_whole, FIELD(warmup), COMMAND_BENCH,
     "untimed runs after the first (default 2)"},
    {"--profile", "FILE", parse_text, FIELD(profile), COMMAND_RUN | COMMAND_BENCH,
     "time each kernel of one more run: prints a table, writes a trace"},
    {"--resize", "WxH", parse_extent, FIELD(picture.resize), TAKE_INPUTS,
     "a picture's size (default: the model's if fixed, else its own)"},
    {"--crop", "", NULL, FIELD(picture.crop), TAKE_INPUTS,
     "keep a picture's aspect by cutting out its centre"},
    {"--scale", "S", parse_factor, FIELD(picture.scale), TAKE_INPUTS,
     "multiply pixels of 0 to 255 by this (default 1/255)"},
    {"--mean", "A,B,C", parse_channels, FIELD(picture.mean), TAKE_INPUTS,
     "then subtract this from each channel"},
    {"--std", "A,B,C", parse_divisors, FIELD(picture.deviation), TAKE_INPUTS,
     "then divide each channel by this"},
    {"--imagenet", "", NULL, FIELD(picture.imagenet), TAKE_INPUTS,
     "use ImageNet's --mean and --std"},
    {"--bgr", "", NULL, FIELD(picture.bgr), TAKE_INPUTS, "the model has blue first"},
    {"--providers", "A,B", parse_text, FIELD(providers), EVERY_COMMAND & ~COMMAND_COMPARE,
     "in order of preference (default: the best real GPU, then the CPU)"},
    {"--providers", "A,B", parse_text, FIELD(providers), COMMAND_COMPARE,
     "the two to compare (default webgpu,cpu)"},
    {"--strict", "", NULL, FIELD(strict), EVERY_COMMAND,
     "fail unless the first provider is available and takes every node"},
    {"--threads", "N", parse_whole, FIELD(threads), EVERY_COMMAND,
     "threads on the host (default: one a core)"},
    {"--memory-limit", "BYTES", parse_bytes, FIELD(memory_limit), OPEN_MODELS,
     "for a run's tensors, with K, M, G or T (default 16G at most)"},
    {"--loop-limit", "N", parse_turns, FIELD(loop_limit), OPEN_MODELS,
     "iterations of all a run's loops (default 1000000)"},
    {"--assume-opset", "N", parse_count, FIELD(assumed_opset), OPEN_MODELS,
     "run a model of a later opset than Tenon knows as this one"},
    {"--precision", "TYPE", parse_precision, FIELD(rounds_to_float16), OPEN_MODELS,
     "float16 rounds the operands of a float32 model's products"},
    {"--dim", "NAME=SIZE", parse_dim, FIELD(dims), EVERY_COMMAND,
     "fix a named dimension; may be repeated"},
    {"--set", "NAME=VALUE", parse_setting, FIELD(settings), EVERY_COMMAND,
     "a provider's setting, such as webgpu.power=low; may be repeated"},
    {"--debug", "", NULL, FIELD(debug), OPEN_MODELS,
     "check each WebGPU kernel alone, so that an error names its node"},
    {"--dump", "STAGE", parse_text, FIELD(dump_stage), COMMAND_INFO,
     "print the graph after a stage: lower, a pass's name, or schedule"},
    {"--dump-kernels", "DIR", parse_setting_path, FIELD(kernel_folder), OPEN_MODELS,
     "write each generated WebGPU or CUDA kernel there"},
    {"--log", "LEVEL", parse_log_level, FIELD(log_level), EVERY_COMMAND,
     "error, warning (default), info or debug"},
    {"--json", "", NULL, FIELD(json), EVERY_COMMAND, "report as one JSON document"},
    {"--help", "", NULL, FIELD(help), EVERY_COMMAND, "print this help"},
};

static const Flag *find_flag(CommandBit command, const char *name) {
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        if ((FLAGS[i].commands & command) && strcmp(FLAGS[i].name, name) == 0) {
            return &FLAGS[i];
        }
    }
    return NULL;
}

/* Moves `cursor` on to the flag's value if that is a separate argument. */
static bool parse_flag(CommandBit command, char ***cursor, Options *options) {
    const char *argument = strcmp(**cursor, "-h") == 0 ? "--help" : **cursor;
    size_t length = strcspn(argument, "=");
    const char *name = format("%.*s", (int)length, argument);
    const char *value = argument[length] ? argument + length + 1 : NULL;
    const Flag *flag = find_flag(command, name);
    if (!flag) {
        return fail("%s is not a flag of this command", name);
    }
    void *field = (char *)options + flag->field;
    if (!flag->parse) {
        *(bool *)field = true;
        return !value || fail("%s takes no value", name);
    }
    if (!value) {
        value = *++*cursor;
        if (!value || strncmp(value, "--", 2) == 0) {
            return fail("%s needs a value: %s %s", name, name, flag->value);
        }
    }
    return flag->parse(value, field) ||
           fail("%s needs %s, not \"%s\"", name, failure_message(), value);
}

static bool check_combinations(const Options *options) {
    const Tolerance *tolerance = &options->tolerance;
    const PictureOptions *picture = &options->picture;
    if (options->png && !options->output_folder) {
        return fail("--png needs --output-dir");
    }
    if (options->dump_stage && options->json) {
        return fail("--dump cannot be combined with --json");
    }
    if (options->top.is_given && !options->labels) {
        return fail("--top needs --labels");
    }
    if (tolerance->max_error.is_given &&
        (tolerance->relative.is_given || tolerance->absolute.is_given)) {
        return fail("--max-error cannot be combined with --rtol or --atol");
    }
    if (picture->imagenet && (picture->mean.count || picture->deviation.count)) {
        return fail("--imagenet cannot be combined with --mean or --std");
    }
    return true;
}

/* Spells out the flags that stand for others. */
static void expand_shorthands(Options *options) {
    static const ChannelValues IMAGENET_MEAN[] = {{3, {0.485, 0.456, 0.406}},
                                                  {3, {0.406, 0.456, 0.485}}};
    static const ChannelValues IMAGENET_DEVIATION[] = {{3, {0.229, 0.224, 0.225}},
                                                       {3, {0.225, 0.224, 0.229}}};
    if (options->picture.imagenet) {
        options->picture.mean = IMAGENET_MEAN[options->picture.bgr];
        options->picture.deviation = IMAGENET_DEVIATION[options->picture.bgr];
    }
    if (options->debug) {
        options->settings = join(options->settings, ",", "webgpu.debug=1");
    }
    if (options->kernel_folder) {
        const char *folder = options->kernel_folder;
        options->settings =
            join(options->settings, ",", format("webgpu.dump=%s,cuda.dump=%s", folder, folder));
    }
}

bool options_parse(CommandBit command, char **arguments, Options *options) {
    size_t count = 0;
    while (arguments[count]) {
        count++;
    }
    *options = (Options){.log_level = TENON_LOG_WARNING, .settings = ""};
    options->dims.items = allocate_lasting(count, sizeof(tenon_dim));
    bool flags_ended = false;
    for (char **cursor = arguments; *cursor && !options->help; cursor++) {
        if (flags_ended || **cursor != '-') {
            strings_add(&options->operands, *cursor);
        } else if (strcmp(*cursor, "--") == 0) {
            flags_ended = true;
        } else if (!parse_flag(command, &cursor, options)) {
            return false;
        }
    }
    if (!options->help && !check_combinations(options)) {
        return false;
    }
    expand_shorthands(options);
    return true;
}

void options_print_help(CommandBit command) {
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        if (FLAGS[i].commands & command) {
            say("  %-21s %s", format("%s %s", FLAGS[i].name, FLAGS[i].value), FLAGS[i].help);
        }
    }
}
