/* From the kernel's table of `count` to rows. */
#pragma once

#include "measure/hit_names.h"
#include "measure/hit_program.h"
#include "util/map.h"

/* The hits of one event whose keys read the same. */
struct count_row {
	const char *event;
	struct json_object *key; /* for several keys, an array */
	struct strings texts;	 /* each key for a person; a stack has a line for each frame */
	uint32_t pid, tid;	 /* if it is by task */
	uint64_t hits;
	bool no_room; /* the hits whose keys the table had no room for */
};

struct count_rows {
	ARRAY_OF(struct count_row);
};

/* Set the first three members. */
struct tallies {
	struct hit_program *program;
	const struct count_keys *keys;
	struct hit_names *names;
	struct map rows;   /* a key of the kernel's table, to its struct count_row */
	struct map events; /* their names */
};

/* Names the keys that are new. A program's callers must be named while it is remembered. */
void tallies_read(struct tallies *tallies);
/* The most hits first. Each event has a row. They borrow from @tallies: free only the array. */
void tallies_rows(struct tallies *tallies, struct count_rows *rows);
void tallies_free(struct tallies *tallies);
