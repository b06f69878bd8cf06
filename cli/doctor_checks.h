/* What this machine lets lprobe do, for `doctor`. Finding out changes no setting. */
#pragma once

#include "symbols/elf/search.h"
#include "util/text.h"

enum check_status {
	CHECK_OK,
	CHECK_LIMITED, /* some of what lprobe does is lost */
	CHECK_BLOCKED, /* placing kprobes or measuring contention is impossible */
	CHECK_UNKNOWN, /* an earlier lack hides the answer */
};

struct check {
	const char *name; /* one stable word */
	enum check_status status;
	char *found;
	const char *without; /* what cannot be done without it */
	char *hint;	     /* NULL when it is fine */
};

struct doctor {
	ARRAY_OF(struct check);
};

void doctor_run(struct doctor *doctor, const struct search_paths *paths);
void doctor_free(struct doctor *doctor);
