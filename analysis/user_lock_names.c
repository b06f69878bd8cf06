#include "analysis/user_lock_names.h"

#include <inttypes.h>
#include <string.h>

#include "bpf/snapshot.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/elf/pclntab.h"

void user_namer_free(struct user_namer *namer)
{
	lock_namer_free(namer->by_code);
	map_free_values(&namer->instances);
}

static bool name_global(struct user_namer *namer, struct user_place place, struct rec_lock_id *id)
{
	struct image *image = place.object->image;
	const struct symbol *symbol = image_symbol_at(image, place.site);
	const char *typed = lock_namer_name_global(namer->by_code, image, place.site);
	_free_ char *variable = symbol ? symbol_source_name(symbol->name) : NULL;
	const char *last_scope = variable ? strrchr(variable, ':') : NULL;
	_text_ struct text name = {};

	if (!typed && !symbol)
		return false;
	/* The debug data has the variable's own name, without its namespaces. */
	if (typed && last_scope && str_starts(typed, last_scope + 1))
		text_add_bytes(&name, variable, last_scope + 1 - variable);
	text_add(&name, typed ?: variable);
	if (!typed && place.site.offset > symbol->site.offset)
		text_printf(&name, "+0x%" PRIx64, place.site.offset - symbol->site.offset);
	id->name = symbolizer_text(namer->symbolizer, name.data);
	id->named_by = "symbol";
	id->object = image_name(image);
	return true;
}

static const char *name_by_callers(struct user_namer *namer, const struct user_stack *stack)
{
	struct lock_call returns[USER_FRAME_LIMIT];
	size_t count = 0;

	if (!stack->passes_lock || user_stack_vanished_function(stack))
		return NULL;
	for (size_t i = stack->caller; i < stack->frames.count; i++) {
		struct user_place place = stack->frames.items[i].place;

		if (!place.object || object_is_runtime(place.object) ||
		    !image_debuginfo(place.object->image))
			break;
		returns[count++] =
			(struct lock_call){ place.object->image, site_add(place.site, 1) };
	}
	return count ? lock_namer_name_returns(namer->by_code, returns, count) : NULL;
}

/* What one stack can tell of a lock that no symbol covers. */
static struct rec_lock_id name_by_stack(struct user_namer *namer, const struct user_stack *stack)
{
	const char *typed = name_by_callers(namer, stack);
	struct rec_lock_id id = { .named_by = typed ? "site" : "hint" };
	_array_ struct frame_list frames = {};
	const char *place = stack->comm;
	_free_ char *hint = NULL;

	if (!typed && !stack->family)
		user_stack_describe(stack, namer->symbolizer, &frames);
	if (frames.count && !str_starts(frames.items[0].function, "0x"))
		place = frames.items[0].function;
	hint = xasprintf("lock in %s", stack->family ?: place);
	id.name = symbolizer_text(namer->symbolizer, typed ?: hint);
	id.object = place == stack->comm ? NULL : frames.items[0].object;
	return id;
}

static struct rec_lock_id **instance_name(struct user_namer *namer, const struct user_stack *stack,
					  struct address lock)
{
	uint64_t key[] = { stack->process, lock.value, stack->type };

	return (struct rec_lock_id **)map_slot(&namer->instances, key, sizeof(key));
}

static struct user_place global_at(const struct user_stack *stack, struct address lock)
{
	return stack->frames.count ? space_data(stack->space, stack->time_ns, lock)
				   : (struct user_place){};
}

void user_namer_analyse(struct user_namer *namer, const struct user_stack *stack,
			struct address lock)
{
	const struct object *global = global_at(stack, lock).object;
	struct rec_lock_id **best = instance_name(namer, stack, lock), id;

	if ((*best && str_equal((*best)->named_by, "site")) ||
	    (global && !program_is_go(global->image)))
		return;
	id = name_by_stack(namer, stack);
	if (!*best)
		*best = xmemdup(&id, sizeof(id));
	else if (str_equal(id.named_by, "site") || (id.object && !(*best)->object))
		**best = id;
}

struct rec_lock_id user_namer_name(struct user_namer *namer, const struct user_stack *stack,
				   struct address lock)
{
	struct user_place global = global_at(stack, lock);
	const struct rec_lock_id *best = *instance_name(namer, stack, lock);
	_free_ char *place = NULL;
	struct rec_lock_id id;

	if (stack->type == WAIT_GIL)
		id = (struct rec_lock_id){ "GIL", .named_by = "symbol" };
	else if (!global.object || !name_global(namer, global, &id))
		id = name_by_stack(namer, stack);
	if (str_equal(id.named_by, "hint") && !stack->family && global.object &&
	    !program_is_go(global.object->image)) {
		id.object = image_name(global.object->image);
		place = xasprintf("%s+0x%" PRIx64, id.object, site_link(global.site).value);
		id.name = symbolizer_text(namer->symbolizer, place);
	} else if (str_equal(id.named_by, "hint") && best) {
		id = *best;
	}
	id.type = wait_type_name(stack->type);
	id.user = true;
	return id;
}
