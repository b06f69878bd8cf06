/* The part of a generated program or module that is always the same. */
#include "oracle.h"

volatile struct record *volatile oracle_cursor;
volatile long oracle_sink;

static volatile struct record recorded[ORACLE_RECORDS];
static struct item items[ORACLE_ITEMS];
static char names[ORACLE_ITEMS][8];
static unsigned long state;

void oracle_note(long spec, long first, long second, long third, long fourth)
{
	NOTE(spec, first, second, third, fourth);
}

unsigned long oracle_random(void)
{
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return state ^ state >> 29;
}

const struct item *oracle_item(unsigned long number)
{
	return &items[number % ORACLE_ITEMS];
}

void oracle_escape(const void *object)
{
	oracle_sink = !object;
}

void oracle_complain(long code)
{
	oracle_sink = code;
}

static void fill_item(struct item *item, char *name)
{
	unsigned long bits = oracle_random();

	*item = (struct item){
		.grade = (signed char)bits,
		.flag = bits >> 8,
		.kind = bits >> 9,
		.delta = (int)(bits >> 14),
		.span = { (int)(bits >> 21), (short)(bits >> 40) },
		.cells = { (short)(bits >> 3), (short)(bits >> 17), (short)(bits >> 47) },
		.next = oracle_item(bits >> 5),
		.name = name,
	};
	for (unsigned long i = 0; i <= bits % 7; i++) {
		name[i] = (char)('a' + oracle_random() % 26);
		item->packed_name |= (long)name[i] << 8 * i;
	}
}

long oracle_record_run(const volatile struct record **records)
{
	state = 1;
	for (int i = 0; i < ORACLE_ITEMS; i++)
		fill_item(&items[i], names[i]);
	*records = oracle_cursor = recorded;
	oracle_run();
	return oracle_cursor - recorded;
}
