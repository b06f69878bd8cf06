#include "measure/declared_rows.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "measure/source_user.h"
#include "symbols/user/process.h"
#include "symbols/user/program.h"

/* A number above this is taken for an address. */
#define DECIMAL_MAX UINT32_MAX

/* The stack starts with FUNC's return address, which most kernels' unwinders find again. */
static void describe_kernel_stack(struct session *session, const struct row *row,
				  struct frame_list *frames)
{
	struct raw_stack stack =
		stack_frames(&aggregator_memory(session->aggregator)->stacks[row->key.stack]);

	if (origin_is_at_entry(row->key.origin) && stack.count > 1 &&
	    stack.frames[0] == stack.frames[1]) {
		stack.frames++;
		stack.count--;
	}
	frames_of_stack(session->symbolizer, stack, frames);
}

/* A stripped program has no names for the static functions among its locking code. */
static size_t first_caller(const struct user_stack *stack)
{
	size_t caller = 0;

	for (size_t i = 0; i + 1 < stack->frames.count; i++) {
		struct user_place place = stack->frames.items[i].place;
		const struct symbol *symbol =
			place.object ? image_symbol_at(place.object->image, place.site) : NULL;

		if (symbol && !runtime_locking_function(symbol->name))
			break;
		caller = symbol ? i + 1 : caller;
	}
	return caller;
}

/* The innermost locking function tells where the lock starts, and the outermost its mode. */
static void describe_lock(struct session *session, const struct user_stack *stack,
			  const struct row *row, struct row_info *info)
{
	_array_ struct frame_list frames = {};
	struct address lock = {};

	for (size_t i = 0; i <= stack->caller && i < stack->frames.count; i++)
		if (stack->frames.items[i].place.object)
			user_place_describe(stack->frames.items[i].place, session->symbolizer,
					    &frames);
	array_for_each(frame, &frames) {
		const struct runtime_function *function = runtime_locking_function(frame->function);

		if (!function)
			break;
		info->lock_offset = info->lock_offset ?: function->offset;
		info->mode = function->mode ?: info->mode;
	}
	if (row->key.class == CLASS_ADDRESS) {
		lock.value = row->key.where - info->lock_offset;
		user_namer_analyse(session_user_namer(session), stack, lock);
	}
	info->lock = user_namer_name(session_user_namer(session), stack, lock);
}

/* NULL unless it is among a file's constants. The caller frees it. */
static char *constant_text(struct site site, size_t limit)
{
	if (!site.section || !site.section->bytes || !str_starts(site.section->name, ".rodata"))
		return NULL;
	return xstrndup((const char *)site.section->bytes + site.offset,
			MIN(limit, site.section->size - site.offset));
}

/* A process that was forked has none of its files' pages until it touches them. */
static char *text_at(const struct user_stack *stack, const struct row *row,
		     const struct declared_key *key)
{
	struct address address = { key->number };
	char bytes[DECLARED_TEXT_SIZE] = "";
	char *constant =
		stack ? constant_text(space_data(stack->space, stack->time_ns, address).site,
				      key->length)
		      : NULL;

	if (constant || !stack || space_has_ended(stack->space))
		return constant;
	return process_read((pid_t)row->key.space, key->number, bytes, key->length) ? xstrdup(bytes)
										    : NULL;
}

static char *name_in_array(const struct user_stack *stack, const char *array, uint64_t index)
{
	const struct object *object = stack ? stack->frames.items[0].place.object : NULL;
	const struct symbol *names = object ? image_unique_symbol(object->image, array) : NULL;
	struct link_address address;
	struct site text;

	if (!names || index >= names->size / sizeof(uint64_t) ||
	    !program_pointer_at(object->image, site_add(names->site, index * sizeof(uint64_t)),
				&address) ||
	    !image_site_at(object->image, address, &text))
		return NULL;
	return constant_text(text, DECLARED_TEXT_SIZE);
}

/* The string that the program passed, or has for the number. The caller frees it. */
static char *key_text(const struct declared_wait *wait, const struct user_stack *stack,
		      const struct row *row, const struct declared_key *key)
{
	if (key->kind == KEY_TEXT)
		return xstrndup(key->text, sizeof(key->text));
	if (key->kind == KEY_TEXT_ADDRESS)
		return text_at(stack, row, key);
	return wait->row && wait->row->key_names
		       ? name_in_array(stack, wait->row->key_names, key->number)
		       : NULL;
}

static char *row_name(const struct declared_wait *wait, const struct user_stack *stack,
		      const struct row *row, const struct declared_key *key)
{
	const char *name = wait->spec.name;
	_free_ char *text = key ? key_text(wait, stack, row, key) : NULL;

	if (!wait->spec.begin.arguments.count)
		return xstrdup(name);
	if (!key)
		return xasprintf("%s:(other)", name);
	if (text && *text && (wait->row || !wait->spec.named))
		return take(text);
	if (text)
		return xasprintf("%s:%s", name, *text ? text : "\"\"");
	if (key->kind == KEY_SIGNED)
		return xasprintf("%s:%" PRId64, name, (int64_t)key->number);
	if (key->kind == KEY_UNSIGNED)
		return xasprintf(key->number > DECIMAL_MAX ? "%s:%#" PRIx64 : "%s:%" PRIu64, name,
				 (uint64_t)key->number);
	return xasprintf("%s:%s", name,
			 key->kind == KEY_TEXT_ADDRESS && !key->number ? "(null)" : "(unreadable)");
}

static void describe_mode(struct session *session, const struct runtime_wait *row,
			  const struct declared_key *key, struct row_info *info)
{
	_free_ char *of_object = NULL;

	if (key->mode >= row->mode_count)
		return;
	info->mode = row->modes[key->mode].mode;
	info->what = row->modes[key->mode].name;
	if (!info->what || !key->object)
		return;
	of_object = xasprintf("%s of %s %u", info->what, row->object, key->object);
	info->what = symbolizer_text(session->symbolizer, of_object);
}

static void describe_key(struct session *session, const struct declared_wait *wait,
			 const struct user_stack *stack, const struct row *row,
			 const struct declared_key *key, struct row_info *info)
{
	_free_ char *name = row_name(wait, stack, row, key);
	bool is_number = key && (key->kind == KEY_UNSIGNED || key->kind == KEY_SIGNED);

	info->lock = (struct rec_lock_id){ symbolizer_text(session->symbolizer, name), "site",
					   wait_type_name(row->key.type),
					   .user = row->key.space != DECLARED_KERNEL_SPACE };
	if (wait->row && stack && stack->frames.items[0].place.object)
		info->lock.object = image_name(stack->frames.items[0].place.object->image);
	/* The row's own is a hash. */
	info->address = is_number && !wait->row ? key->number : 0;
	info->has_address = true;
	if (key && wait->row)
		describe_mode(session, wait->row, key, info);
}

void declared_row_describe(struct session *session, const struct declared_wait *wait,
			   const struct row *row, const struct declared_key *keys,
			   struct row_info *info)
{
	bool has_key = row->key.type == WAIT_DECLARED && row->key.class == CLASS_ADDRESS;
	bool in_kernel = row->key.space == DECLARED_KERNEL_SPACE;
	const struct user_stack *known =
		in_kernel || !row->key.stack ? NULL : session_user_stack(session, row->key.stack);
	struct user_stack stack = known ? *known : (struct user_stack){};

	if ((!in_kernel && row->key.stack && !known) || (has_key && !row->first_lock))
		return;
	info->final = true;
	if (in_kernel)
		describe_kernel_stack(session, row, &info->frames);
	if (known) {
		stack.type = row->key.type;
		stack.family = NULL;
		stack.passes_lock = stack.has_own_wrappers = false;
		stack.caller =
			wait->row ? first_caller(known)
				  : origin_is_at_entry(row->key.origin) && known->frames.count > 1;
		user_stack_describe(&stack, session->symbolizer, &info->frames);
	}
	if (known && row->key.type != WAIT_DECLARED)
		describe_lock(session, &stack, row, info);
	else if (row->key.type != WAIT_DECLARED)
		info->lock = (struct rec_lock_id){ "lock in ?", "hint",
						   wait_type_name(row->key.type), .user = true };
	else
		describe_key(session, wait, known, row, has_key ? &keys[row->first_lock] : NULL,
			     info);
}
