/* Tells the programs where the running kernel keeps its pages, nodes and per-CPU state. */
#pragma once

#include "bpf/aggregator.h"
#include "symbols/kernel/kernel.h"

/* Before loading: chooses the kernel functions that the programs may call. */
void layout_choose_functions(struct aggregator *aggregator, const struct btf *btf);
/* After loading. What cannot be found stays 0, and the programs do without it. */
void layout_describe(struct aggregator *aggregator, struct kernel *kernel);
/* The struct pages, of @struct_size bytes, that describe @direct_map may lie here from @start on.
 */
struct address_range layout_page_array(uint64_t start, struct address_range direct_map,
				       uint32_t page_shift, uint32_t struct_size);
/* A member's offset in bytes, through anonymous structs and unions; -1 if there is none. */
long btf_member_offset(const struct btf *btf, const char *struct_name, const char *member);
