/*
 * The table gives each instruction a line, but does not mark where a statement starts, and the
 * compiler moves a line's spills and loads far away. It does not move calls, branches and returns.
 * So the place leads up to the one of those anchors that all the line's others lie behind.
 */
#include "symbols/places/go_lines.h"

#include "symbols/code/function.h"
#include "symbols/elf/pclntab.h"
#include "util/map.h"

/* What one instruction has to do with the line. */
struct go_position {
	uint64_t copy; /* tells the inlined copies of the line apart; 0 if it is not the line's */
	struct go_frame frame;
	bool inlined;
};

bool image_has_only_go_lines(struct image *image)
{
	return image_has_pclntab(image) && !image_debuginfo(image);
}

/* Its frame is the innermost one in @file, or else the innermost. */
static struct go_position position_at(struct image *image, struct site site, const char *file,
				      int line)
{
	_array_ struct go_frames frames = {};
	struct go_position position = {};

	pclntab_frames_at(image, site, &frames);
	array_for_each(frame, &frames) {
		if (position.copy) {
			uint64_t key[] = { position.copy, (uintptr_t)frame->function, frame->line };

			position.copy = hash_bytes(key, sizeof(key)) | 1;
			position.inlined = true;
		} else if (source_file_matches(frame->file, file)) {
			position = (struct go_position){ frame->line == line, .frame = *frame };
		}
	}
	return position;
}

static bool is_anchor(const struct insn *insn)
{
	return insn->flow == FLOW_CALL || insn->flow == FLOW_BRANCH || insn->flow == FLOW_RETURN;
}

/* Marks the blocks that a call can reach without passing @avoided. */
static void mark_reached(const struct function *function, uint32_t avoided, bool *reached)
{
	_array_ struct block_indexes next = {};

	array_push(&next, function->entry);
	while (next.count) {
		uint32_t block = next.items[--next.count];

		if (block == avoided || reached[block])
			continue;
		reached[block] = true;
		array_for_each(successor, &function->blocks.items[block].successors)
			array_push(&next, *successor);
	}
}

static bool leads_to_other_anchors(const struct function *function,
				   const struct go_position *positions, size_t anchor)
{
	const struct basic_block *blocks = function->blocks.items;
	_free_ bool *reached = xcalloc(function->blocks.count, sizeof(bool));

	mark_reached(function, block_list_find(&function->blocks, anchor) - blocks, reached);
	for (size_t i = 0; i < function->insns.count; i++)
		if (positions[i].copy == positions[anchor].copy &&
		    is_anchor(&function->insns.items[i]) &&
		    reached[block_list_find(&function->blocks, i) - blocks])
			return false;
	return true;
}

/* Where the copy whose first instruction is @first starts. False if that is not clear. */
static bool find_start(const struct function *function, const struct go_position *positions,
		       size_t first, size_t *start)
{
	const struct basic_block *block = block_list_find(&function->blocks, first);
	uint64_t copy = positions[first].copy;
	bool in_one_block = true;

	for (size_t i = first; i < function->insns.count; i++) {
		if (positions[i].copy != copy)
			continue;
		in_one_block &= i < block->end;
		if (!is_anchor(&function->insns.items[i]) ||
		    !leads_to_other_anchors(function, positions, i))
			continue;
		block = block_list_find(&function->blocks, i);
		for (*start = i; *start > block->first && positions[*start - 1].copy == copy;)
			--*start;
		return true;
	}
	*start = first;
	return in_one_block;
}

static void add_place(struct image *image, const struct symbol *symbol, struct site site,
		      const struct go_position *position, const char *unwanted,
		      struct place_list *places)
{
	struct place place;

	place_of_symbol(image, symbol, &place);
	if (!site_equal(site, symbol->site)) {
		int function_line = position->inlined ? 0 : place.line;

		place_move(&place, site);
		place.function_line = function_line;
	}
	place.function = position->frame.function;
	place.file = position->frame.file;
	place.line = position->frame.line;
	place.inlined = position->inlined;
	place.unwanted = unwanted;
	array_push(places, place);
}

static void search_function(struct image *image, const struct symbol *symbol, const char *file,
			    int line, struct place_list *places)
{
	_cleanup_(function_freep) struct function *function = NULL;
	_free_ struct go_position *positions = NULL;
	_cleanup_(map_free) struct map placed = {};

	if (error_ignore(function_read(image, symbol, &function)) || !function->complete)
		return;
	positions = xcalloc(function->insns.count, sizeof(*positions));
	for (size_t i = 0; i < function->insns.count; i++)
		positions[i] = position_at(image, function->insns.items[i].site, file, line);
	for (size_t i = 0, start; i < function->insns.count; i++) {
		bool is_clear;

		if (!positions[i].copy || !map_add(&placed, &positions[i].copy, sizeof(uint64_t)))
			continue;
		is_clear = find_start(function, positions, i, &start);
		add_place(image, symbol, function->insns.items[start].site, &positions[start],
			  is_clear ? NULL
				   : "without debug data, it is not clear where this line starts",
			  places);
	}
}

void places_of_go_line(struct image *image, const struct symbol *only, const char *file, int line,
		       struct place_list *places)
{
	array_for_each(symbol, image_symbol_array(image))
		if ((!only || symbol == only) && pclntab_has_line(image, symbol->site, line))
			search_function(image, symbol, file, line, places);
}
