/* What the functions on a thread's stack say about its futex wait: is it for a lock, and which? */
#pragma once

#include "analysis/user_spaces.h"
#include "locks/functions.h"

/* By a function's source name. NULL if it has no part in waiting. */
const struct lock_function *primitive_named(const char *function);
/* The same for code, also if it has no name and a primitive jumps to it. */
const struct lock_function *primitive_at(struct user_place place);
/* Whether a function of this name only takes a lock on its caller's behalf. */
bool function_is_wrapper(const char *function);
/* Whether its name says so, which is enough only right above a lock of the program's making. */
bool function_is_named_for_locking(const char *function);
/* The C library that it is, or has linked in. @object may be NULL. */
enum c_library object_c_library(struct object *object);
/* Whether it is the C library, the loader, or the like for C++. */
bool object_is_runtime(const struct object *object);
