#include "symbols/places/folded.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/code/call_entry.h"
#include "symbols/dwarf/debuginfo_private.h"
#include "symbols/dwarf/skim.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/elf/image_private.h"

/* After this many searches, reading every unit once costs less than skimming for more. */
#define SEARCHES_BEFORE_READING_ALL 8
/* A landing pad, ftrace's call, a frame pointer's push and pop, and the jump. */
#define THUNK_SIZE_LIMIT 24

struct folding {
	struct map definitions; /* a symbol's name, to the struct die_list that may define it */
	struct map bodies;	/* likewise, by the link address of their code */
	struct map nameless;	/* a DIE, to the struct symbol that stands in for the one it lost */
	struct map units;	/* those that are in there */
	size_t searches;
	struct map
		jumpers; /* a site, to the struct symbol_list of small ones that may jump there */
	bool jumpers_read;
};

static void folding_free(void *state)
{
	struct folding *folding = state;

	map_free_arrays(&folding->definitions);
	map_free_arrays(&folding->jumpers);
	map_free_arrays(&folding->bodies);
	map_free_values(&folding->nameless);
	map_free(&folding->units);
}

static struct folding *folding_of(struct image *image)
{
	return image_state(image, sizeof(struct folding), folding_free);
}

/* Without a version or a compiler's suffix. The caller frees it. */
static char *plain_name(const char *name)
{
	char *plain = xstrndup(name, strcspn(name, "@"));

	plain[symbol_base_length(plain)] = '\0';
	return plain;
}

/* The same for each variant of a constructor. */
static char *full_source_name(const struct symbol *symbol)
{
	_free_ char *plain = plain_name(symbol->name);

	return demangle(plain) ?: take(plain);
}

static void add_die(void **slot, Dwarf_Die *die)
{
	*slot = *slot ?: xcalloc(1, sizeof(struct die_list));
	array_push((struct die_list *)*slot, *die);
}

static void add_definitions(struct folding *folding, Dwarf_Die *parent, int levels)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		const char *name =
			tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)
				? die_symbol_name(&child)
				: NULL;

		if (name) {
			_free_ char *plain = plain_name(name);
			struct link_address entry;

			add_die(map_slot_string(&folding->definitions, plain), &child);
			if (die_entry(&child, &entry))
				add_die(map_slot(&folding->bodies, &entry, sizeof(entry)), &child);
		}
		if (levels > 1 && tag != DW_TAG_inlined_subroutine &&
		    tag != DW_TAG_enumeration_type)
			add_definitions(folding, &child, levels - 1);
	}
}

/* An assembler describes each of a function's names as a function. */
static void add_unit(struct folding *folding, Dwarf_Die *unit)
{
	if (dwarf_srclang(unit) != DW_LANG_Mips_Assembler &&
	    map_add(&folding->units, &unit->addr, sizeof(unit->addr)))
		add_definitions(folding, unit, unit_nesting(unit));
}

/* The kernel is not linked with folding, so there only a compiler can have done it, in one unit. */
static const struct die_list *definitions_of(struct image *image, const struct symbol *symbol,
					     Dwarf_Die *near)
{
	struct debuginfo *info = image_debuginfo(image);
	struct folding *folding = folding_of(image);
	_free_ char *name = plain_name(symbol->name);
	_array_ struct die_list units = {};
	Dwarf_Die unit, origin = die_origin(near);

	if (dwarf_diecu(&origin, &unit, NULL, NULL))
		array_push(&units, unit);
	if (image->kind != IMAGE_VMLINUX && folding->searches <= SEARCHES_BEFORE_READING_ALL) {
		if (str_starts(name, "_Z") || str_starts(name, "_R"))
			folding->searches = SEARCHES_BEFORE_READING_ALL;
		if (folding->searches++ < SEARCHES_BEFORE_READING_ALL)
			skim_for_function(info, name, &units);
		else
			debuginfo_units(info, &units);
	}
	array_for_each(each, &units)
		add_unit(folding, each);
	return map_get_string(&folding->definitions, name);
}

static bool has_other_code(struct debuginfo *info, Dwarf_Die *die, const struct symbol *symbol)
{
	struct link_address entry;

	return !debuginfo_is_discarded(info, die) &&
	       die_call_entry(debuginfo_image(info), die, &entry) &&
	       entry.value != site_link(symbol->site).value;
}

/* The DIEs of the functions that start at @site, in every unit that has code there. */
static const struct die_list *bodies_at(struct image *image, struct site site)
{
	struct debuginfo *info = image->kind == IMAGE_PROGRAM ? image_debuginfo(image) : NULL;
	struct link_address address = site_link(site);
	Dwarf_Die unit;

	if (!info || !debuginfo_unit_at(info, site, &unit))
		return NULL;
	add_unit(folding_of(image), &unit);
	for (size_t at = array_partition_point(span, &info->units, span->start <= address.value);
	     at-- && info->units.items[at].start == address.value;) {
		unit = info->units.items[at].die;
		debuginfo_follow_skeleton(info, &unit);
		add_unit(folding_of(image), &unit);
	}
	return map_get(&folding_of(image)->bodies, &address, sizeof(address));
}

/* gcc gives no linkage name to a C++ function that only its own file can call. */
static bool is_symbol_of(Dwarf_Die *function, const struct symbol *symbol)
{
	const char *name = die_symbol_name(function);
	_free_ char *source = str_starts(symbol->name, "_Z") && !str_starts(name, "_Z")
				      ? full_source_name(symbol)
				      : NULL;
	_free_ char *bare = xstrndup(name, strcspn(name, "<"));

	return die_is_named_like(function, symbol->name) || (source && strstr(source, bare));
}

/* The DIE of the function that the source defines as @symbol. An alias has none. */
static bool find_definition(struct image *image, const struct symbol *symbol, Dwarf_Die *body,
			    Dwarf_Die *definition)
{
	struct debuginfo *info = image_debuginfo(image);
	const struct die_list *dies = definitions_of(image, symbol, body);
	const struct die_list *bodies = dies ? NULL : bodies_at(image, symbol->site);
	bool found = false;

	for (size_t i = 0; bodies && i < bodies->count && !found; i++) {
		*definition = bodies->items[i];
		found = is_symbol_of(definition, symbol);
	}
	for (size_t i = 0; dies && i < dies->count; i++) {
		Dwarf_Die *die = &dies->items[i];
		bool abstract = dwarf_hasattr(die, DW_AT_inline);

		if (has_other_code(info, die, symbol) ||
		    dwarf_hasattr_integrate(die, DW_AT_external) < symbol->global)
			continue;
		/* A header may define for inlining what the library makes an alias. */
		if (abstract && (found || debuginfo_die_file(info, die, DW_AT_decl_file) !=
						  debuginfo_die_file(info, body, DW_AT_decl_file)))
			continue;
		*definition = *die;
		found = true;
	}
	return found;
}

static bool same_position(struct debuginfo *info, Dwarf_Die *a, Dwarf_Die *b)
{
	return die_number(a, DW_AT_decl_line, 0) == die_number(b, DW_AT_decl_line, 0) &&
	       debuginfo_die_file(info, a, DW_AT_decl_file) ==
		       debuginfo_die_file(info, b, DW_AT_decl_file);
}

/* gold drops the local symbols of what it folds, but points their DIEs at the body that stays. */
static void add_nameless(struct image *image, const struct symbol *symbol,
			 struct symbol_list *found)
{
	const struct die_list *bodies = bodies_at(image, symbol->site);

	for (size_t i = 0; bodies && i < bodies->count; i++) {
		Dwarf_Die *die = &bodies->items[i];
		bool alone = true;
		void **slot;

		array_for_each(other, bodies)
			alone &= same_position(image_debuginfo(image), die, other);
		if (alone || array_any(known, found, is_symbol_of(die, *known)) ||
		    debuginfo_is_discarded(image_debuginfo(image), die))
			continue;
		slot = map_slot(&folding_of(image)->nameless, &die->addr, sizeof(die->addr));
		*slot = *slot
				?: xmemdup(&(struct symbol){ .name = die_symbol_name(die),
							     .site = symbol->site,
							     .size = symbol->size },
					   sizeof(struct symbol));
		array_push(found, *slot);
	}
}

/* The symbols at the address of @symbol, with it. It need not be one of the image's own. */
static void add_neighbours(struct image *image, const struct symbol *symbol,
			   struct symbol_list *found)
{
	const struct symbol_array *all = image_symbol_array(image);
	const struct symbol *at = image_symbol_at(image, symbol->site);

	if (!at || !site_equal(at->site, symbol->site))
		return;
	while (at > all->items && site_equal(at[-1].site, symbol->site))
		at--;
	for (; at < all->items + all->count && site_equal(at->site, symbol->site); at++)
		if (at->kind == SYMBOL_FUNCTION && symbol_role(at->name) != ROLE_COLD)
			array_push(found, at);
	add_nameless(image, symbol, found);
}

static void add_jumper(struct folding *folding, const struct symbol *symbol, struct site target)
{
	struct symbol_list *list =
		map_get_or_new(&folding->jumpers, &target, sizeof(target), sizeof(*list));

	if (!list->count || list->items[list->count - 1] != symbol)
		array_push(list, symbol);
}

/* Decoding all of vmlinux's small functions would be a quarter of planning a probe. */
static void add_jumps_of(struct image *image, const struct symbol *symbol)
{
	struct folding *folding = folding_of(image);
	const struct section *section = symbol->site.section;
	struct site target;

	if (image->kind == IMAGE_VMLINUX && section->bytes &&
	    symbol->site.offset + symbol->size <= section->size) {
		struct code_bytes code = { section->bytes + symbol->site.offset, symbol->size,
					   site_link(symbol->site).value };

		for (struct raw_branch jump = {};
		     image_arch(image)->code->next_branch(code, &jump);)
			if (jump.flow == FLOW_JUMP &&
			    image_site_at(image, (struct link_address){ jump.target }, &target))
				add_jumper(folding, symbol, target);
	} else if (symbol_only_jumps(image, symbol, &target)) {
		add_jumper(folding, symbol, target);
	}
}

/* The functions that only jump to @site. */
static void add_thunks_to(struct image *image, struct site site, struct symbol_list *thunks)
{
	struct folding *folding = folding_of(image);
	const struct symbol_list *jumpers;
	struct site target;

	if (!folding->jumpers_read)
		array_for_each(symbol, image_symbol_array(image))
			if (symbol->kind == SYMBOL_FUNCTION && symbol->size <= THUNK_SIZE_LIMIT)
				add_jumps_of(image, symbol);
	folding->jumpers_read = true;
	jumpers = map_get(&folding->jumpers, &site, sizeof(site));
	for (size_t i = 0; jumpers && i < jumpers->count; i++)
		if (symbol_only_jumps(image, jumpers->items[i], &target) &&
		    site_equal(target, site))
			array_push(thunks, jumpers->items[i]);
}

static size_t count_parameters(Dwarf_Die *function)
{
	size_t count = 0;

	die_for_each_child(child, function)
		count += dwarf_tag(&child) == DW_TAG_formal_parameter;
	return count;
}

/* gcc folds functions of like prototypes, and without LTO only within a unit. */
static bool could_be_folded(Dwarf_Die *function, Dwarf_Die *body)
{
	Dwarf_Die a = die_origin(function), b = die_origin(body);

	return a.addr != b.addr && (a.cu == b.cu || b.cu != body->cu) &&
	       count_parameters(&a) == count_parameters(&b) &&
	       dwarf_hasattr_integrate(&a, DW_AT_type) == dwarf_hasattr_integrate(&b, DW_AT_type);
}

/*
 * gcc keeps the address of a folded function distinct with a jump, for which it describes no code,
 * and sends the calls that it sees straight to the other function. But of two wrappers that it
 * folded, one is such a jump too, to what they both call: that function has only its own calls.
 */
static bool is_folding_thunk(struct image *image, const struct symbol *thunk, Dwarf_Die *body)
{
	Dwarf_Die die;

	return !image_function_die(image, thunk->site, &die) &&
	       find_definition(image, thunk, body, &die) && could_be_folded(&die, body);
}

static bool are_duplicates(const struct symbol *a, const struct symbol *b)
{
	return a != b && a->unit && b->unit && !str_equal(a->unit, b->unit);
}

/* A symbol that differs in its source name, or is a static function of another file. */
static void add_unlike(struct image *image, const struct symbol *symbol, struct symbol_list *unlike)
{
	_array_ struct symbol_list all = {};
	_free_ char *name = NULL;

	add_neighbours(image, symbol, &all);
	if (all.count < 2)
		return;
	name = full_source_name(symbol);
	array_for_each(other, &all) {
		_free_ char *other_name = full_source_name(*other);

		if (!str_equal(name, other_name) || are_duplicates(symbol, *other))
			array_push(unlike, *other);
	}
}

static bool is_mangled(const struct symbol *symbol)
{
	_free_ char *plain = plain_name(symbol->name), *source = demangle(plain);

	return source;
}

/* Compilers make a destructor that adds nothing to its base class's an alias of that. */
static bool is_destructor(const struct symbol *symbol)
{
	_free_ char *name = full_source_name(symbol);

	return strstr(name, "::~");
}

static void add_folded_neighbours(struct image *image, const struct symbol *symbol, Dwarf_Die *body,
				  struct symbol_list *others)
{
	_array_ struct symbol_list unlike = {}, defined = {};
	Dwarf_Die die;

	add_unlike(image, symbol, &unlike);
	array_for_each(other, &unlike) {
		bool mangled = is_mangled(symbol) && is_mangled(*other);

		if (are_duplicates(symbol, *other) ||
		    (mangled && (!body || !is_destructor(*other))))
			array_push(others, *other);
		else if (body && find_definition(image, *other, body, &die))
			array_push(mangled ? others : &defined, *other);
	}
	/* An alias means the one function that is defined here, if there is but one. */
	if (defined.count == 1 && !find_definition(image, symbol, body, &die))
		return;
	array_for_each(other, &defined)
		array_push(others, *other);
}

void folded_with(struct image *image, const struct symbol *symbol, struct symbol_list *others)
{
	_array_ struct symbol_list thunks = {};
	struct site target;
	Dwarf_Die body;

	if (symbol->kind != SYMBOL_FUNCTION)
		return;
	if (!image_function_die(image, symbol->site, &body)) {
		add_folded_neighbours(image, symbol, NULL, others);
		if (image_debuginfo(image) && symbol_only_jumps(image, symbol, &target) &&
		    image_function_die(image, target, &body) && image_symbol_at(image, target) &&
		    is_folding_thunk(image, symbol, &body))
			array_push(others, image_symbol_at(image, target));
		return;
	}
	add_folded_neighbours(image, symbol, &body, others);
	add_thunks_to(image, symbol->site, &thunks);
	array_for_each(thunk, &thunks)
		if (is_folding_thunk(image, *thunk, &body))
			array_push(others, *thunk);
}

void perhaps_folded_with(struct image *image, const struct symbol *symbol,
			 struct symbol_list *others)
{
	_array_ struct symbol_list unlike = {};
	_free_ char *name = plain_name(symbol->name);

	add_unlike(image, symbol, &unlike);
	array_for_each(other, &unlike) {
		_free_ char *other_name = plain_name((*other)->name);

		if (!strstr(name, other_name + strspn(other_name, "_")) &&
		    !strstr(other_name, name + strspn(name, "_")))
			array_push(others, *other);
	}
}

static bool inlines(Dwarf_Die *parent, const char *name, int levels)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine && str_equal(dwarf_diename(&child), name))
			return true;
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) && levels &&
		    inlines(&child, name, levels - 1))
			return true;
	}
	return false;
}

bool folded_function_inlines(struct image *image, const struct symbol *symbol, const char *name)
{
	Dwarf_Die body, definition;

	return image_function_die(image, symbol->site, &body) &&
	       find_definition(image, symbol, &body, &definition) &&
	       inlines(&definition, name, DIE_DEPTH_LIMIT);
}

bool folded_from_same_source(struct image *image, const struct symbol *symbol)
{
	const struct die_list *dies;
	Dwarf_Die body;

	if (!image_function_die(image, symbol->site, &body))
		return false;
	dies = definitions_of(image, symbol, &body);
	for (size_t i = 0; dies && i < dies->count; i++)
		if (!has_other_code(image_debuginfo(image), &dies->items[i], symbol) &&
		    !same_position(image_debuginfo(image), &dies->items[i], &body))
			return false;
	return dies;
}

bool folded_definition(struct image *image, const struct symbol *symbol, Dwarf_Die *definition)
{
	_array_ struct symbol_list unlike = {};
	Dwarf_Die body;

	add_unlike(image, symbol, &unlike);
	return unlike.count && image_function_die(image, symbol->site, &body) &&
	       !die_is_named_like(&body, symbol->name) &&
	       find_definition(image, symbol, &body, definition) &&
	       die_origin(definition).addr != die_origin(&body).addr;
}

const struct symbol *folded_host_of(struct image *image, Dwarf_Die *function, const char *name)
{
	_array_ struct symbol_list named = {};
	Dwarf_Die body;

	if (die_symbol_name(function))
		image_symbols_of_family(image, die_symbol_name(function), &named);
	array_for_each(symbol, &named) {
		_array_ struct symbol_list unlike = {};

		add_unlike(image, *symbol, &unlike);
		/* Each unit has a copy of an inline function, of which the linker keeps one. */
		if (unlike.count && image_function_die(image, (*symbol)->site, &body) &&
		    !die_is_named_like(&body, (*symbol)->name) &&
		    !inlines(&body, name, DIE_DEPTH_LIMIT))
			return *symbol;
	}
	return NULL;
}

const struct symbol *folded_symbol_of(struct image *image, Dwarf_Die *function,
				      const struct symbol *kept)
{
	_array_ struct symbol_list all = {};

	add_neighbours(image, kept, &all);
	return map_get(&folding_of(image)->nameless, &function->addr, sizeof(function->addr));
}
