/*
 * The programs and libraries that have probes for declared waits. It arms a file only when that can
 * do no harm, and disarms it before it is overwritten. One thread at a time may use it, but any can
 * ask for the remarks.
 */
#pragma once

#include <pthread.h>

#include "bpf/aggregator.h"
#include "measure/uprobe_guard.h"
#include "measure/wait_plan.h"

/* The same for one inode, also through the overlays of two containers. It changes with the file. */
struct file_identity {
	uint64_t device, inode, size, changed_ns;
};

struct file_probe {
	uint64_t offset, semaphore;
	uint32_t site, wait;
	int fd; /* -1 while it is not armed */
};

struct probed_program {
	int fd;
	char *name;
	struct file_identity identity;
	bool armed, leased;
	wait_mask types;
	ARRAY(struct file_probe) probes;
	uint64_t next_try_ns;
	/* For a runtime's file, which is let go when nobody runs it. */
	bool found;
	pid_t user;
	uint64_t used_ns;
};

/* What the report must say. */
struct remark {
	char *text;
	wait_mask unseen; /* the types of which some waits were missed; 0 for a plain note */
};

struct probed_files {
	struct aggregator *aggregator;
	struct uprobe_guard *guard; /* its own */
	struct declared_site *sites;
	bool has_cookies;
	bool too_fast[DECLARED_WAITS]; /* any thread may set one: its probes are then removed */

	ARRAY(struct probed_program *) programs;
	struct map site_ids, copies;
	pthread_mutex_t remarks_lock;
	ARRAY(struct remark) remarks;
};

bool file_identity_of(int fd, struct file_identity *identity);

/* The number by which the programs know @site. */
struct error *probed_files_add_site(struct probed_files *files, const struct declared_site *site,
				    uint32_t *id);
/* NULL if it is none of them. */
struct probed_program *probed_files_find(struct probed_files *files,
					 const struct file_identity *identity);
/* Adds a probe in a program, unless its file has that one. It is armed by the next tending. */
struct error *probed_files_add(struct probed_files *files, const struct wait_probe *probe,
			       struct probed_program **program);
/* Arms what can be armed, and lets go of the files that have changed. Returns whether any had. */
bool probed_files_tend(struct probed_files *files);
void probed_files_remove(struct probed_files *files, struct probed_program *program);
void probed_files_remove_all(struct probed_files *files);
void probed_files_free(struct probed_files *files);

/* Each text is kept once. */
_printf_(3, 4) void probed_files_remark(struct probed_files *files, wait_mask unseen,
					const char *format, ...);
