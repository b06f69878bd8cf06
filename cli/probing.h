/* What `trace` and `count` share: from a command line to the probes that they read. */
#pragma once

#include "cli/planning.h"
#include "measure/hit_program.h"
#include "tracefs/settings.h"

/* --probes, --filter, the target and the filters for tasks. */
extern const struct option_info probing_options[];

struct probing {
	struct session_filters tasks;
	struct spec_list specs;
	struct hit_request request;
	struct tracefs *tracefs;
	struct kernel *kernel, *own_kernel; /* the first is a target's, if there is one */
	struct temp_probes *temp_probes;
	ARRAY(struct target *) targets;
	struct switch_watch *switches; /* NULL unless a kprobe is read */
	struct probe_list probes;
	struct hit_program *program; /* NULL if tracefs does all */
};

/* Reads the command line. Set request.slower_ns first. Free @probing also on failure. */
struct error *probing_parse(struct probing *probing, const struct args *args);
/* Places the SPECs, and finds the placed probes. */
struct error *probing_place(struct probing *probing, const struct args *args);
struct error *probing_load_program(struct probing *probing);
/* Call it often. */
void probing_tick(struct probing *probing);
/* Adds a warning for each probe whose code has changed meanwhile. */
void probing_find_stale(struct probing *probing, struct strings *warnings);
/* Appends the sentences on the hits that the kernel @missed, and on lprobe's @own. */
void probing_summarise(uint64_t missed, uint64_t own, struct text *line);
/* Removes its probes. It may be called again. */
void probing_free(struct probing *probing);
