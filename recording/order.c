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
	       order_texts(a->comm, b->comm) ?: order_texts(a->cgroup, b->cgroup);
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

int order_chains(const struct rec_chain *a, const struct rec_chain *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++) {
		const struct rec_link *x = &a->links[i], *y = &b->links[i];
		int order = order_tasks(&x->task, &y->task) ?: order_texts(x->lock, y->lock) ?:
			    order_texts(x->what, y->what) ?: order_stacks(x->stack, y->stack);

		if (order)
			return order;
	}
	return compare_numbers(a->count, b->count);
}

int order_causes(const struct rec_cause *a, const struct rec_cause *b)
{
	return compare_numbers(!a->state, !b->state) ?: compare_numbers(a->state, b->state) ?:
	       order_tasks(&a->task, &b->task) ?: order_stacks(a->stack, b->stack) ?:
	       order_texts(a->lock, b->lock) ?: order_chains(&a->through, &b->through);
}
