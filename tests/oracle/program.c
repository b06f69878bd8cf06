/* Runs the generated code once, and prints what it recorded. */
#include <stdio.h>
#include <sys/mman.h>

#include "oracle.h"

int main(void)
{
	const volatile struct record *records;
	long count;

	/* A probe cannot read a page that the program has not yet touched. */
	mlockall(MCL_CURRENT);
	count = oracle_record_run(&records);
	for (long i = 0; i < count; i++)
		printf("%ld %ld %ld %ld %ld\n", records[i].spec, records[i].values[0],
		       records[i].values[1], records[i].values[2], records[i].values[3]);
	return 0;
}
