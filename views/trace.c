/*
 * Chrome's trace format, for Perfetto: the worst and the open waits on their threads, beside what
 * the holders did meanwhile, and a counter of the tasks that waited for each of the worst locks.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "recording/timeline.h"
#include "util/json_text.h"
#include "views/view.h"

#define COUNTED_LOCKS 10
#define STUCK_SHOWN 100
/* Beyond every real id, for the counters and for tasks that have none. */
#define SPARE_ID (1U << 30)

struct span {
	int64_t from_ns, to_ns;
};

struct thread {
	uint32_t pid, tid;
	struct {
		ARRAY_OF(struct span);
	} busy; /* what its track has already, in order of start */
};

struct tracer {
	struct json_object *events;
	struct map threads, processes;
	int64_t zero_ns; /* Perfetto drops what comes before time zero */
	uint64_t flows;
};

static void set_microseconds(struct json_object *event, const char *key, uint64_t ns)
{
	_free_ char *digits = xasprintf("%" PRIu64 ".%03" PRIu64, ns / 1000, ns % 1000);

	json_object_object_add(event, key, json_object_new_double_s((double)ns / 1000, digits));
}

static struct json_object *add_event(struct tracer *tracer, const char *phase, const char *name,
				     const struct thread *thread, int64_t time_ns)
{
	struct json_object *event = json_push_object(tracer->events);

	json_set_string(event, "ph", phase);
	json_set_string(event, "name", name);
	json_set_number(event, "pid", thread->pid);
	json_set_number(event, "tid", thread->tid);
	set_microseconds(event, "ts", time_ns - tracer->zero_ns);
	return event;
}

static void add_name(struct tracer *tracer, const char *key, const struct thread *thread,
		     const char *name)
{
	json_set_string(
		json_set_object(add_event(tracer, "M", key, thread, tracer->zero_ns), "args"),
		"name", name ?: "unknown");
}

static struct thread *thread_of(struct tracer *tracer, const struct rec_task *task)
{
	const uint64_t key[] = { task->pid, task->tid, task->tid ? 0 : (uintptr_t)task->comm };
	struct thread *thread = map_get_or_new(&tracer->threads, key, sizeof(key), sizeof(*thread));

	if (thread->tid)
		return thread;
	thread->tid = task->tid ?: SPARE_ID + tracer->threads.count;
	thread->pid = task->pid ?: thread->tid;
	add_name(tracer, "thread_name", thread, task->comm);
	if (map_add(&tracer->processes, &thread->pid, sizeof(thread->pid)) ||
	    thread->pid == thread->tid)
		add_name(tracer, "process_name", thread, task->comm);
	return thread;
}

static void set_stack(struct json_object *args, const struct rec_stack *stack)
{
	_text_ struct text frames = {};

	for (size_t i = 0; stack && i < stack->count; i++) {
		_free_ char *source = frame_source(&stack->frames[i]);

		text_printf(&frames, "%s%s%s\n", stack->frames[i].function ?: "unknown",
			    source ? " " : "", source ?: "");
	}
	json_set_string(args, "stack", frames.data);
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

static void add_slice(struct tracer *tracer, struct thread *thread, struct span span,
		      const char *category, const char *name, struct json_object *args)
{
	struct json_object *event = add_event(tracer, "X", name, thread, span.from_ns);

	json_set_string(event, "cat", category);
	set_microseconds(event, "dur", span.to_ns - span.from_ns);
	json_object_object_add(event, "args", json_object_get(args));
	array_push(&thread->busy, span);
}

/* Slices of one track may not cross, and one holder keeps many waiting. So it gets the gaps. */
static void fill_gaps(struct tracer *tracer, struct thread *thread, struct span span,
		      const char *name, struct json_object *args)
{
	size_t count = thread->busy.count;

	array_sort(&thread->busy, compare_spans);
	for (size_t i = 0; i <= count && span.from_ns < span.to_ns; i++) {
		struct span busy =
			i < count ? thread->busy.items[i] : (struct span){ span.to_ns, span.to_ns };

		if (busy.from_ns > span.from_ns)
			add_slice(tracer, thread,
				  (struct span){ span.from_ns, MIN(busy.from_ns, span.to_ns) },
				  "holder", name, args);
		span.from_ns = MAX(span.from_ns, busy.to_ns);
	}
}

/* An arrow from the holder to the waiter, mid-wait. A flow's step binds to the slice around it. */
static void add_flow(struct tracer *tracer, const struct thread *holder,
		     const struct thread *waiter, struct span span)
{
	int64_t middle = span.from_ns + (span.to_ns - span.from_ns) / 2;
	struct json_object *ends[] = { add_event(tracer, "s", "blocks", holder, middle),
				       add_event(tracer, "t", "blocks", waiter, middle) };

	tracer->flows++;
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		json_set_string(ends[i], "cat", "holder");
		json_set_number(ends[i], "id", tracer->flows);
	}
}

static struct span span_of(const struct rec_worst *wait)
{
	return (struct span){ wait->start_ns,
			      timeline_shift(wait->start_ns, wait->wait_ns, false) };
}

static void add_wait(struct tracer *tracer, const struct rec_worst *wait, bool open)
{
	_free_ char *because = cause_label(&wait->cause, 1, stack_place(wait->cause.stack));
	_free_ char *name =
		xasprintf("%s %s", open ? "STUCK on" : "waits for", wait->lock ?: "a lock");
	_json_ struct json_object *args = json_object_new_object();

	json_set_string(args, "lock", wait->lock);
	json_set_string(args, "type", wait->type);
	json_set_string(args, "what", wait->what);
	json_set_string(args, "because", because);
	set_stack(args, wait->stack);
	add_slice(tracer, thread_of(tracer, &wait->task), span_of(wait), "wait", name, args);
}

/* The holder of @held is @link's task, which is in @state, or else waits for @link's lock. */
static const struct thread *add_holder(struct tracer *tracer, const struct rec_link *link,
				       const char *held, const char *state, struct span span)
{
	_free_ char *name = xasprintf("holds %s: %s", held ?: "a lock", state);
	_json_ struct json_object *args = json_object_new_object();
	struct thread *thread = thread_of(tracer, &link->task);

	json_set_string(args, "state", state);
	json_set_string(args, "waits_for", link->lock);
	json_set_string(args, "cgroup", link->task.cgroup);
	set_stack(args, link->stack);
	fill_gaps(tracer, thread, span, name, args);
	return thread;
}

static void add_holders(struct tracer *tracer, const struct rec_worst *wait)
{
	const struct rec_cause *cause = &wait->cause;
	const struct rec_link last = { cause->task, cause->lock, NULL, cause->stack };
	const struct thread *waiter = thread_of(tracer, &wait->task);
	const char *held = wait->lock;

	for (size_t i = 0; i <= cause->through.count; i++) {
		const struct rec_link *link =
			i < cause->through.count ? &cause->through.links[i] : &last;
		const struct thread *holder;

		if (!rec_task_is_known(&link->task))
			return;
		holder = add_holder(tracer, link, held,
				    rec_state_name(link == &last ? cause->state : REC_LOCK),
				    span_of(wait));
		add_flow(tracer, holder, waiter, span_of(wait));
		waiter = holder;
		held = link->lock;
	}
}

static void add_counters(struct tracer *tracer, const struct recording *recording)
{
	const struct thread track = { .pid = SPARE_ID, .tid = SPARE_ID };
	size_t steps = timeline_steps(recording);

	if (steps)
		add_name(tracer, "process_name", &track, "Tasks waiting, on average");
	for (size_t i = 0; i < MIN(recording->locks.count, COUNTED_LOCKS); i++) {
		const struct rec_lock *lock = recording->locks.items[i];
		_free_ char *name = xasprintf("%zu. %s", i + 1, lock->id.name);

		for (size_t step = 0; lock->timeline.count && step <= steps; step++) {
			double span = (double)timeline_span_ns(recording, step, step + 1);
			int64_t time_ns =
				timeline_shift(0, timeline_span_ns(recording, 0, step), false);

			json_object_object_add(
				json_set_object(add_event(tracer, "C", name, &track, time_ns),
						"args"),
				"tasks",
				json_object_new_double(
					span > 0 ? (double)timeline_at(lock, step) / span : 0));
		}
	}
}

/* An open wait, as if it had ended with the recording. */
static struct rec_worst as_ended(const struct recording *recording, const struct rec_stuck *stuck)
{
	uint64_t ns = MIN(stuck->wait_ns, recording->origin.duration_ns);
	struct rec_worst wait = {
		stuck->task, stuck->lock,
		stuck->type, stuck->what,
		stuck->mode, timeline_shift(0, recording->origin.duration_ns - ns, false),
		ns,	     stuck->stack,
		stuck->cause
	};

	if (!cause_is_known(&wait.cause))
		wait.cause =
			(struct rec_cause){ .task = stuck->holder, .stack = stuck->holder_stack };
	return wait;
}

void format_trace(const struct recording *recording, struct text *out)
{
	_json_ struct json_object *document = json_object_new_object();
	struct tracer tracer = { .events = json_set_array(document, "traceEvents") };
	_array_ ARRAY(struct rec_worst) waits = {};
	_free_ char *zero = NULL;

	array_for_each(worst, &recording->worst) {
		array_push(&waits, *worst);
		tracer.zero_ns = MIN(tracer.zero_ns, worst->start_ns);
	}
	for (size_t i = 0; i < MIN(recording->stuck.count, STUCK_SHOWN); i++)
		array_push(&waits, as_ended(recording, &recording->stuck.items[i]));
	array_for_each(wait, &waits)
		add_wait(&tracer, wait, wait >= waits.items + recording->worst.count);
	array_for_each(wait, &waits)
		add_holders(&tracer, wait);
	add_counters(&tracer, recording);
	zero = timeline_date(recording, tracer.zero_ns);
	json_set_string(document, "displayTimeUnit", "ms");
	json_set_string(json_set_object(document, "otherData"), "started", zero);
	text_add_json(out, document, false);
	text_add(out, "\n");
	map_for_each(entry, &tracer.threads)
		array_free(&((struct thread *)entry->value)->busy);
	map_free_values(&tracer.threads);
	map_free(&tracer.processes);
}
