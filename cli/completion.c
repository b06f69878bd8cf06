/* lprobe completion: a bash script, with the commands and options of this very build. */
#include <string.h>

#include "cli/args.h"
#include "locks/types.h"
#include "util/embed.h"

EMBED(completion_script, "packaging/completion.bash");

/* The choices in a help text of the form "[about: ]a, b or c[ (warning)]", or NULL. */
static char *choices_in(const char *help)
{
	const char *colon = strstr(help, ": "), *list = colon ? colon + 2 : help;
	_free_ char *plain = xstrndup(list, strcspn(list, "(;"));
	_strings_ struct strings words = {}, choices = {};

	if (plain[strspn(plain, "abcdefghijklmnopqrstuvwxyz0123456789-, ")])
		return NULL;
	strings_split(&words, plain, " ");
	if (words.count < 3 || !str_equal(words.items[words.count - 2], "or"))
		return NULL;
	for (size_t i = 0; i < words.count; i++) {
		if (i + 3 < words.count && !str_ends(words.items[i], ","))
			return NULL;
		if (i + 2 != words.count)
			strings_split(&choices, words.items[i], ",");
	}
	return strings_join(&choices, " ");
}

static void print_values(const struct command *command, const struct option_info *option)
{
	_free_ char *choices = str_equal(option->name, "type") ? xstrdup(WAIT_TYPE_NAMES(" "))
							       : choices_in(option->help);
	_free_ char *value = choices ? xasprintf("= %s", choices) : xstrdup(option->value);

	printf("_lprobe_values[%s --%s]='%s'\n", command->name, option->name, value);
	if (option->letter)
		printf("_lprobe_values[%s -%c]='%s'\n", command->name, option->letter, value);
}

static void print_command(const struct command *command)
{
	_array_ struct option_list options = {};

	command_options(command, &options);
	printf("_lprobe_options[%s]='", command->name);
	array_for_each(option, &options)
		printf("--%s ", (*option)->name);
	puts("'");
	array_for_each(option, &options)
		if ((*option)->value)
			print_values(command, *option);
}

static struct error *run_completion(const struct args *args)
{
	_array_ struct command_list all = {};

	TRY(args_expect_words(args, 0, 1, NULL));
	if (args->words.count && !str_equal(args->words.items[0], "bash"))
		return error_usage("there is completion for bash only");
	fputs(completion_script, stdout);
	commands_list(&all);
	array_for_each(command, &all)
		if ((*command)->rank >= 0)
			print_command(*command);
	return NULL;
}

COMMAND(completion) = {
	.name = "completion",
	.rank = -1,
	.summary = "Print the completion script for bash",
	.usage = "[bash]",
	.description = "Prints the completion script for bash. `make install` installs it.",
	.examples = "source <(lprobe completion)",
	.run = run_completion,
};
