/* What the symbolizer's two files share. */
#pragma once

#include "analysis/symbolizer.h"

/* The kernel's symbols as they were in one epoch. */
struct kernel_view {
	struct kernel *kernel;
	uint32_t epoch;
};

struct symbolizer {
	struct kernel_reader reader;
	struct module_log modules;
	const struct search_paths *paths;
	/* The first view stays, to name the functions of a module that has left since. */
	struct kernel_view first, now;
	struct lock_namer *namer;
	struct address_range text, lock_text, sched_text;
	struct program_code_list programs;
	bool programs_read, hurried;
	struct map lines;     /* an address, to its struct frame_list */
	struct map wrappings; /* an address, to its struct wrapping */
	struct map code;      /* an address and an epoch, to its struct code_symbol */
	struct map texts;
};

/* Whether @module, which is NULL for vmlinux, was the same load in two epochs. */
bool module_stayed(const struct symbolizer *symbolizer, const char *module, uint32_t a, uint32_t b);
/* The symbol that @view has at @address, if it was there in @epoch too. */
const struct ksym *symbolizer_symbol_in(const struct symbolizer *symbolizer,
					struct kernel_view view, uint64_t address, uint32_t epoch,
					uint64_t *gap);
/* The function of a BPF program at @address, or NULL. */
const struct program_code *symbolizer_program_at(struct symbolizer *symbolizer, uint64_t address);
