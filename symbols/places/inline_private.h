/* What the files that find the entries of inlined copies share. */
#pragma once

#include "symbols/code/function.h"
#include "symbols/places/place.h"

#define NOT_AT_ENTRY "the debug data does not describe the variables of each call that passes there"
#define AT_LOOP_HEAD \
	"that inlined copy starts at the head of a loop, where calls cannot be told from passes"
/* How far straight-line code is followed. */
#define INSN_REACH 64

struct code_range {
	uint64_t start, end; /* gcc gives an empty one to a statement that left no code */
};

struct inline_copy {
	struct place place; /* as the DWARF has it */
	ARRAY(struct code_range) ranges;
	struct place_list entries; /* what is found */
};

/* One compiled function, and the copies in it of one function of the source. */
struct inline_host {
	const struct function *function;
	struct line_rows rows;
	bool has_frame_pointer;
	struct inline_copy *copies;
	size_t count;
};

bool copy_covers(const struct inline_copy *copy, const struct insn *insn);
bool any_copy_covers(const struct inline_host *host, const struct insn *insn);
/* The row that describes @insn; one of no line if there is none. */
const struct line_row *host_row_of(const struct inline_host *host, const struct insn *insn);
bool rows_agree(const struct line_row *a, const struct line_row *b);
/* Whether it is a call, or a store outside the frame. An optimiser runs these only when due. */
bool host_has_effect(const struct inline_host *host, const struct insn *insn);
/* The instruction that always runs after @insn, or NULL. */
const struct insn *host_next(const struct inline_host *host, const struct insn *insn);
/*
 * Whether control can get from @from to @to, one step or more, by the copy's own branches alone;
 * or by any, if @copy is NULL.
 */
bool host_reaches_within(const struct inline_host *host, const struct inline_copy *copy,
			 const struct insn *from, const struct insn *to);
/* A loop around a call of such a function cannot depend on it, so its branches close its own. */
bool copy_is_void(struct inline_copy *copy);
/* Gives @copy an entry, which the result lets the caller qualify. */
struct place *copy_add_entry(const struct inline_host *host, struct inline_copy *copy,
			     const struct insn *insn);

/* Whether the compiler marks the entries in the line table, as gcc does when it optimises. */
bool copy_is_marked(struct inline_copy *copy);
/* For the copies that are marked. */
void inline_entries_by_marks(const struct inline_host *host);
/* For the others. */
void inline_entries_by_flow(const struct inline_host *host);
/* Lists, once the entries are found, where a whole duplicate may have vanished. */
void inline_report_merged(const struct inline_host *host);
