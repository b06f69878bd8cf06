#include "measure/hit_taps.h"

#include <string.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/memory_map.h"
#include "probe/plan.h"
#include "probe/probed_image.h"
#include "probe/user_exits.h"
#include "symbols/user/program.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/map.h"

/* Each runs for every system call, and the kernel takes only 64 programs on one event. */
#define RAW_SYSCALLS_MAX 16

/* One group while it is being attached. Its places are all in one file. */
struct job {
	const struct tapping *tapping;
	struct hit_group *group;
	uint32_t id;
	struct taps *taps;
	struct probed_image file;
};

static void job_free(struct job *job)
{
	probed_image_close(&job->file);
}

static struct error *attach_program(struct job *job, const struct probe *event, uint32_t events)
{
	struct aggregator *aggregator = job->tapping->aggregator;
	const struct program_copy copy = { aggregator_skeleton(aggregator)->progs.lp_hit, job->id,
					   events, .tracepoint = event->is_tracepoint };
	int program, fd;
	uint64_t id;

	TRY(interrupt_check());
	TRY(tracefs_event_id(job->tapping->tracefs, event->group, event->event, &id));
	TRY(aggregator_copy_program(aggregator, &copy, &program));
	TRY(program_attach_event(program, id, &fd));
	array_push(&job->taps->fds, fd);
	return NULL;
}

static void note_kprobe(struct job *job, const struct probe *probe)
{
	if (probe->kind == KPROBE && !probe->is_tracepoint)
		array_push(&job->taps->kprobes, probe_copy(probe));
}

/* The kernel refuses two probes on one marker unless both have its semaphore. */
static char *helper_location(const struct job *job, const struct probe *place, uint64_t file_offset)
{
	const char *semaphore = strchr(strrchr(place->location, ':') ?: "", '(');
	_free_ char *plain = NULL;

	if (!job->file.image)
		return xstrdup(place->location);
	plain = user_file_location(&job->file.file, file_offset);
	return xasprintf("%s%s", plain, semaphore ?: "");
}

/* A probe of this run's own, without arguments, in the event for @events. */
static struct error *place_helper(struct job *job, const struct probe *place, uint64_t file_offset,
				  uint32_t events, bool is_return, struct probe *helper)
{
	/* The kernel takes any two raw addresses in one event for the same. */
	size_t apart = str_starts(place->location, "0x") ? job->taps->kprobes.count : 0;

	probe_free(helper);
	*helper = (struct probe){
		.kind = place->kind,
		.event = xasprintf("tap_%u_%u_%zu", job->id, events, apart),
		.is_return = is_return,
		.return_slots = place->return_slots
					?: return_slots_among(job->tapping->request->probes->count),
		.location = helper_location(job, place, file_offset),
	};
	TRY(temp_probes_place(job->tapping->temp_probes, helper));
	note_kprobe(job, helper);
	return NULL;
}

static struct error *attach_helpers(struct job *job, uint32_t events, bool is_return)
{
	_cleanup_(probe_free) struct probe helper = {};

	array_for_each(place, job->group) {
		TRY(place_helper(job, *place, (*place)->file_offset, events, is_return, &helper));
		if (str_starts(helper.location, "0x") ||
		    place + 1 == job->group->items + job->group->count)
			TRY(attach_program(job, &helper, events));
	}
	return NULL;
}

/*
 * A BPF program cannot wait for a page of a program's memory, but tracefs does. So the event that
 * fetches the arguments is armed too, though nobody reads it: the last to be armed runs first.
 */
static struct error *touch_memory_first(struct job *job)
{
	const struct probe *place = job->group->items[0];
	uint64_t id;
	int fd;

	if (!job->group->reads_memory)
		return NULL;
	TRY(tracefs_event_id(job->tapping->tracefs, place->group, place->event, &id));
	TRY(event_arm(id, &fd));
	array_push(&job->taps->fds, fd);
	return NULL;
}

static struct error *attach_to_places(struct job *job, uint32_t events)
{
	const struct hit_group *group = job->group;

	if (group->needs_own_event || group->reads_memory)
		return attach_helpers(job, events, group->items[0]->is_return);
	array_for_each(place, group)
		note_kprobe(job, *place);
	return attach_program(job, group->items[0], events);
}

static void add_event(struct map *instructions, uint64_t offset, uint32_t event)
{
	*(uint32_t *)map_get_or_new(instructions, &offset, sizeof(offset), sizeof(event)) |= event;
}

static struct error *find_ends(struct job *job, const struct probe *entry, struct map *instructions)
{
	static const uint32_t events[] = {
		[EXIT_RETURN] = TAP_RETURNS,	[EXIT_JUMP] = TAP_JUMPS_OUT,
		[EXIT_ESCAPE] = TAP_JUMPS_OUT,	[EXIT_CALLEE_RETURN] = TAP_RETURNS_IN_CALLEE,
		[EXIT_CALL_SITE] = TAP_IS_BACK,
	};
	_array_ struct user_exits exits = {};

	TRY(user_exits_find(job->file.image, entry->file_offset, &exits));
	if (exits.escapes)
		log_note("%s can leave by a tail call that cannot be followed. Such a call is %s.",
			 entry->symbol,
			 exits.call_sites ? "timed only if its own file makes it directly"
					  : "not timed");
	add_event(instructions, entry->file_offset, TAP_BEGINS);
	array_for_each(exit, &exits)
		add_event(instructions, exit->file_offset, events[exit->kind]);
	return NULL;
}

/* One instruction gets one probe, so that what it means happens in order. */
static struct error *attach_to_calls_in_program(struct job *job)
{
	_cleanup_(map_free_values) struct map instructions = {};
	_cleanup_(map_free) struct map attached = {};
	_cleanup_(probe_list_free) struct probe_list helpers = {};

	job->group->layout.in_go =
		program_is_go_at(job->file.image, job->group->items[0]->file_offset);
	array_for_each(place, job->group)
		TRY(find_ends(job, *place, &instructions));
	map_for_each(each, &instructions)
		TRY(place_helper(job, job->group->items[0], *(const uint64_t *)each->key,
				 *(const uint32_t *)each->value, false,
				 array_push(&helpers, (struct probe){})));
	map_for_each(each, &instructions)
		if (map_add(&attached, each->value, sizeof(uint32_t)))
			TRY(attach_program(job, &helpers.items[each - instructions.items],
					   *(const uint32_t *)each->value));
	return NULL;
}

/* Of sys_enter_NAME or sys_exit_NAME; -1 if the kernel does not show it. */
static int syscall_number(const struct tapping *tapping, const char *event)
{
	const char *name = str_after(event, "sys_enter_") ?: str_after(event, "sys_exit_");
	_free_ char *variable = xasprintf("__syscall_meta__%s", name ?: "");
	const struct ksym *metadata =
		kallsyms_unique(kernel_kallsyms(tapping->kernel), NULL, variable);
	long offset =
		btf_member_offset(kernel_btf(tapping->kernel), "syscall_metadata", "syscall_nr");
	int number;

	if (!metadata || offset < 0 ||
	    !aggregator_read_kernel(tapping->aggregator, metadata->address.value + offset, &number,
				    sizeof(number)))
		return -1;
	return number;
}

/*
 * Where a program on a system call's own event can be preempted (Linux 7.3), the kernel skips it
 * for all other tasks on that CPU meanwhile. Those of raw_syscalls cannot be, and see the same
 * record.
 */
static struct error *attach_to_syscall(struct job *job)
{
	const struct tapping *tapping = job->tapping;
	const struct probe *own = job->group->items[0];
	struct probe raw = { .group = "raw_syscalls", .is_tracepoint = true };
	size_t count = 0;

	array_for_each(probe, tapping->request->probes)
		count += str_equal(probe->group, own->group);
	if (count <= RAW_SYSCALLS_MAX &&
	    kallsyms_unique(kernel_kallsyms(tapping->kernel), NULL, "trace_call_bpf_faultable"))
		job->group->layout.syscall = 1 + syscall_number(tapping, own->event);
	raw.event = str_starts(own->event, "sys_enter_") ? "sys_enter" : "sys_exit";
	return attach_program(job, job->group->layout.syscall ? &raw : own, TAP_IS_HIT);
}

static struct error *attach_group(struct job *job)
{
	const struct hit_layout *layout = &job->group->layout;

	if (layout->in_tracepoint && str_equal(job->group->items[0]->group, "syscalls"))
		return attach_to_syscall(job);
	if (job->tapping->request->slower_ns && layout->in_program)
		return attach_to_calls_in_program(job);
	if (job->tapping->request->slower_ns)
		return attach_helpers(job, TAP_HAS_RETURNED, true)
			       ?: attach_to_places(job, TAP_BEGINS);
	if (layout->at_entry.count)
		return attach_to_places(job, TAP_HAS_RETURNED | TAP_IS_HIT)
			       ?: attach_helpers(job, TAP_BEGINS, false);
	return attach_to_places(job, TAP_IS_HIT);
}

struct error *taps_attach(const struct tapping *tapping, struct hit_group *group, uint32_t id,
			  struct taps *taps)
{
	_cleanup_(job_free) struct job job = { tapping, group, id, taps, PROBED_IMAGE_NONE };
	const struct probe *first = group->items[0];

	/* Somebody else's probe has only its path to go by. */
	if (first->kind == UPROBE && (first->load_id || tapping->request->slower_ns))
		TRY(probed_image_open(&job.file, first, &tapping->request->paths));
	TRY(attach_group(&job));
	return touch_memory_first(&job);
}

void taps_close(struct taps *taps)
{
	while (taps->fds.count)
		close(taps->fds.items[--taps->fds.count]);
	array_free(&taps->fds);
}
