/* The tasks, locks and stacks that samples have, in the words of a recording. */
#include "locks/frame_roles.h"
#include "measure/cgroups.h"
#include "measure/sampler_private.h"

const struct row_info *describe_link(struct sampler *sampler, struct record_job *job,
				     const struct cause_link *link)
{
	if (link->row)
		return analysis_row(job->analysis, link->row);
	return link->switches
		       ? found_wait_describe(&sampler->found, job, link->task.tid, link->switches)
		       : NULL;
}

const char *link_lock_name(struct sampler *sampler, struct record_job *job,
			   const struct cause_link *link)
{
	const struct row_info *info = describe_link(sampler, job, link);

	return info ? info->lock.name : link->name;
}

struct rec_link record_link(struct sampler *sampler, struct record_job *job,
			    const struct cause_link *link)
{
	const struct row_info *info = describe_link(sampler, job, link);
	const struct share *shares = aggregator_memory(sampler->session->aggregator)->shares;

	return (struct rec_link){
		.task = record_task(job->recording, &link->task),
		.lock = link_lock_name(sampler, job, link),
		.what = link->instance ? record_what(job, shares[link->instance].object) : NULL,
		.stack = info ? recording_stack(job->recording, info->frames.items,
						info->frames.count)
			      : NULL,
	};
}

static const struct rec_stack *record_joined_stack(struct sampler *sampler, struct record_job *job,
						   const struct frame_list *kernel,
						   uint32_t program)
{
	const struct rec_stack *stack;

	sampler_lock(sampler->session);
	stack = program_stacks_join(sampler->sampling.looker.programs, job->recording, kernel,
				    program);
	sampler_unlock(sampler->session);
	return stack;
}

const struct rec_stack *record_task_stack(struct sampler *sampler, struct record_job *job,
					  struct raw_stack stack, uint32_t program)
{
	_cleanup_(callers_free) struct callers callers = {};

	callers_of_blocked_task(job->analysis->symbolizer, stack, &callers);
	return record_joined_stack(sampler, job, &callers.frames, program);
}

void describe_frames(struct symbolizer *symbolizer, struct raw_stack stack, bool with_lines,
		     struct frame_list *frames)
{
	bool hurried = symbolizer_is_hurried(symbolizer);

	if (kernel_kallsyms(symbolizer_kernel(symbolizer))->hidden)
		return;
	symbolizer_hurry(symbolizer, hurried || !with_lines);
	frames_of_stack(symbolizer, stack, frames);
	symbolizer_hurry(symbolizer, hurried);
}

struct raw_stack sampled_frames(const struct sampled_stack *stack)
{
	return (struct raw_stack){ stack->frames, stack->count, stack->epoch };
}

struct rec_cause record_cause(struct sampler *sampler, struct record_job *job,
			      const struct cause *cause, struct rec_link *links)
{
	struct share cgroup = { .id = cause->cgroup_id, .cgroup = cause->cgroup };
	const struct rec_link *end;
	struct rec_cause shown;

	if (!cause->count)
		return (struct rec_cause){};
	for (uint32_t i = 0; i < cause->count; i++)
		links[i] = record_link(sampler, job, &cause->links[i]);
	end = &links[cause->count - 1];
	shown = (struct rec_cause){ cause->state, end->task, end->stack, end->lock,
				    .through = { links, cause->count - 1 } };
	shown.task.cgroup = cgroup.id ? cgroup_path(sampler->session->cgroups, &cgroup) : NULL;
	/* Its futex has not been shown to be a lock. */
	if (shown.state == REC_LOCK && !shown.lock &&
	    wait_type_has(cause->links[cause->count - 1].type, TRAIT_IN_PROCESS))
		shown.state = REC_SLEEPING;
	return shown;
}

void set_cause_stack(struct sampler *sampler, struct record_job *job, struct rec_cause *cause,
		     const struct sampled_stack *stack)
{
	struct symbolizer *symbolizer = job->analysis->symbolizer;
	_array_ struct frame_list frames = {};
	const char *primitive;
	enum wait_type type;
	enum wait_mode mode;

	if (cause->state == REC_SLEEPING || cause->state == REC_LOCK) {
		primitive = primitive_of_blocked_task(symbolizer, sampled_frames(stack));
		if (primitive && function_sleeps_for(primitive, &type, &mode)) {
			cause->state = REC_LOCK;
			cause->stack = record_task_stack(sampler, job, sampled_frames(stack),
							 stack->program);
			return;
		}
	}
	describe_frames(symbolizer, sampled_frames(stack), true, &frames);
	cause->stack = record_joined_stack(sampler, job, &frames, stack->program);
}

struct rec_cause record_history(struct sampler *sampler, struct record_job *job,
				const struct wait_history *history, struct rec_link *links)
{
	const struct cause_part *part = history ? history_main_part(history) : NULL;
	struct rec_cause cause =
		part ? record_cause(sampler, job, part->cause, links) : (struct rec_cause){};

	if (part && part->stack)
		set_cause_stack(sampler, job, &cause, part->stack);
	return cause;
}
