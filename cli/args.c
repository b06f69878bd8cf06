#include "cli/args.h"

#include <getopt.h>
#include <math.h>
#include <string.h>

/* getopt_long() reports an option by this number plus its index, or by its letter. */
#define FIRST_LONG_OPTION 256

/* Abbreviations that a release took, and that a later option would have made ambiguous. */
static const struct {
	const char *typed, *name;
} kept_abbreviations[] = {
	{ "b", "by" },
	{ "u", "user" },
};

static const struct option_info *option_for(const struct option_list *options, int code)
{
	array_for_each(option, options)
		if (code && (code == (*option)->letter ||
			     code == FIRST_LONG_OPTION + (option - options->items)))
			return *option;
	return NULL;
}

static struct error *bad_option(const struct option_list *options, const char *word)
{
	const struct option_info *known = option_for(options, optopt);
	struct suggestions near = { .typed = word + strspn(word, "-") };
	_free_ char *nearest = NULL;
	struct error *err;

	if (known && known->value)
		return error_usage("--%s needs a value: %s", known->name, known->value);
	if (known)
		return error_usage("--%s takes no value", known->name);
	if (optopt)
		return error_usage("unknown option -%c", optopt);
	array_for_each(option, options)
		suggestions_offer(&near, (*option)->name);
	nearest = suggestions_finish(&near);
	err = error_usage("unknown option %s", word);
	return nearest ? error_hint(err, "did you mean --%s?", nearest) : err;
}

struct error *args_parse(const struct command *command, int argc, char **argv, struct args *args)
{
	_array_ struct option_list options = {};
	_free_ struct option *table = NULL;
	_text_ struct text letters = {};
	int code;

	args->argv = argv++;
	argc--;
	command_options(command, &options);
	table = xcalloc(options.count + ARRAY_SIZE(kept_abbreviations) + 1, sizeof(*table));
	text_add(&letters, "-:");
	for (size_t i = 0, extra = options.count; i < options.count; i++) {
		const struct option_info *info = options.items[i];

		table[i] = (struct option){ info->name, info->value != NULL, NULL,
					    FIRST_LONG_OPTION + (int)i };
		for (size_t kept = 0; kept < ARRAY_SIZE(kept_abbreviations); kept++) {
			if (!str_equal(kept_abbreviations[kept].name, info->name))
				continue;
			table[extra] = table[i];
			table[extra++].name = kept_abbreviations[kept].typed;
		}
		if (info->letter)
			text_printf(&letters, "%c%s", info->letter, info->value ? ":" : "");
	}
	while ((code = getopt_long(argc, argv, text_string(&letters), table, NULL)) != -1) {
		const struct option_info *info = option_for(&options, code);

		if (code == 1)
			strings_add(&args->words, optarg);
		else if (info)
			array_push(&args->options, (struct given_option){ info, optarg });
		else
			return bad_option(&options, argv[optind - 1]);
	}
	if (command->takes_command && optind < argc)
		args->command = argv + optind;
	while (!command->takes_command && optind < argc)
		strings_add(&args->words, argv[optind++]);
	return NULL;
}

void args_free(struct args *args)
{
	array_free(&args->options);
	strings_free(&args->words);
}

static const struct given_option *last_given(const struct args *args, const char *name)
{
	const struct given_option *last = NULL;

	array_for_each(option, &args->options)
		if (str_equal(option->info->name, name))
			last = option;
	return last;
}

bool args_flag(const struct args *args, const char *name)
{
	return last_given(args, name);
}

const char *args_value(const struct args *args, const char *name)
{
	const struct given_option *option = last_given(args, name);

	return option ? option->value : NULL;
}

void args_values(const struct args *args, const char *name, const char *separators,
		 struct strings *values)
{
	array_for_each(option, &args->options)
		if (str_equal(option->info->name, name))
			strings_split(values, option->value, separators);
}

struct error *args_list(const struct args *args, const char *name, struct strings *words)
{
	args_values(args, name, ",", words);
	if (args_value(args, name) && !words->count)
		return error_usage("--%s needs a value", name);
	return NULL;
}

struct error *args_number(const struct args *args, const char *name, uint64_t *value)
{
	const char *given = args_value(args, name);

	if (given && !parse_u64(given, 0, value))
		return error_usage("--%s takes a whole number, not '%s'", name, given);
	return NULL;
}

struct error *args_percent(const struct args *args, const char *name, double *percent)
{
	const char *given = args_value(args, name);
	char *end;

	if (!given)
		return NULL;
	*percent = strtod(given, &end);
	if (end == given || (*end && !str_equal(end, "%")) || !isfinite(*percent) || *percent < 0)
		return error_usage("--%s takes a percentage from 0 up, not '%s'", name, given);
	return NULL;
}

struct error *args_duration(const struct args *args, const char *name, uint64_t *ns)
{
	const char *given = args_value(args, name);

	if (given && (!parse_duration(given, ns) || !*ns))
		return error_usage(
			"--%s takes a time above zero, such as 10, 500ms or 2m, not '%s'", name,
			given);
	return NULL;
}

struct error *args_choice(const struct args *args, const char *name, const char *const *choices,
			  int *index)
{
	const char *given = args_value(args, name);
	_text_ struct text known = {};

	if (!given)
		return NULL;
	for (int i = 0; choices[i]; i++) {
		if (str_equal(choices[i], given)) {
			*index = i;
			return NULL;
		}
		text_printf(&known, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
	}
	return error_usage("--%s takes %s, not '%s'", name, text_string(&known), given);
}

struct error *args_expect_words(const struct args *args, size_t least, size_t most,
				const char *what)
{
	if (args->words.count < least)
		return error_usage("%s is missing", what);
	if (args->words.count > most)
		return error_usage("unexpected word '%s'", args->words.items[most]);
	return NULL;
}
