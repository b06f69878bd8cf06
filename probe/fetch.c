#include "probe/fetch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "probe/meaning.h"
#include "probe/value.h"
#include "symbols/elf/pclntab.h"
#include "tracefs/record.h"

#define ARRAY_LENGTH_MAX 64
/* How much is recorded of a Go string or slice. */
#define GO_CONTENTS_SIZE 256
#define PARTS_CHECKED 16

void fetcher_free(struct fetcher *fetcher)
{
	strings_free(&fetcher->names);
	strings_free(&fetcher->omitted);
	text_free(&fetcher->arguments);
	text_free(&fetcher->signed_fields);
	text_free(&fetcher->text_fields);
	text_free(&fetcher->meanings);
}

static bool is_character(struct type type)
{
	const char *name = type_name(type_strip(type));

	return type_size(type) == 1 && str_equal(name, "char");
}

static bool is_scalar(struct type type)
{
	enum type_kind kind = type_kind(type_strip(type));
	uint64_t size = type_size(type);

	return (kind == TYPE_INTEGER || kind == TYPE_POINTER || kind == TYPE_FLOAT) && size &&
	       size <= 8 && !(size & (size - 1));
}

static char *scalar_type(struct type type, const char *letter)
{
	bool integer = type_kind(type_strip(type)) == TYPE_INTEGER;

	return xasprintf("%s%" PRIu64,
			 letter
				 ?: !integer	   ? "x"
			    : type_is_signed(type) ? "s"
						   : "u",
			 type_size(type) * 8);
}

/* The type to record, when the user named none or only a letter. */
static struct error *choose_type(struct type type, const char *letter, char **chosen)
{
	struct type element = type_target(type_strip(type));
	bool is_array = type_kind(type_strip(type)) == TYPE_ARRAY;
	_free_ char *described = NULL, *each = NULL;

	if (is_scalar(type)) {
		*chosen = scalar_type(type, letter);
	} else if (is_array && !letter && is_character(element)) {
		*chosen = xstrdup("string");
	} else if (is_array && is_scalar(element) && type_length(type) &&
		   type_length(type) <= ARRAY_LENGTH_MAX) {
		each = scalar_type(element, letter);
		*chosen = xasprintf("%s[%" PRIu64 "]", each, type_length(type));
	} else {
		described = type_format(type);
		return error_hint(error_failed("a whole %s cannot be recorded", described),
				  "name one of its members or elements");
	}
	return NULL;
}

static bool is_reserved(const char *name)
{
	return str_starts(name, "common_") || str_starts(name, "__probe_");
}

static struct error *append(struct fetcher *fetcher, const char *name, const char *fetch,
			    const char *type)
{
	if (strings_contain(&fetcher->names, name) || is_reserved(name))
		return error_usage("the argument name %s is %s", name,
				   is_reserved(name) ? "the kernel's own" : "used twice");
	strings_add(&fetcher->names, name);
	text_printf(&fetcher->arguments, " %s=%s%s%s", name, fetch, type ? ":" : "", type ?: "");
	return NULL;
}

static char *argument_name(const struct fetcher *fetcher, const struct argument *argument)
{
	const char *base = argument_label(argument);
	_free_ char *numbered = xasprintf("arg%zu", fetcher->names.count + 1);
	char *name;

	if (argument->name)
		return xstrdup(argument->name);
	if (!event_name_is_valid(base))
		base = numbered;
	name = xasprintf("%s%.*s", is_reserved(base) ? "arg_" : "",
			 ARGUMENT_NAME_MAX - (is_reserved(base) ? 4 : 0), base);
	for (int number = 1; strings_contain(&fetcher->names, name); number++) {
		free(name);
		name = xasprintf("%s%.24s_%d", is_reserved(base) ? "arg_" : "", base, number);
	}
	return name;
}

/* Text and arrays are read from where a pointer points, or from where an array is. */
static struct error *reach_contents(const struct fetcher *fetcher, struct fetch_value *value,
				    const char *type)
{
	enum type_kind kind = type_kind(type_strip(value->type));
	_free_ char *described = type_format(value->type);

	if (kind == TYPE_POINTER)
		return value_dereference(fetcher, value);
	if (kind == TYPE_INTEGER && type_size(value->type) == 8 && !strchr(type, '['))
		return value_dereference(fetcher, value); /* an address kept in a long */
	if (kind == TYPE_INTEGER && !strchr(type, '[') && type_size(value->type) > 1)
		return error_failed("%s is no pointer or array, so it cannot be a %s", described,
				    type);
	return NULL;
}

/* An argument on its way into the event. */
struct field {
	char *name, *type, *fetch;
	uint32_t signed_bits; /* the kernel masks and shifts a bit field, but never extends its sign
			       */
	uint64_t text_length; /* of an array of char, which need not hold a NUL */
};

static void field_free(struct field *field)
{
	free(field->name);
	free(field->type);
	free(field->fetch);
}

static void set_type(struct field *field, char *type)
{
	free(field->type);
	field->type = type;
}

/* Of a type such as "u32"; 0 for any other. */
static uint32_t number_bits(const char *type)
{
	uint64_t bits;

	return strchr("usx", *type) && parse_u64(type + 1, 10, &bits) ? bits : 0;
}

/*
 * tracefs reads a string up to its NUL, wherever that is. So a program's array is fetched as bytes,
 * if it can be; but only a string can be compared in a filter, as the kernel's own often are.
 */
static struct error *fetch_contents(const struct fetcher *fetcher, const struct argument *argument,
				    struct fetch_value *value, struct field *field)
{
	uint64_t length = type_length(value->type);

	/* One element, at the end of a struct, is how a flexible array used to be written. */
	if (str_ends(field->type, "string") && length > 1 &&
	    type_size(type_target(type_strip(value->type))) == 1)
		field->text_length = length;
	if (field->text_length && length <= ARRAY_LENGTH_MAX && !argument->type &&
	    fetcher->probe->kind == UPROBE)
		set_type(field, xasprintf("u8[%" PRIu64 "]", length));
	TRY(reach_contents(fetcher, value, field->type));
	TRY(value_locate(fetcher, value, MAX(type_size(value->type), 1)));
	if (!value->location.in_memory || value->location.width)
		return error_failed("%s is not in memory here", argument->text);
	return NULL;
}

static bool ends_in_index(const struct argument *argument)
{
	return argument->steps.count &&
	       argument->steps.items[argument->steps.count - 1].kind == STEP_INDEX;
}

/* Reads just the bits that are there, which may be fewer than the type asked for. */
static struct error *fit_type(const struct argument *argument, const struct fetch_value *value,
			      uint32_t bits, struct field *field)
{
	const struct location *location = &value->location;
	bool is_signed = location->width ? location->extends_sign : type_is_signed(value->type);
	uint32_t width = location->width ?: bits, container = 8;
	int letter = *field->type == 's' && !is_signed && width < number_bits(field->type)
			     ? 'u'
			     : *field->type;

	if (location->width && is_signed && letter != 's')
		return error_failed("%s would have to be computed here, which a probe cannot do",
				    argument->text);
	if (letter == 'b' && (value->bit_size || (!location->shift && !location->width)))
		return NULL;
	if (letter != 'b' && !value->bit_size && !location->shift && width >= 8 &&
	    powerof2(width)) {
		if (width < number_bits(field->type))
			set_type(field, xasprintf("%c%u", letter, width));
		return NULL;
	}
	if (letter == 'b' || location->shift + width > 64)
		return error_failed("the bits of %s are where a probe cannot read them together",
				    argument->text);
	while (container < location->shift + width)
		container *= 2;
	field->signed_bits = is_signed && (letter == 's' || value->bit_size) ? width : 0;
	set_type(field, xasprintf("b%u@%u/%u", width, location->shift, container));
	return NULL;
}

static struct error *fetch_number(const struct fetcher *fetcher, const struct argument *argument,
				  struct fetch_value *value, struct field *field)
{
	uint64_t size = type_size(value->type), asked = number_bits(field->type) / 8;

	if (asked && (!size || asked < size))
		size = asked;
	size = MIN(MAX(size, 1), 8);
	TRY(value_locate(fetcher, value, size));
	/* A wider type reads on from an element or a struct; a number has nothing beyond its end.
	 */
	if (value->location.in_memory && (ends_in_index(argument) || !is_scalar(value->type)))
		size = MAX(size, asked);
	return fit_type(argument, value, value->bit_size ?: size * 8, field);
}

static void note_field(struct text *list, const char *name, uint64_t number)
{
	if (number)
		text_printf(list, "%s%s:%" PRIu64, list->length ? " " : "", name, number);
}

/* A reference to an object is recorded as its address, since the whole of it cannot be. */
static bool refers_to_value(struct type type)
{
	enum type_kind kind = type_kind(type_strip(type_target(type_strip(type))));

	return type_is_reference(type) &&
	       (is_scalar(type_target(type_strip(type))) || kind == TYPE_ARRAY);
}

/* Of the argument that was added last. */
static void note_meaning(struct fetcher *fetcher, const char *meaning)
{
	if (meaning)
		text_printf(&fetcher->meanings, "%s%s:%s", fetcher->meanings.length ? " " : "",
			    fetcher->names.items[fetcher->names.count - 1], meaning);
}

/* An address is a number or a struct of its own size, or is what a pointer points to. */
static struct error *choose_ip_type(const struct fetcher *fetcher, struct fetch_value *value,
				    char **chosen)
{
	_free_ char *described = type_format(value->type);
	uint64_t size;

	if (type_kind(type_strip(value->type)) == TYPE_POINTER)
		TRY(value_dereference(fetcher, value));
	size = type_size(type_complete(fetcher->place->image, value->type));
	if (size != 4 && size != 16)
		return error_failed("%s is no IP address, which has 4 or 16 bytes", described);
	*chosen = xstrdup(size == 4 ? "x32" : "u8[16]");
	return NULL;
}

static struct error *choose_field_type(const struct fetcher *fetcher,
				       const struct argument *argument, struct fetch_value *value,
				       char **chosen)
{
	if (str_equal(argument->meaning, "ip"))
		return choose_ip_type(fetcher, value, chosen);
	if (str_equal(argument->meaning, "errno") &&
	    type_kind(type_strip(value->type)) == TYPE_INTEGER)
		return choose_type(value->type, "s", chosen);
	if (!argument->type || !argument->type[1])
		return choose_type(value->type, argument->type, chosen);
	*chosen = xstrdup(argument->type);
	return NULL;
}

/* The step from a Go string or slice to the pointer to its contents; or NULL. */
static const struct step *step_to_contents(const struct fetcher *fetcher, struct type type)
{
	static const struct step steps[] = { { STEP_MEMBER, .member = "str" },
					     { STEP_MEMBER, .member = "array" } };
	struct member member;

	if (!program_is_go(fetcher->place->image) || !type_find_member(type, "len", &member))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (type_size(type) == (2 + i) * sizeof(uint64_t) &&
		    type_find_member(type, steps[i].member, &member) && !member.bit_offset &&
		    type_kind(type_strip(member.type)) == TYPE_POINTER)
			return &steps[i];
	return NULL;
}

static struct error *add_field(struct fetcher *fetcher, const struct argument *argument,
			       struct fetch_value *value)
{
	_cleanup_(field_free) struct field field = { .name = argument_name(fetcher, argument) };
	_free_ char *meaning = NULL;

	if (refers_to_value(value->type))
		TRY(value_dereference(fetcher, value));
	if (!argument->type)
		meaning = meaning_of_type(value->type, fetcher->probe->kind == KPROBE);
	TRY(choose_field_type(fetcher, argument, value, &field.type));
	if (str_ends(field.type, "string") || strchr(field.type, '['))
		TRY(fetch_contents(fetcher, argument, value, &field));
	else
		TRY(fetch_number(fetcher, argument, value, &field));
	TRY(value_render(fetcher, value, argument->user, &field.fetch));
	TRY(append(fetcher, field.name, field.fetch, field.type));
	note_field(&fetcher->signed_fields, field.name, field.signed_bits);
	note_field(&fetcher->text_fields, field.name, field.text_length);
	note_meaning(fetcher, meaning);
	return NULL;
}

/* It has no end but its length, by which the reader cuts what was recorded. */
static struct error *add_go_contents(struct fetcher *fetcher, const struct argument *argument,
				     struct fetch_value *value, const struct step *to_contents)
{
	bool is_text =
		str_equal(to_contents->member, "str") || str_ends(argument->type ?: "", "string");
	_free_ char *name = argument_name(fetcher, argument), *each = NULL, *type = NULL;
	_free_ char *length_name = xasprintf("%s" LENGTH_SUFFIX, name);
	struct fetch_value length = *value;
	struct type element;

	TRY(value_step(fetcher, &length, &(struct step){ STEP_MEMBER, .member = "len" }));
	TRY(value_step(fetcher, value, to_contents));
	element = type_target(type_strip(value->type));
	if (is_text ? type_size(element) != 1 : !is_scalar(element))
		return error_hint(error_failed("the elements of %s are no %s", argument->text,
					       is_text ? "bytes" : "numbers"),
				  "name one of them, or its len");
	each = scalar_type(element, argument->type && !argument->type[1] ? argument->type : NULL);
	type = is_text ? xasprintf("x64[%zu]", GO_CONTENTS_SIZE / sizeof(uint64_t))
		       : xasprintf("%s[%" PRIu64 "]", each,
				   MIN(GO_CONTENTS_SIZE / type_size(element), ARRAY_LENGTH_MAX));
	TRY(add_field(fetcher, &(struct argument){ .text = argument->text, .name = length_name },
		      &length));
	TRY(add_field(fetcher,
		      &(struct argument){ .text = argument->text, .name = name, .type = type },
		      value));
	note_field(&fetcher->text_fields, name, is_text ? GO_CONTENTS_SIZE : 0);
	return NULL;
}

static struct error *add_value(struct fetcher *fetcher, const struct argument *argument,
			       struct fetch_value *value)
{
	const struct step *to_contents;

	array_for_each(step, &argument->steps) {
		to_contents =
			step->kind == STEP_INDEX ? step_to_contents(fetcher, value->type) : NULL;
		if (to_contents)
			TRY(value_step(fetcher, value, to_contents));
		TRY(value_step(fetcher, value, step));
	}
	to_contents = step_to_contents(fetcher, value->type);
	if (to_contents &&
	    (!argument->type || !argument->type[1] || str_ends(argument->type, "string")))
		return add_go_contents(fetcher, argument, value, to_contents);
	return add_field(fetcher, argument, value);
}

static struct error *add_found(struct fetcher *fetcher, const struct argument *argument,
			       const struct variable *variable)
{
	struct fetch_value value;

	TRY(value_of_variable(fetcher, variable, &value));
	return add_value(fetcher, argument, &value);
}

static struct error *add_variable(struct fetcher *fetcher, const struct argument *argument)
{
	struct variable variable;

	TRY(variable_find(fetcher->place, argument->variable, &variable));
	return add_found(fetcher, argument, &variable);
}

static struct error *add_untyped_result(struct fetcher *fetcher, const struct argument *argument)
{
	_free_ char *name = argument_name(fetcher, argument), *type = NULL, *word = NULL,
		    *contents = NULL;
	struct location location;

	TRY(result_locate(fetcher->place, NULL, (struct bits){ 0, 64 }, &location));
	if (argument->steps.count)
		return error_wrap(image_no_debuginfo(fetcher->place->image),
				  "the type of $retval is not known");
	word = fetcher_spells_result(fetcher)
		       ? xstrdup("$retval")
		       : xasprintf("%%%s", arch_register_name(image_arch(fetcher->place->image),
							      location.dwarf_register));
	type = xasprintf("%s%s", argument->type ?: "x",
			 argument->type && argument->type[1] ? "" : "64");
	if (strstr(type, "string") || strchr(type, '['))
		contents = xasprintf("+0(%s)", word);
	return append(fetcher, name, contents ?: word, type);
}

static struct error *add_result(struct fetcher *fetcher, const struct argument *argument)
{
	struct fetch_value value;
	struct type type;

	if (fetcher->reach->uncertain || !place_result_type(fetcher->place, &type))
		return add_untyped_result(fetcher, argument);
	if (type_kind(type_strip(type)) == TYPE_VOID)
		return error_failed("%s returns nothing, so there is no $retval to read",
				    fetcher->place->function);
	value = value_of_result(type);
	return add_value(fetcher, argument, &value);
}

/* Tries the first few numbers in it. If none can be read, the first says why. */
static struct error *check_parts(const struct fetcher *fetcher, const struct fetch_value *whole,
				 int *budget)
{
	_cleanup_(error_freep) struct error *first = NULL;
	_array_ struct member_list members = {};
	struct fetch_value part = *whole;
	_free_ char *fetch = NULL;

	if (--*budget > 0 && type_is_aggregate(whole->type))
		type_members(whole->type, &members);
	array_for_each(member, &members) {
		struct error *err;

		part = *whole;
		part.type = member->type;
		part.offset += member->bit_offset / 8;
		err = check_parts(fetcher, &part, budget);
		if (!err)
			return NULL;
		error_keep_first(&first, err);
		if (*budget <= 0)
			break;
	}
	if (first)
		return take(first);
	TRY(value_locate(fetcher, &part, 1));
	return value_render(fetcher, &part, false, &fetch);
}

struct error *fetcher_check(struct fetcher *fetcher, const struct variable *variable)
{
	struct argument argument = { .text = (char *)(variable ? variable->name : "$retval"),
				     .kind = variable ? ARGUMENT_VARIABLE : ARGUMENT_RESULT,
				     .variable = variable ? (char *)variable->name : NULL };
	struct fetch_value value;
	struct type type;

	if (variable && fetcher->reach->uncertain)
		return fetcher_add(fetcher, &argument);
	if (variable)
		TRY(value_of_variable(fetcher, variable, &value));
	else if (!fetcher->reach->uncertain && place_result_type(fetcher->place, &type))
		value = value_of_result(type);
	else
		return add_untyped_result(fetcher, &argument);
	if (is_scalar(value.type))
		return add_value(fetcher, &argument, &value);
	return check_parts(fetcher, &value, &(int){ PARTS_CHECKED });
}

static struct error *add_all(struct fetcher *fetcher, bool only_parameters)
{
	_array_ struct variable_list variables = {};

	TRY(variables_at(fetcher->place, &variables));
	array_for_each(variable, &variables) {
		struct argument argument = { .text = (char *)variable->name,
					     .variable = (char *)variable->name };
		struct error *err;

		if (!variable->parameter && (only_parameters || fetcher->probe->is_return))
			continue;
		err = add_found(fetcher, &argument, variable);
		if (err)
			array_push(&fetcher->omitted,
				   xasprintf("%s: %s", variable->name, err->message));
		error_free(err);
	}
	return NULL;
}

/* "$arg1" as a register or stack slot, and a register by tracefs's name. Returns how much of @at it
 * has taken.
 */
static size_t translate_word(const struct fetcher *fetcher, const char *at, struct text *into)
{
	const struct arch *arch = image_arch(fetcher->place->image);
	bool is_entry = place_is_call_entry(fetcher->place) && !fetcher->probe->is_return;
	char *end = NULL;
	unsigned long number = str_starts(at, "$arg") ? strtoul(at + 4, &end, 10) : 0;

	if (number && is_entry &&
	    !(fetcher->reach->by_own_name && fetcher->probe->kind == KPROBE &&
	      (number <= arch->argument_count || arch->kernel.fetches_stack_arguments))) {
		bool is_go = pclntab_covers(fetcher->place->image, fetcher->place->site);
		const int *registers = is_go ? arch->go_arguments : arch->arguments;
		size_t count = is_go ? arch->go_argument_count : arch->argument_count;

		if (number > count)
			text_printf(into, "+%" PRIu64 "(%%%s)",
				    (number - count - 1) * sizeof(uint64_t) + arch->frame_at_entry,
				    arch->registers[arch->stack_pointer].name);
		else
			text_printf(into, "%%%s", arch->registers[registers[number - 1]].name);
		return end - at;
	}
	if (str_starts(at, "$retval") && !fetcher_spells_result(fetcher)) {
		text_printf(into, "%%%s", arch->registers[arch->results[0]].name);
		return strlen("$retval");
	}
	text_add_bytes(into, at, 1);
	if (at[0] == '%' && at[1] && strchr(arch->width_prefixes, at[1]) && at[2] >= 'a')
		return 2;
	return 1;
}

static struct error *add_raw(struct fetcher *fetcher, const struct argument *argument)
{
	_free_ char *name = argument_name(fetcher, argument), *type = NULL;
	bool is_text = argument->type && str_ends(argument->type, "string");
	bool is_word = argument->text[0] == '%' || str_starts(argument->text, "$arg") ||
		       str_starts(argument->text, "$stack");
	_text_ struct text fetch = {};

	if (strstr(argument->text, "$arg") && !place_is_call_entry(fetcher->place))
		return error_failed("%s exists only at a function's entry", argument->text);
	if (is_text && is_word)
		text_add(&fetch, argument->user ? "+u0(" : "+0(");
	for (const char *at = argument->text; *at;)
		at += translate_word(fetcher, at, &fetch);
	if (is_text && is_word)
		text_add(&fetch, ")");
	if (argument->type)
		type = xasprintf("%s%s", argument->type, argument->type[1] ? "" : "64");
	return append(fetcher, name, text_string(&fetch), type);
}

static struct error *add_marker_argument(struct fetcher *fetcher, const struct argument *argument,
					 uint64_t number)
{
	const struct marker_arguments *all = fetcher->reach->marker;
	const struct marker_argument *passed =
		number - 1 < all->count ? &all->items[number - 1] : NULL;
	_free_ char *name =
		argument->name ? xstrdup(argument->name) : xasprintf("arg%" PRIu64, number);
	_free_ char *text = NULL;

	if (!passed)
		return error_failed("the marker has no argument %" PRIu64 ": it passes %zu", number,
				    all->count);
	if (!passed->fetch)
		return error_failed("the marker keeps it where a probe cannot read it");
	if (!argument->type)
		return append(fetcher, name, passed->fetch, passed->type);
	if (!argument->type[1]) {
		text = xasprintf("%s%s", argument->type, passed->type + 1);
		return append(fetcher, name, passed->fetch,
			      passed->type[0] == 'b' ? passed->type : text);
	}
	if (strstr(argument->type, "string") || strchr(argument->type, '['))
		text = xasprintf("+0(%s)", passed->fetch);
	return append(fetcher, name, text ?: passed->fetch, argument->type);
}

void fetcher_add_marker(struct fetcher *fetcher)
{
	for (size_t number = 1; number <= fetcher->reach->marker->count; number++) {
		struct error *err = add_marker_argument(fetcher, &(struct argument){}, number);

		if (err)
			array_push(&fetcher->omitted,
				   xasprintf("arg%zu: %s", number, err->message));
		error_free(err);
	}
}

static struct error *add_argument(struct fetcher *fetcher, const struct argument *argument)
{
	const char *digits = str_after(argument->text + (argument->text[0] == '$'), "arg");
	uint64_t number;

	if (fetcher->reach->marker && digits && parse_u64(digits, 10, &number))
		return add_marker_argument(fetcher, argument, number);
	if (fetcher->reach->marker && argument->kind == ARGUMENT_PARAMETERS) {
		fetcher_add_marker(fetcher);
		return NULL;
	}
	if (argument->kind == ARGUMENT_RAW)
		return add_raw(fetcher, argument);
	if (argument->kind == ARGUMENT_RESULT)
		return add_result(fetcher, argument);
	if (fetcher->reach->uncertain)
		return error_failed("%s cannot be read: this %s cannot be told from its twins",
				    argument->text, fetcher->place->symbol->name);
	if (argument->kind == ARGUMENT_VARIABLE)
		return add_variable(fetcher, argument);
	return add_all(fetcher, argument->kind == ARGUMENT_PARAMETERS);
}

struct error *fetcher_add(struct fetcher *fetcher, const struct argument *argument)
{
	TRY(add_argument(fetcher, argument));
	note_meaning(fetcher, argument->meaning);
	return NULL;
}

struct error *fetcher_finish(struct fetcher *fetcher)
{
	struct probe *probe = fetcher->probe;
	_free_ char *all = NULL;

	if (fetcher->names.count > EVENT_ARGUMENTS_MAX)
		return error_failed("it has %zu arguments, and an event takes at most %d",
				    fetcher->names.count, EVENT_ARGUMENTS_MAX);
	if (!fetcher->names.count)
		return NULL;
	all = xasprintf("%s%s", probe->arguments ?: "",
			fetcher->arguments.data + !probe->arguments);
	probe_set_text(&probe->arguments, all);
	probe_set_text(&probe->signed_fields, fetcher->signed_fields.data);
	probe_set_text(&probe->text_fields, fetcher->text_fields.data);
	probe_set_text(&probe->meanings, fetcher->meanings.data);
	probe->saves_arguments =
		probe->is_return && !fetcher->reach->arguments_at_return && strstr(all, "$arg");
	return NULL;
}

bool probe_fetch_for_filter(struct probe *probe, const char *filter)
{
	_strings_ struct strings arguments = {}, arrays = {};
	bool changed = false;

	strings_split(&arguments, probe->arguments ?: "", " ");
	strings_split(&arrays, probe->text_fields ?: "", " :");
	array_for_each(argument, &arguments) {
		_free_ char *name = xstrndup(*argument, strcspn(*argument, "="));
		const char *type = strstr(*argument, ":u8[");

		if (type && strings_contain(&arrays, name) && strstr(filter ?: "", name)) {
			_free_ char *as_bytes = *argument;

			*argument = xasprintf("%.*s:string", (int)(type - as_bytes), as_bytes);
			changed = true;
		}
	}
	if (changed) {
		free(probe->arguments);
		probe->arguments = strings_join(&arguments, " ");
	}
	return changed;
}
