#include <linux/module.h>

#include "shapes.h"

static OPAQUE long mix(long value)
{
	return shapes_sink += value;
}

/* Inlined three times, and kept whole for the pointer: 4 calls. `inline` would make it notrace. */
static __attribute__((always_inline)) long everywhere(long step)
{
	return mix(step) + mix(step + 1);
}

/* gcc clones this for its constant argument: 5 calls. */
static noinline long cloned(long value, int constant)
{
	return mix(value) * constant + mix(value + constant);
}

/* gcc splits this into its test and a .part: 9 calls, of which 3 pass the test. */
static long split(long value)
{
	if (likely(value % 3))
		return 0;
	while (mix(value) == 12345)
		pr_info("%ld %ld %ld %ld\n", mix(1), mix(2), mix(3), mix(4));
	return mix(value + 1) + mix(value + 2) + mix(value + 3) + mix(value + 4) + mix(value + 5);
}

static OPAQUE __cold long unlikely_one(long value)
{
	return mix(value);
}

#define THREE_STATEMENTS(value)                \
	do {                                   \
		mix(value);                    \
		if (mix((value) + 1) != 54321) \
			mix((value) + 2);      \
	} while (0)

/* The marked lines run 7 times and once. */
static OPAQUE void looping(int times)
{
	int i;

	for (i = 0; i < times; i++)
		THREE_STATEMENTS(i); /* line: in the loop */
	mix(times);		     /* line: after the loop */
}

static OPAQUE long split_again(long value)
{
	return split(value) + 1;
}

static OPAQUE long split_once_more(long value)
{
	return split(value) + 2;
}

void call_copies(void)
{
	long (*volatile whole)(long) = everywhere, (*volatile head)(long) = split;
	long i;

	everywhere(1);
	everywhere(2);
	everywhere(3);
	whole(4);
	for (i = 0; i < 5; i++)
		mix(cloned(shapes_sink, 7));
	for (i = 0; i < 3; i++)
		mix(head(i) + split_again(i) + split_once_more(i));
	unlikely_one(0);
	unlikely_one(1);
	looping(7);
}
