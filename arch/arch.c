#include "arch/arch.h"

#include <elf.h>

#include "arch/aarch64.h"
#include "arch/x86_64.h"
#include "util/text.h"

static const struct arch *const arches[] = { &arch_x86_64, &arch_aarch64 };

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

/* The bit that says whose address it is lies below the top byte, and is no part of a signature. */
uint64_t arch_unsign(uint64_t address)
{
	unsigned int bits = arch_running()->address_bits();
	uint64_t signature = bits < 64 ? ~0ULL << bits : 0;

	return address >> 55 & 1 ? address | signature : address & ~signature;
}

const char *arch_register_name(const struct arch *arch, int number)
{
	return number >= 0 && number < arch->register_count ? arch->registers[number].name : NULL;
}

const struct arch_register *arch_register_named(const struct arch *arch, const char *name)
{
	for (int i = 0; name && i < arch->register_count; i++)
		if (str_equal(arch->registers[i].assembly_name, name))
			return &arch->registers[i];
	return NULL;
}
