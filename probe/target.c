#include "probe/target.h"

#include <inttypes.h>
#include <string.h>

#include "probe/rust_names.h"
#include "symbols/code/extent.h"
#include "symbols/code/insn.h"
#include "symbols/places/line.h"

void target_add_option(struct target *target, const char *option, const char *value)
{
	struct text words = {};

	text_printf(&words, "%s%s%s%s", target->options ?: "", target->options ? " " : "", option,
		    value ? " " : "");
	for (; value && *value; value++)
		text_printf(&words, "%s%c", strchr(" \t\\#", *value) ? "\\" : "", *value);
	free(target->options);
	target->options = text_take(&words);
}

void target_free(struct target *target)
{
	if (!target)
		return;
	free(target->name);
	free(target->options);
	target->ops->free(target);
}

static struct error *place_at_offset(const struct place *entry, uint64_t offset,
				     struct place_list *places)
{
	const struct symbol *symbol = entry->symbol;
	struct place place = *entry;
	struct error *err;

	if (symbol->size && offset >= symbol->size)
		return error_hint(error_failed("offset %" PRIu64
					       " is outside %s, which is %u bytes long",
					       offset, symbol->name, symbol->size),
				  "give an offset below %u, or name the function that is there",
				  symbol->size);
	if (!symbol->size && offset)
		return error_hint(error_failed("the size of %s is not known, so offset %" PRIu64
					       " could be outside it",
					       symbol->name, offset),
				  "install the debug file, or set kernel.kptr_restrict below 2");
	err = insn_check_boundary(entry->image, symbol, offset);
	/* The kernel checks a kprobe's instruction itself, but not a uprobe's. */
	if (err && (err->code != ERROR_UNSUPPORTED || image_kind(entry->image) == IMAGE_PROGRAM))
		return err;
	error_ignore(err);
	place.continues = false;
	place_move(&place, site_add(symbol->site, offset));
	place.by_offset = true;
	array_push(places, place);
	return NULL;
}

/* An offset counts from a symbol: the one of that very name if there is one, else its clones. */
static struct error *places_at_offset(const struct spec *spec, const struct place_list *entries,
				      struct place_list *places)
{
	_cleanup_(error_freep) struct error *first = NULL;
	bool has_exact = false, any = false;

	array_for_each(entry, entries)
		has_exact |= !entry->inlined && str_equal(entry->symbol->name, spec->function);
	array_for_each(entry, entries) {
		struct error *err;

		if (entry->inlined ||
		    (has_exact && !str_equal(entry->symbol->name, spec->function)))
			continue;
		err = place_at_offset(entry, spec->offset, places);
		any |= !err;
		if (err)
			array_push(places, *entry)->unwanted =
				image_keep_text(entry->image, err->message);
		error_keep_first(&first, err);
	}
	if (any || !entries->count)
		return NULL;
	return take(first)
		       ?: error_failed("%s exists only inlined, so it has no offsets",
				       spec->function);
}

struct error *places_apply_position(const struct spec *spec, const struct place_list *entries,
				    struct place_list *places)
{
	if (spec->has_offset)
		return places_at_offset(spec, entries, places);
	if (spec->has_line && spec->line)
		return places_of_function_line(entries, spec->line, places);
	array_for_each(entry, entries)
		array_push(places, *entry);
	return NULL;
}

struct error *target_find_in_images(struct target *target, const struct lookup *lookup,
				    struct place_list *places)
{
	const struct spec *spec = lookup->spec;
	const struct function_query query = { .name = spec->function,
					      .file = spec->file,
					      .symbols_only = lookup->symbols_only,
					      .limit = lookup->limit };
	_array_ struct image_list images = {};
	_array_ struct place_list entries = {};

	target->ops->images(target, spec, &images);
	if (spec->provider)
		return error_hint(
			error_failed("a USDT marker is in a program"),
			"name the program with -x; `lprobe trace` and `count` take a tracepoint so");
	if (!spec->function)
		return places_of_file_line(images.items, images.count, spec->file, spec->line,
					   places);
	array_for_each(image, &images)
		TRY(places_of_kernel_function(*image, &query, &entries));
	return places_apply_position(spec, &entries, places);
}

static char *nearest_functions(const struct image_list *images, const char *typed)
{
	struct suggestions near = { .typed = typed };

	array_for_each(image, images)
		array_for_each(symbol, image_symbol_array(*image)) {
			_free_ char *base = NULL;

			if (symbol->kind > SYMBOL_IFUNC)
				continue;
			base = xstrndup(symbol->name, symbol_base_length(symbol->name));
			suggestions_offer(&near, base);
		}
	return suggestions_finish(&near);
}

/* The function exists, but not in the file that was asked for. */
static struct error *elsewhere(struct target *target, const struct spec *spec)
{
	struct spec anywhere = { .text = spec->text, .function = spec->function };
	_array_ struct place_list places = {};
	_strings_ struct strings files = {};
	_free_ char *list = NULL;

	error_ignore(target->ops->find(target, &(struct lookup){ &anywhere, false, PLACE_LIMIT },
				       &places));
	array_for_each(place, &places)
		if ((place->file || place->symbol->unit) && files.count < 8)
			strings_add_once(&files, place->file ?: place->symbol->unit);
	if (!files.count)
		return NULL;
	list = strings_join(&files, ", ");
	return error_hint(error_new(ERROR_NOT_FOUND, "%s has no such function in %s", target->name,
				    spec->file),
			  "it is in %s", list);
}

static struct error *no_such_function(struct target *target, const struct spec *spec)
{
	const char *name = spec->function;
	struct error *err = spec->file ? elsewhere(target, spec) : NULL;
	_array_ struct image_list images = {};
	_free_ char *nearest = NULL;

	if (err)
		return err;
	target->ops->images(target, NULL, &images);
	err = error_new(ERROR_NOT_FOUND, "%s has no %s", target->name,
			is_glob(name) ? "function that matches" : "such function");
	if (name_is_padding(name))
		return error_hint(err, "that is the padding before %s, and never runs",
				  name + strlen("__pfx_"));
	if (looks_like_source_file(name))
		return error_hint(err, "for a line of a file, write %s:LINE", name);
	array_for_each(image, &images) {
		const struct symbol *symbol = image_unique_symbol(*image, name);

		if (symbol && !symbol_is_code(symbol))
			return error_hint(err, "%s is a variable", name);
	}
	nearest = is_glob(name) ? NULL : nearest_functions(&images, name);
	if (nearest)
		return error_hint(err, "did you mean %s?", nearest);
	if (images.count && !image_debuginfo(images.items[0]))
		err = error_hint(err, "without debug data, a function that was inlined everywhere "
				      "cannot be found");
	return error_hint(err, "`lprobe funcs%s%s` lists the functions", target->options ? " " : "",
			  target->options ?: "");
}

/* Of a process's files, the first is its program. */
static struct error *find_address(struct target *target, const struct spec *spec,
				  struct place_list *places)
{
	_array_ struct image_list images = {};
	const struct symbol *function;
	struct place entry;
	struct image *image;
	struct site site;

	target->ops->images(target, spec, &images);
	image = images.items[0];
	if (image_kind(image) == IMAGE_MODULE || !image_file(image))
		return error_hint(
			error_failed("%s has no addresses as nm prints them", image_name(image)),
			"write FUNC+OFFSET");
	if (!image_site_at(image, (struct link_address){ spec->address }, &site) ||
	    !site.section->executable)
		return error_hint(error_new(ERROR_NOT_FOUND, "%s has no code at that address",
					    image_name(image)),
				  "give it as nm or objdump prints it, not as it is at run time");
	function = function_around(image, site);
	if (!function)
		return error_failed("%s has neither a symbol nor unwind data there, so nothing "
				    "shows that an instruction starts at it",
				    image_name(image));
	place_of_symbol(image, function, &entry);
	return place_at_offset(&entry, site.offset - function->site.offset, places);
}

struct error *target_find(struct target *target, const struct lookup *lookup,
			  struct place_list *places)
{
	size_t before = places->count;

	if (lookup->spec->has_address)
		return find_address(target, lookup->spec, places);
	TRY(target->ops->find(target, lookup, places));
	if (lookup->limit && places->count - before > lookup->limit)
		return too_many_places(lookup->limit);
	if (places->count > before)
		return NULL;
	if (!lookup->spec->function || lookup->spec->provider)
		return error_new(ERROR_NOT_FOUND, "%s has no such place", target->name);
	return no_such_function(target, lookup->spec);
}
