/* Opening /proc/oracle runs the generated code once. It reads as what that recorded. */
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "oracle.h"

static const volatile struct record *records;
static long count = -1;

static int show(struct seq_file *file, void *unused)
{
	/* This is called again whenever the text outgrows its buffer. */
	if (count < 0)
		count = oracle_record_run(&records);
	for (long i = 0; i < count; i++)
		seq_printf(file, "%ld %ld %ld %ld %ld\n", records[i].spec, records[i].values[0],
			   records[i].values[1], records[i].values[2], records[i].values[3]);
	return 0;
}

static int __init oracle_start(void)
{
	return proc_create_single("oracle", 0400, NULL, show) ? 0 : -ENOMEM;
}

static void __exit oracle_stop(void)
{
	remove_proc_entry("oracle", NULL);
}

module_init(oracle_start);
module_exit(oracle_stop);
MODULE_DESCRIPTION("Generated code that records its own calls, lines and values");
MODULE_LICENSE("GPL");
