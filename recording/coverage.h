/* Which types of wait a recording could have seen, so that their absence is not taken for none. */
#pragma once

#include "recording/recording.h"
#include "util/text.h"

enum coverage {
	COVERS_NONE,
	COVERS_PART,
	COVERS_ALL,
};

/* One that does not list its types is taken to cover all. */
enum coverage recording_coverage(const struct recording *recording, const char *type);
/* Adds the types that were asked for, by default or by --type, and are not covered in whole. */
void recording_hidden_types(const struct recording *recording, struct strings *hidden);
bool recording_has_filter(const struct recording *recording, const char *name);
