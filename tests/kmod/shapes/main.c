/* Each write to /proc/shapes makes one round of calls. A read gives what shapes_answer() says. */
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "shapes.h"

#ifndef ANSWER
#define ANSWER 2
#endif

volatile long shapes_sink;

static OPAQUE int shapes_answer(int question)
{
	return question + ANSWER;
}

static int show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%d\n", shapes_answer(40));
	return 0;
}

static int open_file(struct inode *inode, struct file *file)
{
	return single_open(file, show, NULL);
}

static ssize_t run_round(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	call_twins_in_a(3);
	call_twins_in_b(5);
	call_with_values(text);
	call_copies();
	return (ssize_t)size;
}

static const struct proc_ops operations = {
	.proc_open = open_file,
	.proc_read = seq_read,
	.proc_write = run_round,
	.proc_release = single_release,
};

static int __init shapes_start(void)
{
	return proc_create("shapes", 0600, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit shapes_stop(void)
{
	remove_proc_entry("shapes", NULL);
}

module_init(shapes_start);
module_exit(shapes_stop);
MODULE_DESCRIPTION("Functions of many shapes, for probes");
MODULE_LICENSE("GPL");
