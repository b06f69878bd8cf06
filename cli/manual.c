/* lprobe manual: the man page, drawn from the same tables as --help. */
#include "cli/args.h"
#include "util/embed.h"

EMBED(manual_head, "packaging/manual-head.roff");
EMBED(manual_tail, "packaging/manual-tail.roff");

/* Prints text so that roff takes none of it for a request, and commands can be pasted from it. */
static void print_text(const char *text)
{
	for (bool line_start = true; *text; line_start = *text++ == '\n') {
		const char *escape = *text == '\\'   ? "\\e"
				     : *text == '-'  ? "\\-"
				     : *text == '\'' ? "\\(aq"
				     : *text == '`'  ? "\\(ga"
				     : *text == '^'  ? "\\(ha"
				     : *text == '~'  ? "\\(ti"
						     : NULL;

		if (line_start && *text == '.')
			fputs("\\&", stdout);
		if (escape)
			fputs(escape, stdout);
		else
			putchar(*text);
	}
}

static void print_options(const struct option_info *option)
{
	for (; option && option->name; option++) {
		puts(".TP");
		if (option->letter)
			printf("\\fB\\-%c\\fR, ", option->letter);
		fputs("\\fB\\-\\-", stdout);
		print_text(option->name);
		fputs(option->value ? "\\fR \\fI" : "", stdout);
		print_text(option->value ?: "");
		puts("\\fR");
		print_text(option->help);
		puts("");
	}
}

static void print_command(const struct command *command)
{
	printf(".SS \"lprobe %s\"\n\\fBlprobe %s\\fR ", command->name, command->name);
	print_text(command->usage);
	puts("\n.PP");
	print_text(command->description);
	puts("");
	for (size_t i = 0; i < COMMAND_OPTION_TABLES; i++)
		print_options(command->options[i]);
	puts(".PP\n.RS 4\n.EX");
	print_text(command->examples ?: "");
	puts("\n.EE\n.RE");
}

static struct error *run_manual(const struct args *args)
{
	_array_ struct command_list all = {};

	TRY(args_expect_words(args, 0, 0, NULL));
	commands_list(&all);
	printf(".TH LPROBE 1 \"\" \"lprobe %s\" \"User Commands\"\n%s", LPROBE_VERSION,
	       manual_head);
	puts(".SH OPTIONS\nEvery command takes these.");
	print_options(common_options);
	puts(".SH COMMANDS");
	array_for_each(command, &all)
		if ((*command)->rank >= 0)
			print_command(*command);
	fputs(manual_tail, stdout);
	return NULL;
}

COMMAND(manual) = {
	.name = "manual",
	.rank = -1,
	.summary = "Print the man page",
	.usage = "",
	.description = "Prints the man page, as roff. `make install` installs it.",
	.examples = "lprobe manual | man -l -",
	.run = run_manual,
};
