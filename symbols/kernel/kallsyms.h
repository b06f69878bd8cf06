/* The running kernel's symbols, as /proc/kallsyms lists them. */
#pragma once

#include "symbols/elf/address.h"
#include "symbols/elf/name_index.h"
#include "util/text.h"

struct ksym {
	const char *name;
	const char *module; /* NULL in vmlinux; "bpf" and the like for generated code */
	struct address address;
	char type; /* as nm's */
};

struct ksym_list {
	ARRAY_OF(const struct ksym *);
};

struct kallsyms {
	ARRAY_OF(struct ksym); /* in the file's order */
	bool hidden;	       /* kptr_restrict made every address 0 */
	char *text;
	struct name_index names;
	uint32_t *by_address;
};

/* Takes @text over. Lines that make no sense are passed over. */
void kallsyms_parse(struct kallsyms *kallsyms, char *text);
void kallsyms_free(struct kallsyms *kallsyms);

/* Adds every symbol of this name, in vmlinux and all modules, in the file's order. */
void kallsyms_named(struct kallsyms *kallsyms, const char *name, struct ksym_list *found);
/* Whether @module has a symbol called @name or @name.ANYTHING. */
bool kallsyms_has_family(struct kallsyms *kallsyms, const char *module, const char *name);
/* NULL unless @module, which is NULL for vmlinux, has exactly one of this name. */
const struct ksym *kallsyms_unique(struct kallsyms *kallsyms, const char *module, const char *name);
/* The symbol that has @position others before it, by address. */
const struct ksym *kallsyms_in_order(struct kallsyms *kallsyms, size_t position);
/*
 * The nearest symbol at or below @address, or NULL. Of several names, not a linker's marker.
 * kallsyms has no sizes: @gap, which may be NULL, gets the distance from it to the next, or 0.
 */
const struct ksym *kallsyms_at(struct kallsyms *kallsyms, struct address address, uint64_t *gap);

bool ksym_is_code(const struct ksym *ksym);
/* Whether the name marks a region, like _stext or __lock_text_start. */
bool name_is_marker(const char *name);
