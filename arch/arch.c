#include "arch/arch.h"

#include <elf.h>

#include "arch/x86_64.h"
#include "util/text.h"

static const struct arch *const arches[] = { &arch_x86_64 };

/* The linker's name for lprobe's own ELF header. Unlike uname(), setarch does not change it. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

const struct arch *arch_of(uint16_t e_machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(arches); i++)
		if (arches[i]->e_machine == e_machine)
			return arches[i];
	return NULL;
}

const struct arch *arch_running(void)
{
	return arch_of(own_header.e_machine);
}

const char *arch_register_name(const struct arch *arch, int number)
{
	return number >= 0 && number < GENERAL_REGISTERS ? arch->registers[number].name : NULL;
}

const struct arch_register *arch_register_named(const struct arch *arch, const char *name)
{
	for (int i = 0; name && i < GENERAL_REGISTERS; i++)
		if (str_equal(arch->registers[i].assembly_name, name))
			return &arch->registers[i];
	return NULL;
}
