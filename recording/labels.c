#include "recording/labels.h"

#include <string.h>

#include "recording/telling.h"
#include "util/format.h"
#include "util/text.h"

char *task_label(const struct rec_task *task)
{
	if (!rec_task_is_known(task))
		return xstrdup("unknown");
	if (!task->tid && !task->pid)
		return xstrdup(task->comm);
	return xasprintf("%s (%u)", task->comm ?: "task", task->tid ?: task->pid);
}

char *tasks_label(const struct rec_task *task, size_t count)
{
	return count > 1 ? xasprintf("%s (%zu tasks)", task->comm ?: "unnamed", count)
			 : task_label(task);
}

char *frame_source(const struct rec_frame *frame)
{
	if (frame->file && frame->line)
		return xasprintf("%s:%u", frame->file, frame->line);
	return xstrdup(frame->file);
}

uint64_t lock_unknown_holder_ns(const struct rec_lock *lock)
{
	uint64_t left = lock->waits.total_ns;

	array_for_each(holder, &lock->holders)
		left = subtract_capped(left, (*holder)->waits.total_ns);
	return left;
}

/* Waits for an rwsem's own wait_lock have no mode, and do not count here. */
enum wait_mode lock_only_mode(const struct rec_lock *lock)
{
	bool seen[WAIT_MODE_COUNT] = {};

	array_for_each(path, &lock->paths)
		seen[(*path)->mode] = true;
	if (seen[WAIT_READ] == seen[WAIT_WRITE])
		return WAIT_EXCLUSIVE;
	return seen[WAIT_READ] ? WAIT_READ : WAIT_WRITE;
}

/* Only fsfreeze and its like take a superblock's writers' lock for writing. */
const char *lock_meaning(const char *name, enum wait_mode mode)
{
	if (!name || !(strstr(name, "sb_writers.rw_sem") || strstr(name, "s_writers.rw_sem")))
		return NULL;
	return mode == WAIT_WRITE ? "freezing a file system" : "frozen file system";
}

char *lock_kind_label(const struct rec_lock *lock)
{
	uint64_t in_mode[WAIT_MODE_COUNT] = {};
	enum wait_mode only = lock_only_mode(lock);
	const char *meaning = lock_meaning(lock->id.name, only);
	struct text label = {};

	array_for_each(path, &lock->paths)
		in_mode[(*path)->mode] =
			add_capped(in_mode[(*path)->mode], (*path)->waits.total_ns);
	text_add(&label, lock->id.type ?: "lock");
	for (enum wait_mode mode = WAIT_READ; mode < WAIT_MODE_COUNT; mode++) {
		if (only == mode)
			text_printf(&label, ", %s", wait_mode_name(mode));
		else if (in_mode[mode])
			text_printf(&label, ", %s %s",
				    format_share(in_mode[mode], lock->waits.total_ns).text,
				    wait_mode_name(mode));
	}
	if (meaning)
		text_printf(&label, ", %s", meaning);
	if (lock->id.object)
		text_printf(&label, ", %s %s", lock->id.user ? "in" : "module",
			    path_base(lock->id.object));
	return text_take(&label);
}

char *lock_lasting_name(const struct rec_lock *lock)
{
	_free_ char *family = rec_name_without_indexes(lock->id.name);

	if (str_equal(lock->id.named_by, "address"))
		return xasprintf("unnamed %s", lock->id.type ?: "lock");
	if (lock->id.user && lock->id.object)
		return xasprintf("%s:%s", path_base(lock->id.object), family);
	return take(family);
}

static bool in_c_library(const struct rec_frame *frame)
{
	static const char *const libraries[] = { "libc.so*",	"libc-[0-9]*", "libc.musl-*",
						 "libpthread*", "ld-musl-*",   "\\[vdso]" };

	for (size_t i = 0; frame->object && i < ARRAY_SIZE(libraries); i++)
		if (glob_matches(libraries[i], path_base(frame->object)))
			return true;
	return false;
}

const struct rec_frame *stack_program_caller(const struct rec_stack *stack)
{
	if (!stack || !(stack->program_at || in_c_library(stack->frames)))
		return NULL;
	for (size_t i = stack->program_at; i < stack->count; i++)
		if (!in_c_library(&stack->frames[i]))
			return stack->frames[i].function ? &stack->frames[i] : NULL;
	return NULL;
}

struct rec_place stack_place(const struct rec_stack *stack)
{
	return (struct rec_place){ stack ? rec_stack_telling_frame(stack) : NULL,
				   stack_program_caller(stack) };
}

static void add_place(struct text *label, struct rec_place place)
{
	const char *in = place.in ? place.in->function : NULL;

	if (in)
		text_printf(label, " in %s", in);
	if (place.from && !str_equal(place.from->function, in))
		text_printf(label, "%s %s", in ? ", from" : " in", place.from->function);
}

static void add_state(struct text *label, const struct rec_cause *cause, struct rec_place place)
{
	static const char *const phrases[REC_STATE_COUNT] = {
		[REC_UNKNOWN] = "was in an unknown state",
		[REC_RUNNING] = "was running",
		[REC_IO] = "waited for disk I/O",
		[REC_SLEEPING] = "slept",
		[REC_PREEMPTED] = "was preempted, and had no CPU",
		[REC_THROTTLED] = "was throttled by cpu.max",
		[REC_STOPPED] = "was stopped, traced or frozen",
		[REC_LOCK] = "waited for",
	};

	text_printf(label, " %s", phrases[cause->state]);
	if (cause->state == REC_THROTTLED && cause->task.cgroup)
		text_printf(label, " of %s", cause->task.cgroup);
	if (cause->state == REC_LOCK)
		text_printf(label, " %s", cause->lock ?: "a lock");
	/* That it waited in a futex adds nothing. */
	if (cause->state == REC_LOCK && place.from)
		place.in = NULL;
	if (state_has_place(cause->state))
		add_place(label, place);
}

bool state_has_place(enum rec_state state)
{
	return state == REC_RUNNING || state == REC_IO || state == REC_SLEEPING ||
	       state == REC_LOCK;
}

bool cause_is_known(const struct rec_cause *cause)
{
	return cause->state != REC_UNKNOWN || cause->through.count;
}

static void add_subject(struct text *label, const struct rec_task *task, size_t count)
{
	_free_ char *name = tasks_label(task, count);
	bool first = !label->length;

	if (!rec_task_is_known(task))
		text_add(label, first ? "the holder" : " held by an unknown task, which");
	else if (first)
		text_add(label, name);
	else
		text_printf(label, " held by %s, which", name);
}

char *cause_label(const struct rec_cause *cause, size_t task_count, struct rec_place place)
{
	struct text label = {};

	if (!cause_is_known(cause))
		return xstrdup("unknown");
	for (size_t i = 0; i < cause->through.count; i++) {
		add_subject(&label, &cause->through.links[i].task, 1);
		text_printf(&label, " waited for %s,", cause->through.links[i].lock ?: "a lock");
	}
	add_subject(&label, &cause->task, task_count);
	add_state(&label, cause, place);
	return text_take(&label);
}

char *other_label(const struct rec_other *other, struct rec_place place)
{
	static const char *const phrases[REC_OTHER_KIND_COUNT] = {
		[REC_OTHER_IO] = "waited for disk I/O",
		[REC_OTHER_UNINTERRUPTIBLE] = "slept uninterruptibly",
		[REC_OTHER_FUTEX] = "slept on a futex",
	};
	struct text label = {};

	text_printf(&label, "%s %s", other->comm ?: "other tasks", phrases[other->kind]);
	add_place(&label, place);
	return text_take(&label);
}
