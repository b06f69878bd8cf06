#include "cli/command.h"

#include <string.h>

/* The linker marks the ends of the section that COMMAND() fills. */
extern const struct command *const first_command[] __asm__("__start_lprobe_commands");
extern const struct command *const end_of_commands[] __asm__("__stop_lprobe_commands");

const struct option_info common_options[] = {
	{ "json", 0, NULL, "print JSON" },
	{ "verbose", 'v', NULL, "say what is being tried, on stderr" },
	{ "help", 'h', NULL, "print this help" },
	{},
};

static int compare_ranks(const void *a, const void *b)
{
	return compare_numbers((*(const struct command *const *)a)->rank,
			       (*(const struct command *const *)b)->rank);
}

void commands_list(struct command_list *list)
{
	for (const struct command *const *entry = first_command; entry < end_of_commands; entry++)
		array_push(list, *entry);
	array_sort(list, compare_ranks);
}

struct error *command_find(const char *name, const struct command **command)
{
	_array_ struct command_list all = {};
	struct suggestions near = { .typed = name };
	_free_ char *nearest = NULL;
	struct error *err;

	commands_list(&all);
	array_for_each(entry, &all) {
		*command = *entry;
		if (str_equal((*entry)->name, name))
			return NULL;
	}
	array_for_each(entry, &all)
		suggestions_offer(&near, (*entry)->name);
	nearest = suggestions_finish(&near);
	err = error_usage("there is no command called %s", name);
	return nearest ? error_hint(err, "did you mean %s?", nearest) : err;
}

static void add_options(struct option_list *list, const struct option_info *table)
{
	for (; table && table->name; table++)
		array_push(list, table);
}

void command_options(const struct command *command, struct option_list *list)
{
	for (size_t i = 0; i < COMMAND_OPTION_TABLES; i++)
		add_options(list, command->options[i]);
	add_options(list, common_options);
}

#define HELP_COLUMN 26

static void print_option(const struct option_info *option, FILE *to)
{
	int width = option->letter ? fprintf(to, "  -%c, ", option->letter) : fprintf(to, "      ");
	_strings_ struct strings words = {};

	width += fprintf(to, "--%s %s", option->name, option->value ?: "");
	strings_split(&words, option->help, " ");
	array_for_each(word, &words) {
		if (word == words.items ? width > HELP_COLUMN : width + strlen(*word) >= 80) {
			fputc('\n', to);
			width = 0;
		}
		width += fprintf(to, "%*s %s", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "",
				 *word);
	}
	fputc('\n', to);
}

void command_print_help(const struct command *command, FILE *to)
{
	_array_ struct option_list options = {};
	_strings_ struct strings examples = {};

	fprintf(to, "Usage: lprobe %s %s\n\n%s\n\nOptions:\n", command->name, command->usage,
		command->description);
	command_options(command, &options);
	array_for_each(option, &options)
		print_option(*option, to);
	strings_split(&examples, command->examples ?: "", "\n");
	array_for_each(example, &examples)
		fprintf(to, "%s  %s\n", example == examples.items ? "\nExamples:\n" : "", *example);
}

void commands_print_help(FILE *to)
{
	_array_ struct command_list all = {};

	fputs("lprobe places kprobes and uprobes by source name, and names contended locks.\n\n"
	      "Usage: lprobe COMMAND [OPTION...]\n\n",
	      to);
	commands_list(&all);
	array_for_each(entry, &all)
		if ((*entry)->rank >= 0)
			fprintf(to, "  %-12s%s\n", (*entry)->name, (*entry)->summary);
	fputs("\n`lprobe COMMAND --help` gives its options and examples; `lprobe --version`, the\n"
	      "version. Exit status: 0 done, 1 failed, 2 wrong usage.\n",
	      to);
}
