/* The file of SPECs that `add --from` reads and `list --specs` writes. */
#pragma once

#include "cli/args.h"
#include "probe/probe.h"

struct spec_file {
	/* consecutive SPECs for one target, as if each had been a command line */
	ARRAY(struct args) batches;
	struct strings values; /* of the lines' own options */
};

/* A line without a target of its own has the one in @args. */
struct error *spec_file_read(const char *path, const struct args *args, struct spec_file *file);
void spec_file_free(struct spec_file *file);
/* The line that would place @probe again, or NULL if that is not known. The caller frees it. */
char *spec_file_line(const struct probe *probe);
