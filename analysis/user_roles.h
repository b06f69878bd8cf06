/* What the functions on a thread's stack say about its futex wait: is it for a lock, and which? */
#pragma once

#include "analysis/user_spaces.h"

enum primitive {
	PRIMITIVE_NONE,
	PRIMITIVE_MUTEX,
	PRIMITIVE_READ_LOCK,
	PRIMITIVE_WRITE_LOCK,
	PRIMITIVE_FUTEX_LOCK, /* of a language's or a library's own making */
	PRIMITIVE_FUTEX_READ_LOCK,
	PRIMITIVE_FUTEX_WRITE_LOCK,
	PRIMITIVE_MALLOC,
	PRIMITIVE_CONDITION,
	PRIMITIVE_IDLE,
	PRIMITIVE_PLUMBING, /* it serves any of these */
};

/* By a function's source name. */
enum primitive primitive_named(const char *function);
/* The same for code, also if it has no name and a primitive jumps to it. */
enum primitive primitive_at(struct user_place place);
/* Whether a function of this name only takes a lock on its caller's behalf. */
bool function_is_wrapper(const char *function);
/* The C library that it is, or has linked in. @object may be NULL. */
enum c_library object_c_library(struct object *object);
/* Whether it is the C library, the loader, or the like for C++. */
bool object_is_runtime(const struct object *object);
