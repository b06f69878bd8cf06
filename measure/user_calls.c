#include "measure/user_calls.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>

#include "measure/thread_stack.h"
#include "probe/probed_image.h"
#include "probe/user_exits.h"
#include "symbols/user/process.h"
#include "symbols/user/program.h"

#define CALLS_PER_SCALE 16384
#define THREADS_PER_SCALE 8192

struct scope_facts {
	bool escapes, makes_coroutines;
	struct call_stats open; /* of the calls that went on when the run ended */
};

struct user_calls {
	struct session *session;
	const struct call_stats *stats;
	struct scope_facts *scopes;
	bool stopped;
	/* The file of the last plan, which is likely to be the next one's too. */
	struct probed_image probed;
};

struct user_calls *user_calls_new(struct session *session)
{
	const struct lprobe *skeleton = session->skeleton;
	uint32_t count = aggregator_scope_count(session->aggregator);

	use_program(skeleton->progs.lp_user_call);
	use_map(skeleton->maps.user_calls, CALLS_PER_SCALE * session->map_scale);
	use_map(skeleton->maps.thread_calls, THREADS_PER_SCALE * session->map_scale);
	use_map(skeleton->maps.call_stats, count);
	return xmemdup(&(struct user_calls){ session,
					     .scopes = xcalloc(count, sizeof(struct scope_facts)),
					     .probed = PROBED_IMAGE_NONE },
		       sizeof(struct user_calls));
}

void user_calls_close_file(struct user_calls *calls)
{
	probed_image_close(&calls->probed);
}

void user_calls_free(struct user_calls *calls)
{
	if (!calls)
		return;
	user_calls_close_file(calls);
	free(calls->scopes);
	free(calls);
}

void call_probes_free(struct call_probe_list *probes)
{
	array_for_each(probe, probes)
		free(probe->location);
	array_free(probes);
}

static int compare_events(const void *a, const void *b)
{
	return compare_numbers(((const struct call_probe *)a)->events,
			       ((const struct call_probe *)b)->events);
}

/* One instruction gets one probe, so that what it means happens in order. */
static void add_event(struct call_probe_list *probes, const struct user_file *file, uint64_t offset,
		      uint32_t events)
{
	_free_ char *location = user_file_location(file, offset);

	array_for_each(probe, probes)
		if (str_equal(probe->location, location)) {
			probe->events |= events;
			return;
		}
	array_push(probes, (struct call_probe){ take(location), events });
}

struct error *user_calls_plan(struct user_calls *calls, uint32_t scope, const struct probe *entry,
			      struct call_probe_list *probes)
{
	static const uint32_t events[] = {
		[EXIT_RETURN] = CALL_RETURNS,	 [EXIT_JUMP] = CALL_JUMPS_OUT,
		[EXIT_ESCAPE] = CALL_ESCAPES,	 [EXIT_CALLEE_RETURN] = CALL_RETURNS_IN_CALLEE,
		[EXIT_CALL_SITE] = CALL_IS_BACK,
	};
	_array_ struct user_exits exits = {};

	if (!calls->stats)
		TRY(aggregator_map_array(calls->session->aggregator,
					 calls->session->skeleton->maps.call_stats,
					 (void **)&calls->stats));
	TRY(probed_image_open(&calls->probed, entry, &calls->session->options->paths));
	TRY(user_exits_find(calls->probed.image, entry->file_offset, &exits));
	calls->scopes[scope].escapes |= exits.escapes;
	calls->scopes[scope].makes_coroutines |= program_makes_coroutines(calls->probed.image);
	add_event(probes, &calls->probed.file, entry->file_offset,
		  CALL_BEGINS | (exits.call_sites ? CALL_SITES_PROBED : 0));
	array_for_each(exit, &exits)
		add_event(probes, &calls->probed.file, exit->file_offset, events[exit->kind]);
	array_for_each(probe, probes)
		probe->events |=
			program_is_go_at(calls->probed.image, entry->file_offset) ? CALL_IN_GO : 0;
	array_sort(probes, compare_events);
	return NULL;
}

uint64_t user_calls_stray_hits(const struct user_calls *calls, uint32_t scope)
{
	return calls && calls->stats ? calls->stats[scope].stray_hits : 0;
}

/* A call that longjmp() or an exception has ended is still in the map, but not on the stack. */
static bool goes_on(const struct call_key *key, const struct user_call *call, bool has_coroutines)
{
	pid_t tid = (pid_t)call->tid;
	uint64_t stack_end = 0, stack_pointer = call->goroutine ? 0 : thread_stack_pointer(tid);

	if (call->tid & PID_OUTSIDE ||
	    (call->goroutine &&
	     !process_read(tid, call->goroutine + GO_STACK_END, &stack_end, sizeof(stack_end))) ||
	    thread_return_address(tid, stack_end + key->place, stack_pointer,
				  call->return_address) != RETURN_ADDRESS_STANDS)
		return false;
	if (call->goroutine)
		return true;
	if (!stack_pointer)
		return !call->jumped_out;
	return stack_pointer <= key->place ||
	       (has_coroutines && stack_pointer - key->place >= SAME_STACK_REACH);
}

struct open_call {
	struct call_key key;
	struct user_call call;
};

struct open_calls {
	ARRAY_OF(struct open_call);
};

static void find_open_calls(const struct user_calls *calls, struct open_calls *open)
{
	int map = bpf_map__fd(calls->session->skeleton->maps.user_calls);
	struct open_call each;

	for (bool first = true; !bpf_map_get_next_key(map, first ? NULL : &each.key, &each.key);
	     first = false) {
		bool has_coroutines = calls->stats[each.key.scope].interleaved ||
				      calls->scopes[each.key.scope].makes_coroutines;

		if (bpf_map_lookup_elem(map, &each.key, &each.call) ||
		    each.call.start_ns > calls->session->stop_ns)
			continue;
		/* It may return while it is being looked for. */
		if (goes_on(&each.key, &each.call, has_coroutines) ||
		    (!bpf_map_lookup_elem(map, &each.key, &each.call) && each.call.ended_late))
			array_push(open, each);
	}
}

/* By scope and thread, the oldest first. */
static int compare_open_calls(const void *left, const void *right)
{
	const struct open_call *a = left, *b = right;

	return compare_numbers(a->key.scope, b->key.scope) ?:
	       compare_numbers(a->key.process, b->key.process) ?:
	       compare_numbers(a->call.tid, b->call.tid)   ?:
							     compare_numbers(a->call.start_ns, b->call.start_ns);
}

static void add_open_call(struct user_calls *calls, const struct open_call *open,
			  const struct open_call *outer)
{
	struct call_key thread_key = { open->key.process, open->call.goroutine ? 0 : open->call.tid,
				       open->key.scope };
	struct call_stats *stats = &calls->scopes[open->key.scope].open;
	uint64_t ns = calls->session->stop_ns - open->call.start_ns;
	struct thread_calls thread = { .counted_ns = open->call.counted_ns };

	timing_add_one(&stats->timed, ns);
	if (outer) {
		stats->interleaved |= outer->key.place < open->key.place;
		stats->nested_near |= outer->key.place - open->key.place < SAME_STACK_REACH;
		stats->nested_far |= outer->key.place - open->key.place >= SAME_STACK_REACH;
		return;
	}
	bpf_map_lookup_elem(bpf_map__fd(calls->session->skeleton->maps.thread_calls), &thread_key,
			    &thread);
	stats->outer_ns += subtract_capped(ns, thread.counted_ns - open->call.counted_ns);
}

void user_calls_stop(struct user_calls *calls)
{
	_array_ struct open_calls open = {};

	if (!calls || !calls->stats)
		return;
	calls->stopped = true;
	find_open_calls(calls, &open);
	array_sort(&open, compare_open_calls);
	array_for_each(each, &open) {
		bool is_inner = each > open.items && each[-1].key.scope == each->key.scope &&
				each[-1].key.process == each->key.process &&
				each[-1].call.tid == each->call.tid;

		add_open_call(calls, each, is_inner ? each - 1 : NULL);
	}
}

struct call_times user_calls_times(const struct user_calls *calls, uint32_t scope,
				   struct strings *notes)
{
	const struct scope_facts *facts = &calls->scopes[scope];
	const struct call_stats *ended = calls->stats ? &calls->stats[scope] : &facts->open,
				*open = &facts->open;
	bool in_coroutines = ended->interleaved || open->interleaved ||
			     (facts->makes_coroutines && (ended->nested_far || open->nested_far));
	struct call_times times = {};

	stats_add_timing(&times.inside, &ended->timed);
	stats_add_timing(&times.inside, &open->timed);
	if (!in_coroutines)
		times.inside.total_ns = ended->outer_ns + open->outer_ns;
	times.untimed = calls->stopped ? subtract_capped(ended->begun, times.inside.count)
				       : ended->abandoned;
	times.known = times.inside.count || !times.untimed;
	if (in_coroutines && (ended->nested_near || open->nested_near)) {
		strings_add(notes, "no time inside: its calls both recurse and switch stacks");
		stats_free(&times.inside);
		return (struct call_times){ .untimed = times.untimed };
	}
	if (in_coroutines)
		strings_add(
			notes,
			"its calls switch stacks, so a wait may be charged to one that is suspended");
	if (times.untimed)
		array_push(
			notes,
			xasprintf(
				"the time inside leaves out the calls whose end was not seen (%" PRIu64
				"), as after %s",
				times.untimed,
				facts->escapes ? "a tail call into another file"
					       : "an exception, longjmp() or exit()"));
	return times;
}
