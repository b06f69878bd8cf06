#include "locks/types.h"

#include "util/text.h"

#define TYPE_ROW(arg, id, name, traits, ...) { name, (const char *const[]){ __VA_ARGS__, NULL } },

static const struct {
	const char *name;
	const char *const *structs;
} types[] = { WAIT_TYPES(TYPE_ROW, ) };

const char *wait_type_name(enum wait_type type)
{
	return type < WAIT_TYPE_COUNT ? types[type].name : NULL;
}

enum wait_type wait_type_named(const char *name)
{
	enum wait_type type = 0;

	while (type < WAIT_TYPE_COUNT && !str_equal(types[type].name, name))
		type++;
	return type;
}

enum wait_type wait_type_of_struct(const char *name)
{
	for (enum wait_type type = 0; name && type < WAIT_TYPE_COUNT; type++)
		for (const char *const *glob = types[type].structs; *glob; glob++)
			if (**glob == *name && glob_matches(*glob, name))
				return type;
	return WAIT_TYPE_COUNT;
}

const char *wait_mode_name(enum wait_mode mode)
{
	return mode == WAIT_READ ? "read" : mode == WAIT_WRITE ? "write" : NULL;
}

enum wait_mode wait_mode_named(const char *name)
{
	return str_equal(name, "read")	  ? WAIT_READ
	       : str_equal(name, "write") ? WAIT_WRITE
					  : WAIT_EXCLUSIVE;
}
