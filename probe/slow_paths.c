#include "probe/slow_paths.h"

#include <inttypes.h>
#include <string.h>

#include "probe/describe.h"
#include "symbols/code/body.h"

#define NAMES_MAX 4
#define ANCHOR "_stext"

/* Each wait passes exactly one of @names. If the compiler inlined them all, one of @stand_ins. */
static const struct slow_family {
	const char *type, *mode;
	const char *names[NAMES_MAX], *stand_ins[NAMES_MAX];
} families[] = {
	{ "spinlock", .names = { "native_queued_spin_lock_slowpath",
				 "__pv_queued_spin_lock_slowpath", "queued_spin_lock_slowpath" } },
	{ "rwlock", "read", .names = { "queued_read_lock_slowpath" } },
	{ "rwlock", "write", .names = { "queued_write_lock_slowpath" } },
	{ "mutex", .names = { "__mutex_lock" },
	  .stand_ins = { "__mutex_lock_slowpath", "__mutex_lock_killable_slowpath",
			 "__mutex_lock_interruptible_slowpath" } },
	{ "mutex", .names = { "__ww_mutex_lock" },
	  .stand_ins = { "__ww_mutex_lock_slowpath", "__ww_mutex_lock_interruptible_slowpath" } },
	{ "rwsem", "read", .names = { "rwsem_down_read_slowpath" },
	  .stand_ins = { "__rwbase_read_lock" } },
	{ "rwsem", "write", .names = { "rwsem_down_write_slowpath" } },
	/* What lies between these two is declared inline, which makes it notrace. */
	{ "rtmutex", .names = { "rt_mutex_slowlock" }, .stand_ins = { "rt_mutex_slowlock_block" } },
	{ "rtmutex", .names = { "rtlock_slowlock_locked" } },
	{ "percpu-rwsem", "argument", .names = { "percpu_rwsem_wait" } },
	{ "semaphore", .names = { "__down_common" },
	  .stand_ins = { "__down", "__down_interruptible", "__down_killable", "__down_timeout" } },
};

struct scan {
	struct module *vmlinux;
	struct body_reader reader;
	const struct strings *placed;
	struct slow_function_list *functions;
};

static void scan_free(struct scan *scan)
{
	body_reader_close(&scan->reader);
}

char *location_of_address(struct kernel *kernel, struct address address)
{
	const struct ksym *first = kallsyms_unique(kernel_kallsyms(kernel), NULL, ANCHOR);

	if (!first || address.value - first->address.value > INT32_MAX)
		return NULL;
	return xasprintf(ANCHOR "+%" PRIu64, address.value - first->address.value);
}

static char *location_of(const struct scan *scan, struct site site)
{
	struct address address;

	return module_address_of(scan->vmlinux, site, &address)
		       ? location_of_address(module_kernel(scan->vmlinux), address)
		       : NULL;
}

static bool is_in_body(const struct scan *scan, const struct body *body, const char *location)
{
	const struct ksym *first =
		kallsyms_unique(kernel_kallsyms(module_kernel(scan->vmlinux)), NULL, ANCHOR);
	struct address start;
	uint64_t distance;

	if (!first || !parse_u64(str_after(location, ANCHOR "+") ?: "", 10, &distance))
		return false;
	array_for_each(piece, &body->pieces)
		if (module_address_of(scan->vmlinux, (*piece)->site, &start) &&
		    first->address.value + distance - start.value < (*piece)->size)
			return true;
	return false;
}

static bool find_exits(const struct scan *scan, const struct body *body, struct strings *exits)
{
	bool hidden = false;

	array_for_each(insn, &body->code) {
		char *location = body_exits_at(body, insn) ? location_of(scan, insn->site) : NULL;

		if (location)
			array_push(exits, location);
	}
	array_for_each(location, scan->placed)
		hidden |= is_in_body(scan, body, *location) && !strings_contain(exits, *location);
	if (!hidden)
		return body->complete && exits->count;
	strings_free(exits);
	array_for_each(location, scan->placed)
		if (is_in_body(scan, body, *location))
			strings_add_once(exits, *location);
	return true;
}

static void add_function(struct scan *scan, const struct slow_family *family,
			 const struct symbol *symbol)
{
	struct slow_function function = { family->type, family->mode, symbol->name, .entry = NULL };
	_cleanup_(body_free) struct body body = {};
	struct place place = { scan->reader.image, symbol->site, symbol, .entry = true };

	body_read(&scan->reader, symbol, &body);
	function.entry = location_of(scan, symbol->site);
	if (!function.entry || !find_exits(scan, &body, &function.exits) ||
	    !module_address_of(scan->vmlinux, symbol->site, &function.address))
		strings_free(&function.exits);
	function.address = kprobe_address(&place, function.address);
	array_push(scan->functions, function);
}

static bool add_named(struct scan *scan, const struct slow_family *family, const char *const *names)
{
	_array_ struct symbol_list symbols = {};
	bool found = false;

	for (size_t i = 0; i < NAMES_MAX && names[i]; i++)
		image_symbols_of_family(scan->reader.image, names[i], &symbols);
	array_for_each(symbol, &symbols) {
		if (!symbol_is_code(*symbol) || symbol_role((*symbol)->name) > ROLE_CLONE)
			continue;
		add_function(scan, family, *symbol);
		found = true;
	}
	return found;
}

struct error *slow_functions_find(struct kernel *kernel, const struct strings *placed,
				  struct slow_function_list *functions)
{
	_cleanup_(scan_free) struct scan scan = { kernel_module(kernel, NULL), .placed = placed,
						  .functions = functions };

	if (kernel_kallsyms(kernel)->hidden)
		return error_hint(error_new(ERROR_UNSUPPORTED, "the kernel's addresses are hidden"),
				  "run: sysctl kernel.kptr_restrict=1");
	TRY(body_reader_open(&scan.reader, module_image(scan.vmlinux)));
	for (const struct slow_family *family = families; family < families + ARRAY_SIZE(families);
	     family++)
		if (!add_named(&scan, family, family->names))
			add_named(&scan, family, family->stand_ins);
	return NULL;
}

void slow_functions_free(struct slow_function_list *functions)
{
	array_for_each(function, functions) {
		free(function->entry);
		strings_free(&function->exits);
	}
	array_free(functions);
}
