#include "analysis/user_unwind.h"

#include <string.h>

#include "symbols/code/frame_walk.h"

/* @site is in the instruction before the one that the thread goes on with. */
static bool find_layout(struct image *image, struct site site, struct frame_layout *layout)
{
	if (frame_layout_at(image, site, layout))
		return true;
	return frame_state_at(image, site) == FRAME_UNKNOWN &&
	       frame_layout_by_code(image, site_add(site, 1), layout);
}

static struct unwind_rule derive_rule(struct user_place place)
{
	struct frame_layout layout;

	if (!find_layout(place.object->image, place.site, &layout) || layout.size < 0 ||
	    layout.size > INT32_MAX || (!layout.size && layout.return_address) ||
	    layout.saved_frame_pointer != (int32_t)layout.saved_frame_pointer ||
	    layout.return_address != (int32_t)layout.return_address)
		return (struct unwind_rule){ .base = UNWIND_STOP };
	return (struct unwind_rule){ (int32_t)layout.size, (int32_t)layout.saved_frame_pointer,
				     (int32_t)layout.return_address,
				     layout.from_frame_pointer ? UNWIND_FROM_FP : UNWIND_FROM_SP };
}

static struct unwind_rule rule_at(struct user_place place)
{
	struct unwind_rule rule = { .base = UNWIND_STOP };
	void **known;

	if (!place.object)
		return rule;
	known = map_slot(&place.object->rules, &place.site, sizeof(place.site));
	if (!*known) {
		rule = derive_rule(place);
		*known = xmemdup(&rule, sizeof(rule));
	}
	return *(const struct unwind_rule *)*known;
}

struct user_frame *user_frames_add(struct user_frames *frames, struct space *space,
				   uint64_t time_ns, uint64_t address)
{
	struct user_place place = space_code(space, time_ns, (struct address){ address - 1 });

	return array_push(frames, (struct user_frame){ .address = address, .place = place });
}

void user_frames_unwind(struct user_frames *frames, const struct user_stack_reader *reader,
			int64_t fp, size_t limit)
{
	struct user_frame *frame = &frames->items[frames->count - 1];

	for (int64_t sp = 0, caller; frames->count < limit;
	     frame = user_frames_add(frames, reader->space, reader->time_ns, caller)) {
		frame->rule = rule_at(frame->place);
		frame->rule_is_new = true;
		if (frame->rule.base == UNWIND_STOP ||
		    (frame->rule.base == UNWIND_FROM_FP && (fp < sp || fp > INT32_MAX)))
			return;
		sp = (frame->rule.base == UNWIND_FROM_FP ? fp : sp) + frame->rule.frame_size;
		/* In an epilogue, a slot below the stack pointer has been popped already. */
		if (frame->rule.saved_fp && sp + frame->rule.saved_fp >= 0)
			fp = reader->word_at(reader->data, sp + frame->rule.saved_fp, true);
		if (frame->rule.return_address)
			caller = reader->word_at(reader->data, sp + frame->rule.return_address,
						 false);
		else
			caller = frames->count == 1 ? (int64_t)arch_unsign(reader->link) : 0;
		if (caller <= 0)
			return;
	}
}

struct copy_reader {
	struct stack_copy copy;
	uint64_t sp, lacking;
};

static int64_t copied_word_at(void *data, int64_t distance, bool in_stack)
{
	struct copy_reader *reader = data;
	uint64_t word;

	if (distance < 0)
		return -1;
	if (distance + sizeof(word) > reader->copy.size) {
		reader->lacking = distance;
		return -1;
	}
	memcpy(&word, (const char *)reader->copy.bytes + distance, sizeof(word));
	return (int64_t)(in_stack ? word - reader->sp : arch_unsign(word));
}

uint64_t user_unwind(struct space *space, uint64_t time_ns, struct user_registers registers,
		     struct stack_copy copy, struct user_frames *frames)
{
	struct copy_reader reader = { copy, .sp = registers.sp };

	user_frames_add(frames, space, time_ns, registers.ip + 1);
	user_frames_unwind(frames,
			   &(struct user_stack_reader){ space, time_ns, copied_word_at, &reader,
							registers.link },
			   (int64_t)(registers.fp - registers.sp), USER_COPY_FRAME_LIMIT);
	return reader.lacking;
}
