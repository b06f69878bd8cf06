#include "probe/value.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/dwarf/class.h"
#include "symbols/values/binding.h"

#define WORD 8

/* Which $argN a register is at a function's entry; 0 if it is none. */
static uint64_t argument_in_register(const struct arch *arch, int dwarf_register)
{
	for (size_t i = 0; i < arch->argument_count; i++)
		if (arch->arguments[i] == dwarf_register)
			return i + 1;
	return 0;
}

/* Likewise for the word at @offset from the stack pointer. */
static uint64_t argument_on_stack(const struct arch *arch, int64_t offset)
{
	offset -= arch->frame_at_entry;
	return offset < 0 || !arch->kernel.fetches_stack_arguments
		       ? 0
		       : arch->argument_count + 1 + offset / WORD;
}

/* A return probe has no registers of the call left, so the words that it asks for are saved. */
static struct error *save_at_entry(const struct arch *arch, struct fetch_value *value,
				   uint64_t size)
{
	struct location *location = &value->location;
	int64_t offset = *location_first_offset(location);
	uint64_t number = argument_in_register(arch, location->dwarf_register);

	if (location->base != BASE_REGISTER)
		return NULL;
	if (location->dwarf_register == arch->stack_pointer && location->load_count) {
		number = offset % WORD ? 0 : argument_on_stack(arch, offset);
		memmove(location->loads, location->loads + 1,
			--location->load_count * sizeof(*location->loads));
	} else if (location->dwarf_register == arch->stack_pointer && location->in_memory) {
		location->shift += offset % WORD * 8;
		location->in_memory = false;
		location->addend = 0;
		number = location->shift + size > 64 ? 0 : argument_on_stack(arch, offset);
	}
	if (!number)
		return error_failed("%s is not passed where a return probe can save it",
				    value->variable.name);
	snprintf(value->word, sizeof(value->word), "$arg%" PRIu64, number);
	return NULL;
}

static struct error *locate_variable(const struct fetcher *fetcher, struct fetch_value *value,
				     struct bits part)
{
	const struct variable *variable = &value->variable;

	if (!fetcher->probe->is_return || variable_is_static(fetcher->place, variable))
		return variable_locate(fetcher->place, variable, part, &value->location);
	if (!variable->parameter)
		return error_failed("%s no longer exists when the function returns",
				    variable->name);
	TRY(variable_locate(fetcher->place, variable, part, &value->location));
	return save_at_entry(image_arch(fetcher->place->image), value, part.size);
}

static struct error *locate_result(const struct fetcher *fetcher, struct fetch_value *value,
				   struct bits part)
{
	bool is_first;

	TRY(result_locate(fetcher->place, &value->variable.type, part, &value->location));
	is_first = value->location.dwarf_register == image_arch(fetcher->place->image)->results[0];
	if (fetcher_spells_result(fetcher) && (is_first || !fetcher->probe->is_return))
		snprintf(value->word, sizeof(value->word), "$retval%s", is_first ? "" : "2");
	return NULL;
}

struct error *value_locate(const struct fetcher *fetcher, struct fetch_value *value, uint64_t size)
{
	struct bits part = { value->offset * 8 + value->bit_offset, value->bit_size ?: size * 8 };
	struct location *location = &value->location;

	if (value->state == VALUE_IN_VARIABLE) {
		TRY(locate_variable(fetcher, value, part));
	} else if (value->state == VALUE_IN_RESULT) {
		TRY(locate_result(fetcher, value, part));
	} else {
		location->addend = (int64_t)((uint64_t)location->addend + value->offset);
		location_move_into(location, (struct bits){ value->bit_offset, part.size });
	}
	/* A bit field is read in the unit that holds it, which cannot cross into another page. */
	if (location->in_memory && !location->width) {
		location->addend = (int64_t)((uint64_t)location->addend - value->bit_offset / 8);
		location->shift += value->bit_offset / 8 * 8;
	}
	value->state = VALUE_LOCATED;
	value->offset = 0;
	value->bit_offset = 0;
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

struct error *value_dereference(const struct fetcher *fetcher, struct fetch_value *value)
{
	struct location *location = &value->location;

	TRY(value_locate(fetcher, value, WORD));
	value->type = type_target(type_strip(value->type));
	if (location->base == BASE_IMPLICIT) {
		value->state = VALUE_IN_VARIABLE;
		value->variable = variable_pointed_to(fetcher->place, location);
		value->offset = location->addend;
		return NULL;
	}
	if (location->shift || location->width || value->bit_size)
		return error_failed(
			"the pointer would have to be computed, which a probe cannot do");
	if (location->in_memory)
		TRY(push_load(location));
	location->in_memory = true;
	return NULL;
}

static struct error *no_such_member(struct image *image, struct type type, const char *name)
{
	_free_ char *described = type_format(type), *nearest = NULL;
	_array_ struct member_list members = {};
	struct suggestions near = { .typed = name };
	struct error *err;

	if (type_has_namesakes(image, type))
		return error_failed(
			"%s is only declared here, and another file's of that name may be unrelated",
			described);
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

static void enter_member(struct fetch_value *value, const struct member *member)
{
	uint64_t container = member->bit_size ? MIN(MAX(type_size(member->type), 1), WORD) * 8 : 8;

	/* In a packed struct, a bit field can straddle the units of its type. */
	if (member->bit_offset % container + member->bit_size > container)
		container = 8;
	value->type = member->type;
	value->bit_size = member->bit_size;
	value->bit_offset = member->bit_offset % container;
	value->offset += (member->bit_offset - value->bit_offset) / 8;
}

static struct error *select_member(const struct fetcher *fetcher, struct fetch_value *value,
				   const char *name)
{
	struct image *image = fetcher->place->image;
	struct type type = type_complete(image, value->type);
	_free_ char *described = type_format(type);
	struct class_member member;

	switch (class_find_member(image, type, name, &member)) {
	case MEMBER_DATA:
		enter_member(value, &member.data);
		return NULL;
	case MEMBER_STATIC:
		*value = (struct fetch_value){ .variable = binding_variable(fetcher->place,
									    &member.declaration) };
		value->type = value->variable.type;
		return NULL;
	case MEMBER_VIRTUAL:
		return error_failed(
			"%s is in a virtual base of %s, whose offset a probe cannot look up", name,
			described);
	case MEMBER_AMBIGUOUS:
		return error_failed("%s is in more than one base of %s", name, described);
	case MEMBER_HIDDEN:
		if (!type_is_incomplete(type))
			return error_failed("%s may be in a base of %s that is only declared here",
					    name, described);
		/* fallthrough */
	default:
		return no_such_member(image, type, name);
	}
}

/* A reference stands for what it refers to; but it may also be written as a pointer to that. */
static bool looks_through(struct type type, const struct step *step)
{
	enum type_kind kind = type_kind(type_strip(type_target(type_strip(type))));

	return type_is_reference(type) &&
	       (step->kind == STEP_MEMBER || kind == TYPE_POINTER || kind == TYPE_ARRAY);
}

static struct error *take_step(const struct fetcher *fetcher, struct fetch_value *value,
			       const struct step *step)
{
	enum type_kind kind = type_kind(type_strip(value->type));
	_free_ char *described = type_format(value->type);
	uint64_t length = type_length(value->type);

	if (step->kind == STEP_MEMBER && kind == TYPE_POINTER)
		return error_failed("%s is a pointer: write ->%s", described, step->member);
	if (step->kind != STEP_MEMBER && kind == TYPE_POINTER)
		TRY(value_dereference(fetcher, value));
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

struct error *value_step(const struct fetcher *fetcher, struct fetch_value *value,
			 const struct step *step)
{
	if (looks_through(value->type, step))
		TRY(value_dereference(fetcher, value));
	return take_step(fetcher, value, step);
}

struct error *value_of_variable(const struct fetcher *fetcher, const struct variable *variable,
				struct fetch_value *value)
{
	*value = (struct fetch_value){ .type = variable->type, .variable = *variable };
	for (size_t i = 0; i < ARRAY_SIZE(variable->members) && variable->members[i]; i++) {
		struct step step = { .member = (char *)variable->members[i] };

		/* A lambda may have captured the object itself. */
		step.kind = type_kind(type_strip(value->type)) == TYPE_POINTER ? STEP_ARROW
									       : STEP_MEMBER;
		TRY(value_step(fetcher, value, &step));
	}
	return NULL;
}

struct fetch_value value_of_result(struct type type)
{
	return (struct fetch_value){ .type = type,
				     .state = VALUE_IN_RESULT,
				     .variable.type = type };
}

/* Writes a location whose loads include the final read. */
static struct error *render(const struct fetcher *fetcher, const struct fetch_value *value,
			    bool user, char **fetch)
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
		*fetch = *value->word
				 ? xstrdup(value->word)
				 : xasprintf("%%%s",
					     arch_register_name(image_arch(fetcher->place->image),
								location->dwarf_register));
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

struct error *value_render(const struct fetcher *fetcher, struct fetch_value *value, bool user,
			   char **fetch)
{
	struct location *location = &value->location;

	if (location->base == BASE_IMPLICIT)
		return error_hint(
			error_failed("the pointer %s is optimised out here", value->variable.name),
			"what it points to may be left: try [0] or ->MEMBER");
	if (location->in_memory)
		TRY(push_load(location));
	else if (location->addend && (location->base == BASE_REGISTER || location->load_count))
		return error_failed("%s would have to be computed here, which a probe cannot do",
				    value->variable.name);
	return render(fetcher, value, user, fetch);
}
