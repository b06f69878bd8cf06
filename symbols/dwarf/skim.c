#include "symbols/dwarf/skim.h"

#include <dwarf.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "symbols/dwarf/skim_unit.h"

/* Each thread has one chunk of the file in memory at a time. */
#define CHUNK_SIZE (4UL << 20)
#define THREAD_LIMIT 8
#define FAULT_SPAN (64UL << 10)

struct offset_list {
	ARRAY_OF(size_t);
};

struct skim {
	struct skim_search search;
	Dwarf *dwarf;
	bool can_unmap; /* the section is the file's own clean pages */
	atomic_size_t next_chunk;
	pthread_mutex_t lock; /* for the rest, and for libdw */
	size_t next_unit;
	bool broken;
	struct offset_list matches; /* of the units' first DIEs */
};

/* Takes the page faults now, and not under the lock. Each maps its neighbours too. */
static void map_chunk(const struct skim *skim, size_t start)
{
	for (size_t at = start; at < MIN(start + CHUNK_SIZE, skim->search.info.size);
	     at += FAULT_SPAN)
		(void)*(const volatile uint8_t *)(skim->search.info.start + at);
}

static void unmap_chunk(const struct skim *skim, size_t start)
{
	const struct bytes *info = &skim->search.info;
	size_t page = getpagesize();
	/* The pages at the section's ends are shared with other sections. */
	size_t end = MIN(start + CHUNK_SIZE, info->size - MIN(info->size, page));

	start = MAX(start, page) - (uintptr_t)info->start % page;
	if (skim->can_unmap && start < end)
		madvise((void *)(info->start + start), end - start, MADV_DONTNEED);
}

/* Takes the units that start before @end and are nobody's yet. */
static void claim_units(struct skim *skim, size_t end, struct offset_list *units)
{
	size_t first_die = 0;
	Dwarf_Die unit;

	pthread_mutex_lock(&skim->lock);
	while (!skim->broken && skim->next_unit < MIN(end, skim->search.info.size)) {
		size_t size = skim_unit_size(&skim->search, skim->next_unit, &first_die);

		skim->broken = !size;
		if (size)
			array_push(units, skim->next_unit);
		skim->next_unit += size;
	}
	/* libdw reads every earlier unit's header to reach one: let it, while they are mapped. */
	if (first_die)
		dwarf_offdie(skim->dwarf, first_die, &unit);
	pthread_mutex_unlock(&skim->lock);
}

static void *work(void *argument)
{
	struct skim *skim = argument;
	size_t start;

	while ((start = skim->next_chunk++ * CHUNK_SIZE) < skim->search.info.size) {
		_array_ struct offset_list units = {};
		size_t first_die;

		map_chunk(skim, start);
		claim_units(skim, start + CHUNK_SIZE, &units);
		array_for_each(unit, &units) {
			if (!skim_unit_may_match(&skim->search, *unit) ||
			    !skim_unit_size(&skim->search, *unit, &first_die))
				continue;
			pthread_mutex_lock(&skim->lock);
			array_push(&skim->matches, first_die);
			pthread_mutex_unlock(&skim->lock);
		}
		unmap_chunk(skim, start);
	}
	return NULL;
}

static void work_on_all_cores(struct skim *skim)
{
	size_t wanted = MIN(skim->search.info.size / CHUNK_SIZE, THREAD_LIMIT), started = 0;
	pthread_t threads[THREAD_LIMIT];
	cpu_set_t cpus;

	if (!sched_getaffinity(0, sizeof(cpus), &cpus))
		wanted = MIN(wanted, (size_t)CPU_COUNT(&cpus));
	while (started + 1 < wanted && !pthread_create(&threads[started], NULL, work, skim))
		started++;
	work(skim);
	while (started)
		pthread_join(threads[--started], NULL);
}

/* After dwz, a unit's DIEs are partly in others, which come first in the file. */
static bool units_share_dies(struct debuginfo *info)
{
	Dwarf_CU *cu;
	Dwarf_Die first;

	return elf_file_section(debuginfo_file(info), ".gnu_debugaltlink") ||
	       dwarf_get_units(debuginfo_dwarf(info), NULL, &cu, NULL, NULL, &first, NULL) ||
	       !first.addr || dwarf_tag(&first) != DW_TAG_compile_unit;
}

static void find_name_offsets(struct debuginfo *info, struct skim_search *search)
{
	const uint8_t *start = search->strings.start, *at = start;
	size_t size = strlen(search->name) + 1;

	search->offset_count = -1;
	if (!search->tag || search->is_glob || size <= 4 || !start || units_share_dies(info))
		return;
	for (int count = 0; count <= NAME_OFFSETS_MAX; count++) {
		at = memmem(at, search->strings.size - (at - start), search->name, size);
		if (!at) {
			search->offset_count = count;
			return;
		}
		if (count < NAME_OFFSETS_MAX)
			search->offsets[count] = at - start;
		at++;
	}
}

/* A string can start anywhere in another, since the linker merges tails. */
static bool *mark_file_names(struct bytes strings, const char *name)
{
	bool *marks = xcalloc(strings.size, sizeof(*marks));
	const uint8_t *found;

	for (size_t at = 0;
	     at < strings.size &&
	     (found = memmem(strings.start + at, strings.size - at, name, strlen(name) + 1));) {
		at = found - strings.start + 1;
		for (size_t back = at; back && strings.start[back - 1]; back--)
			marks[back - 1] = true;
	}
	return marks;
}

static int compare_offsets(const void *a, const void *b)
{
	return compare_numbers(*(const size_t *)a, *(const size_t *)b);
}

static bool has_clean_pages(const struct elf_file *file)
{
	return file->mapped && file->header.e_type != ET_REL && !file->inflated;
}

static void skim_units(struct debuginfo *info, int tag, const char *name, bool may_be_glob,
		       struct die_list *units)
{
	struct elf_file *file = debuginfo_file(info);
	struct skim skim = {
		.search = {
			.info = section_bytes(file, ".debug_info"),
			.abbreviations = section_bytes(file, ".debug_abbrev"),
			.strings = section_bytes(file, ".debug_str"),
			.string_offsets = section_bytes(file, ".debug_str_offsets"),
			.lines = section_bytes(file, ".debug_line"),
			.line_strings = section_bytes(file, ".debug_line_str"),
			.tag = tag,
			.name = name,
			.is_glob = may_be_glob && is_glob(name),
		},
		.dwarf = debuginfo_dwarf(info),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	_free_ bool *marks = tag ? NULL : mark_file_names(skim.search.line_strings, name);
	Dwarf_Die unit;

	skim.search.names_file = marks;
	skim.search.literal_length = skim.search.is_glob ? strcspn(name, "*?[\\") : strlen(name);
	/* A command that searches twice is likely to search again, so then the pages stay. */
	skim.can_unmap = has_clean_pages(file) && !file->skimmed;
	file->skimmed = true;
	find_name_offsets(info, &skim.search);
	work_on_all_cores(&skim);
	array_sort(&skim.matches, compare_offsets);
	if (skim.broken || !skim.search.info.size) {
		debuginfo_units(info, units);
	} else {
		array_for_each(offset, &skim.matches)
			if (dwarf_offdie(skim.dwarf, *offset, &unit))
				debuginfo_add_unit(info, unit, units);
	}
	array_free(&skim.matches);
}

void skim_for_function(struct debuginfo *info, const char *pattern, struct die_list *units)
{
	skim_units(info, DW_TAG_subprogram, pattern, true, units);
}

void skim_for_variable(struct debuginfo *info, const char *name, struct die_list *units)
{
	skim_units(info, DW_TAG_variable, name, false, units);
}

void skim_for_type(struct debuginfo *info, int tag, const char *name, struct die_list *units)
{
	skim_units(info, tag, name, false, units);
}

void skim_for_file(struct debuginfo *info, const char *base_name, struct die_list *units)
{
	skim_units(info, 0, base_name, false, units);
}

void skim_unit_headers(struct debuginfo *info, const atomic_bool *cancelled)
{
	struct skim skim = {
		.search.info = section_bytes(debuginfo_file(info), ".debug_info"),
		.dwarf = debuginfo_dwarf(info),
		.can_unmap = has_clean_pages(debuginfo_file(info)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};

	for (size_t start = 0; start < skim.search.info.size && !*cancelled; start += CHUNK_SIZE) {
		_array_ struct offset_list units = {};

		claim_units(&skim, start + CHUNK_SIZE, &units);
		unmap_chunk(&skim, start);
	}
}
