/* From a source name or line to every compiled copy of it. */
#pragma once

#include "symbols/dwarf/debuginfo.h"

/* One compiled copy of a function's entry, or of a line. It lives as long as its image. */
struct place {
	struct image *image;
	struct site site;
	const struct symbol *symbol; /* the compiled function that holds it */
	const char *function;	     /* the name in the source */
	const char *file;	     /* NULL if unknown */
	int line;		     /* 0 if unknown */
	int function_line;	     /* for the place of a line: where its function starts */
	unsigned int view; /* which of the source positions at this site; 0 is the first */
	bool inlined;
	bool entry;		 /* of the function, or of an inlined copy */
	Dwarf_Die scope;	 /* this copy of the function; .addr is NULL if unknown */
	bool continues;		 /* a .part, which a call reaches through one of the other places */
	bool in_every_duplicate; /* so it does not matter which of them this one is */
	const char *unwanted;	 /* why a probe here would be wrong; or NULL */
	const char *unreadable;	 /* why no variable can be trusted here; or NULL */
	bool by_offset;		 /* the user named this very instruction */
};

struct place_list {
	ARRAY_OF(struct place);
};

/* For languages other than C. Each gives a name that lives as long as the image, if it matches. */
struct name_rule {
	const char *(*symbol)(void *context, const struct symbol *symbol);
	const char *(*inlined_copy)(void *context, Dwarf_Die *copy);
	void *context;
};

struct function_query {
	const char *name;  /* or a glob */
	const char *file;  /* @FILE, or NULL */
	bool symbols_only; /* leave inlined copies out */
	size_t limit;	   /* fail beyond this many places; 0 for no limit */
	bool plain_walk;   /* read every unit: slow, and a check on the fast search */
	/* If set, it decides what matches, and @name only narrows the inlined copies down. */
	const struct name_rule *rule;
	bool by_glob; /* the rule matches one */
};

/*
 * Adds the entry of every copy: duplicate symbols, clones and inlined ones. A name with a
 * compiler's suffix means that one symbol. Finding none is no error; a @file that cannot be checked
 * is one.
 */
struct error *places_of_function(struct image *image, const struct function_query *query,
				 struct place_list *places);
_error_ struct error *too_many_places(size_t limit);
/* Describes any site in a function. False if no function covers it. */
bool place_at(struct image *image, struct site site, struct place *place);
/* The entry of one symbol, with its source position. */
void place_of_symbol(struct image *image, const struct symbol *symbol, struct place *place);
/* Makes it the place of another site in the same compiled function. */
void place_move(struct place *place, struct site site);
/* Whether the place is the first instruction of a compiled function that is called. */
bool place_is_call_entry(const struct place *place);
/* Whether @file is what a user means by @wanted: its last components, or a glob for them. */
bool source_file_matches(const char *file, const char *wanted);
/* The same for a file of @die's unit, which may also be meant by its path where it was compiled. */
bool unit_file_matches(Dwarf_Die *die, const char *file, const char *wanted);
