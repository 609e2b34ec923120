/* The `rumor` program: picks the command, prints help and errors. The locale is never set, so
 * numbers read and print the same everywhere. */
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/net/key.h"
#include "node/commands/commands.h"
#include "node/settings/spelling.h"

typedef struct {
    const char *name, *summary;
    rumor_command flags;
    rumor_status (*run)(const rumor_flags *flags, rumor_error *err);
    const char *examples;
    const char *operands; /* With a space before them, or NULL. */
} command;

static const command commands[] = {
    {"run", "be a node: found or join a cluster, train, and save the model", RUMOR_COMMAND_RUN,
     rumor_run,
     .examples =
         "  # Found a cluster. It prints the command that joins it.\n"
         "  rumor run --data fashion-mnist --shard 0/2 --model mlp:256,128 --epochs 20\n"
         "  # Join from another machine. The job comes from the cluster.\n"
         "  rumor run --data fashion-mnist --shard 1/2 --seed a:7600 --key-file cluster.key\n"
         "  # Tune a Hugging Face model on your own text.\n"
         "  rumor run --data notes.txt --model models/distilgpt2 --lora 8\n"
         "  # Train alone, then give the finished job more epochs.\n"
         "  rumor run --data fashion-mnist --wait-for 1 --epochs 2\n"
         "  rumor run --data fashion-mnist --extend --epochs 5\n"
         "\nEvery flag also works as a variable (--key-file is RUMOR_KEY_FILE) and as a line in "
         "the\n"
         "config file. RUMOR_KEY may hold the key itself. The same --dir resumes.\n"},
    {"demo", "run a few real nodes on this machine, each with a part of the data",
     RUMOR_COMMAND_DEMO, rumor_demo,
     .examples = "  rumor demo\n"
                 "  # No node sees more than three of the ten classes.\n"
                 "  rumor demo --nodes 4 --split label\n"},
    {"status", "show the whole cluster, as the member at HOST:PORT sees it", RUMOR_COMMAND_STATUS,
     rumor_show_status,
     .examples = "  rumor status a:7600 --key-file cluster.key\n"
                 "  # The node of ./rumor-state, with the key that it keeps there.\n"
                 "  rumor status --watch\n",
     .operands = " [HOST:PORT]"},
    {"plot", "draw the curves in nodes' logs, in the terminal or as SVG", RUMOR_COMMAND_PLOT,
     rumor_plot,
     .examples = "  rumor plot rumor-state\n"
                 "  # Several nodes or runs; a folder of them, such as the demo's, counts as all.\n"
                 "  rumor plot run-a run-b --svg curves.svg\n",
     .operands = " DIR..."},
    {"eval", "measure a saved model's loss and accuracy", RUMOR_COMMAND_EVAL, rumor_eval,
     .examples = "  rumor eval --dir rumor-state --data fashion-mnist\n"},
    {"predict", "write a saved model's answer for each sample, as CSV", RUMOR_COMMAND_PREDICT,
     rumor_predict,
     .examples = "  rumor predict --dir rumor-state --data new.csv > predictions.csv\n"},
    {"generate", "have a language model go on from a prompt", RUMOR_COMMAND_GENERATE,
     rumor_generate,
     .examples = "  rumor generate --dir rumor-state --prompt 'Once upon a time'\n"
                 "  # A Hugging Face folder as it is, and always the likeliest token.\n"
                 "  rumor generate --dir models/distilgpt2 --prompt 'The sea' --temperature 0\n"},
    {"chat", "talk with a language model, under its chat template", RUMOR_COMMAND_CHAT, rumor_chat,
     .examples = "  # Each line is a turn. Ctrl-D ends it.\n"
                 "  rumor chat --dir rumor-state\n"
                 "  rumor chat --dir rumor-state --prompt 'Who keeps the bees?' --temperature 0\n"},
    {"export", "write a language model, adapters merged in, as a Hugging Face folder or GGUF",
     RUMOR_COMMAND_EXPORT, rumor_export,
     .examples = "  rumor export --dir rumor-state --to tuned\n"
                 "  # For llama.cpp.\n"
                 "  rumor export --dir rumor-state --to tuned.gguf\n"},
    {"inspect", "describe a model, or a data set and what of it would leave the site",
     RUMOR_COMMAND_INSPECT, rumor_inspect,
     .examples = "  rumor inspect rumor-state\n"
                 "  # Where a step's time would go.\n"
                 "  rumor inspect fashion-mnist --model cnn:32,64 --profile\n"
                 "  rumor inspect patients.csv --label outcome\n",
     .operands = " PATH"},
    {"devices", "list this machine's devices, or test them", RUMOR_COMMAND_DEVICES,
     rumor_show_devices,
     .examples = "  rumor devices\n"
                 "  rumor devices --check --device cuda:0\n"},
    {"keygen", "write a new cluster key to a file (default ./cluster.key)", RUMOR_COMMAND_KEYGEN,
     rumor_keygen,
     .examples = "  rumor keygen\n"
                 "  rumor keygen --key-file lab.key\n"},
    {"invite", "write the file that admits one named member", RUMOR_COMMAND_INVITE, rumor_invite,
     .examples = "  # In the founder's directory. Give the file to that member alone.\n"
                 "  rumor invite south --seed a.example.org:7600 --to south.invite\n"
                 "  # All that the member then needs.\n"
                 "  rumor run --invite south.invite --data south.csv\n",
     .operands = " NAME"},
    {"revoke", "put an invited member out for good", RUMOR_COMMAND_REVOKE, rumor_revoke,
     .examples = "  rumor revoke south --dir rumor-state\n", .operands = " NAME"},
    {"relay", "be a member without data, which is a seed and carries others' traffic",
     RUMOR_COMMAND_RELAY, rumor_relay,
     .examples = "  # On a machine that all can reach.\n"
                 "  rumor relay --invite relay.invite\n"},
    {"sim", "run the protocol in a simulated cluster; a seed replays exactly", RUMOR_COMMAND_SIM,
     rumor_simulate,
     .examples =
         "  # Traffic and rounds to agreement with 1,000 nodes.\n"
         "  rumor sim --nodes 1000 --latency 25 --loss 0.01\n"
         "  # Crashes, pauses and partitions: 100 schedules, then one replayed with its log.\n"
         "  rumor sim --schedules 100\n"
         "  rumor sim --schedules 1 --random-seed 42\n"},
};

static void print_overview(FILE *out) {
    fputs("rumor trains one model across machines by gossip, with no coordinator.\n\n"
          "Usage: rumor COMMAND [FLAGS]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < RUMOR_COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n  rumor demo\n  rumor run --help\n  rumor --version\n\n"
          "Exit codes: 0 finished or stopped, 1 failed, 2 bad usage or input, 3 refused by the "
          "cluster.\n",
          out);
}

static void print_help(const command *c) {
    printf("rumor %s: %s.\n\nUsage: rumor %s%s [FLAGS]\n\nFlags:\n", c->name, c->summary, c->name,
           c->operands ? c->operands : "");
    rumor_flags_print_help(c->flags, stdout);
    printf("\nExamples:\n%s", c->examples);
}

static bool has_word(char **args, const char *word, const char *other) {
    for (; *args; args++)
        if (!strcmp(*args, word) || !strcmp(*args, other))
            return true;
    return false;
}

static rumor_status run_command(const command *c, char **args, rumor_error *err) {
    if (sodium_init() < 0)
        return rumor_fail(err, RUMOR_FAILED, "the system gives no random numbers");
    rumor_flags flags;
    rumor_status status = rumor_flags_read(c->flags, args, &flags, err);
    if (status == RUMOR_OK)
        status = c->run(&flags, err);
    rumor_flags_free(&flags);
    return status;
}

static rumor_status dispatch(char **args, rumor_error *err) {
    if (has_word(args, "--version", "-V") || (*args && !strcmp(*args, "version"))) {
        puts("rumor " RUMOR_VERSION);
        return RUMOR_OK;
    }
    bool wants_help = has_word(args, "--help", "-h") || (*args && !strcmp(*args, "help"));
    args += wants_help && (**args == '-' || !strcmp(*args, "help"));
    if (!*args) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? RUMOR_OK : RUMOR_BAD_INPUT;
    }
    rumor_guess guess = {.typed = *args};
    for (const command *c = commands; c < commands + RUMOR_COUNT(commands); c++) {
        rumor_guess_consider(&guess, c->name);
        if (strcmp(*args, c->name) != 0)
            continue;
        if (!wants_help)
            return run_command(c, args + 1, err);
        print_help(c);
        return RUMOR_OK;
    }
    if (**args == '-')
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a command comes before %s, as in 'rumor run'; see rumor --help", *args);
    if (!guess.nearest)
        return rumor_fail(err, RUMOR_BAD_INPUT, "unknown command '%s'; see rumor --help", *args);
    return rumor_fail(err, RUMOR_BAD_INPUT, "unknown command '%s'; the nearest is '%s'", *args,
                      guess.nearest);
}

/* Or the next file opened would take a closed stream's number, and the lines meant for it. Writing
 * to these still fails. */
static void reserve_standard_streams(void) {
    int fd;
    while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int main(int count, char **args) {
    reserve_standard_streams();
    rumor_error err = {0};
    rumor_status status = dispatch(args + (count > 0), &err);
    if (status == RUMOR_OK && fflush(stdout))
        status = rumor_fail(&err, RUMOR_FAILED, "cannot write the output");
    if (status != RUMOR_OK && *err.message) {
        rumor_text_clean(err.message);
        rumor_key_mask(err.message); /* One pasted in the wrong place would be quoted. */
        fprintf(stderr, "rumor: %s\n", err.message);
    }
    return (int)status;
}
