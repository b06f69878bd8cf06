/*
 * For each type that a program relocates against, libbpf walks all of the kernel's 130,000 types.
 * Given a BTF with only the types that matter, it loads the programs in half the time.
 */
#pragma once

#include <bpf/btf.h>

#include "util/error.h"

/*
 * Writes to @fd the types of @kernel that have a namesake in @programs, with all that they contain.
 * Pointers become void *, and ids change: the programs can ask for offsets, sizes and values only.
 */
struct error *slim_btf_write(const struct btf *kernel, const struct btf *programs, int fd);
