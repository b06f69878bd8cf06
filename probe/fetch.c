#include "probe/fetch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/variable.h"

#define REGISTER_AX 0
#define ARRAY_LENGTH_MAX 64

/* What an argument's steps have come to so far. */
struct value {
	struct type type;
	const struct variable *variable; /* until it is located: @offset is into it */
	uint64_t offset;
	struct location location;
	const char *word; /* "$retval" and the like, in place of the location's register */
	uint32_t bit_offset, bit_size;
	char word_text[16];
};

void fetcher_free(struct fetcher *fetcher)
{
	strings_free(&fetcher->names);
	strings_free(&fetcher->omitted);
	text_free(&fetcher->arguments);
	text_free(&fetcher->signed_fields);
}

/* A return probe has no registers of the call left; newer kernels save the ones it asks for. */
static struct error *locate_at_return(const struct fetcher *fetcher, struct value *value)
{
	const struct variable *variable = value->variable;
	struct link_address unused;
	Dwarf_Die die = variable->die;

	if (!variable->parameter && die.addr && die_static_address(&die, &unused))
		return variable_locate(fetcher->place, variable, value->offset, 1,
				       &value->location);
	if (!variable->parameter)
		return error_failed("%s no longer exists when the function returns",
				    variable->name);
	if (!fetcher->reach->arguments_at_return)
		return error_hint(
			error_failed("a return probe cannot read %s here", variable->name),
			"kprobes can from Linux 6.9 on; or read it with a probe at the entry");
	if (variable->word < 0)
		return error_failed("where %s was passed is not certain", variable->name);
	snprintf(value->word_text, sizeof(value->word_text), "$arg%d", variable->word + 1);
	value->word = value->word_text;
	value->location = (struct location){ .shift = value->offset * 8 };
	return NULL;
}

/* Finds @size bytes at the current offset. That waits until now, since a struct can be in pieces.
 */
static struct error *locate(const struct fetcher *fetcher, struct value *value, uint64_t size)
{
	if (value->variable && fetcher->probe->is_return)
		TRY(locate_at_return(fetcher, value));
	else if (value->variable)
		TRY(variable_locate(fetcher->place, value->variable, value->offset, size,
				    &value->location));
	else if (value->location.in_memory)
		value->location.addend += (int64_t)value->offset;
	else
		value->location.shift += value->offset * 8;
	value->variable = NULL;
	value->offset = 0;
	return NULL;
}

static struct error *push_load(struct location *location)
{
	if (location->load_count == LOCATION_MAX_LOADS)
		return error_failed("it follows more than %d pointers", LOCATION_MAX_LOADS);
	location->loads[location->load_count++] = location->addend;
	location->addend = 0;
	return NULL;
}

static struct error *dereference(const struct fetcher *fetcher, struct value *value)
{
	TRY(locate(fetcher, value, sizeof(uint64_t)));
	if (value->location.in_memory)
		TRY(push_load(&value->location));
	value->location.in_memory = true;
	value->type = type_target(type_strip(value->type));
	return NULL;
}

static struct error *no_such_member(struct type type, const char *name)
{
	_free_ char *described = type_format(type), *nearest = NULL;
	_array_ struct member_list members = {};
	struct suggestions near = { .typed = name };
	struct error *err;

	if (type_is_incomplete(type))
		return error_failed("%s is only declared here, so its members are not known",
				    described);
	type_members(type, &members);
	array_for_each(member, &members)
		suggestions_offer(&near, member->name ?: "");
	nearest = suggestions_finish(&near);
	err = error_failed("%s has no member %s", described, name);
	return nearest ? error_hint(err, "did you mean %s?", nearest) : err;
}

static struct error *select_member(const struct fetcher *fetcher, struct value *value,
				   const char *name)
{
	struct member member;
	uint64_t container;

	value->type = type_complete(fetcher->place->image, value->type);
	if (!type_find_member(value->type, name, &member))
		return no_such_member(value->type, name);
	value->type = member.type;
	value->bit_size = member.bit_size;
	container = member.bit_size ? MAX(type_size(member.type), 1) * 8 : 8;
	/* In a packed struct, a bit field can straddle the units of its type. */
	if (member.bit_offset % container + member.bit_size > container)
		container = 8;
	value->bit_offset = member.bit_offset % container;
	value->offset += (member.bit_offset - value->bit_offset) / 8;
	return NULL;
}

static struct error *take_step(const struct fetcher *fetcher, struct value *value,
			       const struct step *step)
{
	enum type_kind kind = type_kind(type_strip(value->type));
	_free_ char *described = type_format(value->type);
	uint64_t length = type_length(value->type);

	if (step->kind == STEP_MEMBER && kind == TYPE_POINTER)
		return error_failed("%s is a pointer: write ->%s", described, step->member);
	if (step->kind != STEP_MEMBER && kind == TYPE_POINTER)
		TRY(dereference(fetcher, value));
	else if (step->kind != STEP_MEMBER && kind == TYPE_ARRAY)
		value->type = type_target(type_strip(value->type));
	else if (step->kind != STEP_MEMBER)
		return error_failed("%s is no pointer or array%s%s", described,
				    step->member ? ": write ." : "", step->member ?: "");
	if (step->kind != STEP_INDEX)
		return select_member(fetcher, value, step->member);
	if (kind == TYPE_ARRAY &&
	    (step->index < 0 || (length > 1 && (uint64_t)step->index >= length)))
		return error_failed("index %" PRId64 " is outside %s", step->index, described);
	value->type = type_complete(fetcher->place->image, value->type);
	if (step->index && !type_size(value->type))
		return error_failed("the size of what %s holds is not known", described);
	value->offset += step->index * type_size(value->type);
	return NULL;
}

/* Writes a location whose loads include the final read. */
static struct error *render(struct fetcher *fetcher, const struct value *value, bool user,
			    char **fetch)
{
	const struct location *location = &value->location;
	size_t done = 0;

	if (location->base == BASE_STATIC) {
		done = location->load_count > 0;
		TRY(fetcher->target->ops->fetch_static(
			fetcher->target, fetcher->place,
			site_add(location->site, done ? location->loads[0] : location->addend),
			!done, fetcher->probe, fetch));
	} else if (location->base == BASE_CONSTANT) {
		done = location->load_count > 0;
		*fetch = xasprintf("%c0x%" PRIx64, done ? '@' : '\\',
				   (uint64_t)(done ? location->loads[0] : location->addend));
	} else {
		*fetch = value->word ? xstrdup(value->word)
				     : xasprintf("%%%s", register_name(location->dwarf_register));
	}
	for (; done < location->load_count; done++) {
		_free_ char *inner = *fetch;
		int64_t offset = location->loads[done];

		*fetch = xasprintf("%c%s%" PRIu64 "(%s)", offset < 0 ? '-' : '+',
				   user && done + 1 == location->load_count ? "u" : "",
				   offset < 0 ? -(uint64_t)offset : (uint64_t)offset, inner);
	}
	return NULL;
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

/* The kernel masks and shifts a bit field, but never extends its sign. */
static char *bit_field_type(struct fetcher *fetcher, const struct value *value, const char *name,
			    uint32_t size)
{
	uint32_t offset = value->bit_offset + value->location.shift, container = 8;

	while (container < offset + size)
		container *= 2;
	if (type_is_signed(value->type))
		text_printf(&fetcher->signed_fields, "%s%s:%u",
			    fetcher->signed_fields.length ? " " : "", name, size);
	return xasprintf("b%u@%u/%u", size, offset, container);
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

/* As in perf, an argument is named after its last member. */
static char *argument_name(const struct fetcher *fetcher, const struct argument *argument)
{
	const char *base = argument->variable
				   ?: argument->kind == ARGUMENT_RESULT ? "retval"
									: argument->text + 1;
	_free_ char *numbered = xasprintf("arg%zu", fetcher->names.count + 1);
	char *name;

	if (argument->name)
		return xstrdup(argument->name);
	array_for_each(step, &argument->steps)
		base = step->member ?: base;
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
static struct error *reach_contents(const struct fetcher *fetcher, struct value *value,
				    const char *type)
{
	enum type_kind kind = type_kind(type_strip(value->type));
	_free_ char *described = type_format(value->type);

	if (kind == TYPE_POINTER)
		return dereference(fetcher, value);
	if (kind == TYPE_INTEGER && type_size(value->type) == 8 && !strchr(type, '['))
		return dereference(fetcher, value); /* an address kept in a long */
	if (kind == TYPE_INTEGER && !strchr(type, '[') && type_size(value->type) > 1)
		return error_failed("%s is no pointer or array, so it cannot be a %s", described,
				    type);
	return NULL;
}

static struct error *add_value(struct fetcher *fetcher, const struct argument *argument,
			       struct value *value)
{
	_free_ char *name = argument_name(fetcher, argument), *type = NULL, *fetch = NULL;
	struct location *location = &value->location;
	bool has_contents;

	array_for_each(step, &argument->steps)
		TRY(take_step(fetcher, value, step));
	if (argument->type && argument->type[1])
		type = xstrdup(argument->type);
	else
		TRY(choose_type(value->type, argument->type, &type));
	has_contents = str_ends(type, "string") || strchr(type, '[');
	if (has_contents)
		TRY(reach_contents(fetcher, value, type));
	TRY(locate(fetcher, value,
		   value->bit_size ? (value->bit_offset + value->bit_size + 7) / 8
				   : MAX(type_size(value->type), 1)));
	if (location->in_memory)
		TRY(push_load(location));
	else if (has_contents)
		return error_failed("%s is not in memory here", argument->text);
	else if (location->addend && (location->base == BASE_REGISTER || location->load_count))
		return error_failed("%s is optimised out here: it would have to be computed",
				    argument->text);
	if ((value->bit_size || location->shift) && !has_contents && type[0] != 'b') {
		free(type);
		type = bit_field_type(fetcher, value, name,
				      value->bit_size ?: type_size(value->type) * 8);
	}
	TRY(render(fetcher, value, argument->user, &fetch));
	return append(fetcher, name, fetch, type);
}

static struct error *add_variable(struct fetcher *fetcher, const struct argument *argument)
{
	struct variable variable;
	struct value value = { .variable = &variable };

	TRY(variable_find(fetcher->place, argument->variable, &variable));
	value.type = variable.type;
	return add_value(fetcher, argument, &value);
}

static struct error *add_result(struct fetcher *fetcher, const struct argument *argument)
{
	const struct place *place = fetcher->place;
	struct value value = { .location.dwarf_register = REGISTER_AX,
			       .word = fetcher->reach->by_own_name ? "$retval" : NULL };
	bool typed = !fetcher->reach->uncertain && place_result_type(place, &value.type);
	enum type_kind kind = type_kind(type_strip(value.type));
	_free_ char *name = argument_name(fetcher, argument), *type = NULL;

	/* A clone whose callers ignore the result does not compute it, and DWARF does not say so.
	 */
	if (symbol_role(place->symbol->name) != ROLE_PLAIN)
		return error_hint(error_failed("$retval may be optimised out of the clone %s",
					       place->symbol->name),
				  "%%ax reads the register, whatever it holds");
	if (typed && (kind == TYPE_VOID || kind == TYPE_FLOAT || type_size(value.type) > 8))
		return error_failed("%s returns %s, so there is no $retval to read",
				    place->function,
				    kind == TYPE_VOID ? "nothing" : "its result elsewhere");
	if (typed)
		return add_value(fetcher, argument, &value);
	if (argument->steps.count)
		return error_wrap(image_no_debuginfo(place->image),
				  "the type of $retval is not known");
	type = xasprintf("%s%s", argument->type ?: "x",
			 argument->type && argument->type[1] ? "" : "64");
	if (strstr(type, "string") || strchr(type, '['))
		return append(fetcher, name, value.word ? "+0($retval)" : "+0(%ax)", type);
	return append(fetcher, name, value.word ?: "%ax", type);
}

static struct error *add_all(struct fetcher *fetcher, bool only_parameters)
{
	_array_ struct variable_list variables = {};

	TRY(variables_at(fetcher->place, &variables));
	array_for_each(variable, &variables) {
		struct argument argument = { .text = (char *)variable->name,
					     .variable = (char *)variable->name };
		struct value value = { .type = variable->type, .variable = variable };
		struct error *err;

		if (!variable->parameter && (only_parameters || fetcher->probe->is_return))
			continue;
		err = add_value(fetcher, &argument, &value);
		if (err && fetcher->probe->is_return && !fetcher->reach->arguments_at_return)
			return err;
		if (err)
			array_push(&fetcher->omitted,
				   xasprintf("%s: %s", variable->name, err->message));
		error_free(err);
	}
	return NULL;
}

/* "$arg1" as a register or stack slot, and "%rdi" as "%di". Returns how much of @at it has taken.
 */
static size_t translate_word(const struct fetcher *fetcher, const char *at, struct text *into)
{
	static const char *const passed[] = { "di", "si", "dx", "cx", "r8", "r9" };
	bool is_entry = place_is_call_entry(fetcher->place) && !fetcher->probe->is_return;
	char *end = NULL;
	unsigned long number = str_starts(at, "$arg") ? strtoul(at + 4, &end, 10) : 0;

	if (number && is_entry &&
	    !(fetcher->reach->by_own_name && fetcher->probe->kind == KPROBE)) {
		if (number <= ARRAY_SIZE(passed))
			text_printf(into, "%%%s", passed[number - 1]);
		else
			text_printf(into, "+%lu(%%sp)", (number - ARRAY_SIZE(passed)) * 8);
		return end - at;
	}
	if (str_starts(at, "$retval") && !fetcher->reach->by_own_name) {
		text_add(into, "%ax");
		return strlen("$retval");
	}
	text_add_bytes(into, at, 1);
	if (at[0] == '%' && (at[1] == 'r' || at[1] == 'e') && at[2] >= 'a')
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

struct error *fetcher_add(struct fetcher *fetcher, const struct argument *argument)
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
	return NULL;
}
