/* What --wait takes: [NAME=]FUNC [KEY], or [NAME=]BEGIN..END [KEY]. */
#pragma once

#include "probe/spec.h"

struct wait_spec {
	char *name; /* the one given, or else the text without the KEY */
	bool named;
	struct spec begin;	 /* its first argument is the KEY */
	ARRAY(struct spec) ends; /* none for FUNC */
};

/* It takes any number of ENDs and arguments. Free @wait also on failure. */
struct error *wait_spec_parse(const char *text, struct wait_spec *wait);
/* The same, as a user may write it. */
struct error *wait_spec_parse_option(const char *text, struct wait_spec *wait);
void wait_spec_free(struct wait_spec *wait);
