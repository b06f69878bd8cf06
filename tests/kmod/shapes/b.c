#include <linux/module.h>

#include "shapes.h"

static OPAQUE int twin(int from_b)
{
	return from_b ^ (int)shapes_sink;
}

void call_twins_in_b(int times)
{
	while (times--)
		shapes_sink += twin(200);
}
