// SPDX-License-Identifier: GPL-2.0
/*
 * Locks that fire no lock tracepoint, held and waited for on request.
 *
 * Write "VERB LOCK" to /proc/bits. LOCK is folio, buffer, bit, socket or percpu.
 *   take  takes it, and returns with it held. The percpu-rwsem is taken for reading
 *   give  releases it
 *   pass  takes and releases it, and times the taking. The percpu-rwsem is taken for writing
 * Reading gives the passes since the last reading and their time, as JSON.
 */
#include <linux/buffer_head.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/wait_bit.h>
#include <net/sock.h>

#define FIXTURE noinline __attribute__((noipa))
#define BUSY_BIT 5

static struct page *page;
static struct buffer_head *buffer;
static struct socket *socket;
unsigned long busy_word;
DEFINE_STATIC_PERCPU_RWSEM(gate);

/* The barrier keeps the last call from being a jump, so that the function is on the stack. */
#define STEP(name, statement)          \
	static FIXTURE void name(void) \
	{                              \
		statement;             \
		barrier();             \
	}

STEP(want_folio, lock_page(page))
STEP(leave_folio, unlock_page(page))
STEP(want_buffer, lock_buffer(buffer))
STEP(leave_buffer, unlock_buffer(buffer))
STEP(want_bit, wait_on_bit_lock(&busy_word, BUSY_BIT, TASK_UNINTERRUPTIBLE))
STEP(leave_bit, clear_and_wake_up_bit(BUSY_BIT, &busy_word))
STEP(want_socket, lock_sock(socket->sk))
STEP(leave_socket, release_sock(socket->sk))
STEP(want_to_read, percpu_down_read(&gate))
STEP(leave_reading, percpu_up_read(&gate))
STEP(want_percpu, percpu_down_write(&gate))
STEP(leave_percpu, percpu_up_write(&gate))

static struct lock {
	const char *name;
	void (*take)(void), (*give)(void), (*enter)(void), (*leave)(void);
	atomic64_t passes, wait_ns;
} locks[] = {
	{ "folio", want_folio, leave_folio, want_folio, leave_folio },
	{ "buffer", want_buffer, leave_buffer, want_buffer, leave_buffer },
	{ "bit", want_bit, leave_bit, want_bit, leave_bit },
	{ "socket", want_socket, leave_socket, want_socket, leave_socket },
	{ "percpu", want_to_read, leave_reading, want_percpu, leave_percpu },
};

static void pass(struct lock *lock)
{
	u64 start = ktime_get_ns();

	lock->enter();
	atomic64_add(ktime_get_ns() - start, &lock->wait_ns);
	atomic64_inc(&lock->passes);
	lock->leave();
}

static ssize_t bits_write(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char line[32] = {}, verb[8], name[8];
	struct lock *lock = locks;

	if (size >= sizeof(line) || copy_from_user(line, text, size) ||
	    sscanf(line, "%7s %7s", verb, name) != 2)
		return -EINVAL;
	while (strcmp(lock->name, name))
		if (++lock == locks + ARRAY_SIZE(locks))
			return -EINVAL;
	if (!strcmp(verb, "take"))
		lock->take();
	else if (!strcmp(verb, "give"))
		lock->give();
	else
		pass(lock);
	return size;
}

static int bits_show(struct seq_file *file, void *unused)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(locks); i++)
		seq_printf(file, "%s\"%s\": {\"calls\": %lld, \"wait_ns\": %lld}", i ? ",\n" : "{",
			   locks[i].name, atomic64_xchg(&locks[i].passes, 0),
			   atomic64_xchg(&locks[i].wait_ns, 0));
	seq_puts(file, "}\n");
	return 0;
}

static int bits_open(struct inode *inode, struct file *file)
{
	return single_open(file, bits_show, NULL);
}

static const struct proc_ops bits_ops = {
	.proc_open = bits_open,
	.proc_read = seq_read,
	.proc_write = bits_write,
	.proc_release = single_release,
};

/* It is never unloaded. */
static int __init bits_init(void)
{
	page = alloc_page(GFP_KERNEL);
	buffer = alloc_buffer_head(GFP_KERNEL);
	if (!page || !buffer || sock_create_kern(&init_net, AF_INET, SOCK_STREAM, 0, &socket))
		return -ENOMEM;
	buffer->b_page = page;
	buffer->b_size = PAGE_SIZE;
	return proc_create("bits", 0600, NULL, &bits_ops) ? 0 : -ENOMEM;
}

module_init(bits_init);
MODULE_DESCRIPTION("Locks that fire no lock tracepoint, for lprobe's tests");
MODULE_LICENSE("Dual MIT/GPL");
