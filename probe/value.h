/* A variable or a result, followed through members and pointers to what tracefs fetches. */
#pragma once

#include "probe/fetch.h"
#include "symbols/values/variable.h"

/* What an argument's steps have come to so far. */
struct fetch_value {
	struct type type;
	enum {
		VALUE_IN_VARIABLE,
		VALUE_IN_RESULT,
		VALUE_LOCATED
	} state;
	struct variable variable; /* for a result, only its type is set */
	uint64_t offset;	  /* into either, or from @location */
	struct location location;
	uint32_t bit_offset, bit_size;
	char word[32]; /* "$retval" and the like, in place of the location's register */
};

struct error *value_of_variable(const struct fetcher *fetcher, const struct variable *variable,
				struct fetch_value *value);
struct fetch_value value_of_result(struct type type);
struct error *value_step(const struct fetcher *fetcher, struct fetch_value *value,
			 const struct step *step);
/* Moves on to what the value, a pointer, points to. */
struct error *value_dereference(const struct fetcher *fetcher, struct fetch_value *value);
/* Finds @size bytes of it, or its bit field. That comes last, since a struct can be in pieces. */
struct error *value_locate(const struct fetcher *fetcher, struct fetch_value *value, uint64_t size);
/* A located value in tracefs's syntax, without a type. The caller frees @fetch. */
struct error *value_render(const struct fetcher *fetcher, struct fetch_value *value, bool user,
			   char **fetch);
