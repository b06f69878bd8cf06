#include "recording/telling.h"

#include <string.h>

#include "util/text.h"

/* Without leading underscores. Any code may wait through these, for anything. */
static const char *const ways_to_wait[] = {
	"schedule*",
	"*io_schedule*",
	"freezable_schedule*",
	"context_switch",
	"*wait_on_bit*",
	"bit_wait*",
	"*wait_for_completion*",
	"*wait_for_common*",
	"wait_woken",
	"msleep*",
	"ssleep",
	"usleep_range*",
	"folio_wait_*",
	"folio_put_wait_locked",
	"folio_lock*",
	"lock_page*",
	"*wait_on_page_*",
	"wait_on_buffer",
	"lock_buffer",
	"submit_bio_wait",
	"blk_wait_io",
	"bio_await*",
	"flush_work",
	"wait_rcu_gp",
};

static bool only_waits(const struct rec_frame *frame)
{
	const char *name = frame->function ? frame->function + strspn(frame->function, "_") : "";

	for (size_t i = 0; i < ARRAY_SIZE(ways_to_wait); i++)
		if (glob_matches(ways_to_wait[i], name))
			return true;
	return false;
}

const struct rec_frame *rec_stack_telling_frame(const struct rec_stack *stack)
{
	for (size_t i = 0; stack && i < stack->count; i++)
		if (!only_waits(&stack->frames[i]))
			return &stack->frames[i];
	return rec_stack_caller(stack);
}
