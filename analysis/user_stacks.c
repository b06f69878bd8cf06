#include "analysis/user_stacks.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/perf_map.h"
#include "symbols/code/insn.h"
#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/elf/pclntab.h"

struct findings {
	const __u64 *first, *end;
};

/* The value of the finding at @distance from the stack pointer, if it is of that kind; or -1. */
static int64_t finding_at(void *data, int64_t distance, bool in_stack)
{
	const struct findings *findings = data;

	for (const __u64 *at = findings->first; at < findings->end; at++)
		if (*at < FINDING_OF_FUTEX &&
		    (int64_t)((*at >> FINDING_INDEX_SHIFT) * sizeof(*at)) == distance &&
		    !!(*at & FINDING_IN_STACK) == in_stack)
			return (int64_t)FINDING_VALUE(*at);
	return -1;
}

void user_stack_unwind(struct user_stack *stack, const struct stack *words)
{
	const __u64 *at = words->frames + USER_WORD_FRAMES, *end = words->frames + words->count;
	uint64_t link = 0;

	do
		user_frames_add(&stack->frames, stack->space, stack->time_ns, *at++);
	while (stack->frames.count < stack->shape.frame_count && at < end);
	for (const __u64 *finding = at; finding < end; finding++)
		if (*finding - FINDING_VALUE(*finding) == FINDING_OF_LINK)
			link = FINDING_VALUE(*finding);
	user_frames_unwind(&stack->frames,
			   &(struct user_stack_reader){ stack->space, stack->time_ns, finding_at,
							&(struct findings){ at, end }, link },
			   (int64_t)stack->shape.frame_pointer - 1, USER_FRAME_LIMIT);
}

void user_stack_free(struct user_stack *stack)
{
	array_for_each(frame, &stack->managed) {
		free(frame->function);
		free(frame->file);
	}
	array_free(&stack->managed);
	array_free(&stack->frames);
	free(stack->runtime);
}

const struct symbol *user_stack_vanished_function(const struct user_stack *stack)
{
	const struct user_frame *caller = &stack->frames.items[stack->caller], *callee = caller - 1;
	_array_ struct offset_list jumps = {};
	const struct symbol *called;
	struct image *image;
	struct insn call;

	if (!stack->caller || stack->caller >= stack->frames.count || !caller->place.object ||
	    !callee->place.object)
		return NULL;
	image = caller->place.object->image;
	if (!insn_call_before(image, site_add(caller->place.site, 1), &call) ||
	    strstr(call.target.section->name, "plt"))
		return NULL;
	called = image_symbol_at(image, call.target);
	if (!called || called == image_symbol_at(callee->place.object->image, callee->place.site) ||
	    primitive_at((struct user_place){ caller->place.object, call.target }))
		return NULL;
	code_tail_calls(image, called, &jumps);
	return jumps.count ? called : NULL;
}

static char *nameless(struct user_place place)
{
	struct site start = place.site;

	function_start(place.object->image, place.site, &start);
	return xasprintf("%s+0x%" PRIx64, image_name(place.object->image), site_link(start).value);
}

static void describe_by_symbol(struct user_place place, struct symbolizer *symbolizer,
			       struct frame_list *frames)
{
	struct image *image = place.object->image;
	const struct symbol *symbol = image_symbol_at(image, place.site);
	struct debuginfo *info = object_is_runtime(place.object) ? NULL : image_debuginfo(image);
	_free_ char *compiled = symbol ? symbol_source_name(symbol->name) : nameless(place);
	struct rec_frame frame = { .object = image_name(image) };
	_array_ struct source_frames lines = {};
	_array_ struct die_list scopes = {};
	size_t level = 0;

	if (info) {
		debuginfo_frames_at(info, place.site, &lines);
		debuginfo_scopes_at(info, place.site, &scopes);
	}
	for (size_t i = scopes.count ?: 1; i--;) {
		_free_ char *inlined = NULL;

		if (i && !die_is_function(&scopes.items[i]))
			continue;
		inlined = i ? die_source_name(&scopes.items[i]) : NULL;
		if (inlined)
			inlined[name_without_signature(inlined)] = '\0';
		frame.function = symbolizer_text(symbolizer, inlined ?: compiled);
		frame.inlined = i;
		frame.file = level < lines.count ? lines.items[level].file : NULL;
		frame.line = level < lines.count ? lines.items[level].line : 0;
		level++;
		array_push(frames, frame);
	}
}

/* Go's own table is always there, and its DWARF would first have to be unpacked. */
void user_place_describe(struct user_place place, struct symbolizer *symbolizer,
			 struct frame_list *frames)
{
	struct image *image = place.object->image;
	_array_ struct go_frames go = {};

	if (!pclntab_frames_at(image, place.site, &go))
		describe_by_symbol(place, symbolizer, frames);
	array_for_each(frame, &go)
		array_push(frames,
			   (struct rec_frame){ symbolizer_text(symbolizer, frame->function),
					       image_name(image),
					       symbolizer_text(symbolizer, frame->file),
					       frame->line, frame + 1 < go.items + go.count });
}

/* Code that is in no file. */
static const char *name_generated(const struct user_stack *stack, uint64_t address,
				  struct symbolizer *symbolizer)
{
	_text_ struct text map = {};
	_free_ char *name = NULL;

	if (stack->pid && perf_map_read(stack->pid, &map))
		name = perf_map_name(text_string(&map), address - 1);
	name = name ?: xasprintf("0x%" PRIx64, address);
	return symbolizer_text(symbolizer, name);
}

static void describe_managed(const struct user_stack *stack, struct symbolizer *symbolizer,
			     struct frame_list *frames)
{
	for (size_t i = stack->caller; i < stack->managed.count; i++) {
		const struct managed_frame *frame = &stack->managed.items[i];

		array_push(frames,
			   (struct rec_frame){
				   symbolizer_text(symbolizer, frame->function)
					   ?: name_generated(stack, frame->address, symbolizer),
				   symbolizer_text(symbolizer, stack->runtime),
				   symbolizer_text(symbolizer, frame->file),
				   frame->line,
				   frame->inlined,
			   });
	}
}

static bool is_wrapper(const struct user_stack *stack, const char *function)
{
	return function_is_wrapper(function) ||
	       (stack->has_own_wrappers && function_is_named_for_locking(function));
}

static void describe_native(const struct user_stack *stack, struct symbolizer *symbolizer,
			    struct frame_list *frames)
{
	const struct symbol *vanished = user_stack_vanished_function(stack);
	_array_ struct frame_list all = {};
	size_t first = 0;

	if (vanished) {
		struct object *object = stack->frames.items[stack->caller].place.object;

		user_place_describe((struct user_place){ object, vanished->site }, symbolizer,
				    &all);
		all.items[0] = (struct rec_frame){ all.items[all.count - 1].function,
						   .object = all.items[0].object };
		all.count = 1;
	}
	for (size_t i = stack->caller; i < stack->frames.count; i++) {
		const struct user_frame *frame = &stack->frames.items[i];

		if (frame->place.object)
			user_place_describe(frame->place, symbolizer, &all);
		else if (!all.count)
			array_push(&all, (struct rec_frame){
						 .function = name_generated(stack, frame->address,
									    symbolizer) });
	}
	while (first < all.count && is_wrapper(stack, all.items[first].function))
		first++;
	/* Without debug data, the true caller may be inlined in a library's template. */
	if (first == all.count || str_starts(all.items[first].object ?: "", "libc.so") ||
	    str_starts(all.items[first].object ?: "", "libstdc++"))
		first = 0;
	for (; first < all.count; first++)
		array_push(frames, all.items[first]);
}

void user_stack_describe(const struct user_stack *stack, struct symbolizer *symbolizer,
			 struct frame_list *frames)
{
	if (stack->frames.count)
		describe_native(stack, symbolizer, frames);
	else
		describe_managed(stack, symbolizer, frames);
}
