/* What the programs keep for each CPU, so that no two CPUs write one cache line. */
#pragma once

#include "bpf/aggregator.h"

/*
 * Moves what the CPUs have counted to the rows and shares, and so frees their counters. The
 * programs may be running. Call it before reading those tables, and every so often.
 */
void cpu_counters_collect(struct aggregator *aggregator);
