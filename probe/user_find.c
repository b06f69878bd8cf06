/* From a function's name in C, C++, Rust or Go to its entries in a program. */
#include <inttypes.h>
#include <string.h>

#include "probe/user_target.h"
#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/user/ifunc.h"

#define CHOICES_NAMED 8

/* One name, looked for in one file. */
struct naming {
	struct binary *binary;
	const struct lookup *lookup;
	char *name;	     /* as typed, without a compiler's suffix */
	const char *suffix;  /* that suffix, which picks one clone; or "" */
	const char *version; /* or NULL */
	struct name_pattern pattern;
	struct map exported; /* each address and kind that the dynamic symbols of the name have */
	struct map origins;  /* a DIE, to the matching name of its function, or to NULL */
};

static void naming_free(struct naming *naming)
{
	name_pattern_free(&naming->pattern);
	map_free(&naming->exported);
	map_free(&naming->origins);
	free(naming->name);
}

/* What a symbol is called in the source, if that or the symbol itself is what was typed. */
static const char *match_symbol_name(struct naming *naming, const char *symbol)
{
	const struct name_pattern *pattern = &naming->pattern;
	_free_ char *plain = NULL, *source = NULL;
	const char *suffix;
	bool matches;

	if (naming->binary->is_go)
		return name_pattern_matches(pattern, symbol) ? symbol : NULL;
	if (!name_pattern_may_match(pattern, symbol))
		return NULL;
	plain = xstrndup(symbol, strcspn(symbol, "@"));
	suffix = plain + symbol_base_length(plain);
	if (*naming->suffix ? !str_equal(suffix, naming->suffix) : symbol_role(plain) == ROLE_COLD)
		return NULL;
	plain[suffix - plain] = '\0';
	source = demangle(plain);
	/* A thunk passes a call on to the function, where it is counted. */
	if (source && str_starts(plain, "_ZT"))
		free(take(source));
	matches = name_pattern_matches(pattern, source ?: plain) ||
		  (source && naming->name[0] == '_' && name_pattern_matches(pattern, plain));
	return matches ? image_keep_text(naming->binary->image, source ?: plain) : NULL;
}

static const char *match_symbol(void *context, const struct symbol *symbol)
{
	struct naming *naming = context;
	uint64_t key[] = { site_link(symbol->site).value, symbol->kind };
	const char *name = naming->version ? NULL : match_symbol_name(naming, symbol->name);
	struct place place;

	if (symbol->kind == SYMBOL_LABEL && naming->pattern.is_glob)
		return NULL;
	/* An IFUNC shares its address with its resolver, which is a plain function. */
	name = name ?: map_get(&naming->exported, key, sizeof(key));
	if (!name || naming->lookup->symbols_only || symbol->kind == SYMBOL_IFUNC)
		return name;
	/* Its inlined copies may have no linkage name, or another one. */
	place_of_symbol(naming->binary->image, symbol, &place);
	if (place.scope.addr && dwarf_diename(&place.scope) &&
	    strstr(name, dwarf_diename(&place.scope))) {
		Dwarf_Die origin = die_origin(&place.scope);

		*map_slot(&naming->origins, &origin.addr, sizeof(origin.addr)) = (void *)name;
	}
	return name;
}

static const char *match_copy(void *context, Dwarf_Die *copy)
{
	struct naming *naming = context;
	Dwarf_Die origin = die_origin(copy);
	const struct map_entry *known =
		map_find(&naming->origins, &origin.addr, sizeof(origin.addr));
	_free_ char *name = known ? NULL : die_source_name(copy);
	const char *kept = NULL;

	if (known)
		return known->value;
	if (name && name_pattern_matches(&naming->pattern, name))
		kept = image_keep_text(naming->binary->image, name);
	*map_slot(&naming->origins, &origin.addr, sizeof(origin.addr)) = (void *)kept;
	return kept;
}

/* A versioned function is often called something else in the full symbol table. */
static void note_exports(struct naming *naming)
{
	const char *version = naming->version ? naming->version + (*naming->version == '@') : NULL;

	array_for_each(export, &naming->binary->exports) {
		uint64_t key[] = { site_link(export->site).value, export->kind };
		const char *name;

		if (!export->version || naming->pattern.is_glob ||
		    (version && !str_equal(export->version, version)))
			continue;
		name = match_symbol_name(naming, export->name);
		if (name)
			*map_slot(&naming->exported, key, sizeof(key)) = (void *)name;
	}
}

static bool is_version(const struct binary *binary, const char *text)
{
	return array_any(export, &binary->exports,
			 text && str_equal(export->version, text + (*text == '@')));
}

/* A glob for the DW_AT_name, which has no scopes, of every copy that can match. */
static char *die_glob(const struct naming *naming)
{
	const struct name_pattern *pattern = &naming->pattern;

	if (*pattern->identifier)
		return xasprintf("%s%s*", strchr(naming->name, '~') ? "~" : "",
				 pattern->identifier);
	return xstrdup("*");
}

static struct error *find_in_binary(struct binary *binary, const struct lookup *lookup, bool loose,
				    struct place_list *places)
{
	const struct spec *spec = lookup->spec;
	size_t length = binary->is_go ? strlen(spec->function) : symbol_base_length(spec->function);
	_cleanup_(naming_free) struct naming naming = {
		.binary = binary,
		.lookup = lookup,
		.name = xstrndup(spec->function, length),
		.suffix = spec->function + length,
		.version = is_version(binary, spec->file) ? spec->file : NULL,
	};
	struct function_query query = {
		.file = naming.version ? NULL : spec->file,
		.symbols_only = lookup->symbols_only || *naming.suffix || naming.version,
		.limit = lookup->limit,
		.rule = &(struct name_rule){ match_symbol, match_copy, &naming },
	};
	_free_ char *glob = NULL;
	size_t first = places->count;

	name_pattern_init(&naming.pattern, naming.name, binary->is_go);
	naming.pattern.loose = loose;
	query.name = glob = die_glob(&naming);
	query.by_glob = naming.pattern.is_glob;
	note_exports(&naming);
	TRY(places_of_function(binary->image, &query, places));
	for (size_t i = first; *naming.suffix && i < places->count; i++)
		places->items[i].continues = false;
	return NULL;
}

static struct error *find_entries(struct user_target *target, const struct lookup *lookup,
				  bool loose, struct place_list *places)
{
	_cleanup_(error_freep) struct error *first = NULL;

	/* Of a process's many files, some cannot tell what @FILE means. */
	array_for_each(binary, &target->binaries) {
		struct error *err = find_in_binary(binary, lookup, loose, places);

		if (err && err->code != ERROR_NOT_FOUND)
			return err;
		error_keep_first(&first, err);
	}
	return places->count ? NULL : take(first);
}

/* The few distinct names among the places, or NULL if there are fewer than @least. */
static char *list_names(const struct place_list *places, bool with_signatures, size_t least)
{
	_strings_ struct strings names = {};

	array_for_each(place, places) {
		_free_ char *name = with_signatures ? xstrdup(place->function)
						    : name_normal(place->function, false);

		if (!with_signatures)
			name[name_without_signature(name)] = '\0';
		if (names.count < CHOICES_NAMED)
			strings_add_once(&names, name);
	}
	return names.count >= least ? strings_join(&names, "; ") : NULL;
}

static struct error *no_such_overload(struct user_target *target, const struct spec *spec)
{
	_free_ char *name = xstrndup(spec->function, name_without_signature(spec->function));
	const struct spec any = { .function = name };
	_array_ struct place_list places = {};
	_free_ char *list = NULL;

	error_ignore(find_entries(target, &(struct lookup){ .spec = &any }, true, &places));
	list = list_names(&places, true, 1);
	if (!list)
		return NULL;
	return error_hint(error_new(ERROR_NOT_FOUND, "%s has no such overload", name), "it has %s",
			  list);
}

static struct error *no_such_version(struct user_target *target, const struct spec *spec)
{
	_strings_ struct strings versions = {};
	_free_ char *list = NULL;

	array_for_each(binary, &target->binaries)
		array_for_each(export, &binary->exports)
			if (export->version && str_equal(export->name, spec->function))
				strings_add_once(&versions, export->version);
	if (!versions.count)
		return NULL;
	list = strings_join(&versions, ", ");
	return error_hint(error_new(ERROR_NOT_FOUND, "%s has no version %s", spec->function,
				    spec->file + (*spec->file == '@')),
			  "it has %s", list);
}

/* A whole name wins. Its last parts will do if they mean one function. */
static struct error *find_by_name(struct user_target *target, const struct lookup *lookup,
				  struct place_list *places)
{
	const struct spec *spec = lookup->spec;
	struct error *err = find_entries(target, lookup, false, places);
	_free_ char *choices = NULL;

	if (!places->count && spec->file && !looks_like_source_file(spec->file)) {
		struct error *version = no_such_version(target, spec);

		if (version) {
			error_free(err);
			return version;
		}
	}
	if (err || places->count)
		return err;
	TRY(find_entries(target, lookup, true, places));
	choices = lookup->symbols_only ? NULL : list_names(places, false, 2);
	if (choices)
		return error_hint(error_failed("it could be any of %s", choices),
				  "give more of its name, or a glob such as '*::%s' for all",
				  spec->function);
	if (!places->count && spec->function[name_without_signature(spec->function)])
		return no_such_overload(target, spec);
	return NULL;
}

/* A deleting destructor (D0) calls the complete one (D1), which calls the base one (D2). */
static bool wraps(const struct place *outer, const struct place *inner)
{
	Dwarf_Die outer_scope = outer->scope, inner_scope = inner->scope;

	if (inner->inlined)
		return inner->symbol == outer->symbol && outer_scope.addr &&
		       die_origin(&outer_scope).addr != die_origin(&inner_scope).addr &&
		       strstr(outer->symbol->name, "D0E");
	return symbol_role(inner->symbol->name) != ROLE_PART &&
	       strcmp(outer->symbol->name, inner->symbol->name) < 0 &&
	       code_leads_to(outer->image, outer->symbol, inner->site);
}

static bool is_constructor_or_destructor(const char *name)
{
	_free_ char *plain = name_normal(name, false);
	char *last;

	plain[name_without_signature(plain)] = '\0';
	last = strrchr(plain, ':');
	if (!last || last < plain + 2)
		return false;
	last[-1] = '\0';
	return last[1] == '~' || str_ends(plain, last + 1);
}

/* The places of one name are adjacent, those that are not inlined first. */
static void mark_wrappers(struct place_list *places)
{
	const struct place *first = places->items, *end = first + places->count;

	array_for_each(outer, places) {
		if (!str_equal(first->function, outer->function) || first->image != outer->image)
			first = outer;
		if (outer->inlined || !str_starts(outer->symbol->name, "_Z") ||
		    !is_constructor_or_destructor(outer->function))
			continue;
		for (const struct place *inner = first;
		     inner < end && str_equal(inner->function, outer->function); inner++)
			if (inner != outer && inner->image == outer->image && wraps(outer, inner))
				outer->unwanted = "it calls another variant, where it is counted";
	}
}

static void add_implementations(struct target *target, const struct place *ifunc,
				struct place_list *places)
{
	struct binary *binary = user_binary_of(target, ifunc->image);
	_array_ struct site_list sites = {};
	struct error *err = ifunc_implementations(ifunc->image, ifunc->site, &sites);

	if (err) {
		err = error_wrap(err, "%s is an IFUNC whose resolver hides its implementations",
				 ifunc->function);
		array_push(places, *ifunc)->unwanted = image_keep_text(ifunc->image, err->message);
		error_free(err);
		return;
	}
	array_for_each(site, &sites) {
		_free_ char *name =
			xasprintf("%s.at_%" PRIx64, ifunc->function, site_link(*site).value);
		struct place place;

		place_of_symbol(ifunc->image, binary_symbol_at(binary, *site, name), &place);
		place_move(&place, *site);
		place.function = ifunc->function;
		array_push(places, place);
	}
}

/* The name as a SPEC must spell it. */
static const char *spelling(const struct binary *binary, const struct place *place)
{
	_text_ struct text escaped = {};
	_spec_ struct spec parsed = {};

	if (!error_ignore(spec_parse(place->function, &parsed)) &&
	    str_equal(parsed.function, place->function))
		return place->function;
	if (!binary->is_go && str_starts(place->symbol->name, "_"))
		return place->symbol->name;
	for (const char *at = place->function; *at; at++)
		text_printf(&escaped, "%s%c", strchr(" @:+%;=(){}<>", *at) ? "\\" : "", *at);
	return image_keep_text(place->image, escaped.data);
}

/* The places that share an event share a name: the typed one, or under a glob the function's. */
static void name_place(const struct binary *binary, const struct lookup *lookup,
		       struct place *place)
{
	_cleanup_(name_pattern_free) struct name_pattern pattern = {};
	_free_ char *name = NULL;

	if (lookup->symbols_only) {
		place->function = spelling(binary, place);
		return;
	}
	name_pattern_init(&pattern, lookup->spec->function, binary->is_go);
	if (!pattern.is_glob)
		name = xstrdup(pattern.typed);
	else if (!binary->is_go)
		name = xstrndup(place->function, name_without_signature(place->function));
	if (name)
		place->function = image_keep_text(place->image, name);
}

static void add_distinct(struct target *target, const struct lookup *lookup,
			 struct place_list *found, struct place_list *entries)
{
	_cleanup_(map_free) struct map seen = {};

	array_for_each(place, found) {
		uint64_t key[] = { (uintptr_t)place->site.section, place->site.offset, 0,
				   place->inlined ? (uintptr_t)place->scope.addr : 0 };

		name_place(user_binary_of(target, place->image), lookup, place);
		key[2] = hash_bytes(place->function, strlen(place->function)) + !place->unwanted;
		if (map_add(&seen, key, sizeof(key)))
			array_push(entries, *place);
	}
}

struct error *user_find(struct target *base, const struct lookup *lookup, struct place_list *places)
{
	_array_ struct place_list named = {}, resolved = {}, entries = {};

	if (lookup->spec->provider)
		return user_find_markers(base, lookup->spec, places);
	if (!lookup->spec->function)
		return target_find_in_images(base, lookup, places);
	TRY(find_by_name((struct user_target *)base, lookup, &named));
	mark_wrappers(&named);
	array_for_each(place, &named) {
		size_t before = resolved.count;

		if (place->inlined || place->symbol->kind != SYMBOL_IFUNC) {
			array_push(&resolved, *place);
			continue;
		}
		add_implementations(base, place, &resolved);
		if (lookup->symbols_only)
			resolved.count = before + 1; /* a list of functions has each once */
	}
	add_distinct(base, lookup, &resolved, &entries);
	return places_apply_position(lookup->spec, &entries, places);
}
