/* The probes of the declared waits that are in the kernel. */
#pragma once

#include "measure/probed_files.h"
#include "measure/source.h"

struct kernel_wait_link {
	uint32_t wait;
	int fd;
};

/* Zeroed, it is ready. */
struct kernel_waits {
	ARRAY(struct kernel_wait_link) links;
	struct probe_list probes;
	bool is_kernels[DECLARED_WAITS];
	uint64_t missed_before, missed;
};

/* Attaches those of @plan. @files numbers their sites. */
struct error *kernel_waits_attach(struct kernel_waits *waits, struct session *session,
				  const struct wait_plan *plan, struct probed_files *files);
/* The hits so far for which the kernel did not run the program. The first call sets the zero. */
uint64_t kernel_waits_missed(struct kernel_waits *waits, struct session *session,
			     const struct declared_state *states);
void kernel_waits_detach_one(struct kernel_waits *waits, uint32_t wait);
void kernel_waits_detach(struct kernel_waits *waits);
void kernel_waits_free(struct kernel_waits *waits);
