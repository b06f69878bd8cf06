/* Running a program when a kernel function returns, with no limit on the calls in progress. */
#pragma once

#include "bpf/aggregator.h"
#include "symbols/kernel/kernel.h"

/* A function, as BTF knows it. */
struct fexit_target {
	const struct btf *vmlinux;
	const char *module; /* NULL for vmlinux */
	const char *function;
};

/* BTF knows a function only by its name, so that must be the only one. @symbol may be NULL. */
bool fexit_can_find(struct kernel *kernel, const char *symbol);
/* Attaches a copy of a program until the caller closes @link_fd. Fails if BTF lacks the function.
 */
struct error *fexit_attach(struct aggregator *aggregator, struct program_copy copy,
			   struct fexit_target target, int *link_fd);
