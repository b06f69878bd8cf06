/* The code that a command is about: the kernel, one module, or a program. */
#pragma once

#include "probe/probe.h"
#include "probe/spec.h"
#include "symbols/places/place.h"

/* How many places one SPEC may have, unless --max-probes says otherwise. */
#define PLACE_LIMIT 32768

struct target;

struct image_list {
	ARRAY_OF(struct image *);
};

/* A SPEC to look for, and how far. */
struct lookup {
	const struct spec *spec;
	bool symbols_only; /* no inlined copies */
	size_t limit;	   /* of places; 0 for none */
};

/* What a USDT marker passes, in tracefs's syntax. */
struct marker_argument {
	char *fetch; /* NULL if a probe cannot read it */
	char *type;
};

struct marker_arguments {
	ARRAY_OF(struct marker_argument);
};

/* What a probe's arguments may use, given the way its place was handed to the kernel. */
struct reach {
	bool by_own_name; /* $retval and $argN mean this function's */
	bool arguments_at_return;
	bool uncertain; /* one of several duplicate symbols: nothing from the debug data can be
			   trusted */
	const struct marker_arguments *marker; /* at a USDT marker: what $argN means */
};

struct target_ops {
	/* Adds the images that may have places for @spec, or with NULL all of them. */
	void (*images)(struct target *target, const struct spec *spec, struct image_list *images);
	/* Adds the SPEC's places. target_find_in_images() will do for C. */
	struct error *(*find)(struct target *target, const struct lookup *lookup,
			      struct place_list *places);
	/* Why no probe may be placed there; NULL if one may. */
	struct error *(*refusal)(struct target *target, const struct place *place, bool is_return);
	/* Sets the probe's kind, location, and what else only this kind of target knows. */
	struct error *(*locate)(struct target *target, const struct place *place,
				struct probe *probe, struct reach *reach);
	/* How @probe reads the word at a static site ("@name+8"), or with @address_only its
	 * address. */
	struct error *(*fetch_static)(struct target *target, const struct place *place,
				      struct site site, bool address_only, struct probe *probe,
				      char **fetch);
	void (*free)(struct target *target);
};

/* Each kind of target starts with one of these. */
struct target {
	const struct target_ops *ops;
	enum probe_kind kind;
	char *name;	/* for messages: "nf_conntrack", "the kernel" */
	bool elsewhere; /* it is a file that this machine does not run */
	char *options;	/* the command-line words that select it, such as "-m xfs"; or NULL */
};

/* Adds an option, which may have no @value, to the words that select the target. */
void target_add_option(struct target *target, const char *option, const char *value);
void target_free(struct target *target);
DEFINE_CLEANUP(struct target *, target_free)

/* Looks in each of the target's images, by C's rules. Finding nothing is no error. */
struct error *target_find_in_images(struct target *target, const struct lookup *lookup,
				    struct place_list *places);
/* Turns the entries of a SPEC's function into the places of its :LINE or +OFFSET. */
struct error *places_apply_position(const struct spec *spec, const struct place_list *entries,
				    struct place_list *places);
/* ops->find(), but finding nothing is an ERROR_NOT_FOUND that says what was near. */
struct error *target_find(struct target *target, const struct lookup *lookup,
			  struct place_list *places);
