/* A SPEC, in perf probe's syntax: where to probe, under what name, and what to record. */
#pragma once

#include "util/error.h"
#include "util/text.h"

enum step_kind {
	STEP_MEMBER, /* .name */
	STEP_ARROW,  /* ->name */
	STEP_INDEX,  /* [index] */
};

struct step {
	enum step_kind kind;
	char *member;
	int64_t index;
};

enum argument_kind {
	ARGUMENT_VARIABLE,
	ARGUMENT_RESULT,     /* $retval */
	ARGUMENT_PARAMETERS, /* $params */
	ARGUMENT_ALL,	     /* $vars */
	ARGUMENT_RAW,	     /* in tracefs's own syntax: %REGISTER, +8(%sp), $comm */
};

struct argument {
	enum argument_kind kind;
	char *text;    /* without name and type */
	char *name;    /* NULL unless the user gave one */
	char *type;    /* likewise */
	char *meaning; /* errno, ip or port; @type is then what suits it where no type is known */
	char *variable;
	ARRAY(struct step) steps;
	bool user; /* @user: the last read is of user memory */
};

/* What was not given is NULL. */
struct spec {
	char *text;
	char *group;
	char *event;
	char *provider; /* of a USDT marker, whose name is @function */
	char *function; /* or a glob; NULL for FILE:LINE */
	char *file;
	bool has_line, has_offset, is_return;
	bool is_timed; /* a call from entry to return: $retval is read there, the rest at the entry
			*/
	bool has_address; /* @function is the text of @address */
	uint64_t address;
	int line; /* with a function, counted from its first line */
	uint64_t offset;
	ARRAY(struct argument) arguments;
};

/* A malformed one is an ERROR_USAGE. Free @spec in either case. */
struct error *spec_parse(const char *text, struct spec *spec);
/* The same for whole calls, whose SPEC needs no %return. */
struct error *spec_parse_timed(const char *text, struct spec *spec);
void spec_free(struct spec *spec);
#define _spec_ _cleanup_(spec_free)

/* Whether the name ends as a source file's does. */
bool looks_like_source_file(const char *name);
/* For probe/spec.c. */
struct error *argument_parse(const char *word, struct argument *argument);
/* What it is called, unless that name is taken or is not valid. As in perf, its last member. */
const char *argument_label(const struct argument *argument);
void argument_free(struct argument *argument);
