#include <linux/module.h>

#include "shapes.h"

struct inner {
	short numbers[4];
	const char *label;
};

struct outer {
	char name[8];
	unsigned int low : 3, middle : 7;
	int negative : 5;
	union {
		long wide;
		struct inner *next;
	};
	struct inner inner[2];
	int grid[2][3];
};

struct pair {
	int first, second;
};

static struct inner far = { { 1, 2, 3, 4 }, "far away" };
struct outer shapes_outer = {
	.name = "outer",
	.low = 5,
	.middle = 99,
	.negative = -7,
	.next = &far,
	.inner = { { { 10, 11, 12, 13 }, "first" }, { { 20, 21, -22, 23 }, "second" } },
	.grid = { { 1, 2, 3 }, { 4, 5, 6 } },
};

static OPAQUE void consume(long value)
{
	shapes_sink += value;
}

static OPAQUE long scalars(signed char tiny, unsigned short small, int negative, long wide,
			   bool flag, unsigned int sixth, long seventh, int eighth)
{
	return tiny + small + negative + wide + flag + sixth + seventh + eighth;
}

static OPAQUE struct inner *members(struct outer *outer, struct pair pair, const char __user *text)
{
	consume(pair.first + pair.second + (long)text);
	return outer->next;
}

static OPAQUE int locals(int start, int gone)
{
	int doubled = start * 2 + (int)(shapes_sink & 0);
	int squared;

	consume(gone);
	squared = doubled * doubled;
	consume(squared); /* line: after the first call */
	consume(doubled + squared);
	return doubled;
}

void call_with_values(const char __user *text)
{
	consume(scalars(-5, 65000, -123456, 0x123456789abL, true, 4000000000U, -7, 8));
	consume((long)members(&shapes_outer, (struct pair){ 31, -32 }, text));
	consume(locals(21, 77));
}
