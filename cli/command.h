/* What a command is: its help, its options and the function that runs it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "util/error.h"
#include "util/text.h"

/* A table of these ends with an empty entry. */
struct option_info {
	const char *name;
	char letter;	   /* or 0 */
	const char *value; /* what the help calls its value; NULL for a flag */
	const char *help;
};

struct args;

#define COMMAND_OPTION_TABLES 6

struct command {
	const char *name;
	int rank; /* its place in `lprobe --help`; a negative rank hides it */
	const char *summary;
	const char *usage;	 /* what follows the name */
	const char *description; /* lines of at most 80 columns */
	const char *examples;	 /* one a line */
	/* Every command also takes common_options. */
	const struct option_info *options[COMMAND_OPTION_TABLES];
	bool takes_command; /* the words after "--" are a program to run */
	struct error *(*run)(const struct args *args);
};

/* --json, --verbose and --help. */
extern const struct option_info common_options[];

/* Defines a command and enters it in the program's list: `COMMAND(list) = { .name = ... };` */
#define COMMAND(id)                                                                                \
	static const struct command id##_command;                                                  \
	__attribute__((                                                                            \
		used, section("lprobe_commands"))) static const struct command *const id##_entry = \
		&id##_command;                                                                     \
	static const struct command id##_command

struct command_list {
	ARRAY_OF(const struct command *);
};

struct option_list {
	ARRAY_OF(const struct option_info *);
};

/* Every command, by rank. */
void commands_list(struct command_list *list);
struct error *command_find(const char *name, const struct command **command);
/* Its own options, then the common ones. */
void command_options(const struct command *command, struct option_list *list);
void command_print_help(const struct command *command, FILE *to);
void commands_print_help(FILE *to);
