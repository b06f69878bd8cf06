#include "analysis/managed.h"

#include <string.h>
#include <sys/param.h>

#include "analysis/cpython.h"
#include "analysis/hotspot_frames.h"
#include "symbols/user/program.h"
#include "util/clock.h"

/* A program may load a JVM and never start it. After so long, it is asked ever less often. */
#define STARTING_NS (10 * NS_PER_S)

struct managed_process {
	pid_t pid;
	struct space *space;
	char *file;
	const struct cpython *python; /* or else it is a JVM */
	struct hotspot jvm;
	uint64_t code_start, code_offset; /* of its libjvm.so, in memory and in the file */
	uint64_t found_ns, tried_ns;
	bool is_settled, is_readable;
	struct process_memory memory; /* as of this update */
};

static struct managed_process *process_of(const struct managed_processes *managed, pid_t pid)
{
	return map_get(&managed->processes, &pid, sizeof(pid));
}

static void forget_memory(struct managed_process *process)
{
	memory_free(&process->memory);
	process->memory = (struct process_memory){ .pid = process->pid };
}

static void process_free(struct managed_process *process)
{
	memory_free(&process->memory);
	free(process->file);
	free(process);
}

static void note_code(void *data, struct space *space, pid_t pid, const struct mapping *mapping)
{
	struct managed_processes *managed = data;
	const char *file = path_base(mapping->path);
	struct managed_process *known = process_of(managed, pid);
	bool is_python = file_is_cpython(file);

	/* In a process with both, the first is followed. */
	if (known || (!is_python && !str_starts(file, HOTSPOT_FILE)))
		return;
	known = map_get_or_new(&managed->processes, &pid, sizeof(pid), sizeof(*known));
	*known = (struct managed_process){
		pid,
		space,
		xstrndup(file, strcspn(file, " ")),
		cpython_named(file),
		.code_start = mapping->start,
		.code_offset = mapping->file_offset,
		.found_ns = clock_now_ns(),
		.memory.pid = pid,
	};
	space_keep(space);
}

static enum hotspot_state read_jvm(struct managed_process *process)
{
	struct object *object =
		space_code(process->space, clock_now_ns(), (struct address){ process->code_start })
			.object;
	struct link_address start;

	if (!object || !program_code_mapped_at(object->image, process->code_offset, &start))
		return HOTSPOT_UNREADABLE;
	return hotspot_read(object->image, process->code_start - start.value, &process->memory,
			    &process->jvm);
}

static void settle(struct managed_processes *managed, struct managed_process *process)
{
	uint64_t now = clock_now_ns(), age = now - process->found_ns;
	struct managed_runtime runtime;
	enum hotspot_state state;

	if (file_is_cpython(process->file)) {
		process->is_readable = process->python;
		if (process->python)
			runtime = cpython_runtime(process->python);
	} else {
		if (age > STARTING_NS && now - process->tried_ns < age / 8)
			return;
		process->tried_ns = now;
		state = read_jvm(process);
		if (state == HOTSPOT_STARTING)
			return;
		process->is_readable = state == HOTSPOT_READY;
		runtime = process->jvm.runtime;
	}
	process->is_settled = true;
	if (!process->is_readable || !managed->publish(managed->data, process->pid, &runtime))
		strings_add_once(&managed->unreadable, process->file);
}

static void drop_ended(struct managed_processes *managed)
{
	_cleanup_(map_free) struct map before = managed->processes;

	managed->processes = (struct map){};
	map_for_each(entry, &before) {
		struct managed_process *process = entry->value;

		forget_memory(process);
		if (!space_has_ended(process->space)) {
			*map_slot(&managed->processes, entry->key, entry->key_size) = process;
			continue;
		}
		managed->publish(managed->data, process->pid, NULL);
		process_free(process);
	}
}

void managed_start(struct managed_processes *managed)
{
	const struct cpython *python;

	for (size_t i = 0; (python = cpython_version(i)); i++) {
		struct managed_runtime runtime = cpython_runtime(python);

		managed->publish(managed->data, cpython_key(python), &runtime);
	}
}

void managed_update(struct managed_processes *managed, struct spaces *spaces)
{
	drop_ended(managed);
	spaces_visit_new_code(spaces, note_code, managed);
	map_for_each(entry, &managed->processes)
		if (!((struct managed_process *)entry->value)->is_settled)
			settle(managed, entry->value);
}

static void read_python(struct managed_process *process, struct user_stack *stack,
			const __u64 *frames)
{
	for (size_t i = 0; i < stack->shape.frame_count; i++)
		if (!cpython_add_frame(process->python, &process->memory, frames + 2 * i,
				       &stack->managed))
			break;
	if (stack->purpose == PURPOSE_UNKNOWN && stack->managed.count)
		cpython_classify(process->python, &process->memory, frames, stack);
}

static void read_java(struct managed_process *process, struct user_stack *stack,
		      const __u64 *frames, uint64_t blocker)
{
	for (size_t i = 0; i < stack->shape.frame_count; i++)
		hotspot_add_frames(&process->jvm, &process->memory, frames + 2 * i,
				   !i && stack->shape.use == FUTEX_USE_MONITOR, &stack->managed);
	hotspot_classify(&process->jvm, &process->memory, blocker, stack);
}

void managed_read_stack(struct managed_processes *managed, struct user_stack *stack,
			const struct stack *words)
{
	struct managed_process *process = process_of(managed, stack->pid);
	const __u64 *frames = words->frames + MANAGED_WORD_FRAMES;

	stack->type = WAIT_FUTEX;
	stack->purpose = PURPOSE_UNKNOWN;
	if (stack->shape.use == FUTEX_USE_GIL || stack->shape.use == FUTEX_USE_MONITOR) {
		stack->purpose = PURPOSE_LOCK;
		stack->type = stack->shape.use == FUTEX_USE_GIL ? WAIT_GIL : WAIT_MONITOR;
	}
	stack->proof = stack->purpose == PURPOSE_UNKNOWN ? PROOF_PEER : PROOF_NONE;
	stack->shape.frame_count = MIN(stack->shape.frame_count, MANAGED_FRAME_LIMIT);
	if (!process || process->space != stack->space || !process->is_readable ||
	    !process->python != (stack->shape.kind == STACK_HOTSPOT))
		return;
	stack->runtime = xstrdup(process->file);
	if (process->python)
		read_python(process, stack, frames);
	else
		read_java(process, stack, frames,
			  words->frames[MANAGED_WORD_SUBJECT] & ~MANAGED_MARK);
}

void managed_join_stack(struct user_stack *stack, const struct user_stack *native)
{
	if (native && native->on_python_semaphore)
		return;
	stack->purpose = native && native->purpose == PURPOSE_IDLE ? PURPOSE_IDLE : PURPOSE_UNKNOWN;
	stack->proof = PROOF_NONE;
}

void managed_keep_spaces(struct managed_processes *managed)
{
	map_for_each(entry, &managed->processes)
		space_keep(((struct managed_process *)entry->value)->space);
}

void managed_free(struct managed_processes *managed)
{
	map_for_each(entry, &managed->processes)
		process_free(entry->value);
	map_free(&managed->processes);
	strings_free(&managed->unreadable);
}
