/* What a generated program records about itself, and the data that it is handed. C and C++. */
#pragma once

#define ORACLE_VALUES 4
#define ORACLE_RECORDS 20000
#define ORACLE_ITEMS 8

enum mood {
	CALM = -2,
	BUSY = 5,
	WILD = 70000
};

struct pair {
	int low;
	short high;
};

struct wide {
	long first;
	unsigned char tag;
	int second;
};

struct bulk {
	long words[3];
	unsigned short last;
};

struct item {
	signed char grade;
	unsigned int flag : 1, kind : 5;
	int delta : 7;
	struct pair span;
	short cells[3];
	const struct item *next;
	const char *name;
	long packed_name; /* the name's bytes, as a number */
};

struct record {
	long spec;
	long values[ORACLE_VALUES];
};

#ifdef __cplusplus
extern "C" {
#endif

/* These are compiled apart, so that no optimiser sees through them. */
extern volatile struct record *volatile oracle_cursor;
extern volatile long oracle_sink;
void oracle_note(long spec, long first, long second, long third, long fourth);
unsigned long oracle_random(void);
const struct item *oracle_item(unsigned long number);
void oracle_escape(const void *object);
__attribute__((cold)) void oracle_complain(long code);

/* The generated code. */
void oracle_run(void);
/* Runs it, and returns the number of records. */
long oracle_record_run(const volatile struct record **records);

#ifdef __cplusplus
}
#endif

/* The same as oracle_note(), with no call. */
#define NOTE(number, first, second, third, fourth)              \
	do {                                                    \
		volatile struct record *record = oracle_cursor; \
                                                                \
		record->spec = (number);                        \
		record->values[0] = (long)(first);              \
		record->values[1] = (long)(second);             \
		record->values[2] = (long)(third);              \
		record->values[3] = (long)(fourth);             \
		oracle_cursor = record + 1;                     \
	} while (0)

/* A value that the compiler must compute, and knows nothing about. */
#define OPAQUE(type, value)                  \
	({                                   \
		type opaque = (type)(value); \
                                             \
		__asm__("" : "+r"(opaque));  \
		opaque;                      \
	})

/* A use of a number or pointer, which need take no instruction. */
#define KEEP(value) __asm__ volatile("" : : "r"(value))
