#include "recording/order.h"

#include <string.h>

int order_texts(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !a - !b;
}

int order_stats(const struct stats *a, const struct stats *b)
{
	return compare_numbers(b->total_ns, a->total_ns) ?: compare_numbers(b->count, a->count);
}

int order_tasks(const struct rec_task *a, const struct rec_task *b)
{
	return compare_numbers(a->pid, b->pid) ?: compare_numbers(a->tid, b->tid) ?:
	       order_texts(a->comm, b->comm);
}

int order_frames(const struct rec_frame *a, const struct rec_frame *b)
{
	return order_texts(a->function, b->function) ?: order_texts(a->file, b->file) ?:
	       compare_numbers(a->line, b->line) ?: order_texts(a->object, b->object);
}

int order_stacks(const struct rec_stack *a, const struct rec_stack *b)
{
	if (!a || !b)
		return !a - !b;
	for (size_t i = 0; i < a->count && i < b->count; i++) {
		int order = order_frames(&a->frames[i], &b->frames[i]);

		if (order)
			return order;
	}
	return compare_numbers(a->count, b->count);
}
