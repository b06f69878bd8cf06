#include "measure/hit_names.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#include "analysis/user_unwind.h"
#include "arch/arch.h"
#include "symbols/dwarf/source_name.h"
#include "util/file.h"

#define LONGEST_FUNCTION (256 << 10)

struct hit_names {
	struct kernel *kernel, *renewed;
	struct spaces *spaces;
	uint64_t modules_hash;
	bool modules_checked; /* in this batch */
};

/* Of the name and the address of each, which start and end its line. */
static uint64_t hash_modules(void)
{
	_text_ struct text listing = {}, kept = {};

	error_ignore(file_read("/proc/modules", &listing));
	for (char *rest = listing.data, *line; (line = next_line(&rest));)
		text_printf(&kept, "%.*s%s", (int)strcspn(line, " "), line,
			    strstr(line, " 0x") ?: "");
	return hash_bytes(text_string(&kept), kept.length);
}

struct hit_names *hit_names_new(struct kernel *kernel)
{
	return xmemdup(&(struct hit_names){ kernel, .modules_hash = hash_modules() },
		       sizeof(struct hit_names));
}

void hit_names_free(struct hit_names *names)
{
	if (!names)
		return;
	spaces_free(names->spaces);
	kernel_free(names->renewed);
	free(names);
}

struct error *hit_names_follow_programs(struct hit_names *names,
					const struct session_filters *tasks,
					const struct search_paths *paths)
{
	return spaces_open(tasks->pids.items, tasks->children ? 0 : tasks->pids.count, paths,
			   &names->spaces);
}

void hit_names_update(struct hit_names *names)
{
	names->modules_checked = false;
	if (!names->spaces)
		return;
	spaces_release(names->spaces);
	spaces_update(names->spaces);
}

/* An address outside vmlinux's code may be in a module that has come since. */
static const struct ksym *find_ksym(struct hit_names *names, uint64_t address)
{
	const struct ksym *ksym =
		kallsyms_at(kernel_kallsyms(names->kernel), (struct address){ address }, NULL);
	uint64_t hash;

	if ((int64_t)address >= 0 || !ksym)
		return NULL;
	if (names->modules_checked ||
	    (!ksym->module && ksym_is_code(ksym) && !name_is_marker(ksym->name)))
		return ksym;
	names->modules_checked = true;
	hash = hash_modules();
	if (hash == names->modules_hash)
		return ksym;
	names->modules_hash = hash;
	kernel_free(names->renewed);
	names->kernel = names->renewed = kernel_new(NULL);
	return find_ksym(names, address);
}

static char *name_in_kernel(const struct ksym *ksym, uint64_t address)
{
	if (!ksym)
		return xasprintf("0x%" PRIx64, address);
	return xasprintf("%s+0x%" PRIx64 "%s%s%s", ksym->name, address - ksym->address.value,
			 ksym->module ? " [" : "", ksym->module ?: "", ksym->module ? "]" : "");
}

char *hit_names_address(uint64_t address, void *context)
{
	return name_in_kernel(find_ksym(context, address), address);
}

/* Code that has been freed, as a module's init is, must not pass for the symbol before it. */
static const struct ksym *find_function(struct hit_names *names, uint64_t address)
{
	const struct ksym *ksym = find_ksym(names, address);

	return ksym && ksym_is_code(ksym) && address - ksym->address.value < LONGEST_FUNCTION
		       ? ksym
		       : NULL;
}

static char *name_function(struct user_place place)
{
	struct image *image = place.object->image;
	const struct symbol *symbol = image_symbol_at(image, place.site);
	struct site start = place.site;

	if (symbol)
		return symbol_source_name(symbol->name);
	function_start(image, place.site, &start);
	return xasprintf("%s+0x%" PRIx64, image_name(image), site_link(start).value);
}

char *hit_names_caller(struct hit_names *names, uint64_t address, pid_t pid, uint64_t time_ns)
{
	const struct ksym *ksym = (int64_t)address < 0 ? find_function(names, address - 1) : NULL;
	struct user_place place = {};

	if (ksym)
		return xstrdup(ksym->name);
	if ((int64_t)address > 0 && names->spaces)
		place = space_code(spaces_find(names->spaces, pid, time_ns), time_ns,
				   (struct address){ address - 1 });
	return place.object ? name_function(place) : xasprintf("0x%" PRIx64, address);
}

struct sampled_registers hit_names_registers(void)
{
	const struct arch_perf_registers *bits = &arch_running()->perf_registers;
	uint64_t link = bits->link ? 1ULL << bits->link : 0;

	return (struct sampled_registers){
		1ULL << bits->ip | 1ULL << bits->sp | 1ULL << bits->fp | link, link
	};
}

static uint64_t user_register(const struct hit *hit, unsigned int bit)
{
	return hit->user_registers[__builtin_popcountll(hit_names_registers().user &
							((1ULL << bit) - 1))];
}

/* A frame's place is that of its call, whose last byte is @before its address. */
static char *name_frame(const struct user_frame *frame, uint64_t before)
{
	struct image *image = frame->place.object->image;
	const struct symbol *symbol = image_symbol_at(image, frame->place.site);
	uint64_t address = site_link(frame->place.site).value + before;
	_free_ char *function = symbol ? symbol_source_name(symbol->name) : NULL;

	if (!symbol)
		return xasprintf("%s+0x%" PRIx64, image_name(image), address);
	return xasprintf("%s+0x%" PRIx64 " [%s]", function, address - site_link(symbol->site).value,
			 image_name(image));
}

static void add_user_frames(struct hit_names *names, const struct hit *hit, struct strings *frames)
{
	const struct arch_perf_registers *bits = &arch_running()->perf_registers;
	struct user_registers registers = { user_register(hit, bits->ip),
					    user_register(hit, bits->sp),
					    user_register(hit, bits->fp),
					    bits->link ? user_register(hit, bits->link) : 0 };
	_array_ struct user_frames found = {};

	user_unwind(spaces_find(names->spaces, (pid_t)hit->pid, hit->time_ns), hit->time_ns,
		    registers, (struct stack_copy){ hit->user_stack, hit->user_stack_size },
		    &found);
	array_for_each(frame, &found) {
		if (frame->place.object)
			array_push(frames, name_frame(frame, frame != found.items));
		else if (frame == found.items)
			array_push(frames, xasprintf("0x%" PRIx64, registers.ip));
	}
}

/*
 * Where a function has not saved its link register yet, or has already taken it back, that has the
 * caller which the frames lack. Otherwise it points into the function, or is the next frame.
 */
static void add_linked_caller(struct hit_names *names, const struct hit *hit, size_t first,
			      struct strings *frames)
{
	uint64_t link = arch_unsign(*hit->kernel_registers), probed = hit->stack[first];
	const struct ksym *own = find_function(names, probed);
	uint64_t start = own ? own->address.value : 0;
	const struct ksym *caller = find_function(names, link - 1);

	if (start && caller &&
	    (start == probed || (caller->address.value != start &&
				 (first + 1 == hit->stack_depth || hit->stack[first + 1] != link))))
		array_push(frames, name_in_kernel(caller, link));
}

void hit_names_stack(struct hit_names *names, const struct hit *hit, struct strings *frames)
{
	for (size_t i = 0, found = 0; i < hit->stack_depth; i++) {
		if (hit->stack[i] >= PERF_CONTEXT_MAX)
			continue;
		array_push(frames,
			   name_in_kernel(find_function(names, hit->stack[i]), hit->stack[i]));
		if (!found++ && hit->kernel_registers)
			add_linked_caller(names, hit, i, frames);
	}
	if (hit->user_registers && names->spaces)
		add_user_frames(names, hit, frames);
}
