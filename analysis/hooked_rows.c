#include "analysis/hooked_rows.h"

#include "locks/frame_roles.h"
#include "locks/hooks.h"

/* The functions that do the waiting may be in a module, so they are known by their type. */
static void add_callers(const struct frame_list *frames, enum wait_type type,
			struct frame_list *callers)
{
	array_for_each(frame, frames)
		if (callers->count ||
		    !(function_is_part_of_wait(frame->function, type) ||
		      (frame->inlined && inline_wraps_locking(frame->function, frame->file))))
			array_push(callers, *frame);
}

static enum wait_part true_part(const struct row_key *key, const struct frame_list *callers)
{
	/* Both of the log's heads are waited for in one function. */
	if (part_of_mode(key->mode) == PART_XFS_RESERVE &&
	    array_any(frame, callers, str_equal(frame->function, "xfs_log_regrant")))
		return PART_XFS_WRITE;
	return part_of_mode(key->mode);
}

static struct rec_lock_id name_bit(struct symbolizer *symbolizer, const struct lock_sample *lock)
{
	struct lock_sample word = *lock;
	_free_ char *text = NULL;
	struct lock_name name;

	/* What the callers pass to the functions of other locks says nothing of this one. */
	word.stack.count = 0;
	name = symbolizer_name_lock(symbolizer, &word);
	text = xasprintf("%s bit %u", name.name, part_of_mode(lock->key.mode));
	return (struct rec_lock_id){ .name = symbolizer_text(symbolizer, text),
				     .named_by = name.named_by,
				     .object = name.object };
}

void hooked_lock_describe(struct symbolizer *symbolizer, const struct lock_sample *lock,
			  const struct callers *callers, struct row_info *info)
{
	*info = (struct row_info){ .final = true };
	add_callers(&callers->frames, lock->key.type, &info->frames);
	if (lock->key.type != WAIT_BIT_LOCK) {
		enum wait_part part = true_part(&lock->key, &info->frames);

		info->lock =
			(struct rec_lock_id){ .name = wait_part_name(part), .named_by = "known" };
		info->lock_offset = part_tag(part);
	} else {
		info->lock = name_bit(symbolizer, lock);
	}
	info->lock.type = wait_type_name(lock->key.type);
}
