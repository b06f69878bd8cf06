#include "measure/futex_sleeps.h"

#include <string.h>

#include "analysis/user_purposes.h"
#include "measure/program_stacks.h"
#include "measure/sampler.h"
#include "measure/source_user.h"
#include "util/format.h"

/* From one task in so many that is blocked throughout, it is worth a word. */
#define ADVICE_SHARE 10
/* musl's conditions sleep as on a lock, but on a word in their own frame. */
#define OWN_FRAMES_SIZE 1024

void futex_sleep_describe(struct session *session, const struct task_id *task,
			  const struct futex_call *call, uint32_t program, struct row_info *info)
{
	const struct user_stack *taken =
		session->options->user
			? program_stacks_get(sampler_program_stacks(session), program)
			: NULL;
	struct user_stack stack;

	if (!taken || !taken->frames.count)
		return;
	stack = (struct user_stack){ taken->space, task->pid, taken->time_ns, (pid_t)task->pid,
				     .frames = taken->frames };
	memcpy(stack.comm, task->comm, COMM_SIZE - 1);
	stack.shape = (struct user_shape){ .use = futex_use_of(call->operation, call->value),
					   .flags = futex_flags_of(call->address, call->operation),
					   .kind = STACK_NATIVE };
	user_stack_classify(&stack);
	info->idle = stack.purpose == PURPOSE_IDLE;
	if (info->idle)
		return;
	user_stack_describe(&stack, session->symbolizer, &info->frames);
	if (stack.purpose != PURPOSE_LOCK)
		return;
	info->lock = user_namer_name(session_user_namer(session), &stack,
				     (struct address){ call->address - stack.futex_offset });
	info->mode = stack.mode;
	info->lock_offset = stack.futex_offset;
}

bool futex_call_is_like_lock(const struct futex_call *call)
{
	enum futex_use use = futex_use_of(call->operation, call->value);

	/* glibc's rwlock, while a writer has it. */
	if ((call->operation & FUTEX_COMMAND_BITS) == FUTEX_WAIT_BITSET && call->value == 3)
		return true;
	return use == FUTEX_USE_INHERIT || use == FUTEX_USE_MUSL_MUTEX ||
	       (use == FUTEX_USE_LOCK && call->address - call->sp >= OWN_FRAMES_SIZE);
}

void futex_sleeps_advise(const struct session *session, struct recording *recording,
			 uint64_t like_lock_ns)
{
	_free_ char *note = xasprintf(
		"Programs slept for %s on futexes that behave as locks. Add --user to rank them.",
		format_time(like_lock_ns).text);

	if (!session->options->user && like_lock_ns > recording->origin.duration_ns / ADVICE_SHARE)
		recording_add_note(recording, REC_NOTE_PLAIN, note);
}
