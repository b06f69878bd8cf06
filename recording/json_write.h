/* From a recording to its document. */
#pragma once

#include "recording/recording.h"
#include "util/text.h"

/* Appends the whole recording. */
void format_json(const struct recording *recording, struct text *out);
