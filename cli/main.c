/* The entry point of `tenon`: picks the command, and turns its verdict into an exit status. */
#include "commands/commands.h"
#include "failure.h"
#include "system.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

typedef struct Command {
    const char *name;
    CommandBit bit;
    Verdict (*run)(const Options *options);
    const char *operands;
    size_t most_operands; /* a command that takes any needs one */
    const char *summary;
} Command;

static const Command COMMANDS[] = {
    {"run", COMMAND_RUN, command_run, "MODEL|DIR", 1, "Run a model on tensor files or pictures"},
    {"test", COMMAND_TEST, command_test, "DIR...", SIZE_MAX,
     "Check ONNX test directories against their expected outputs"},
    {"bench", COMMAND_BENCH, command_bench, "MODEL|DIR", 1,
     "Time a model from host input to host output"},
    {"info", COMMAND_INFO, command_info, "MODEL|DIR", 1,
     "Show a model's inputs and outputs, and where each node runs and why"},
    {"devices", COMMAND_DEVICES, command_devices, "", 0,
     "List each provider with its device, or why it is unavailable"},
    {"compare", COMMAND_COMPARE, command_compare, "MODEL|DIR", 1,
     "Name the first node at which two providers part"},
};

static void print_help(void) {
    say("Tenon runs ONNX models on the GPU or the CPU.");
    putchar('\n');
    say("Usage: tenon COMMAND [FLAGS]");
    putchar('\n');
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        const Command *command = &COMMANDS[i];
        say("  %-18s %s", format("%s %s", command->name, command->operands), command->summary);
    }
    putchar('\n');
    say("`tenon COMMAND --help` lists a command's flags. `tenon --version` prints the version.");
}

static void print_command_help(const Command *command) {
    say("%s.", command->summary);
    putchar('\n');
    say("Usage: tenon %s %s", command->name, join(command->operands, " ", "[FLAGS]"));
    putchar('\n');
    options_print_help(command->bit);
}

static const Command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(COMMANDS[i].name, name) == 0) {
            return &COMMANDS[i];
        }
    }
    return NULL;
}

static bool check_operands(const Command *command, Strings operands) {
    if (operands.count > command->most_operands) {
        const char *advice = command->most_operands == 1 ? "; an input goes after --input" : "";
        return fail("unexpected operand \"%s\"%s", operands.items[command->most_operands], advice);
    }
    return operands.count > 0 || command->most_operands == 0 ||
           fail("%s needs %s", command->name, command->operands);
}

static Verdict run_command(const Command *command, char **arguments, Options *options) {
    if (!options_parse(command->bit, arguments, options)) {
        return VERDICT_MISUSED;
    }
    if (options->help) {
        print_command_help(command);
        return VERDICT_GOOD;
    }
    if (!check_operands(command, options->operands)) {
        return VERDICT_MISUSED;
    }
    log_start(options->log_level);
    if (options->kernel_folder && !folder_create(options->kernel_folder)) {
        return VERDICT_FAILED;
    }
    return command->run(options);
}

static Verdict run_without_command(const char *word, const char *next) {
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        const Command *topic = find_command(next);
        if (topic) {
            print_command_help(topic);
        } else {
            print_help();
        }
        return VERDICT_GOOD;
    }
    if (strcmp(word, "--version") == 0) {
        say("tenon %s", tenon_version());
        return VERDICT_GOOD;
    }
    const char *names = "";
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        names = join(names, ", ", COMMANDS[i].name);
    }
    const char *found = *word ? format(", not \"%s\"", word) : "";
    record_failure("expected a command (%s)%s", names, found);
    return VERDICT_MISUSED;
}

int main(int argc, char **argv) {
    atexit(release_lasting);
    os_start(&argc, &argv);
    const char *word = argc > 1 ? argv[1] : "";
    const Command *command = find_command(word);
    Options options = {0};
    Verdict verdict = command ? run_command(command, argv + 2, &options)
                              : run_without_command(word, argc > 2 ? argv[2] : "");
    if (verdict == VERDICT_MISUSED) {
        const char *help = join(command ? command->name : "", " ", "--help");
        print_line(stderr, format("tenon: %s (see tenon %s)", failure_message(), help));
        return EXIT_USAGE;
    }
    Json *json = stdout_json();
    if (verdict == VERDICT_FAILED && options.json && !json->has_value) {
        json_open_object(json, NULL);
        json_string(json, "failure", failure_message());
        json_close_object(json);
    }
    if ((fflush(stdout) != 0 || ferror(stdout)) && verdict != VERDICT_FAILED) {
        record_failure("cannot write the report to standard output");
        verdict = VERDICT_FAILED;
    }
    if (verdict == VERDICT_FAILED) {
        print_line(stderr, format("tenon: %s", failure_message()));
    }
    return verdict == VERDICT_GOOD ? EXIT_SUCCESS : EXIT_FAILURE;
}
