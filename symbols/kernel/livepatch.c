#include "symbols/kernel/livepatch.h"

#include <string.h>
#include <sys/param.h>

#include "symbols/kernel/kaslr.h"
#include "symbols/kernel/kernel_private.h"
#include "util/file.h"

#define PATCH_TABLE_LIMIT (1UL << 20)

/* sysfs calls a patched function "NAME,N": the Nth of that name in its object, or 0 if unique. */
static bool patches(struct module *patch, struct module *module, const struct symbol *symbol)
{
	_array_ struct ksym_list duplicates = {};
	struct address address = {};
	size_t position = 0, wanted = 0;

	module_match_symbol(module, symbol, &address);
	kallsyms_named(kernel_kallsyms(module->kernel), symbol->name, &duplicates);
	array_for_each(duplicate, &duplicates) {
		position += str_equal((*duplicate)->module, module->name);
		if (!wanted && (*duplicate)->address.value == address.value)
			wanted = position;
	}
	for (int tries = 0; tries < 2; tries++, wanted = 0)
		if (file_exists("%s/sys/kernel/livepatch/%s/%s/%s,%zu", module->kernel->root,
				patch->name, module->name ?: "vmlinux", symbol->name, wanted))
			return true;
	return false;
}

static const struct symbol *function_at(struct module *patch, uint64_t address)
{
	const struct symbol *symbol;
	struct site site;

	if (!module_site_of(patch, (struct address){ address }, &site))
		return NULL;
	symbol = image_symbol_at(module_image(patch), site);
	return symbol && symbol_is_code(symbol) && site_equal(symbol->site, site) ? symbol : NULL;
}

/* A struct klp_func starts with the old name, the new function, a number and the old function. */
static const struct symbol *body_from_table(struct module *patch, struct address old)
{
	array_for_each(table, image_symbol_array(module_image(patch))) {
		size_t size =
			table->kind == SYMBOL_OBJECT ? MIN(table->size, PATCH_TABLE_LIMIT) : 0;
		_free_ uint64_t *words = xcalloc(1, size);
		const struct symbol *body;
		struct address start;

		if (!size || !module_address_of(patch, table->site, &start))
			continue;
		size = kernel_read(patch->kernel, start, words, size) / sizeof(*words);
		for (size_t i = 3; i < size; i++)
			if (words[i] == old.value && (body = function_at(patch, words[i - 2])))
				return body;
	}
	return NULL;
}

static const struct symbol *find_body(struct module *patch, struct module *module,
				      const struct symbol *symbol)
{
	const struct symbol *body = NULL;
	struct address old;

	if (module_match_symbol(module, symbol, &old) == MATCH_CERTAIN)
		body = body_from_table(patch, old);
	/* kpatch and klp-build make their tables at load time, and keep the function's name. */
	return body ?: image_unique_symbol(module_image(patch), symbol->name);
}

static bool flag_is_set(struct module *patch, const char *flag)
{
	_free_ char *value = file_read_line("%s/sys/kernel/livepatch/%s/%s", patch->kernel->root,
					    patch->name, flag);

	return str_equal(value, "1");
}

static const struct module_list *patch_modules(struct kernel *kernel)
{
	if (!kernel->patches_read) {
		array_for_each(module, kernel_modules(kernel))
			if ((*module)->name && file_exists("%s/sys/kernel/livepatch/%s",
							   kernel->root, (*module)->name))
				array_push(&kernel->patches, *module);
	}
	kernel->patches_read = true;
	return &kernel->patches;
}

bool livepatch_find(struct module *module, const struct symbol *symbol, struct livepatch *patch)
{
	const char *cold = strstr(symbol->name, ".cold");

	if (cold && patch_modules(module->kernel)->count) {
		_free_ char *parent = xstrndup(symbol->name, cold - symbol->name);

		symbol = image_unique_symbol(module_image(module), parent) ?: symbol;
	}
	/* The newest patch comes first, and is the one in force. */
	array_for_each(each, patch_modules(module->kernel)) {
		bool in_transition = flag_is_set(*each, "transition");

		if ((in_transition || flag_is_set(*each, "enabled")) &&
		    patches(*each, module, symbol)) {
			*patch = (struct livepatch){ *each, find_body(*each, module, symbol),
						     in_transition };
			return true;
		}
	}
	return false;
}
