/* The options that `contention`, `top` and `export` share: what to measure, and how. */
#pragma once

#include "cli/args.h"
#include "cli/run.h"
#include "cli/show.h"
#include "measure/session.h"

/* The filters, --probes, --source, --user, --max-rate and the like. */
extern const struct option_info measure_options[];

/*
 * Reads those and search_options. Without --probes, @all_probes says whether every placed probe
 * is counted, or none. Free @options with session_options_free(), also after a failure.
 */
struct error *measure_parse(const struct args *args, bool all_probes,
			    struct session_options *options);
/*
 * Ends the measuring and COMMAND. Detaching and naming are slow, so it first saves the figures to
 * -o without names, after those of @earlier, which may be NULL.
 */
void measure_stop(struct session *session, struct run *run, const struct show *show,
		  const struct recording *earlier);
