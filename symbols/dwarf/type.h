/* C types, the same whether DWARF or BTF describes them. A type is a small value: copy it freely.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

struct btf;
struct image;

/* Zeroed, it is void. */
struct type {
	const struct btf *btf; /* set for a BTF type */
	uint32_t id;   /* the BTF id; for a DWARF array, how many dimensions are already indexed */
	Dwarf_Die die; /* .addr is set for a DWARF type */
};

enum type_kind {
	TYPE_VOID,
	TYPE_INTEGER, /* also bool and enum */
	TYPE_FLOAT,
	TYPE_POINTER, /* also a reference */
	TYPE_ARRAY,
	TYPE_STRUCT, /* also a class */
	TYPE_UNION,
	TYPE_FUNCTION,
	TYPE_TYPEDEF,
	TYPE_QUALIFIER, /* const, volatile, restrict, _Atomic, a BTF type tag */
	TYPE_OTHER,
};

/* A member of a struct or union, or a parameter of a function type. */
struct member {
	const char *name; /* NULL for an anonymous member or a base class */
	struct type type;
	uint64_t bit_offset;
	uint32_t bit_size; /* 0 unless it is a bit field */
};

struct member_list {
	ARRAY_OF(struct member);
};

struct type type_from_btf(const struct btf *btf, uint32_t id);
struct type type_from_die(const Dwarf_Die *die);
/* The type of a variable, parameter or member, or what a function returns. */
struct type type_of_die(Dwarf_Die *die);
/* The function type that BTF gives @name, looking only at the types that @btf itself adds. */
bool type_of_btf_function(const struct btf *btf, const char *name, struct type *type);

enum type_kind type_kind(struct type type);
/* The tag or typedef name, or NULL. */
const char *type_name(struct type type);
/* One step down: the pointee, the element, the result, or what a typedef or qualifier wraps. */
struct type type_target(struct type type);
/* Without typedefs and qualifiers. The functions below do this first. */
struct type type_strip(struct type type);
/* 0 if unknown. */
uint64_t type_size(struct type type);
bool type_is_signed(struct type type);
/* Whether it is a struct or union. */
bool type_is_aggregate(struct type type);
/* Whether it is a struct or union that is only declared here. */
bool type_is_incomplete(struct type type);
bool type_is_reference(struct type type);
/* The definition of a struct that is only declared where @type is, if that is certain; else @type.
 */
struct type type_complete(struct image *image, struct type type);
/* Whether it is uncertain because other files do define the name, but perhaps as something else. */
bool type_has_namesakes(struct image *image, struct type type);
/* Of an array; 0 if it is flexible. */
uint64_t type_length(struct type type);
/* Adds the direct members, or a function's parameters, in order. */
void type_members(struct type type, struct member_list *members);
/* Of a struct or union; void if it has none. */
struct type type_of_last_member(struct type type);
/* Also looks inside anonymous members and base classes. The offset is from the start of @type. */
bool type_find_member(struct type type, const char *name, struct member *member);
/* As C writes it: "const struct file *". The caller frees it. */
char *type_format(struct type type);
