#include "analysis/symbolizer_private.h"

#include <string.h>

static struct kernel *open_kernel(const struct symbolizer *symbolizer)
{
	return kernel_new_recorded(symbolizer->reader.root, symbolizer->paths);
}

struct symbolizer *symbolizer_new(struct kernel_reader reader, const struct search_paths *paths)
{
	struct symbolizer *symbolizer = xcalloc(1, sizeof(*symbolizer));

	symbolizer->reader = reader;
	symbolizer->paths = paths;
	symbolizer->first.kernel = open_kernel(symbolizer);
	symbolizer->now = symbolizer->first;
	return symbolizer;
}

static void drop_code(struct symbolizer *symbolizer)
{
	map_free_values(&symbolizer->code);
	symbolizer->code = (struct map){};
}

static void drop_lines(struct symbolizer *symbolizer)
{
	drop_code(symbolizer);
	map_for_each(entry, &symbolizer->lines)
		array_free(entry->value);
	map_free_values(&symbolizer->lines);
	map_free_values(&symbolizer->wrappings);
	symbolizer->lines = symbolizer->wrappings = (struct map){};
}

static void drop_view(struct symbolizer *symbolizer)
{
	if (symbolizer->namer)
		lock_namer_free(take(symbolizer->namer));
	drop_lines(symbolizer);
	if (symbolizer->now.kernel != symbolizer->first.kernel)
		kernel_free(symbolizer->now.kernel);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	drop_view(symbolizer);
	kernel_free(symbolizer->first.kernel);
	program_code_list_free(&symbolizer->programs);
	map_free(&symbolizer->texts);
	free(symbolizer);
}

static struct address_range range_between(struct kernel *kernel, const char *first, const char *end)
{
	const struct ksym *from = kallsyms_unique(kernel_kallsyms(kernel), NULL, first);
	const struct ksym *to = kallsyms_unique(kernel_kallsyms(kernel), NULL, end);

	if (!from || !to)
		return (struct address_range){};
	return (struct address_range){ from->address.value,
				       to->address.value - from->address.value };
}

static bool same_modules(struct kernel *a, struct kernel *b)
{
	if (kernel_modules(a)->count != kernel_modules(b)->count)
		return false;
	array_for_each(module, kernel_modules(a)) {
		const struct module *other = kernel_module(b, module_name(*module));

		if (!other || module_load_id(other) != module_load_id(*module))
			return false;
	}
	return true;
}

void symbolizer_start(struct symbolizer *symbolizer, const struct module_log *modules)
{
	struct kernel *kernel = symbolizer->first.kernel;
	_cleanup_(kernel_freep) struct kernel *fresh = open_kernel(symbolizer);

	/* The symbols were read while nothing watched the modules yet. */
	if (!same_modules(kernel, fresh)) {
		drop_view(symbolizer);
		kernel_free(kernel);
		kernel = take(fresh);
	}
	symbolizer->modules = *modules;
	symbolizer->first = symbolizer->now = (struct kernel_view){ kernel, modules->epoch };
	drop_code(symbolizer);
	symbolizer->text = range_between(kernel, "_stext", "_etext");
	symbolizer->lock_text = range_between(kernel, "__lock_text_start", "__lock_text_end");
	symbolizer->sched_text = range_between(kernel, "__sched_text_start", "__sched_text_end");
}

bool symbolizer_follow_modules(struct symbolizer *symbolizer, const struct module_log *modules)
{
	symbolizer->modules = *modules;
	program_code_list_free(&symbolizer->programs);
	symbolizer->programs = (struct program_code_list){};
	symbolizer->programs_read = false;
	drop_code(symbolizer);
	if (modules->epoch == symbolizer->now.epoch)
		return false;
	drop_view(symbolizer);
	symbolizer->now = (struct kernel_view){ open_kernel(symbolizer), modules->epoch };
	return true;
}

void symbolizer_forget(struct symbolizer *symbolizer, uint32_t epoch)
{
	/* It keeps each function and type that it has met, and over weeks it meets ever more. */
	if (symbolizer->namer)
		lock_namer_free(take(symbolizer->namer));
	drop_lines(symbolizer);
	map_free(&symbolizer->texts);
	symbolizer->texts = (struct map){};
	if (symbolizer->now.epoch != epoch)
		return;
	if (symbolizer->first.kernel != symbolizer->now.kernel)
		kernel_free(symbolizer->first.kernel);
	symbolizer->first = symbolizer->now;
}

void symbolizer_hurry(struct symbolizer *symbolizer, bool hurry)
{
	if (hurry != symbolizer->hurried)
		drop_code(symbolizer);
	symbolizer->hurried = hurry;
}

bool symbolizer_is_hurried(const struct symbolizer *symbolizer)
{
	return symbolizer->hurried;
}

bool symbolizer_saw_modules_change(const struct symbolizer *symbolizer)
{
	return symbolizer->now.epoch != symbolizer->first.epoch;
}

struct kernel *symbolizer_kernel(const struct symbolizer *symbolizer)
{
	return symbolizer->now.kernel;
}

bool symbolizer_read(const struct symbolizer *symbolizer, uint64_t address, void *into, size_t size)
{
	return symbolizer->reader.read(symbolizer->reader.data, address, into, size);
}

const char *symbolizer_text(struct symbolizer *symbolizer, const char *text)
{
	return map_intern(&symbolizer->texts, text);
}

static bool in_range(struct address_range range, uint64_t address)
{
	return address - range.start < range.size;
}

bool symbolizer_in_locking_text(const struct symbolizer *symbolizer, uint64_t address)
{
	return in_range(symbolizer->lock_text, address) ||
	       in_range(symbolizer->sched_text, address);
}

bool module_stayed(const struct symbolizer *symbolizer, const char *module, uint32_t a, uint32_t b)
{
	for (uint32_t epoch = a < b ? a : b; module && epoch != (a < b ? b : a);) {
		const struct module_event *event =
			&symbolizer->modules.events[++epoch % MODULE_LOG_SIZE];

		if (event->epoch != epoch || !strncmp(event->name, module, sizeof(event->name)))
			return false;
	}
	return true;
}

const struct ksym *symbolizer_symbol_in(const struct symbolizer *symbolizer,
					struct kernel_view view, uint64_t address, uint32_t epoch,
					uint64_t *gap)
{
	const struct ksym *symbol =
		kallsyms_at(kernel_kallsyms(view.kernel), (struct address){ address }, gap);

	return symbol && module_stayed(symbolizer, symbol->module, epoch, view.epoch) ? symbol
										      : NULL;
}

const struct program_code *symbolizer_program_at(struct symbolizer *symbolizer, uint64_t address)
{
	if (!symbolizer->programs_read)
		symbolizer->reader.list_programs(&symbolizer->programs);
	symbolizer->programs_read = true;
	array_for_each(code, &symbolizer->programs)
		if (address - code->start < code->size)
			return code;
	return NULL;
}

bool symbolizer_needs_only_vmlinux(struct symbolizer *symbolizer, struct raw_stack stack,
				   uint64_t lock)
{
	struct kernel *kernel = symbolizer->now.kernel;
	const struct ksym *symbol =
		kallsyms_at(kernel_kallsyms(kernel), (struct address){ lock }, NULL);
	size_t at = 0;

	if (symbol && symbol->module)
		return false;
	/* Our own programs lead the stack. */
	while (at < stack.count && !in_range(symbolizer->text, stack.frames[at]) &&
	       symbolizer_program_at(symbolizer, stack.frames[at]))
		at++;
	while (at < stack.count && in_range(symbolizer->text, stack.frames[at]))
		at++;
	return at && at == stack.count;
}

/* kallsyms has no sizes, and generated code lies between the modules. */
static bool module_holds(struct symbolizer *symbolizer, const struct ksym *symbol, uint64_t address,
			 uint64_t gap)
{
	struct kallsyms *kallsyms = kernel_kallsyms(symbolizer->now.kernel);
	const struct ksym *next =
		kallsyms_at(kallsyms, (struct address){ symbol->address.value + gap }, NULL);
	const struct symbol *sized;
	struct module *module;
	struct site site;

	if (gap && next && ksym_is_code(next) && str_equal(next->module, symbol->module))
		return true;
	if (symbolizer->hurried ||
	    !kernel_site_of(symbolizer->now.kernel, (struct address){ address }, &module, &site))
		return false;
	sized = image_symbol_at(module_image(module), site);
	return sized && symbol_is_code(sized);
}

static struct code_symbol find_code(struct symbolizer *symbolizer, uint64_t address, uint32_t epoch)
{
	bool in_vmlinux = in_range(symbolizer->text, address), current = true;
	const struct program_code *program =
		in_vmlinux ? NULL : symbolizer_program_at(symbolizer, address);
	const struct ksym *symbol;
	uint64_t gap = 0;

	if (program)
		return (struct code_symbol){ symbolizer_text(symbolizer, program->name), "bpf",
					     program->start, program->size, false };
	symbol = symbolizer_symbol_in(symbolizer, symbolizer->now, address, epoch, &gap);
	if (!in_vmlinux && !(symbol && symbol->module && ksym_is_code(symbol) &&
			     module_holds(symbolizer, symbol, address, gap))) {
		current = false;
		symbol = symbolizer_symbol_in(symbolizer, symbolizer->first, address, epoch, &gap);
		/* Only for a real module that has left: generated code comes and goes unseen. */
		if (symbol &&
		    (!ksym_is_code(symbol) ||
		     module_stayed(symbolizer, symbol->module, epoch, symbolizer->now.epoch)))
			symbol = NULL;
	}
	if (!symbol)
		return (struct code_symbol){};
	return (struct code_symbol){ symbolizer_text(symbolizer, symbol->name),
				     symbolizer_text(symbolizer, symbol->module),
				     symbol->address.value, gap, current };
}

struct code_symbol symbolizer_code(struct symbolizer *symbolizer, uint64_t address, uint32_t epoch)
{
	uint64_t key[] = { address, epoch };
	const struct code_symbol *known = map_get(&symbolizer->code, key, sizeof(key));
	struct code_symbol symbol = known ? *known : find_code(symbolizer, address, epoch);

	if (!known)
		*map_slot(&symbolizer->code, key, sizeof(key)) = xmemdup(&symbol, sizeof(symbol));
	return symbol;
}

const struct frame_list *symbolizer_lines(struct symbolizer *symbolizer, uint64_t address)
{
	static const struct frame_list none;
	void **slot = symbolizer->hurried ? NULL
					  : map_slot(&symbolizer->lines, &address, sizeof(address));
	_array_ struct source_frames found = {};
	struct frame_list *lines = slot ? *slot : NULL;

	if (lines || !slot)
		return lines ?: &none;
	*slot = lines = xcalloc(1, sizeof(*lines));
	kernel_frames_at(symbolizer->now.kernel, (struct address){ address }, &found);
	array_for_each(frame, &found)
		array_push(lines, (struct rec_frame){
					  .function = symbolizer_text(symbolizer, frame->function),
					  .file = symbolizer_text(symbolizer, frame->file),
					  .line = frame->line,
					  .inlined = frame != &found.items[found.count - 1],
				  });
	return lines;
}

struct wrapping symbolizer_wrapping(struct symbolizer *symbolizer, uint64_t address, bool releases)
{
	const uint64_t key[] = { address, releases };
	struct wrapping *wrapping = map_get(&symbolizer->wrappings, key, sizeof(key));
	struct module *module;
	struct site site;

	if (wrapping || symbolizer->hurried)
		return wrapping ? *wrapping : (struct wrapping){};
	wrapping = map_get_or_new(&symbolizer->wrappings, key, sizeof(key), sizeof(*wrapping));
	if (kernel_site_of(symbolizer->now.kernel, (struct address){ address }, &module, &site))
		*wrapping = wrapping_at(module_image(module), site, releases);
	return *wrapping;
}
