/* From the SPECs of a command line to a plan, and from a plan to text. */
#pragma once

#include "cli/args.h"
#include "probe/plan.h"

/* --max-probes */
extern const struct option_info plan_options[];

struct spec_list {
	ARRAY_OF(struct spec);
	bool timed; /* set before parsing: each is for whole calls */
};

struct error *specs_parse(const struct strings *texts, struct spec_list *specs);
void specs_free(struct spec_list *specs);
/* @spec is one of @specs. */
struct error *plan_spec(struct plan *plan, const struct args *args, struct target *target,
			const struct spec_list *specs, const struct spec *spec);
struct error *plan_specs(struct plan *plan, const struct args *args, struct target *target,
			 const struct spec_list *specs);

/* "module:symbol+offset", or the like for a program. The caller frees it. */
char *probe_place_text(const struct probe *probe);
/* "file.c:12", or NULL. The caller frees it. */
char *probe_source_text(const struct probe *probe);
/* Says on stderr what was skipped, and the plan's warnings. */
void plan_print_notes(const struct plan *plan, bool with_skipped);
struct json_object *plan_to_json(const struct plan *plan);
