/* What the kernel says of loaded BPF programs, and attaching one to a probe's event. */
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

#include "util/array.h"
#include "util/error.h"

/* One function of a program, as compiled by the kernel. */
struct program_code {
	uint64_t start, size;
	char *name; /* as kallsyms has it: bpf_prog_TAG_NAME */
};

struct program_code_list {
	ARRAY_OF(struct program_code);
};

bool program_info(int fd, struct bpf_prog_info *info);
/* The tag in hex. The caller frees it. */
char *program_tag(const uint8_t *tag);
/* Adds the functions of every program that is loaded, anybody's. */
void program_code_list(struct program_code_list *list);
void program_code_list_free(struct program_code_list *list);

/*
 * Runs a program on every hit of a tracefs event, on all CPUs, until the caller closes @perf_fd.
 * Closing takes a grace period.
 */
struct error *program_attach_event(int program_fd, uint64_t event_id, int *perf_fd);
/* Likewise with no program: its probes fire and fetch, and nothing is recorded. */
struct error *event_arm(uint64_t event_id, int *perf_fd);
/* Whether a program can learn its attachment's cookie, as from Linux 5.15. */
bool kernel_has_attach_cookies(void);

struct uprobe_place {
	int file;
	uint64_t offset, semaphore;
};

/*
 * The same for a uprobe that only @perf_fd holds, and that tracefs knows nothing of. A @cookie
 * other than 0 needs a kernel that has them.
 */
struct error *program_attach_uprobe(int program_fd, struct uprobe_place place, uint64_t cookie,
				    int *perf_fd);
