/* The types of functions, variables and structs, by name, from whichever of BTF and DWARF has them.
 */
#pragma once

#include "locks/naming/code.h"
#include "symbols/dwarf/type.h"
#include "symbols/kernel/kernel.h"

struct catalog;

struct type_list {
	ARRAY_OF(struct type);
};

/* A struct, with what every search asks about it first. */
struct shape {
	struct type type;
	uint64_t size;
	bool flexible;
	struct lock_path *path; /* in a search's list, to the lock that it was picked for */
};

struct shape_list {
	ARRAY_OF(struct shape);
};

/* @kernel may be NULL. */
struct catalog *catalog_new(struct kernel *kernel);
void catalog_free(struct catalog *catalog);

/* Finds what a module imports in the running kernel, if it can. */
struct global catalog_resolve(struct catalog *catalog, struct global global);
/* The BTF that describes all the types which @image uses, or NULL. */
const struct btf *catalog_own_btf(struct image *image);

/* False also for a clone, whose arguments may have moved. */
bool catalog_function(struct catalog *catalog, struct global function, struct type *type);
/* @name, which may be NULL, gets the variable's name in the source, or NULL. */
bool catalog_variable(struct catalog *catalog, struct global variable, struct type *type,
		      const char **name);
/* Likewise, but only if that needs no search through all of vmlinux's DWARF. */
bool catalog_variable_at_hand(struct catalog *catalog, struct global variable, struct type *type);
/* Puts at hand the type of a variable that @function refers to, from that function's unit. */
void catalog_note_use(struct catalog *catalog, struct global variable, struct global function);
/* False unless @btf, or what it is built on, has exactly one struct of this name. */
bool catalog_struct(struct catalog *catalog, const struct btf *btf, const char *name,
		    struct type *type);
/* The structs of @btf, which may be NULL, and of what it is built on. */
const struct shape_list *catalog_shapes(struct catalog *catalog, const struct btf *btf);
/* All the structs that @function can have used, or NULL if they are not known. */
const struct shape_list *catalog_shapes_of(struct catalog *catalog, struct global function);
/* The list that is kept under a key of @size bytes. True if it is new, and so to be filled. */
bool catalog_keep_shapes(struct catalog *catalog, const void *key, size_t size,
			 struct shape_list **shapes);
/* The definition of a struct that @image's unit only declares; otherwise @type itself. */
struct type catalog_complete(struct catalog *catalog, struct image *image, struct type type);

/* What the pointer in a function's argument register, or result register, points to. */
bool function_argument_pointee(struct type function, size_t word, struct type *pointee);
bool function_result_pointee(struct type function, size_t word, struct type *pointee);
