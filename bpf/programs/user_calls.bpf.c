/*
 * The time inside the functions of programs, from plain probes. A return probe replaces a return
 * address, which kills a program that switches stacks or unwinds its own.
 *
 * A call is known by where its return address lies: that is the stack pointer at its entry, at its
 * return and at a tail call. So no exit is taken for another call's, whichever calls were left by
 * longjmp(), and whichever stack or thread a call goes on in. In Go, it is the goroutine and the
 * position in its stack.
 */
#include "bpf/user_calls.h"
#include "bpf/programs/budget.h"
#include "bpf/programs/patched.h"
#include "bpf/programs/user_calls.h"

/* Nothing removes the calls that never return, so the oldest make room. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct call_key);
	__type(value, struct user_call);
} user_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct call_key);
	__type(value, struct thread_calls);
} thread_calls SEC(".maps");

SHARED_ARRAY(call_stats, struct call_stats);

/* Waits are beneath the outermost call of a recursion. */
__noinline int call_activate(__u32 scope, __u64 place, __u64 return_address)
{
	struct context *context = context_make(bpf_get_current_task());
	struct activation *call;
	__u32 outer = 0;

	if (!context)
		return count_loss(LOST_SCOPE_PATH);
	forget_ended_calls(place);
	for (__u64 i = 0; i < SCOPE_DEPTH && i < context->activation_count; i++) {
		if (context->activations[i].scope == scope)
			return 0;
		outer = context->activations[i].path;
	}
	call = element(context->activations, context->activation_count);
	if (!call)
		return count_loss(LOST_SCOPE_PATH);
	*call = (struct activation){ .stack_pointer = place,
				     .scope = scope,
				     .path = scope_path_id(outer, scope),
				     .recursion = return_address };
	context->activation_count++;
	return 0;
}

__noinline int call_deactivate(__u32 scope, __u64 place)
{
	struct context *context = context_find(bpf_get_current_task());

	for (__u64 i = 0; context && i < SCOPE_DEPTH && i < context->activation_count; i++)
		if (context->activations[i].scope == scope &&
		    context->activations[i].stack_pointer == place)
			context->activation_count = i;
	return 0;
}

__noinline int call_abandon(__u64 process, __u64 place, __u32 scope)
{
	struct call_key key = { process, place, scope };
	struct call_stats *stats = array_item(&call_stats, scope);

	if (!stats || !globals.counting || bpf_map_delete_elem(&user_calls, &key))
		return 0;
	atomic_add(&stats->abandoned, 1);
	return call_deactivate(scope, place);
}

/* A goroutine is a process of its own here, with one thread. */
static __always_inline __u32 thread_at(__u64 place)
{
	return place_is_in_go(place) ? 0 : current_tid();
}

/* @entry is its address if the direct calls of it have probes; or else 0. */
__noinline int call_begin(__u64 process, __u64 place, __u32 scope, __u64 entry, __u64 registers)
{
	__u64 goroutine = place_is_in_go(place) ? register_at(registers, GOROUTINE) : 0;
	struct call_key key = { process, thread_at(place), scope };
	const struct thread_calls *thread = bpf_map_lookup_elem(&thread_calls, &key);
	struct call_stats *stats = array_item(&call_stats, scope);
	struct user_call call = { .return_address =
					  user_return_address(register_at(registers, PT_REGS_SP),
							      link_register_at(registers)),
				  .goroutine = goroutine,
				  .counted_ns = thread ? thread->counted_ns : 0,
				  .tid = key.place ?: current_pid() };

	if (!stats || !current_counts())
		return 0;
	atomic_add(&stats->begun, 1);
	if (!goroutine)
		call_activate(scope, place, call.return_address);
	key.place = place;
	call.site_is_probed = entry && is_direct_call(call.return_address, entry);
	call.start_ns = bpf_ktime_get_ns();
	bpf_map_update_elem(&user_calls, &key, &call, BPF_ANY);
	return 0;
}

/* How much of a call's time was counted with the calls within it. */
static __always_inline __u64 nested_time(const struct user_call *call, __u64 place,
					 const struct thread_calls *thread,
					 struct call_stats *stats)
{
	if (thread->last_end_ns <= call->start_ns)
		return 0;
	if (thread->last_start_ns < call->start_ns || thread->last_place >= place) {
		stats->interleaved = true;
		return 0;
	}
	if (place - thread->last_place < SAME_STACK_REACH)
		stats->nested_near = true;
	else
		stats->nested_far = true;
	return thread->counted_ns - call->counted_ns;
}

__noinline int call_end(__u64 process, __u64 place, __u32 scope)
{
	struct call_key key = { process, place, scope },
			thread_key = { process, thread_at(place), scope };
	struct user_call *call = bpf_map_lookup_elem(&user_calls, &key);
	const struct thread_calls *known = bpf_map_lookup_elem(&thread_calls, &thread_key);
	struct call_stats *stats = array_item(&call_stats, scope);
	__u64 now = bpf_ktime_get_ns(), ns, own_ns;
	struct thread_calls thread = {};

	if (!call || !stats)
		return 0;
	if (!globals.counting)
		return call->ended_late = true;
	if (known)
		thread = *known;
	own_ns = ns = now - call->start_ns;
	if (!call->goroutine && call->tid != thread_key.place)
		stats->interleaved = true;
	else
		own_ns -= nested_time(call, place, &thread, stats);
	if (own_ns > ns)
		own_ns = 0;
	thread = (struct thread_calls){ thread.counted_ns + own_ns, call->start_ns, now, place };
	bpf_map_update_elem(&thread_calls, &thread_key, &thread, BPF_ANY);
	bpf_map_delete_elem(&user_calls, &key);
	timing_add(&stats->timed, ns);
	atomic_add(&stats->outer_ns, own_ns);
	return call_deactivate(scope, place);
}

/* For a hit outside the function, which ends a call only if that has left it by a jump. */
__noinline int call_end_outside(__u64 process, __u64 place, __u32 scope, __u64 returned_to)
{
	struct call_key key = { process, place, scope };
	const struct user_call *call = bpf_map_lookup_elem(&user_calls, &key);
	struct call_stats *stats = array_item(&call_stats, scope);

	if (call && call->jumped_out &&
	    (returned_to ? returned_to == call->return_address
			 : call->goroutine || return_address_stands(place, call->return_address)))
		return call_end(process, place, scope);
	if (stats)
		atomic_add(&stats->stray_hits, 1);
	return 0;
}

__noinline int call_jump(__u64 process, __u64 place, __u32 scope, __u32 events)
{
	struct call_key key = { process, place, scope };
	struct user_call *call = bpf_map_lookup_elem(&user_calls, &key);

	if (!call)
		return 0;
	call->jumped_out = true;
	if (events & CALL_ESCAPES && !call->site_is_probed)
		call_abandon(process, place, scope);
	return 0;
}

/* A template: PATCH_ACTION has bits of enum call_event. */
SEC("kprobe")
int lp_user_call(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 process = process_identity(), place = PT_REGS_SP(registers);
	__u32 scope = patched(PATCH_SCOPE), events = patched(PATCH_ACTION);
	__u64 goroutine = events & CALL_IN_GO ? GOROUTINE(registers) : 0;

	if (goroutine) {
		process = hash_add(process, goroutine);
		place = go_stack_position(place, goroutine);
	}
	if (events & CALL_IS_BACK)
		call_end_outside(process, place - RETURN_ADDRESS_SIZE, scope,
				 PT_REGS_IP(registers));
	if (events & CALL_BEGINS) {
		call_abandon(process, place, scope);
		call_begin(process, place, scope,
			   events & CALL_SITES_PROBED ? PT_REGS_IP(registers) : 0,
			   context_address(registers));
	}
	if (events & (CALL_JUMPS_OUT | CALL_ESCAPES))
		call_jump(process, place, scope, events);
	if (events & CALL_RETURNS)
		call_end(process, place, scope);
	else if (events & CALL_RETURNS_IN_CALLEE)
		call_end_outside(process, place, scope, 0);
	return 1;
}
