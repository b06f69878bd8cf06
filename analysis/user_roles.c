#include "analysis/user_roles.h"

#include <string.h>

#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"

struct known_name {
	const char *glob; /* without leading underscores */
	enum primitive primitive;
};

/* The first that matches counts. */
static const struct known_name known_names[] = {
	{ "pthread_mutex_*lock*", PRIMITIVE_MUTEX },
	{ "pthread_rwlock_*rdlock*", PRIMITIVE_READ_LOCK },
	{ "pthread_rwlock_*wrlock*", PRIMITIVE_WRITE_LOCK },
	{ "pthread_cond_*wait*", PRIMITIVE_CONDITION },
	{ "pthread_*join*", PRIMITIVE_IDLE },
	{ "pthread_barrier_*", PRIMITIVE_IDLE },
	{ "pthread_once*", PRIMITIVE_IDLE },
	{ "sem_*wait*", PRIMITIVE_IDLE },
	{ "new_sem_wait*", PRIMITIVE_IDLE },
	{ "cxa_guard_acquire", PRIMITIVE_IDLE },
	{ "std::__atomic_futex*", PRIMITIVE_IDLE },
	{ "std::*::Mutex::lock_contended", PRIMITIVE_FUTEX_LOCK },
	{ "std::*::RwLock::read_contended", PRIMITIVE_FUTEX_READ_LOCK },
	{ "std::*::RwLock::write_contended", PRIMITIVE_FUTEX_WRITE_LOCK },
	{ "std::*::Condvar::wait*", PRIMITIVE_IDLE },
	{ "std::*::Once::*", PRIMITIVE_IDLE },
	{ "std::*::park*", PRIMITIVE_IDLE },
	{ "parking_lot::*RawMutex::lock_slow", PRIMITIVE_FUTEX_LOCK },
	{ "parking_lot::*RawRwLock::lock_shared_slow", PRIMITIVE_FUTEX_READ_LOCK },
	{ "parking_lot::*RawRwLock::*_slow", PRIMITIVE_FUTEX_WRITE_LOCK },
	{ "parking_lot::*Condvar::*", PRIMITIVE_IDLE },
	{ "lll_*", PRIMITIVE_PLUMBING },
	{ "futex_abstimed_wait*", PRIMITIVE_PLUMBING },
	{ "futex_lock_pi*", PRIMITIVE_PLUMBING },
	{ "internal_syscall_cancel", PRIMITIVE_PLUMBING },
	{ "syscall_cancel*", PRIMITIVE_PLUMBING },
	{ "syscall", PRIMITIVE_PLUMBING },
	{ "pthread_rwlock_unlock", PRIMITIVE_PLUMBING },
};

static bool is_allocator(const char *name)
{
	static const char *const names[] = {
		"malloc", "calloc",	    "realloc",	     "free",
		"cfree",  "posix_memalign", "aligned_alloc", "memalign"
	};

	name = str_after(name, "libc_") ?: str_after(name, "int_") ?: name;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (str_equal(name, names[i]))
			return true;
	return false;
}

static enum primitive primitive_of_plain_name(const char *name)
{
	name = str_after(name, "__GI_") ?: name;
	name += strspn(name, "_");
	for (const struct known_name *known = known_names;
	     known < known_names + ARRAY_SIZE(known_names); known++)
		if (*known->glob == *name &&
		    !strncmp(known->glob, name, strcspn(known->glob, "*")) &&
		    glob_match(known->glob, name))
			return known->primitive;
	return is_allocator(name) ? PRIMITIVE_MALLOC : PRIMITIVE_NONE;
}

enum primitive primitive_named(const char *function)
{
	_free_ char *plain = name_normal(function, false);

	return primitive_of_plain_name(plain);
}

/* In a stripped glibc, pthread_join() and others end by jumping to a function without a name. */
static void find_nameless_primitives(struct object *object)
{
	size_t count;
	const struct symbol *symbols = image_symbols(object->image, &count);

	object->primitives_known = true;
	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		enum primitive primitive = primitive_of_plain_name(symbol->name);
		_array_ struct offset_list targets = {};

		if (primitive && symbol_is_code(symbol))
			code_tail_calls(object->image, symbol, &targets);
		array_for_each(target, &targets)
			*map_slot(&object->primitives, target, sizeof(*target)) =
				(void *)(uintptr_t)primitive;
	}
}

enum primitive primitive_at(struct user_place place)
{
	const struct symbol *symbol = image_symbol_at(place.object->image, place.site);
	_free_ char *name = symbol ? symbol_source_name(symbol->name) : NULL;
	struct link_address address;
	struct site start;

	if (name)
		return primitive_named(name);
	if (!object_is_runtime(place.object) ||
	    !function_start(place.object->image, place.site, &start))
		return PRIMITIVE_NONE;
	if (!place.object->primitives_known)
		find_nameless_primitives(place.object);
	address = site_link(start);
	return (uintptr_t)map_get(&place.object->primitives, &address, sizeof(address));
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

	return primitive_named(function) ||
	       starts_with_any(function + (*function == '<'), prefixes, ARRAY_SIZE(prefixes));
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
