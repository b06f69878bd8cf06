/* JSON as text that is harmless wherever it is put. */
#pragma once

#include "util/json.h"
#include "util/text.h"

/* Beyond what JSON asks, escapes what a terminal obeys and what could end an HTML script. */
void text_add_json(struct text *out, struct json_object *value, bool pretty);
