/* lprobe help */
#include "cli/args.h"

static struct error *run_help(const struct args *args)
{
	const struct command *command;

	TRY(args_expect_words(args, 0, 1, "COMMAND"));
	if (!args->words.count) {
		commands_print_help(stdout);
		return NULL;
	}
	TRY(command_find(args->words.items[0], &command));
	command_print_help(command, stdout);
	return NULL;
}

COMMAND(help) = {
	.name = "help",
	.rank = -1,
	.summary = "List the commands, or explain one",
	.usage = "[COMMAND]",
	.description = "Lists the commands, or gives the options and examples of one.",
	.examples = "lprobe help add",
	.run = run_help,
};
