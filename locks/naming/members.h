/* Questions about what lies at an offset in a type. */
#pragma once

#include "locks/functions.h"
#include "symbols/dwarf/type.h"

#define PATH_MAX_STEPS 24
#define MAX_STRIDES 2

/*
 * A struct of this many bytes is a thing in its own right, like an inode. A smaller one is more
 * often a part, like a wait queue, and is named after what holds it.
 */
#define OBJECT_MIN_SIZE 128

/* An offset that is known only up to multiples of these, because the code computed an index. */
struct strides {
	uint32_t bytes[MAX_STRIDES]; /* unused ones are 0 */
};

/* False if there is no room for another. */
bool strides_add(struct strides *strides, uint64_t bytes);

struct part_offsets {
	ARRAY_OF(int64_t);
};

/* One level on the way from a type down to a lock in it. */
struct path_step {
	struct type type;
	int64_t start; /* of this level, from the lock's address: 0 or less */
	const char
		*member; /* how the level above calls it; NULL if it is anonymous or an element */
	bool element;
	bool flexible; /* an element of an array without a length */
	int64_t index; /* -1 if the code computed it */
};

/* The first step is the whole type, and the last the outermost lock. */
struct lock_path {
	struct path_step steps[PATH_MAX_STEPS];
	size_t count;
	wait_mask kind; /* of the last step */
	bool inner;	/* what was asked for is a lock inside that one */
};

/* The type of lock that @type is; empty if it is none. */
wait_mask wait_mask_of_type(struct type type);
/* Finds the one lock of one of @kinds that starts @offset bytes into @type. */
bool layout_find_lock(struct type type, int64_t offset, struct strides strides, wait_mask kinds,
		      struct lock_path *path);
/* "VARIABLE.member[3].lock". The caller frees it. */
char *lock_path_in_variable(const struct lock_path *path, const char *variable);
/*
 * "STRUCT.member.lock", or NULL if the path is only a lock. It starts at the innermost object, so
 * that inode.i_rwsem has one name in every file system's inode. The caller frees it.
 */
char *lock_path_in_object(const struct lock_path *path);
/* Whether the path goes through a struct like @type that starts at @start. */
bool lock_path_crosses(const struct lock_path *path, struct type type, int64_t start);

/* What the pointer at @offset in @type points to. False if that is not certain. */
bool layout_find_pointee(struct type type, int64_t offset, struct strides strides,
			 struct type *pointee);
/* The way to that pointer: its last step is not a lock. */
bool layout_find_pointer(struct type type, int64_t offset, struct lock_path *path);
/* Adds the offset of each @part in @type; of an array's elements, only the first. */
void layout_find_parts(struct type type, struct type part, struct part_offsets *offsets);
/* Whether a @part, or an element of an array of them, starts @offset bytes into @type. */
bool layout_contains(struct type type, int64_t offset, struct type part);
/* Whether a compiler might access @size bytes at @offset in @type, or use them as a pointer. */
bool layout_allows_access(struct type type, int64_t offset, uint32_t size, bool as_pointer);
/* Whether it ends in an array without a length. */
bool layout_is_flexible(struct type type);

/* The tag of a struct, or else the typedef's name; NULL if it has neither. */
const char *type_tag(struct type type);
/* By name and size, since one may come from DWARF and the other from BTF. */
bool types_are_alike(struct type a, struct type b);
