#include "symbols/code/patched.h"

#include <string.h>
#include <sys/param.h>

#include "symbols/elf/image_private.h"

#define BUGFLAG_WARNING 1
/* How many entries must make sense for their size to be taken as right. */
#define ENTRIES_CHECKED 8
#define TABLE_SIZE_LIMIT (64U << 20)

struct code_table_entry {
	uint64_t address; /* of the instruction */
	struct site target;
	bool warns;
};

/* One of the kernel's tables of instructions. */
struct code_table {
	ARRAY_OF(struct code_table_entry); /* by link address */
	bool read;
};

enum {
	TABLE_JUMP_LABELS,
	TABLE_STATIC_CALLS,
	TABLE_FIXUPS,
	TABLE_BUGS,
	TABLE_ALTERNATIVES,
	CODE_TABLE_COUNT
};

/* Each entry starts with its instruction. */
static const struct table_format {
	const char *section;	  /* in a module */
	const char *start, *stop; /* in vmlinux */
	size_t entry_sizes[3];	  /* they depend on the kernel's version and configuration */
	bool has_target;	  /* in the second field */
} formats[CODE_TABLE_COUNT] = {
	[TABLE_JUMP_LABELS] = { "__jump_table",
				"__start___jump_table",
				"__stop___jump_table",
				{ 16 },
				true },
	[TABLE_STATIC_CALLS] = { ".static_call_sites",
				 "__start_static_call_sites",
				 "__stop_static_call_sites",
				 { 8 },
				 false },
	[TABLE_FIXUPS] = { "__ex_table",
			   "__start___ex_table",
			   "__stop___ex_table",
			   { 12, 8 },
			   true },
	[TABLE_BUGS] = { "__bug_table",
			 "__start___bug_table",
			 "__stop___bug_table",
			 { 12, 16, 8 },
			 false },
	[TABLE_ALTERNATIVES] = { ".altinstructions",
				 "__alt_instructions",
				 "__alt_instructions_end",
				 { 12 },
				 true },
};

/* A table's bytes. They are read at once, since each read of the running kernel is a system call.
 */
struct raw_table {
	struct image *image;
	struct site first;
	uint8_t *bytes;
	uint64_t size;
};

/* A field that holds the distance from itself to an instruction. */
static bool read_field(const struct raw_table *table, uint64_t at, struct site *site)
{
	struct site field = site_add(table->first, at);
	const struct relocation *relocation =
		image_relocation_in(table->image, field, sizeof(int32_t));
	int32_t distance;

	if (relocation) {
		*site = site_add(relocation->target, relocation->addend);
		return site->section;
	}
	memcpy(&distance, table->bytes + at, sizeof(distance));
	return image_site_at(table->image,
			     (struct link_address){ site_link(field).value + distance }, site);
}

static bool entries_fit(const struct raw_table *table, size_t entry_size)
{
	struct site site;

	if (table->size % entry_size)
		return false;
	for (uint64_t at = 0; at < MIN(table->size, ENTRIES_CHECKED * entry_size); at += entry_size)
		if (!read_field(table, at, &site) || !site.section->executable)
			return false;
	return true;
}

/* A struct bug_entry ends with its flags, but for the short one, which is padded. */
static bool is_warning(const uint8_t *entry, size_t entry_size)
{
	uint16_t flags;

	memcpy(&flags, entry + (entry_size > 8 ? entry_size - sizeof(flags) : 4), sizeof(flags));
	return flags & BUGFLAG_WARNING;
}

static int compare_entries(const void *a, const void *b)
{
	return compare_numbers(((const struct code_table_entry *)a)->address,
			       ((const struct code_table_entry *)b)->address);
}

static void read_table(struct image *image, int kind, struct code_table *into)
{
	const struct table_format *format = &formats[kind];
	const struct symbol *start = image_unique_symbol(image, format->start);
	const struct symbol *stop = image_unique_symbol(image, format->stop);
	struct site first = { image_section_named(image, format->section), 0 }, from;
	uint64_t size = first.section ? first.section->size : 0;
	size_t step = format->entry_sizes[0];
	_free_ uint8_t *bytes = NULL;
	struct raw_table table;

	if (start && stop && start->site.section == stop->site.section) {
		first = start->site;
		size = MIN(stop->site.offset - first.offset, first.section->size);
	}
	/* A table that the file does not hold can claim any size. */
	if (!size || size > TABLE_SIZE_LIMIT)
		return;
	bytes = xcalloc(size, 1);
	table = (struct raw_table){ image, first, bytes, image_read(image, first, bytes, size) };
	for (size_t i = 1; i < ARRAY_SIZE(format->entry_sizes) && format->entry_sizes[i] &&
			   !entries_fit(&table, step);
	     i++)
		step = format->entry_sizes[i];
	for (uint64_t at = 0; at + step <= table.size; at += step) {
		struct code_table_entry entry = {};

		if (!read_field(&table, at, &from))
			continue;
		entry.address = site_link(from).value;
		entry.warns = kind == TABLE_BUGS && is_warning(bytes + at, step);
		if (format->has_target)
			read_field(&table, at + sizeof(int32_t), &entry.target);
		array_push(into, entry);
	}
	array_sort(into, compare_entries);
}

static void forget_tables(void *tables)
{
	for (int kind = 0; kind < CODE_TABLE_COUNT; kind++)
		array_free((struct code_table *)tables + kind);
}

static const struct code_table_entry *find_entry(struct image *image, int kind, struct site site)
{
	struct code_table *tables = image_state(image, CODE_TABLE_COUNT * sizeof(*tables),
						forget_tables),
			  *table = &tables[kind];
	struct code_table_entry key = {};

	if (!table->read)
		read_table(image, kind, table);
	table->read = true;
	if (!site.section || !table->count)
		return NULL;
	key.address = site_link(site).value;
	return bsearch(&key, table->items, table->count, sizeof(key), compare_entries);
}

static const struct site *target_of(const struct code_table_entry *entry)
{
	return entry && entry->target.section ? &entry->target : NULL;
}

bool image_patches_site(struct image *image, struct site site)
{
	/* Without a file, the kernel's own refusal is cheaper than reading its tables. */
	return image->file && (find_entry(image, TABLE_JUMP_LABELS, site) ||
			       find_entry(image, TABLE_STATIC_CALLS, site));
}

const struct site *image_jump_label_target(struct image *image, struct site site)
{
	return target_of(find_entry(image, TABLE_JUMP_LABELS, site));
}

const struct site *image_alternative(struct image *image, struct site site)
{
	const struct code_table_entry *entry =
		image->file && image_arch(image)->code->has_branch_alternatives
			? find_entry(image, TABLE_ALTERNATIVES, site)
			: NULL;

	return entry ? &entry->target : NULL;
}

const struct site *image_fault_fixup(struct image *image, struct site site)
{
	return image->file ? target_of(find_entry(image, TABLE_FIXUPS, site)) : NULL;
}

bool image_warns_at(struct image *image, struct site site)
{
	const struct code_table_entry *entry =
		image->file ? find_entry(image, TABLE_BUGS, site) : NULL;

	return !entry || entry->warns;
}
