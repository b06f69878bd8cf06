/* One HotSpot JVM's layout, from the tables that it exports for debuggers. */
#pragma once

#include "analysis/process_memory.h"
#include "bpf/managed.h"
#include "symbols/elf/image.h"

#define HOTSPOT_FILE "libjvm.so"

/* Offsets are in the class that starts their name, and are -1 if this JVM has no such field. */
struct hotspot {
	struct managed_runtime runtime;
	uint32_t version;
	int64_t symbol_length, symbol_body, class_name;
	int64_t method_const, const_pool, const_name, const_code_size, const_flags, const_size;
	int64_t pool_holder, pool_source_file, pool_size;
	int64_t blob_name, blob_code;
	int64_t nmethod_method, nmethod_scopes, nmethod_metadata, nmethod_pcs, nmethod_pcs_end;
	int64_t pc_size, pc_offset, pc_scope;
};

enum hotspot_state {
	HOTSPOT_STARTING,
	HOTSPOT_READY,
	HOTSPOT_UNREADABLE,
};

/* @bias leads from the link addresses of @image, its libjvm.so, to the process's. */
enum hotspot_state hotspot_read(struct image *image, uint64_t bias, struct process_memory *memory,
				struct hotspot *jvm);
