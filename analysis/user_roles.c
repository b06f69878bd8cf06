#include "analysis/user_roles.h"

#include <string.h>

#include "locks/runtimes.h"
#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"

const struct lock_function *primitive_named(const char *function)
{
	_free_ char *plain = name_normal(function, false);

	return runtime_function_named(plain);
}

/* In a stripped glibc, pthread_join() and others end by jumping to a function without a name. */
static void find_nameless_primitives(struct object *object)
{

	object->primitives_known = true;
	array_for_each(symbol, image_symbol_array(object->image)) {
		const struct lock_function *primitive = runtime_function_named(symbol->name);
		_array_ struct offset_list targets = {};

		if (primitive && symbol_is_code(symbol))
			code_tail_calls(object->image, symbol, &targets);
		array_for_each(target, &targets)
			*map_slot(&object->primitives, target, sizeof(*target)) = (void *)primitive;
	}
}

const struct lock_function *primitive_at(struct user_place place)
{
	const struct symbol *symbol = image_symbol_at(place.object->image, place.site);
	_free_ char *name = symbol ? symbol_source_name(symbol->name) : NULL;
	struct link_address address;
	struct site start;

	if (name)
		return primitive_named(name);
	if (!object_is_runtime(place.object) ||
	    !function_start(place.object->image, place.site, &start))
		return NULL;
	if (!place.object->primitives_known)
		find_nameless_primitives(place.object);
	address = site_link(start);
	return map_get(&place.object->primitives, &address, sizeof(address));
}

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (str_starts(text, prefixes[i]))
			return true;
	return false;
}

bool function_is_wrapper(const char *function)
{
	static const char *const prefixes[] = {
		"std::",       "core::",     "alloc::",	      "__gnu_cxx::",	 "__gthread_",
		"parking_lot", "lock_api::", "operator new",  "operator delete", "__rust_",
		"__rdl_",      "mtx_lock",   "mtx_timedlock", "mtx_unlock",
	};

	return primitive_named(function) || runtime_locking_function(function) ||
	       starts_with_any(function + (*function == '<'), prefixes, ARRAY_SIZE(prefixes));
}

bool function_is_named_for_locking(const char *function)
{
	static const char *const globs[] = { "*_lock",	"*_unlock",  "*_lock_slow*",
					     "*::lock", "*::unlock", "*::lock_slow*",
					     "lock",	"unlock",    "*futex*",
					     "*Futex*", "*::Lock",   "*::Unlock" };

	for (size_t i = 0; i < ARRAY_SIZE(globs); i++)
		if (glob_matches(globs[i], function))
			return true;
	return false;
}

static bool has_any_symbol(struct image *image, const char *const *names, size_t count)
{
	_array_ struct symbol_list found = {};

	for (size_t i = 0; i < count; i++)
		image_symbols_named(image, names[i], &found);
	return found.count;
}

static enum c_library find_c_library(struct image *image)
{
	/* Of the library, of a static program, of an old libpthread, and of the loader. */
	static const char *const glibc[] = { "gnu_get_libc_version", "__libc_setup_tls",
					     "__pthread_register_cancel", "_rtld_global" };
	static const char *const musl[] = { "__dls3", "__init_libc" };

	if (has_any_symbol(image, musl, ARRAY_SIZE(musl)))
		return LIBRARY_MUSL;
	return has_any_symbol(image, glibc, ARRAY_SIZE(glibc)) ? LIBRARY_GLIBC : LIBRARY_NONE;
}

enum c_library object_c_library(struct object *object)
{
	if (!object)
		return LIBRARY_NONE;
	object->c_library = object->c_library ?: find_c_library(object->image);
	return object->c_library;
}

bool object_is_runtime(const struct object *object)
{
	static const char *const prefixes[] = { "libc.so",   "libc-2.", "libpthread",
						"ld-linux",  "ld-2.",	"ld-musl-",
						"libstdc++", "libc++",	"libgcc_s" };

	return starts_with_any(image_name(object->image), prefixes, ARRAY_SIZE(prefixes));
}
