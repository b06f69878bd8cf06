#include "analysis/wakers.h"

#include <string.h>

#include "util/text.h"

/* Globs with spaces between, for names without leading underscores or clone suffixes. */
#define WAKES_QUEUE \
	"wake_up wake_up_common* wake_up_locked* wake_up_*bit folio_wake_bit rcuwait_wake_up"
#define RELEASES                                                                                            \
	"percpu_up_* folio_unlock unlock_page unlock_buffer release_sock locks_wake_up_* locks_*_lock_ctx " \
	"locks_delete_* *_lock_inode *_lock_inode_wait posix_lock_file vfs_lock_file"
#define ENDS_IO "*endio* *end_io* *end_read* *end_request* blk_update_request"

static bool frame_is(struct symbolizer *symbolizer, struct raw_stack stack, size_t index,
		     const char *globs)
{
	const char *name = symbolizer_code(symbolizer, stack.frames[index] - 1, stack.epoch).name;
	const char *start = name ? name + strspn(name, "_") : "";
	_free_ char *plain = xstrndup(start, strcspn(start, "."));
	_strings_ struct strings list = {};

	strings_split(&list, globs, " ");
	return array_any(glob, &list, glob_matches(*glob, plain));
}

void callers_of_waker(struct symbolizer *symbolizer, struct raw_stack stack,
		      struct callers *callers)
{
	size_t at = 0;

	while (at < stack.count && !frame_is(symbolizer, stack, at, WAKES_QUEUE))
		at++;
	if (at == stack.count)
		return;
	while (at < stack.count && frame_is(symbolizer, stack, at, WAKES_QUEUE " " RELEASES))
		at++;
	for (callers->first = at; at < stack.count; at++)
		if (frame_is(symbolizer, stack, at, ENDS_IO))
			return;
	callers_of_blocked_task(symbolizer, stack, callers);
	callers->releases = true;
}
