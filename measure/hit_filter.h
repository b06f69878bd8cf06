/* --filter, in ftrace's syntax, for the hits that a BPF program records and ftrace never sees. */
#pragma once

#include "bpf/hits.h"
#include "util/error.h"
#include "util/text.h"

/* FIELD OPERATOR OPERAND. It is never a negation: the verdicts take care of != and !~. */
struct comparison {
	char *field, *operand;
	uint64_t relations; /* of enum hit_relation; 0 for ~ */
	bool is_quoted;
};

/* As in struct hit_settings. */
struct verdicts {
	uint8_t bits[(1 << HIT_TESTS) / 8];
};

struct hit_filter {
	ARRAY_OF(struct comparison);
	struct verdicts verdicts;
};

/* Free @filter also on failure. */
struct error *hit_filter_parse(const char *text, struct hit_filter *filter);
void hit_filter_free(struct hit_filter *filter);
bool comparison_is_numeric(const struct comparison *comparison);
/* Fails if a text, or a number, cannot be tested so. */
struct error *comparison_compile(const struct comparison *comparison, bool is_text,
				 struct hit_test *test);
