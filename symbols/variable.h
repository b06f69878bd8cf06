/* The variables in scope at a place, and where their values are. */
#pragma once

#include "symbols/place.h"
#include "symbols/type.h"

#define LOCATION_MAX_LOADS 16

enum location_base {
	BASE_REGISTER,
	BASE_CONSTANT, /* the base is 0, so the constant is the addend */
	BASE_STATIC,   /* the address of a site */
};

/*
 * Start with the base. For each load, add its offset and read the word there. Then add @addend.
 * The result is the value, or with @in_memory its address.
 */
struct location {
	enum location_base base;
	int dwarf_register;
	struct site site;
	int64_t loads[LOCATION_MAX_LOADS];
	size_t load_count;
	int64_t addend;
	bool in_memory;
	uint32_t shift; /* a value that is not in memory starts this many bits up */
};

struct variable {
	const char *name;
	struct type type;
	bool parameter;
	Dwarf_Die die; /* .addr is NULL when BTF gave it */
	/* For a parameter, its place among the words that the calling convention passes; or -1. */
	int word;
};

struct variable_list {
	ARRAY_OF(struct variable);
};

/* Adds the parameters and then the locals, from DWARF, or at a function's entry from BTF. */
struct error *variables_at(const struct place *place, struct variable_list *variables);
/* Adds the global and static variables that the place's unit knows. */
void variables_global(const struct place *place, struct variable_list *variables);
/* The variable that @name means at @place: a local, a parameter or a global. */
struct error *variable_find(const struct place *place, const char *name, struct variable *variable);
/* Where @size bytes at @offset in the variable are. Fails, by name, if they are optimised out. */
struct error *variable_locate(const struct place *place, const struct variable *variable,
			      uint64_t offset, uint64_t size, struct location *location);
/* What the place's function returns. False if that is not known. */
bool place_result_type(const struct place *place, struct type *type);

/* A register as tracefs names it ("di", "r8"), or NULL if a probe cannot read it. */
const char *register_name(int dwarf_register);
