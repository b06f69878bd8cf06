/* lprobe funcs */
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/target.h"
#include "probe/once.h"
#include "util/log.h"

static const struct option_info funcs_options[] = {
	{ "all", 'a', NULL, "also those that cannot be probed, with the reason" },
	{},
};

struct listed_function {
	const struct place *place;
	char *name;
	char *reason; /* NULL if it can be probed */
};

struct function_list {
	ARRAY_OF(struct listed_function);
};

static void function_list_free(struct function_list *functions)
{
	array_for_each(function, functions) {
		free(function->name);
		free(function->reason);
	}
	array_free(functions);
}

/* The source name, and the suffix that picks this clone. */
static char *function_name(const struct place *place)
{
	const char *suffix = place->symbol->name + symbol_base_length(place->symbol->name);

	return xasprintf("%s%s", place->function, str_ends(place->function, suffix) ? "" : suffix);
}

static const char *module_of(const struct place *place)
{
	return image_kind(place->image) == IMAGE_MODULE ? image_name(place->image) : NULL;
}

static void print_json(const struct function_list *functions)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *entries = json_set_array(document, "functions");

	array_for_each(function, functions) {
		const struct place *place = function->place;
		const char *section = place->site.section->name;
		struct json_object *entry = json_push_object(entries);

		json_set_string(entry, "name", function->name);
		json_set_string(entry, "module", module_of(place));
		json_set_string(entry, "section", *section ? section : NULL);
		json_set_number_if(entry, "size", place->symbol->size, place->symbol->size);
		json_set_string(entry, "file", place->file);
		json_set_number_if(entry, "line", place->line, place->line);
		json_set_bool(entry, "probeable", !function->reason);
		json_set_string(entry, "reason", function->reason);
		json_set_string(entry, "symbol", place->symbol->name);
	}
	output_json(document);
}

static void print_table(const struct function_list *functions)
{
	int name_width = 0, section_width = 0;

	array_for_each(function, functions) {
		name_width = MAX(name_width, MIN((int)strlen(function->name), 40));
		section_width = MAX(section_width,
				    MIN((int)strlen(function->place->site.section->name), 24));
	}
	array_for_each(function, functions) {
		const struct place *place = function->place;
		_text_ struct text line = {};

		text_printf(&line, "%-*s  %-*s", name_width, function->name,
			    place->file ? section_width : 0, place->site.section->name);
		if (place->file)
			text_printf(&line, "  %s:%d", place->file, place->line);
		if (module_of(place))
			text_printf(&line, "  [%s]", module_of(place));
		if (function->reason)
			text_printf(&line, "  cannot be probed: %s", function->reason);
		output_line("%s", line.data);
	}
}

static struct error *run_funcs(const struct args *args)
{
	_cleanup_(function_list_free) struct function_list functions = {};
	_cleanup_(target_freep) struct target *target = NULL;
	_array_ struct place_list places = {};
	_spec_ struct spec spec = {};

	TRY(args_expect_words(args, 0, 1, "PATTERN"));
	TRY(spec_parse(args->words.count ? args->words.items[0] : "*", &spec));
	if (spec.has_line || spec.has_offset || spec.event || spec.arguments.count)
		return error_usage("funcs takes a name or a glob, perhaps with @FILE");
	TRY(target_from_args(args, NEED_FILE, &target));
	TRY(target->ops->find(target, &(struct lookup){ .spec = &spec, .symbols_only = true },
			      &places));
	array_for_each(place, &places) {
		struct error *refusal = target->ops->refusal(target, place, spec.is_return)
						?: place_check_sharing(place);
		_free_ char *reason = refusal ? error_into_message(refusal) : NULL;

		if (!reason || args_flag(args, "all"))
			array_push(&functions, (struct listed_function){
						       place, function_name(place), take(reason) });
	}
	if (args_flag(args, "json"))
		print_json(&functions);
	else
		print_table(&functions);
	if (!functions.count)
		log_note(places.count ? "Nothing that matches %s can be probed; --all says why."
				      : "No function matches %s.",
			 spec.text);
	return NULL;
}

COMMAND(funcs) = {
	.name = "funcs",
	.rank = 40,
	.summary = "List the functions that can be probed",
	.usage = "[OPTION...] [PATTERN[@FILE]]",
	.description =
		"Lists compiled functions, each with its section and, given debug data, its\n"
		"source file. One that exists only inlined is not listed, but can be added.",
	.examples = "lprobe funcs -m nf_conntrack '*clash*'\nlprobe funcs --all '*@fs/pipe.c'",
	.options = { funcs_options, target_options, search_options },
	.run = run_funcs,
};
