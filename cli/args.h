/* One command's parsed command line. Options are asked for by their long names. */
#pragma once

#include "cli/command.h"

struct given_option {
	const struct option_info *info;
	const char *value;
};

struct args {
	struct {
		ARRAY_OF(struct given_option);
	} options;
	struct strings words; /* what is no option */
	char **command;	      /* the NULL-ended words after "--", or NULL */
	char **argv;	      /* the whole command line, NULL-ended */
};

/* @argv starts with the program's name and the command's, and must outlive @args. */
struct error *args_parse(const struct command *command, int argc, char **argv, struct args *args);
void args_free(struct args *args);

bool args_flag(const struct args *args, const char *name);
/* The last value given, or NULL. */
const char *args_value(const struct args *args, const char *name);
/* Adds every value given, split at any of @separators. */
void args_values(const struct args *args, const char *name, const char *separators,
		 struct strings *values);
/* Adds the values between commas. It fails if the option is given with none. */
struct error *args_list(const struct args *args, const char *name, struct strings *words);

/* These leave the result as it is when the option is absent. */
struct error *args_number(const struct args *args, const char *name, uint64_t *value);
struct error *args_percent(const struct args *args, const char *name, double *percent);
struct error *args_duration(const struct args *args, const char *name, uint64_t *ns);
/* @choices ends with NULL. */
struct error *args_choice(const struct args *args, const char *name, const char *const *choices,
			  int *index);
/* Fails unless there are from @least to @most words. @what names a missing one. */
struct error *args_expect_words(const struct args *args, size_t least, size_t most,
				const char *what);
