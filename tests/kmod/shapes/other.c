/* A second module, for twins across modules. */
#include <linux/module.h>

#include "shapes.h"

static OPAQUE int load_elf_phdrs(int value)
{
	return value + 4;
}

static int call(const char *text, const struct kernel_param *parameter)
{
	return load_elf_phdrs(-4);
}

module_param_call(call, call, NULL, NULL, 0200);
MODULE_DESCRIPTION("A twin in another module");
MODULE_LICENSE("GPL");
