/* Scopes: probed functions, with their calls, the time inside, and the waits beneath them. */
#pragma once

#include "bpf/programs/context.h"

static __always_inline struct scope_state *scope_state(__u32 scope)
{
	return array_item(&scope_states, scope * settings.cpu_count + bpf_get_smp_processor_id());
}

__noinline int scope_add_time(__u32 scope, __u64 ns)
{
	struct scope_state *state = scope_state(scope);

	if (state)
		timing_add(&state->inside, ns);
	return 0;
}

__noinline int scope_lose_time(__u32 scope)
{
	struct scope_state *state = scope_state(scope);

	if (state)
		atomic_add(&state->untimed_calls, 1);
	return 0;
}

/*
 * Whether a call must be over, given the stack pointer of the code that runs now. That finds the
 * calls whose exit was missed. Two scopes have one stack pointer when the first jumps to the
 * second.
 */
static __always_inline bool activation_is_over(const struct activation *call, __u64 stack_pointer)
{
	return call->stack_pointer < stack_pointer &&
	       same_stack(call->stack_pointer, stack_pointer);
}

/* The id of the scopes that the current code runs beneath, or 0. */
__noinline __u32 scope_path_now(__u32 level, __u64 stack_pointer)
{
	const struct context *context = context_find(context_key(level));
	__u32 path = 0;

	for (__u64 i = 0; context && i < SCOPE_DEPTH && i < context->activation_count; i++) {
		if (activation_is_over(&context->activations[i], stack_pointer))
			break;
		path = context->activations[i].path;
	}
	return path;
}

static __always_inline __u32 scope_path_id(__u32 outer, __u32 scope)
{
	__u32 id = table_search(TABLE_SCOPE_PATHS, hash_add(HASH_SEED, (__u64)outer << 32 | scope),
				true);
	struct scope_path *path = new_item(&scope_paths, id);

	if (path)
		*path = (struct scope_path){ outer, scope };
	if (!id)
		count_loss(LOST_SCOPE_PATH);
	return id ?: outer;
}

/* Forgets the calls from @depth on, whose exits were not seen. */
__noinline int scope_unwind(__u64 key, __u32 depth)
{
	struct context *context = context_find(key);

	if (!context)
		return 0;
	for (__u64 i = 0; i < SCOPE_DEPTH && i < context->activation_count; i++)
		if (i >= depth && context->activations[i].start_ns)
			scope_lose_time(context->activations[i].scope);
	context->activation_count = depth;
	return 0;
}

__noinline int scope_push(__u32 scope, __u64 stack_pointer)
{
	__u64 key = context_key(current_level());
	struct context *context = context_make(key);
	struct activation *call;
	__u32 outer = 0;
	__u64 depth;

	if (!context)
		return scope_lose_time(scope);
	for (depth = 0; depth < SCOPE_DEPTH && depth < context->activation_count; depth++) {
		call = &context->activations[depth];
		if (activation_is_over(call, stack_pointer) ||
		    (call->scope == scope && call->stack_pointer == stack_pointer)) {
			scope_unwind(key, depth);
			break;
		}
		if (call->scope == scope) {
			call->recursion++;
			return 0;
		}
		outer = call->path;
	}
	if (depth >= SCOPE_DEPTH)
		return scope_lose_time(scope);
	call = &context->activations[depth];
	call->scope = scope;
	call->recursion = 0;
	call->stack_pointer = stack_pointer;
	call->path = scope_path_id(outer, scope);
	call->start_ns = bpf_ktime_get_ns();
	context->activation_count = depth + 1;
	return 0;
}

/* @action has bits of enum scope_action. Scopes count from 0. */
static __always_inline void scope_enter(__u32 scope, __u64 address, __u64 stack_pointer,
					__u32 action)
{
	struct scope_state *state = scope_state(scope);

	if (!state)
		return;
	atomic_add(&state->hits, action & SCOPE_COUNT);
	if (!level_counts(filters_tasks() ? probed_level(address) : IN_TASK))
		return;
	atomic_add(&state->calls, action & SCOPE_COUNT);
	if (action & SCOPE_TIME)
		scope_push(scope, stack_pointer);
}

__noinline int scope_exit(__u32 scope)
{
	__u64 now = bpf_ktime_get_ns(), key = context_key(current_level()), ns;
	struct context *context = context_find(key);

	if (!context || !globals.counting)
		return 0;
	for (__u64 i = 0; i < SCOPE_DEPTH && i < context->activation_count; i++) {
		struct activation *call = &context->activations[i];

		if (call->scope != scope)
			continue;
		if (call->recursion) {
			call->recursion--;
			return 0;
		}
		ns = now - call->start_ns;
		if (context->activation_count > i + 1)
			scope_unwind(key, i + 1);
		context->activation_count = i;
		return scope_add_time(scope, ns);
	}
	return 0;
}
