/* Fills in what a probe says about its place. */
#pragma once

#include "probe/probe.h"
#include "symbols/kernel/kernel.h"
#include "symbols/places/place.h"

/* The function, symbol, offset, section and source line. */
void probe_describe_place(struct probe *probe, const struct place *place);
/* Where a kprobe at @place really sits, given the place's own address. */
struct address kprobe_address(const struct place *place, struct address address);
/* Works all that out from a kprobe's location, for one that has no saved state. */
void probe_describe_location(struct probe *probe, struct kernel *kernel);
bool return_probe_can_deadlock(const char *symbol);
