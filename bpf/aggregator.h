/*
 * The BPF object in user space. Open it, say which programs and maps are wanted, load it, then
 * attach. Only what was asked for is loaded, and all of it goes when the descriptors close.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "bpf/futex.h"
#include "bpf/objects.h"
#include "bpf/samples.h"
#include "bpf/shared.h"
#include "bpf/slow_paths.h"
#include "util/array.h"
#include "util/error.h"

/* bpftool's `struct lprobe`. It needs the types of the programs' variables, from above. */
#include "skeleton.h"

struct aggregator;

/* The aggregator's own maps, mapped into this process. The arrays are indexed by id. */
struct aggregator_memory {
	struct globals *globals;
	struct row *rows;
	struct stack *stacks;
	struct cache *caches;
	struct guarded_object *objects;
	struct scope_path *scope_paths;
	struct share *shares;
	struct slot *slots;
	const struct queue *queues;
	const struct context_slot *context_slots;
	struct cpu_state *cpus;
	const struct scope_state *scope_states; /* by scope, then by CPU */
};

/* @scale, a power of two, multiplies the size of every table. With 0, no wait can be counted. */
struct error *aggregator_open(uint32_t scale, struct aggregator **opened);
void aggregator_close(struct aggregator *aggregator);
DEFINE_CLEANUP(struct aggregator *, aggregator_close)

/* The programs, maps and variables. Its `rodata` may be written until the load. */
struct lprobe *aggregator_skeleton(const struct aggregator *aggregator);

/* Before loading. */

/* May be changed until the load. */
struct settings *aggregator_settings(struct aggregator *aggregator);
void use_program(struct bpf_program *program);
/* Asks for a map that a source declares. With 0 @entries it keeps its declared size. */
void use_map(struct bpf_map *map, uint32_t entries);
/* Every stack's id will be below this. */
uint32_t aggregator_stack_ids(const struct aggregator *aggregator);
/* Likewise every row's, but for the spare ones. */
uint32_t aggregator_row_ids(const struct aggregator *aggregator);
/* Returns a number for scope_enter() and scope_exit(). */
uint32_t aggregator_add_scope(struct aggregator *aggregator);

struct error *aggregator_load(struct aggregator *aggregator, const struct btf *kernel_types);

/* After loading. */

const struct aggregator_memory *aggregator_memory(const struct aggregator *aggregator);
uint32_t aggregator_scope_count(const struct aggregator *aggregator);
/* Maps a SHARED_ARRAY() into this process, for as long as the aggregator lives. */
struct error *aggregator_map_array(struct aggregator *aggregator, const struct bpf_map *map,
				   void **items);

struct link_list {
	ARRAY_OF(struct bpf_link *);
};

/* Attaches a program to what its SEC() names. The caller destroys the link. */
struct error *program_attach(const struct bpf_program *program, struct bpf_link **link);
/* Runs a SEC("raw_tp") program once, here and now. False if that fails or it returns non-zero. */
bool program_run(const struct bpf_program *program, uint64_t first, uint64_t second);
/* Reads up to READ_KERNEL_SIZE bytes of the kernel's memory. */
bool aggregator_read_kernel(struct aggregator *aggregator, uint64_t address, void *into,
			    size_t size);

/* A copy of a loaded program, with the constants of PATCH_SCOPE and its like replaced. */
struct program_copy {
	const struct bpf_program *program;
	uint32_t scope, action;
	/* To make it an fexit program: the function's BTF id and, for a module, that BTF. */
	uint32_t fexit_id;
	int fexit_btf_fd;
	bool tracepoint; /* for a tracepoint's event, whose context is its record */
};

/* The aggregator keeps @fd open, and closes it. */
struct error *aggregator_copy_program(struct aggregator *aggregator,
				      const struct program_copy *copy, int *fd);

struct descriptor_list {
	ARRAY_OF(int);
};

/* Adds the descriptor of every loaded program and copy. They stay the aggregator's. */
void aggregator_program_fds(struct aggregator *aggregator, struct descriptor_list *fds);
