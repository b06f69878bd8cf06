/*
 * A line leaves many marks in the code: one for each statement of a macro, and for each copy that
 * the optimiser made. This finds how control passes from each mark to the next, so that those can
 * be picked at which a run of the line starts.
 */
#pragma once

#include "symbols/code/function.h"

/* What control can pass between two marks. */
enum passage {
	PASSED_LINE = 1,	/* another line has surely run */
	PASSED_INSTRUCTION = 2, /* one of another line, which may only have been scheduled here */
	PASSED_BACK_EDGE = 4,
	PASSED_PERHAPS = 8, /* a jump has come to an event that may lie before its label */
};

/* A mark of the line, or else something that control passes. */
struct flow_event {
	uint32_t insn;
	unsigned int passage; /* 0 for a mark */
	bool before_label;    /* a jump to its instruction may not pass it */
};

#define FROM_ENTRY SIZE_MAX
#define TO_EXIT SIZE_MAX

struct flow_step {
	size_t from, to; /* events */
	unsigned int passage;
	enum {
		STEP_CONTINUES, /* the same run of the line */
		STEP_STARTS,
		STEP_DOUBTFUL,
	} meaning; /* for the caller to set */
};

struct line_flow {
	const struct function *function;
	/* by instruction, and at one instruction in the order in which they happen */
	ARRAY(struct flow_event) events;
	ARRAY(struct flow_step) steps;
	struct block_times *times; /* of each block */
};

enum mark_role {
	MARK_INSIDE, /* a run of the line, or never reached */
	MARK_START,
	MARK_SHARED,   /* it starts a run on some ways, and continues one on others */
	MARK_DOUBTFUL, /* by a doubtful step */
};

/* Finds the steps between the events. */
void line_flow_trace(struct line_flow *flow);
/* For a flow that is traced: whether the edge between these blocks closes a loop. */
bool line_flow_is_back_edge(const struct line_flow *flow, uint32_t from, uint32_t to);
/*
 * Gives the role of each event, for the caller to free. With @may_postpone, a shared mark replaces
 * the starts that lead nowhere else.
 */
enum mark_role *line_flow_roles(const struct line_flow *flow, bool may_postpone);
void line_flow_free(struct line_flow *flow);
