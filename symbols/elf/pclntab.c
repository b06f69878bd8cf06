/* The layouts are those of runtime/symtab.go: pcHeader, moduledata, _func and inlinedCall. */
#include "symbols/elf/pclntab.h"

#include "symbols/elf/cursor.h"
#include "util/map.h"

#define WORD sizeof(uint64_t)
/* The words of a moduledata. Later versions add members before go:func.*, so that is sought. */
#define MODULE_NAMES 1
#define MODULE_TEXT 22
#define MODULE_FIRST_FUNCDATA 38
#define MODULE_WORDS 48

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FLAGS_BEGIN_STACK 3 /* TopFrame and SPWrite */
#define INLINE_DEPTH_MAX 64
#define TREES_CHECKED 16

static const struct version {
	uint8_t magic;
	size_t after_unit;		    /* in a _func: the bytes from cuOffset to funcID */
	size_t call_size, call_name_offset; /* of an inlinedCall, whose parentPc follows its name */
} versions[] = {
	{ 0xf0, 0, 20, 12 }, /* Go 1.18 */
	{ 0xf1, 4, 16, 4 },  /* Go 1.20 */
};

struct pclntab {
	bool sought;
	struct image *image;
	const struct version *version; /* NULL if there is no table */
	uint64_t function_count, text, funcdata;
	struct bytes names, units, files, values, functions;
};

struct go_function {
	uint64_t entry, size;
	const char *name;
	uint32_t unit, flags;
	/* Offsets in the table of values; 0 for none. */
	uint32_t frame_sizes, files, lines, inline_indexes;
	uint32_t inline_tree; /* from go:func.* */
};

/* A walk through a table that gives each instruction of a function a value. */
struct run {
	struct cursor cursor;
	uint64_t end; /* from the function's entry */
	int32_t value;
	uint8_t quantum; /* what distances in the code are counted in */
};

struct inlined_call {
	const char *name;
	uint64_t call_offset; /* of an instruction that has the call's own position */
};

bool program_is_go(struct image *image)
{
	return image_section_named(image, ".go.buildinfo") ||
	       image_section_named(image, ".note.go.buildid") ||
	       image_section_named(image, ".gopclntab");
}

static uint64_t number_at(struct bytes bytes, uint64_t offset, size_t size)
{
	struct cursor cursor = cursor_at(bytes, offset);

	return read_fixed(&cursor, size);
}

/* NULL unless a whole string starts there. */
static const char *string_at(struct bytes table, uint64_t offset)
{
	if (offset >= table.size || (offset && table.start[offset - 1]) ||
	    !memchr(table.start + offset, 0, table.size - offset))
		return NULL;
	return (const char *)table.start + offset;
}

static struct bytes bytes_from(struct bytes all, uint64_t offset)
{
	return all.start && offset < all.size
		       ? (struct bytes){ all.start + offset, all.size - offset }
		       : (struct bytes){};
}

static struct bytes bytes_at(struct image *image, uint64_t address)
{
	struct site site;

	if (!image_site_at(image, (struct link_address){ address }, &site))
		return (struct bytes){};
	return bytes_from((struct bytes){ site.section->bytes, site.section->size }, site.offset);
}

static struct run run_before(const struct pclntab *table, uint32_t values)
{
	return (struct run){ cursor_at(values ? table->values : (struct bytes){}, values), 0, -1,
			     image_arch(table->image)->code->alignment };
}

static bool run_next(struct run *run)
{
	uint32_t step = read_leb(&run->cursor);

	if (!step && run->end)
		return false;
	run->value = (int32_t)((uint32_t)run->value + (step & 1 ? ~(step >> 1) : step >> 1));
	run->end += read_leb(&run->cursor) * run->quantum;
	return !run->cursor.failed && run->end;
}

/* -1 if there is none. */
static int32_t value_at(const struct pclntab *table, uint32_t values, uint64_t offset)
{
	for (struct run run = run_before(table, values); run_next(&run);)
		if (offset < run.end)
			return run.value;
	return -1;
}

static uint64_t entry_of(const struct pclntab *table, uint64_t index)
{
	return table->text + number_at(table->functions, index * WORD, 4);
}

static bool read_function(const struct pclntab *table, uint64_t index, struct go_function *function)
{
	struct cursor at =
		cursor_at(table->functions, number_at(table->functions, index * WORD + 4, 4));
	uint64_t pcdata_count, funcdata_count;
	struct bytes rest;

	function->entry = table->text + read_fixed(&at, 4);
	function->size = entry_of(table, index + 1) - function->entry;
	function->name = string_at(table->names, read_fixed(&at, 4));
	skip(&at, 8);
	function->frame_sizes = read_fixed(&at, 4);
	function->files = read_fixed(&at, 4);
	function->lines = read_fixed(&at, 4);
	pcdata_count = read_fixed(&at, 4);
	function->unit = read_fixed(&at, 4);
	skip(&at, table->version->after_unit + 1);
	function->flags = read_fixed(&at, 2);
	funcdata_count = read_fixed(&at, 1);
	rest = (struct bytes){ at.at, at.end - at.at };
	function->inline_tree =
		funcdata_count > FUNCDATA_INLINE_TREE
			? number_at(rest, 4 * (pcdata_count + FUNCDATA_INLINE_TREE), 4)
			: UINT32_MAX;
	function->inline_indexes =
		pcdata_count > PCDATA_INLINE_INDEX && function->inline_tree != UINT32_MAX
			? number_at(rest, 4UL * PCDATA_INLINE_INDEX, 4)
			: 0;
	return !at.failed && function->name && function->entry == entry_of(table, index) &&
	       function->size <= UINT32_MAX;
}

static bool read_inlined_call(const struct pclntab *table, const struct go_function *function,
			      uint64_t index, struct inlined_call *call)
{
	struct cursor at =
		cursor_at(bytes_at(table->image, table->funcdata + function->inline_tree),
			  index * table->version->call_size + table->version->call_name_offset);
	uint64_t name = read_fixed(&at, 4);

	*call = (struct inlined_call){ string_at(table->names, name), read_fixed(&at, 4) };
	return !at.failed && name && call->name && call->call_offset < function->size;
}

static bool inline_trees_make_sense(const struct pclntab *table)
{
	struct go_function function;
	struct inlined_call call;

	for (uint64_t i = 0, checked = 0; i < table->function_count && checked < TREES_CHECKED;
	     i++) {
		if (!read_function(table, i, &function) || !function.inline_indexes)
			continue;
		if (!read_inlined_call(table, &function, 0, &call))
			return false;
		checked++;
	}
	return true;
}

/* Some linkers leave a position-independent file's pointers to its relocations alone. */
static Elf_Data *relocations_of(struct image *image)
{
	return elf_file_data(image_file(image), ".rela.dyn")
		       ?: elf_file_data(image_file(image), ".rela");
}

static bool read_module(struct image *image, uint64_t address, uint64_t names, uint64_t *words)
{
	struct bytes bytes = bytes_at(image, address);
	Elf_Data *relocations = relocations_of(image);
	GElf_Rela relocation;

	for (size_t i = 0; i < MODULE_WORDS; i++)
		words[i] = number_at(bytes, i * WORD, WORD);
	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
		if (relocation.r_offset - address < MODULE_WORDS * WORD)
			words[(relocation.r_offset - address) / WORD] = relocation.r_addend;
	return words[MODULE_NAMES] == names;
}

/* The moduledata starts with the addresses of the table and of its @names. */
static bool find_module(struct image *image, uint64_t header, uint64_t names, uint64_t *words)
{
	const uint64_t start[] = { header, names };
	const struct section *section = image_section_named(image, ".go.module")
						?: image_section_named(image, ".noptrdata");
	const uint8_t *found = section && section->bytes
				       ? memmem(section->bytes, section->size, start, sizeof(start))
				       : NULL;
	Elf_Data *relocations = relocations_of(image);
	GElf_Rela relocation;

	if (found)
		return read_module(image, section->link_start + (found - section->bytes), names,
				   words);
	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
		if ((uint64_t)relocation.r_addend == header)
			return read_module(image, relocation.r_offset, names, words);
	return false;
}

static bool read_header(struct pclntab *table, uint64_t address)
{
	struct bytes all = bytes_at(table->image, address);
	uint64_t names = number_at(all, 4 * WORD, WORD), module[MODULE_WORDS];

	table->function_count = number_at(all, WORD, WORD);
	table->names = bytes_from(all, names);
	table->units = bytes_from(all, number_at(all, 5 * WORD, WORD));
	table->files = bytes_from(all, number_at(all, 6 * WORD, WORD));
	table->values = bytes_from(all, number_at(all, 7 * WORD, WORD));
	table->functions = bytes_from(all, number_at(all, 8 * WORD, WORD));
	if (table->function_count >= table->functions.size / WORD ||
	    !find_module(table->image, address, address + names, module))
		return false;
	table->text = module[MODULE_TEXT];
	for (size_t i = MODULE_FIRST_FUNCDATA; i < MODULE_WORDS; i++) {
		table->funcdata = module[i];
		if (inline_trees_make_sense(table))
			return true;
	}
	return false;
}

static bool find_in_section(struct pclntab *table, const struct section *section)
{
	for (size_t i = 0; section && section->bytes && i < ARRAY_SIZE(versions); i++) {
		const uint8_t header[] = { versions[i].magic,
					   0xff,
					   0xff,
					   0xff,
					   0,
					   0,
					   image_arch(table->image)->code->alignment,
					   WORD };
		const uint8_t *found =
			memmem(section->bytes, section->size, header, sizeof(header));

		table->version = &versions[i];
		if (found && read_header(table, section->link_start + (found - section->bytes)))
			return true;
	}
	table->version = NULL;
	return false;
}

static void pclntab_clear(void *table)
{
	*(struct pclntab *)table = (struct pclntab){};
}

/* NULL if it has none. */
static const struct pclntab *pclntab_of(struct image *image)
{
	/* A C linker joins the second to the third. */
	static const char *const homes[] = { ".gopclntab", ".data.rel.ro.gopclntab",
					     ".data.rel.ro" };
	struct pclntab *table = image_state(image, sizeof(*table), pclntab_clear);

	table->image = image;
	for (size_t i = 0; !table->sought && i < ARRAY_SIZE(homes) && program_is_go(image); i++)
		table->sought = find_in_section(table, image_section_named(image, homes[i]));
	table->sought = true;
	return table->version ? table : NULL;
}

bool image_has_pclntab(struct image *image)
{
	return pclntab_of(image);
}

static const char *file_at(const struct pclntab *table, const struct go_function *function,
			   uint64_t offset)
{
	int32_t file = value_at(table, function->files, offset);

	return file < 0 ? NULL
			: string_at(table->files,
				    number_at(table->units, 4 * ((uint64_t)function->unit + file),
					      4));
}

/* Without the padding that follows it. */
static uint32_t code_size(const struct pclntab *table, const struct go_function *function)
{
	struct run run = run_before(table, function->frame_sizes);

	while (run_next(&run) && run.end < function->size)
		continue;
	return run.end ? MIN(run.end, function->size) : function->size;
}

static bool is_generated(const struct pclntab *table, const struct go_function *function)
{
	return str_equal(file_at(table, function, 0), "<autogenerated>");
}

void pclntab_symbols(struct image *image, struct symbol_array *symbols)
{
	const struct pclntab *table = pclntab_of(image);
	_cleanup_(map_free) struct map written = {};
	struct go_function function;

	for (uint64_t i = 0; table && i < table->function_count; i++)
		if (read_function(table, i, &function) && !is_generated(table, &function))
			map_add(&written, function.name, strlen(function.name));
	for (uint64_t i = 0; table && i < table->function_count; i++) {
		struct symbol symbol = { .kind = SYMBOL_FUNCTION, .global = true };
		_free_ char *wrapper = NULL;

		if (!read_function(table, i, &function) || !function.frame_sizes ||
		    !image_site_at(image, (struct link_address){ function.entry }, &symbol.site))
			continue;
		/* What adapts a function to another ABI has its name, and then calls it. */
		if (is_generated(table, &function) &&
		    map_find(&written, function.name, strlen(function.name)))
			wrapper = xasprintf("%s.wrapper", function.name);
		symbol.name = wrapper ? image_keep_text(image, wrapper) : function.name;
		symbol.size = MIN(code_size(table, &function),
				  symbol.site.section->size - symbol.site.offset);
		array_push(symbols, symbol);
	}
}

static bool function_at(const struct pclntab *table, struct site site, struct go_function *function)
{
	uint64_t address = site_link(site).value, low = 0;

	if (!table)
		return false;
	for (uint64_t high = table->function_count; low + 1 < high;) {
		uint64_t middle = low + (high - low) / 2;

		*(entry_of(table, middle) <= address ? &low : &high) = middle;
	}
	return read_function(table, low, function) && function->frame_sizes &&
	       address - function->entry < function->size;
}

bool pclntab_covers(struct image *image, struct site site)
{
	return function_at(pclntab_of(image), site, &(struct go_function){});
}

bool pclntab_frames_at(struct image *image, struct site site, struct go_frames *frames)
{
	const struct pclntab *table = pclntab_of(image);
	struct go_function function;
	struct inlined_call call;

	if (!function_at(table, site, &function))
		return false;
	call.call_offset = site_link(site).value - function.entry;
	for (int depth = 0;; depth++) {
		uint64_t offset = call.call_offset;
		int32_t index = value_at(table, function.inline_indexes, offset);
		bool inlined = index >= 0 && depth < INLINE_DEPTH_MAX &&
			       read_inlined_call(table, &function, index, &call);

		array_push(frames,
			   (struct go_frame){ inlined ? call.name : function.name,
					      file_at(table, &function, offset),
					      MAX(value_at(table, function.lines, offset), 0) });
		if (!inlined)
			return true;
	}
}

bool pclntab_frame_size(struct image *image, struct site site, int64_t *size)
{
	const struct pclntab *table = pclntab_of(image);
	struct go_function function;

	if (!function_at(table, site, &function) || function.flags & FLAGS_BEGIN_STACK)
		return false;
	*size = value_at(table, function.frame_sizes, site_link(site).value - function.entry);
	return *size >= 0;
}

bool pclntab_has_line(struct image *image, struct site site, int line)
{
	const struct pclntab *table = pclntab_of(image);
	struct go_function function;

	if (!function_at(table, site, &function))
		return false;
	for (struct run run = run_before(table, function.lines); run_next(&run);)
		if (run.value == line)
			return true;
	return false;
}
