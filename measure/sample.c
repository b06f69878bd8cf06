#include "measure/sample.h"

void sample_free(struct sample *sample)
{
	if (!sample)
		return;
	pass_free(&sample->pass);
	array_free(&sample->glances);
	array_free(&sample->holders);
	array_free(&sample->suspects);
	array_free(&sample->inquiries);
	free(sample);
}

const struct close_look *sample_close_look(const struct sample *sample, uint64_t task)
{
	return array_find(close, &sample->holders, close->chain[0].address == task)
		       ?: array_find(close, &sample->suspects, close->chain[0].address == task);
}

struct inquiry *sample_inquiry(const struct sample *sample, const struct look *waiter)
{
	return array_find(inquiry, &sample->inquiries,
			  inquiry->waiter.lock == waiter->lock &&
				  inquiry->waiter.type == waiter->type &&
				  inquiry->waiter.mode == waiter->mode);
}
