#include <linux/module.h>

#include "shapes.h"

/* b.c has one of this name and size. */
static OPAQUE int twin(int from_a)
{
	return from_a + (int)shapes_sink;
}

/* So have the kernel and the module shapes_other. */
static OPAQUE int load_elf_phdrs(int value)
{
	return value + 2;
}

void call_twins_in_a(int times)
{
	while (times--)
		shapes_sink += twin(100) + load_elf_phdrs(1);
}
