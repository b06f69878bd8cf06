/* The kernel's own events, as probes whose arguments are the fields of their records. */
#pragma once

#include "probe/probe.h"
#include "probe/spec.h"

/*
 * Adds those that %SYSTEM:EVENT means; either may be a glob. Without ARGs, each gets all its
 * fields. Finding none is ERROR_NOT_FOUND.
 */
struct error *tracepoints_find(const struct tracefs *tracefs, const struct spec *spec,
			       struct probe_list *probes);
