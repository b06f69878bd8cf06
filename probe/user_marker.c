/* %PROVIDER:NAME: the places of USDT markers, their semaphores and their arguments. */
#include <inttypes.h>
#include <string.h>

#include "probe/user_target.h"

#define MARKERS_NAMED 12

/* The name of its places, which no function can have. */
static char *marker_name(const struct marker *marker)
{
	return xasprintf("%%%s:%s", marker->provider, marker->name);
}

static void add_place(struct binary *binary, const struct marker *marker, struct place_list *places)
{
	_free_ char *name = marker_name(marker);
	struct place place = { .image = binary->image };
	struct site site;
	const char *nop = image_arch(binary->image)->nop;
	char code[8];

	if (!image_site_at(binary->image, marker->address, &site) || !site.section->executable)
		return;
	if (!place_at(binary->image, site, &place)) {
		place.site = site;
		place.symbol = binary_symbol_at(binary, site, marker->name);
	}
	place.function = image_keep_text(binary->image, name);
	place.entry = false;
	if (image_read(binary->image, site, code, strlen(nop)) != strlen(nop) ||
	    memcmp(code, nop, strlen(nop)) != 0)
		place.unwanted = "its note does not point to a marker's instruction";
	array_push(places, place);
}

static struct error *no_such_marker(struct user_target *target)
{
	_strings_ struct strings names = {};
	_free_ char *list = NULL;

	array_for_each(binary, &target->binaries)
		array_for_each(marker, &binary->markers) {
			_free_ char *name = marker_name(marker);

			if (names.count < MARKERS_NAMED)
				strings_add_once(&names, name);
		}
	if (!names.count)
		return error_new(ERROR_NOT_FOUND, "%s has no USDT markers", target->target.name);
	list = strings_join(&names, ", ");
	return error_hint(error_new(ERROR_NOT_FOUND, "%s has no such marker", target->target.name),
			  "it has %s; `lprobe funcs %s '%%*'` lists all", list,
			  target->target.options);
}

/* DTrace writes the "__" in a marker's name as a dash. */
static bool marker_matches(const struct marker *marker, const struct spec *spec)
{
	_text_ struct text dashed = {};

	for (const char *at = marker->name; *at; at += str_starts(at, "__") ? 2 : 1)
		text_add_bytes(&dashed, str_starts(at, "__") ? "-" : at, 1);
	return glob_matches(spec->provider, marker->provider) &&
	       (glob_matches(spec->function, marker->name) ||
		glob_matches(spec->function, text_string(&dashed)));
}

struct error *user_find_markers(struct target *base, const struct spec *spec,
				struct place_list *places)
{
	struct user_target *target = (struct user_target *)base;
	size_t before = places->count;

	array_for_each(binary, &target->binaries)
		array_for_each(marker, &binary->markers)
			if (marker_matches(marker, spec))
				add_place(binary, marker, places);
	return places->count > before ? NULL : no_such_marker(target);
}

const struct marker *user_marker_at(struct binary *binary, const struct place *place)
{
	return array_find(marker, &binary->markers,
			  place->function[0] == '%' &&
				  marker->address.value == site_link(place->site).value);
}

void marker_arguments_free(struct marker_arguments *arguments)
{
	array_for_each(argument, arguments) {
		free(argument->fetch);
		free(argument->type);
	}
	array_free(arguments);
}

static char *operand_fetch(struct target *target, const struct place *place, struct probe *probe,
			   const struct marker_operand *operand)
{
	const struct symbol *symbol;
	char *fetch = NULL;

	switch (operand->kind) {
	case OPERAND_CONSTANT:
		return xasprintf("\\0x%" PRIx64, (uint64_t)operand->value);
	case OPERAND_REGISTER:
		return xasprintf("%%%s", operand->register_name);
	case OPERAND_MEMORY:
		return xasprintf("%+" PRId64 "(%%%s)", operand->value, operand->register_name);
	case OPERAND_STATIC:
		symbol = image_unique_symbol(place->image, operand->symbol);
		if (symbol)
			error_ignore(user_fetch_static(target, place,
						       site_add(symbol->site, operand->value),
						       false, probe, &fetch));
		return fetch;
	default:
		return NULL;
	}
}

/* The program skips a marker unless its semaphore is raised, which the kernel does for readers. */
static struct error *add_semaphore(struct target *target, const struct place *place,
				   const struct marker *marker, struct probe *probe)
{
	_free_ char *plain = NULL;
	struct site site;
	uint64_t offset;

	if (!image_site_at(place->image, marker->semaphore, &site) ||
	    !program_file_offset(place->image, site, PF_W, &offset) || offset % sizeof(short))
		return error_failed("its semaphore is not in the file's writable data");
	if (program_page_is_shared(place->image, offset))
		user_note(
			target,
			"Two segments of %s share the page of a semaphore, so the kernel raises it "
			"only in processes that run before the reading starts. Link with "
			"-z separate-loadable-segments.",
			image_name(place->image));
	plain = probe->location;
	probe->location = xasprintf("%s(0x%" PRIx64 ")", plain, offset);
	return NULL;
}

struct error *user_locate_marker(struct target *target, const struct place *place,
				 struct probe *probe, struct reach *reach)
{
	const struct marker *marker = user_marker_at(user_binary_of(target, place->image), place);
	struct marker_arguments *arguments = &((struct user_target *)target)->marker_arguments;
	_cleanup_(marker_operands_free) struct marker_operands operands = {};

	marker_arguments_free(arguments);
	marker_operands_parse(image_arch(place->image), marker->arguments, &operands);
	array_for_each(operand, &operands)
		array_push(arguments,
			   (struct marker_argument){ operand_fetch(target, place, probe, operand),
						     xstrdup(operand->type) });
	reach->marker = arguments;
	return marker->semaphore.value ? add_semaphore(target, place, marker, probe) : NULL;
}
