/* The parts of the HTML page. */
#pragma once

#include "views/view.h"

/* Text from tasks and symbols, made printable and inert. */
void html_add_name(struct text *out, const char *name);
void html_add_timeline(struct text *out, const struct recording *recording);
void html_add_flames(struct text *out, const struct recording *recording);
