#include "symbols/places/place.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/code/call_entry.h"
#include "symbols/code/function.h"
#include "symbols/code/unwind.h"
#include "symbols/dwarf/inlined.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/elf/image_private.h"
#include "symbols/elf/pclntab.h"
#include "symbols/places/folded.h"
#include "util/map.h"

bool source_file_matches(const char *file, const char *wanted)
{
	wanted = str_after(wanted, "./") ?: wanted;
	if (!file)
		return false;
	if (wanted[0] == '/' && file[0] != '/' && strchr(file, '/') && path_ends(wanted, file))
		return true;
	for (const char *tail = file; tail; tail = strchr(tail, '/'), tail += tail != NULL)
		if (str_equal(tail, wanted) || (is_glob(wanted) && glob_matches(wanted, tail)))
			return true;
	return false;
}

bool unit_file_matches(Dwarf_Die *die, const char *file, const char *wanted)
{
	_free_ char *whole = NULL;

	if (source_file_matches(file, wanted))
		return true;
	if (!file || file[0] == '/' || !strchr(wanted, '/') || !die->addr ||
	    !die_build_directory(die))
		return false;
	whole = xasprintf("%s/%s", die_build_directory(die), file);
	return source_file_matches(whole, wanted);
}

static const char *base_name_of(struct image *image, const struct symbol *symbol)
{
	size_t length = symbol_base_length(symbol->name);

	return symbol->name[length] ? *array_push(&image->strings, xstrndup(symbol->name, length))
				    : symbol->name;
}

static struct place bare_place(struct image *image, const struct symbol *symbol)
{
	return (struct place){ .image = image,
			       .site = symbol->site,
			       .symbol = symbol,
			       .function = base_name_of(image, symbol),
			       .entry = symbol_role(symbol->name) != ROLE_COLD };
}

static void describe_declaration(struct place *place, Dwarf_Die *scope)
{
	place->scope = *scope;
	place->file = debuginfo_die_file(image_debuginfo(place->image), scope, DW_AT_decl_file);
	place->line = (int)die_number(scope, DW_AT_decl_line, 0);
}

/* For code that has a line table and no DIEs, as assembly and stripped Go have. */
static void describe_by_line(struct debuginfo *info, struct place *place)
{
	_array_ struct source_frames frames = {};
	_array_ struct go_frames go_frames = {};

	if (info)
		debuginfo_frames_at(info, place->site, &frames);
	if (frames.count) {
		place->file = frames.items[0].file;
		place->line = frames.items[0].line;
	} else if (pclntab_frames_at(place->image, place->site, &go_frames)) {
		place->file = go_frames.items[0].file;
		place->line = go_frames.items[0].line;
	}
}

/* A part of a function that has a symbol of its own, whatever the toolchain calls that. */
static bool is_fragment(struct place *place)
{
	struct link_address entry;

	if (place->image->kind == IMAGE_PROGRAM && place->symbol->kind == SYMBOL_FUNCTION &&
	    frame_state_at(place->image, place->site) == FRAME_OPEN &&
	    site_link(place->site).value != place->image->file->header.e_entry)
		return true;
	return place->scope.addr && dwarf_hasattr(&place->scope, DW_AT_ranges) &&
	       die_call_entry(place->image, &place->scope, &entry) &&
	       entry.value != site_link(place->site).value &&
	       !die_is_named_like(&place->scope, place->symbol->name);
}

static void describe_entry(struct place *place)
{
	struct debuginfo *info = image_debuginfo(place->image);
	Dwarf_Die function;

	if (image_function_die(place->image, place->site, &function))
		describe_declaration(place, &function);
	if (!place->file || !place->line)
		describe_by_line(info, place);
	place->entry = place->entry && !is_fragment(place);
}

void place_of_symbol(struct image *image, const struct symbol *symbol, struct place *place)
{
	*place = bare_place(image, symbol);
	describe_entry(place);
}

void place_move(struct place *place, struct site site)
{
	struct debuginfo *info = image_debuginfo(place->image);

	if (site_equal(place->site, site))
		return;
	*place = (struct place){ .image = place->image,
				 .site = site,
				 .symbol = place->symbol,
				 .function = place->function,
				 .unreadable = place->unreadable };
	describe_by_line(info, place);
	image_function_die(place->image, site, &place->scope);
}

bool place_at(struct image *image, struct site site, struct place *place)
{
	const struct symbol *symbol = image_symbol_at(image, site);

	if (!symbol || !symbol_is_code(symbol))
		return false;
	place_of_symbol(image, symbol, place);
	place_move(place, site);
	return true;
}

bool place_is_call_entry(const struct place *place)
{
	return place->entry && !place->inlined && site_equal(place->site, place->symbol->site);
}

struct finder {
	struct image *image;
	struct debuginfo *info;
	const struct function_query *query;
	bool is_glob;
	const struct place *renamed; /* if set, only copies of its function are looked for */
	struct place_list found;
};

static void finder_free(struct finder *finder)
{
	array_free(&finder->found);
}

static bool is_over_limit(const struct finder *finder)
{
	return finder->query->limit && !finder->query->file &&
	       finder->found.count > finder->query->limit;
}

static bool name_matches(const struct finder *finder, const char *name)
{
	return name && (finder->is_glob ? glob_matches(finder->query->name, name)
					: !strcmp(finder->query->name, name));
}

static bool is_function_symbol(const struct symbol *symbol)
{
	return symbol_is_code(symbol) && symbol->kind != SYMBOL_LABEL;
}

static void find_symbols_by_glob(struct finder *finder)
{
	const char *pattern = finder->query->name;
	bool literal = strchr(pattern, '.') && finder->image->kind != IMAGE_PROGRAM;
	size_t prefix = strcspn(pattern, "*?[\\");

	array_for_each(symbol, image_symbol_array(finder->image)) {
		struct place place;

		if (!is_function_symbol(symbol) || strncmp(symbol->name, pattern, prefix) != 0 ||
		    symbol_role(symbol->name) == ROLE_COLD)
			continue;
		place = bare_place(finder->image, symbol);
		if (literal)
			place.function = symbol->name;
		if (name_matches(finder, place.function))
			array_push(&finder->found, place);
	}
}

/* Labels, which assembly may have for functions, count only if no function matches. */
static void find_symbols_by_rule(struct finder *finder, bool labels)
{
	const struct name_rule *rule = finder->query->rule;

	array_for_each(symbol, image_symbol_array(finder->image)) {
		const char *name = symbol_is_code(symbol) && is_function_symbol(symbol) != labels
					   ? rule->symbol(rule->context, symbol)
					   : NULL;

		if (name)
			array_push(&finder->found, bare_place(finder->image, symbol))->function =
				name;
	}
	if (!labels && !finder->found.count)
		find_symbols_by_rule(finder, true);
}

static void find_symbols_by_name(struct finder *finder)
{
	const char *name = finder->query->name;
	_array_ struct symbol_list family = {};
	bool has_function = false;

	image_symbols_of_family(finder->image, name, &family);
	array_for_each(symbol, &family)
		has_function |= is_function_symbol(*symbol);
	array_for_each(member, &family) {
		const struct symbol *symbol = *member;
		bool exact = str_equal(symbol->name, name);
		struct place *place;

		if (!(has_function ? is_function_symbol(symbol) : symbol_is_code(symbol)) ||
		    (!exact && (symbol_base_length(symbol->name) != strlen(name) ||
				symbol_role(symbol->name) == ROLE_COLD)))
			continue;
		place = array_push(&finder->found, bare_place(finder->image, symbol));
		if (exact)
			place->function = symbol->name;
	}
}

static bool is_wanted_origin(const struct finder *finder, Dwarf_Die *copy)
{
	Dwarf_Die wanted, origin;

	if (!finder->renamed)
		return true;
	wanted = finder->renamed->scope;
	origin = die_origin(copy);
	return dwarf_tag(copy) == DW_TAG_inlined_subroutine &&
	       (origin.addr == die_origin(&wanted).addr ||
		die_is_named_like(copy, finder->renamed->symbol->name));
}

static bool has_alias(struct image *image, const struct symbol *symbol, const char *name)
{
	_array_ struct symbol_list named = {};

	image_symbols_named(image, name, &named);
	return array_any(alias, &named, site_equal((*alias)->site, symbol->site));
}

/* Whether a compiled function is one that no symbol's name finds: __asm__ renamed it, or it has
 * none. */
static bool has_other_name(struct finder *finder, Dwarf_Die *function, struct place *place)
{
	const struct symbol *symbol = place->symbol, *lost;
	const char *rest = str_after(symbol->name, dwarf_diename(function));

	if (!site_equal(symbol->site, place->site))
		return false;
	lost = folded_symbol_of(finder->image, function, symbol);
	place->symbol = lost ?: symbol;
	return lost || (!str_starts(symbol->name, "_Z") && !str_starts(symbol->name, "_R") &&
			(!rest || (*rest && *rest != '.')) &&
			!has_alias(finder->image, symbol, dwarf_diename(function)));
}

/* The DWARF of a folded function is void, but the calls that were inlined into it still happen. */
static bool locate_copy(struct finder *finder, Dwarf_Die *copy, Dwarf_Die *host,
			struct place *place)
{
	struct link_address entry;

	if (debuginfo_is_discarded(finder->info, host)) {
		place->symbol = copy->addr == host->addr
					? NULL
					: folded_host_of(finder->image, host, dwarf_diename(copy));
		place->site = place->symbol ? place->symbol->site : place->site;
		place->unwanted =
			"it is inlined into a function that was folded with another into one body";
		return place->symbol;
	}
	if (!die_call_entry(finder->image, copy, &entry) ||
	    !image_site_at(finder->image, entry, &place->site))
		return false;
	/* Without a symbol it is dead code, such as a weak function that was overridden. */
	place->symbol = image_symbol_at(finder->image, place->site);
	return place->symbol && symbol_is_code(place->symbol) &&
	       (place->inlined || has_other_name(finder, copy, place));
}

static bool add_copy(Dwarf_Die *copy, Dwarf_Die *host, void *context)
{
	struct finder *finder = context;
	struct place place = { .image = finder->image,
			       .inlined = copy->addr != host->addr,
			       .entry = true };
	const struct name_rule *rule = finder->query->rule;

	if (!is_wanted_origin(finder, copy) || !locate_copy(finder, copy, host, &place))
		return true;
	if (finder->renamed)
		place.function = finder->renamed->function;
	else
		place.function =
			rule ? rule->inlined_copy(rule->context, copy) : dwarf_diename(copy);
	if (!place.function)
		return true;
	place.view = die_number(copy, DW_AT_GNU_entry_view, 0);
	describe_declaration(&place, copy);
	array_push(&finder->found, place);
	return !is_over_limit(finder);
}

/* If it has several, one of them is the name in the source, and the others are aliases. */
static bool is_only_name(struct image *image, const struct symbol *symbol)
{
	const struct symbol_array *all = image_symbol_array(image);

	return symbol >= all->items && symbol < all->items + all->count &&
	       !str_starts(symbol->name, "_Z") && !str_starts(symbol->name, "_R") &&
	       symbol_role(symbol->name) == ROLE_PLAIN &&
	       (symbol == all->items || !site_equal(symbol[-1].site, symbol->site)) &&
	       (symbol + 1 == all->items + all->count || !site_equal(symbol[1].site, symbol->site));
}

/* The name that __asm__ gave a function means its inlined copies too. */
static void add_copies_of_renamed(struct finder *finder)
{
	for (size_t i = 0, count = finder->found.count; i < count; i++) {
		struct place place = finder->found.items[i];
		const char *name =
			place.inlined || !place.scope.addr ? NULL : dwarf_diename(&place.scope);

		if (!name || str_equal(name, place.function) ||
		    !is_only_name(place.image, place.symbol))
			continue;
		finder->renamed = &place;
		inlined_find(finder->info, name, finder->query->plain_walk, add_copy, finder);
		finder->renamed = NULL;
	}
}

/* Whether a call that reaches @part has already passed @head. */
static bool leads_to(const struct place *head, const struct place *part)
{
	_cleanup_(function_freep) struct function *function = NULL;
	Dwarf_Die a = head->scope, b = part->scope;

	if (a.addr && b.addr)
		return die_origin(&a).addr == die_origin(&b).addr;
	/* When the code cannot be read, the usual case is assumed. */
	return head->inlined || error_ignore(function_read(head->image, head->symbol, &function)) ||
	       !function->complete || function_leads_to(function, part->symbol->site);
}

static bool is_part(const struct place *place)
{
	return !place->inlined && place->function != place->symbol->name &&
	       symbol_role(place->symbol->name) == ROLE_PART;
}

/* The places of one name are adjacent. */
static void mark_parts(struct finder *finder)
{
	const struct place *first = finder->found.items, *end = first + finder->found.count;

	array_for_each(part, &finder->found) {
		if (!str_equal(first->function, part->function))
			first = part;
		if (!is_part(part))
			continue;
		for (const struct place *head = first;
		     head < end && !part->continues && str_equal(head->function, part->function);
		     head++)
			if (!is_part(head) && leads_to(head, part))
				part->continues = true;
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return strcmp(a->function, b->function)
		       ?: compare_numbers(a->inlined, b->inlined)
				  ?: compare_numbers(site_link(a->site).value,
						     site_link(b->site).value);
}

static struct error *check_file_is_known(const struct finder *finder, const struct place *place)
{
	const char *wanted = finder->query->file;
	bool certain = place->symbol->unit && !str_ends(wanted, ".h");

	if (finder->info)
		return NULL;
	/* The symbol table has only a base name, so a directory cannot tell two such duplicate
	 * symbols apart. */
	array_for_each(other, &finder->found)
		certain &= other == place || !strchr(wanted, '/') ||
			   !str_equal(other->function, place->function) ||
			   !str_equal(other->symbol->unit, place->symbol->unit) ||
			   !str_equal(other->symbol->name, place->symbol->name);
	if (certain)
		return NULL;
	return error_hint(error_wrap(image_no_debuginfo(finder->image),
				     "cannot tell whether this %s is the one in %s",
				     place->function, wanted),
			  "without @%s, every function of that name is probed", wanted);
}

/* A function is in the file that declares it, and in the one whose compilation made it. */
static bool is_in_file(const struct finder *finder, struct place *place)
{
	const char *wanted = finder->query->file;

	if (unit_file_matches(&place->scope, place->file, wanted))
		return true;
	if (place->scope.addr) {
		/* Link-time optimisation inlines it into other files' functions. */
		Dwarf_Die origin = die_origin(&place->scope);

		return source_file_matches(
			debuginfo_unit_file(finder->info, &origin)
				?: debuginfo_unit_file(finder->info, &place->scope),
			wanted);
	}
	return !place->file && source_file_matches(place->symbol->unit, path_base(wanted));
}

/* With -fsanitize=cfi-icall, FUNC or FUNC.cfi_jt is only a slot of a table of jumps. */
static bool is_cfi_slot(const struct place *place)
{
	_array_ struct symbol_list family = {};
	struct site target;

	if (str_ends(place->symbol->name, ".cfi_jt"))
		return true;
	image_symbols_of_family(place->image, place->symbol->name, &family);
	return array_any(member, &family,
			 str_equal((*member)->name + strlen(place->symbol->name), ".cfi") &&
				 symbol_only_jumps(place->image, place->symbol, &target));
}

static void describe_symbol(const struct finder *finder, struct place *place)
{
	Dwarf_Die own;

	describe_entry(place);
	if (finder->query->symbols_only || !place->scope.addr ||
	    !folded_definition(finder->image, place->symbol, &own))
		return;
	describe_declaration(place, &own);
	place->scope = (Dwarf_Die){};
	place->unreadable =
		"the debug data describes another function that was folded into that body";
}

/* Only its very name asks for a symbol at which no call starts. */
static bool is_wanted(const struct finder *finder, const struct place *place)
{
	if (place->inlined)
		return true;
	if (!place->entry)
		return !finder->is_glob;
	return !is_cfi_slot(place) || str_ends(finder->query->name, ".cfi_jt");
}

struct error *too_many_places(size_t limit)
{
	return error_hint(error_failed("it has more places than the limit of %zu", limit),
			  "narrow it with -m or @FILE, or raise the limit with --max-probes");
}

struct error *places_of_function(struct image *image, const struct function_query *query,
				 struct place_list *places)
{
	_cleanup_(finder_free) struct finder finder = { .image = image,
							.query = query,
							.is_glob = query->rule
									   ? query->by_glob
									   : is_glob(query->name) };
	_cleanup_(map_free) struct map seen = {};

	if (query->rule)
		find_symbols_by_rule(&finder, false);
	/* Otherwise the DWARF comes first, while vmlinux's symbols may still be loading. */
	finder.info = image_debuginfo(image);
	if (finder.info && !query->symbols_only)
		inlined_find(finder.info, query->name, query->plain_walk, add_copy, &finder);
	if (!query->rule && finder.is_glob)
		find_symbols_by_glob(&finder);
	else if (!query->rule)
		find_symbols_by_name(&finder);
	if (is_over_limit(&finder))
		return too_many_places(query->limit);
	array_for_each(place, &finder.found)
		if (!place->inlined)
			describe_symbol(&finder, place);
	if (finder.info && !query->symbols_only && !finder.is_glob)
		add_copies_of_renamed(&finder);
	array_sort(&finder.found, compare_places);
	mark_parts(&finder);
	array_for_each(place, &finder.found) {
		uint64_t key[] = { site_link(place->site).value,
				   hash_bytes(place->function, strlen(place->function)),
				   place->inlined ? (uintptr_t)place->scope.addr : 0 };

		if (!is_wanted(&finder, place))
			continue;
		if (query->file)
			TRY(check_file_is_known(&finder, place));
		if ((!query->file || is_in_file(&finder, place)) &&
		    map_add(&seen, key, sizeof(key)))
			array_push(places, *place);
	}
	return NULL;
}
