/*
 * --wait, and the runtimes that --user declares waits in. bpf/programs/declared.bpf.c counts. Once
 * it has started, a thread of its own tends the probes in programs: that must be prompt when a
 * program starts, and must not keep the report waiting when one is stuck.
 */
#include <inttypes.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/user_calls.h"
#include "measure/declared_rows.h"
#include "measure/kernel_waits.h"
#include "measure/runtime_search.h"
#include "measure/thread_stack.h"
#include "probe/kernel_target.h"
#include "probe/user_target.h"
#include "util/clock.h"
#include "util/format.h"
#include "util/log.h"

#define TEND_PAUSE_US 25000
#define SWEEP_PAUSE_NS (2 * NS_PER_S)
/* Only a call this old is checked for having been left by longjmp(), an exception or a panic. */
#define CHECKED_AGE_NS (100 * NS_PER_MS)

struct declared_source {
	struct declared_waits waits;	/* by id: those of --wait, and then the runtimes' */
	ARRAY(struct target *) targets; /* programs */
	struct target *kernel_target;
	struct wait_plan plan; /* of --wait */
	struct pid_list pids;
	struct kernel_waits kernel;
	struct probed_files files;
	struct runtime_search *search;
	const struct declared_key *keys;
	const struct declared_state *states;
	struct rate_watch rates[DECLARED_WAITS];
	uint64_t swept_ns;
	pthread_t tender;
	bool tending, stopping;
};

static struct error *add_wait(struct declared_source *source, const char *text,
			      const struct runtime_wait *row)
{
	struct declared_wait *wait = array_push(
		&source->waits, (struct declared_wait){ .row = row, .id = source->waits.count });

	if (wait->id >= DECLARED_WAITS)
		return error_usage("there are too many --wait");
	TRY(row ? wait_spec_parse(text, &wait->spec) : wait_spec_parse_option(text, &wait->spec));
	declared_wait_prepare(wait);
	return NULL;
}

static struct error *add_program(struct session *session, struct declared_source *source, pid_t pid)
{
	struct target *target;

	TRY(user_target_new(session->options->wait_program, pid, &session->options->paths,
			    &target));
	array_push(&source->targets, target);
	return NULL;
}

static struct error *open_programs(struct session *session, struct declared_source *source)
{
	const struct session_options *options = session->options;

	if (!options->waits.count || options->wait_module)
		return NULL;
	array_for_each(pid, &options->filters.pids)
		TRY(add_program(session, source, (pid_t)*pid));
	return options->wait_program && !source->targets.count ? add_program(session, source, 0)
							       : NULL;
}

static struct error *plan_in_kernel(struct session *session, struct declared_source *source,
				    const struct declared_wait *wait)
{
	if (!source->kernel_target)
		TRY(kernel_target_new(session->options->wait_module, &session->options->paths,
				      NEED_RUNNING, &source->kernel_target));
	return wait_plan_add(&source->plan, source->kernel_target, session_kernel(session), wait);
}

/* Of several processes, one that has it will do. If none has, the kernel may. */
static struct error *plan_wait(struct session *session, struct declared_source *source,
			       const struct declared_wait *wait)
{
	const struct session_options *options = session->options;
	_cleanup_(error_freep) struct error *first = NULL;
	size_t before = source->plan.count;

	array_for_each(target, &source->targets)
		error_keep_first(&first, wait_plan_add(&source->plan, *target, NULL, wait));
	if (source->plan.count == before && !options->wait_program &&
	    (!first || first->code == ERROR_NOT_FOUND))
		error_keep_first(&first, plan_in_kernel(session, source, wait));
	if (source->plan.count > before)
		return NULL;
	if (!options->wait_program && !options->wait_module)
		first = error_hint(first, "--wait looks in -x or -m; else in the --pid processes; "
					  "else in the kernel");
	return error_wrap(take(first), "--wait %s", wait->spec.name);
}

static struct error *plan_waits(struct session *session, struct declared_source *source)
{
	const struct session_options *options = session->options;

	array_for_each(text, &options->waits)
		TRY(add_wait(source, *text, NULL));
	TRY(open_programs(session, source));
	array_for_each(wait, &source->waits)
		TRY(plan_wait(session, source, wait));
	array_for_each(warning, &source->plan.warnings)
		log_text(LOG_NOTE, *warning);
	for (size_t i = 0; options->user && i < runtime_wait_count; i++)
		if (!options->filters.types.count ||
		    strings_contain(&options->filters.types, wait_type_name(runtime_waits[i].type)))
			TRY(add_wait(source, runtime_waits[i].spec, &runtime_waits[i]));
	return NULL;
}

static bool has_runtimes(const struct declared_source *source)
{
	return array_any(wait, &source->waits, wait->row);
}

static struct error *prepare(struct session *session, void **state)
{
	const struct lprobe *skeleton = session->skeleton;
	struct declared_source *source;

	if (!session->options->user && !session->options->waits.count)
		return NULL;
	*state = source = xcalloc(1, sizeof(*source));
	source->files.aggregator = session->aggregator;
	TRY(plan_waits(session, source));
	array_for_each(wait, &source->waits)
		wait->wants_holders = aggregator_settings(session->aggregator)->holders;
	skeleton->rodata->has_declared_waits = true;
	if (array_any(probe, &source->plan, !probe->file)) {
		use_program(skeleton->progs.lp_declared_kernel);
		use_program(skeleton->progs.lp_declared_exit);
	}
	if (has_runtimes(source) || array_any(probe, &source->plan, probe->file)) {
		skeleton->rodata->has_attach_cookies = source->files.has_cookies =
			kernel_has_attach_cookies();
		use_program(skeleton->progs.lp_declared_user);
		source->files.guard = session_uprobe_guard(session);
	}
	use_program(skeleton->progs.lp_declared_task_exit);
	use_program(skeleton->progs.lp_declared_exec);
	use_program(skeleton->progs.lp_declared_drop);
	use_map(skeleton->maps.declared_sites, DECLARED_SITES);
	use_map(skeleton->maps.declared_states, DECLARED_WAITS);
	use_map(skeleton->maps.declared_keys, aggregator_row_ids(session->aggregator));
	return NULL;
}

static void *tend(void *state)
{
	struct declared_source *source = state;

	while (!__atomic_load_n(&source->stopping, __ATOMIC_RELAXED)) {
		if (source->search)
			runtime_search_step(source->search);
		else
			probed_files_tend(&source->files);
		usleep(TEND_PAUSE_US);
	}
	probed_files_remove_all(&source->files);
	return NULL;
}

/* An open file would keep its mount busy. */
static void close_targets(struct declared_source *source)
{
	wait_plan_free(&source->plan);
	source->plan = (struct wait_plan){};
	while (source->targets.count)
		target_free(source->targets.items[--source->targets.count]);
	target_free(take(source->kernel_target));
}

static struct error *attach_planned(struct session *session, struct declared_source *source)
{
	struct probed_program *program;

	array_for_each(probe, &source->plan)
		if (probe->file)
			TRY(probed_files_add(&source->files, probe, &program));
	TRY(kernel_waits_attach(&source->kernel, session, &source->plan, &source->files));
	kernel_waits_missed(&source->kernel, session, source->states);
	close_targets(source);
	return NULL;
}

static struct error *start_search(struct session *session, struct declared_source *source)
{
	const struct session_filters *filters = &session->options->filters;

	array_for_each(id, filters->pids.count ? &filters->pids : &filters->tids)
		if (!filters->children)
			array_push(&source->pids, process_of_thread((pid_t)*id));
	return runtime_search_open(&source->files, &source->waits, &source->pids,
				   session->options->command, &source->search);
}

static struct error *attach(struct session *session, void *state)
{
	const struct lprobe *skeleton = session->skeleton;
	struct aggregator *aggregator = session->aggregator;
	struct declared_source *source = state;
	int failure;

	TRY(aggregator_map_array(aggregator, skeleton->maps.declared_sites,
				 (void **)&source->files.sites));
	TRY(aggregator_map_array(aggregator, skeleton->maps.declared_states,
				 (void **)&source->states));
	TRY(aggregator_map_array(aggregator, skeleton->maps.declared_keys, (void **)&source->keys));
	TRY(session_attach(session, skeleton->progs.lp_declared_task_exit));
	TRY(session_attach(session, skeleton->progs.lp_declared_exec));
	TRY(attach_planned(session, source));
	if (has_runtimes(source))
		TRY(start_search(session, source));
	probed_files_tend(&source->files);
	array_for_each(remark, &source->files.remarks)
		if (remark->unseen && session->options->waits.count)
			log_warning("not counting %s", remark->text);
	if (!source->search && !source->files.programs.count)
		return NULL;
	failure = pthread_create(&source->tender, NULL, tend, source);
	source->tending = !failure;
	return failure ? error_errno(failure, "cannot start a thread") : NULL;
}

struct sweep_job {
	struct session *session;
	const struct declared_source *source;
	uint64_t now_ns;
};

/* Only what is certain counts: a process that is stuck cannot be read. */
static bool call_was_left(const struct task_id *task, const struct declared_call *call,
			  uint64_t position)
{
	uint64_t stack_end = 0;
	uint64_t stack_pointer = call->goroutine ? 0 : thread_stack_pointer((pid_t)task->tid);

	if (stack_pointer > position && stack_pointer - position < SAME_STACK_REACH)
		return true;
	/* A thread that runs may have its return address in a register alone. */
	if (!call->goroutine && !stack_pointer && arch_has_link_register(arch_running()))
		return false;
	if (call->goroutine && !process_read((pid_t)task->pid, call->goroutine + GO_STACK_END,
					     &stack_end, sizeof(stack_end)))
		return false;
	return thread_return_address((pid_t)task->pid, stack_end + position, stack_pointer,
				     call->return_address) == RETURN_ADDRESS_GONE;
}

/* A thread's other waits are given up when it exits, but a goroutine's are no thread's. */
static bool is_over(const struct sweep_job *job, const struct context *context, size_t slot)
{
	const struct declared_call *call = &context->declared[slot];
	const struct wait *wait = &context->waits[slot];
	bool in_go = call->traits & DECLARED_IN_GO;

	if (job->source->files.too_fast[call->wait % DECLARED_WAITS])
		return true;
	if (!(call->traits & DECLARED_IN_PROGRAM) || context->task.pid & PID_OUTSIDE)
		return false;
	if (in_go && !process_live_thread((pid_t)context->task.pid))
		return true;
	if (!(call->traits & DECLARED_IS_CALL) || job->source->waits.items[call->wait].row ||
	    wait->start_ns + CHECKED_AGE_NS > job->now_ns)
		return false;
	return call_was_left(&context->task, call, wait->stack_pointer);
}

static void sweep_context(const struct context *context, void *data)
{
	const struct sweep_job *job = data;

	for (size_t i = 0; i < context->wait_count && i < SLEEP_DEPTH; i++)
		if (type_is_declared(context->waits[i].type) && is_over(job, context, i))
			program_run(job->session->skeleton->progs.lp_declared_drop,
				    context->declared[i].context, context->waits[i].start_ns);
}

/* Gives up the waits whose end will never come. */
static void sweep(struct session *session, void *state)
{
	struct declared_source *source = state;

	source->swept_ns = clock_now_ns();
	if (source->states && array_any(wait, &source->waits, source->states[wait->id].hits))
		contexts_visit(session->aggregator, sweep_context,
			       &(struct sweep_job){ session, source, source->swept_ns });
}

static void tick(struct session *session, void *state)
{
	struct declared_source *source = state;

	array_for_each(wait, &source->waits) {
		uint64_t rate = session_rate_exceeded(session, &source->rates[wait->id],
						      source->states[wait->id].hits);

		if (!rate || source->files.too_fast[wait->id])
			continue;
		__atomic_store_n(&source->files.too_fast[wait->id], true, __ATOMIC_RELAXED);
		kernel_waits_detach_one(&source->kernel, wait->id);
		probed_files_remark(
			&source->files, WAIT_BIT(wait->row ? wait->row->type : WAIT_DECLARED),
			"%s after it was detached at %s hits a second (--max-rate is %" PRIu64 ")",
			wait->spec.name, format_count(rate).text, session->options->max_rate);
	}
	if (clock_now_ns() - source->swept_ns > SWEEP_PAUSE_NS)
		sweep(session, source);
}

static void detach(struct session *session, void *state)
{
	struct declared_source *source = state;

	__atomic_store_n(&source->stopping, true, __ATOMIC_RELAXED);
	if (session->stop_ns)
		kernel_waits_missed(&source->kernel, session, source->states);
	kernel_waits_detach(&source->kernel);
}

static void describe_row(struct session *session, void *state, const struct row *row,
			 struct row_info *info)
{
	const struct declared_source *source = state;

	if (type_is_declared(row->key.type))
		declared_row_describe(session, &source->waits.items[origin_wait(row->key.origin)],
				      row, source->keys, info);
}

static void record(struct session *session, void *state, const struct snapshot *snapshot _unused_,
		   struct recording *recording)
{
	struct declared_source *source = state;

	array_for_each(wait, &source->waits) {
		const char *type = wait_type_name(wait->row ? wait->row->type : WAIT_DECLARED);

		recording_add_type(recording, type);
		recording_add_source(recording, type,
				     !wait->row && source->kernel.probes.count ? "kprobe"
									       : "uprobe");
	}
	recording_add_loss(
		recording,
		(struct rec_loss){ "declared-hits", "hits of --wait came while other BPF code ran",
				   NULL,
				   kernel_waits_missed(&source->kernel, session, source->states) });
	pthread_mutex_lock(&source->files.remarks_lock);
	array_for_each(remark, &source->files.remarks) {
		recording_add_note(recording, remark->unseen ? REC_NOTE_UNSEEN : REC_NOTE_PLAIN,
				   remark->text);
		for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
			if (remark->unseen & WAIT_BIT(type))
				recording_add_unseen_type(recording, wait_type_name(type));
	}
	pthread_mutex_unlock(&source->files.remarks_lock);
}

static void free_source(void *state)
{
	struct declared_source *source = state;

	if (source->tending)
		pthread_join(source->tender, NULL);
	runtime_search_free(source->search);
	probed_files_free(&source->files);
	kernel_waits_free(&source->kernel);
	close_targets(source);
	array_for_each(wait, &source->waits)
		wait_spec_free(&wait->spec);
	array_free(&source->waits);
	array_free(&source->targets);
	array_free(&source->pids);
	free(source);
}

const struct source_ops declared_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.before_snapshot = sweep,
	.detach = detach,
	.describe_row = describe_row,
	.record = record,
	.free = free_source,
};
