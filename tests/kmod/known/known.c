/*
 * Waits whose number is certain. Write "VERB COUNT [MILLISECONDS]" to /proc/known:
 *
 *	turn	wait COUNT times, so long each, for turnstile
 *	gate	wait for the gate, until `open` lets all that wait through
 *	flood	wait once for each of COUNT locks on the heap, each by another stack
 *	array	wait once for each of the first COUNT locks of a global array
 *	hard	make an interrupt on CPU 1 wait COUNT times for hard_lock
 *	soft	likewise a softirq, for soft_lock
 *
 * Reading it gives the number of turns that have ended, and the tasks at the gate.
 */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#define FIXTURE static noinline __attribute__((noipa))
#define ROUTE_BITS 15

/* Linux 5.10 lets nobody probe a semaphore. These are kept by a reader, which needs no owner. */
static DECLARE_RWSEM(turnstile);
static DECLARE_RWSEM(gate);
static DEFINE_MUTEX(one_turn);
static unsigned int turn_ms;
static struct semaphore lock_array[8192] __aligned(PAGE_SIZE);
/* An rwlock shows its first waiter too, so two CPUs are enough. */
static DEFINE_RWLOCK(hard_lock);
static DEFINE_RWLOCK(soft_lock);
static atomic_t turns, at_gate, handled;

static void end_turn(struct work_struct *work)
{
	while (!rwsem_is_contended(&turnstile))
		usleep_range(50, 100);
	usleep_range(turn_ms * USEC_PER_MSEC, turn_ms * USEC_PER_MSEC + 1);
	up_read(&turnstile);
}

static DECLARE_WORK(turn_work, end_turn);

FIXTURE void take_turn(unsigned int ms)
{
	mutex_lock(&one_turn);
	turn_ms = ms;
	down_read(&turnstile);
	queue_work(system_unbound_wq, &turn_work);
	down_write(&turnstile);
	up_write(&turnstile);
	flush_work(&turn_work);
	atomic_inc(&turns);
	mutex_unlock(&one_turn);
}

FIXTURE int wait_at_gate(void)
{
	int result;

	atomic_inc(&at_gate);
	result = down_write_killable(&gate);
	if (!result)
		up_write(&gate);
	atomic_dec(&at_gate);
	return result;
}

/* Each of @bits bits of @route picks one of two return addresses. */
FIXTURE void take_route(struct semaphore *lock, unsigned int route, unsigned int bits)
{
	if (!bits) {
		WARN_ON(!down_timeout(lock, 0));
	} else if (route & 1) {
		take_route(lock, route >> 1, bits - 1);
		asm volatile("nop");
	} else {
		take_route(lock, route >> 1, bits - 1);
		asm volatile("nop; nop");
	}
}

static void wait_for_each(struct semaphore *locks, unsigned int count, unsigned int bits)
{
	unsigned int i;

	for (i = 0; locks && i < count; i++) {
		sema_init(&locks[i], 0);
		take_route(&locks[i], i, bits);
		cond_resched();
	}
}

FIXTURE void in_softirq_handler(struct tasklet_struct *tasklet)
{
	write_lock(&soft_lock);
	write_unlock(&soft_lock);
	atomic_set(&handled, 1);
}

static DECLARE_TASKLET(tasklet, in_softirq_handler);

FIXTURE void in_hardirq_handler(void *lock)
{
	if (lock == &soft_lock) {
		tasklet_schedule(&tasklet);
		return;
	}
	write_lock(&hard_lock);
	write_unlock(&hard_lock);
	atomic_set(&handled, 1);
}

/* The lock is kept until the other CPU is seen to wait for it. */
static void make_interrupt_wait(rwlock_t *lock)
{
#ifndef CONFIG_PREEMPT_RT
	atomic_set(&handled, 0);
	write_lock(lock);
	if (smp_processor_id() == 1 || smp_call_function_single(1, in_hardirq_handler, lock, false))
		atomic_set(&handled, 1);
	while (!atomic_read(&handled) && !(atomic_read(&lock->raw_lock.cnts) & _QW_WAITING))
		cpu_relax();
	write_unlock(lock);
	do
		usleep_range(500, 1500);
	while (!atomic_read(&handled));
#endif
}

static ssize_t known_write(struct file *file, const char __user *from, size_t size,
			   loff_t *position)
{
	char line[48] = {}, verb[16] = {};
	unsigned int count = 0, ms = 0;

	if (size >= sizeof(line) || copy_from_user(line, from, size))
		return -EINVAL;
	sscanf(line, "%15s %u %u", verb, &count, &ms);
	if (!strcmp(verb, "turn")) {
		while (count--)
			take_turn(ms);
	} else if (!strcmp(verb, "gate")) {
		return wait_at_gate() ?: size;
	} else if (!strcmp(verb, "open")) {
		up_read(&gate);
		while (atomic_read(&at_gate))
			msleep(1);
		down_read(&gate);
	} else if (!strcmp(verb, "flood")) {
		struct semaphore *locks = vzalloc(array_size(count, sizeof(*locks)));

		wait_for_each(locks, count, ROUTE_BITS);
		vfree(locks);
	} else if (!strcmp(verb, "array") && count <= ARRAY_SIZE(lock_array)) {
		wait_for_each(lock_array, count, 0);
	} else if (!strcmp(verb, "hard") || !strcmp(verb, "soft")) {
		while (count--)
			make_interrupt_wait(verb[0] == 'h' ? &hard_lock : &soft_lock);
	} else {
		return -EINVAL;
	}
	return size;
}

static int known_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%d %d\n", atomic_read(&turns), atomic_read(&at_gate));
	return 0;
}

static int known_open(struct inode *inode, struct file *file)
{
	return single_open(file, known_show, NULL);
}

static const struct proc_ops known_ops = {
	.proc_open = known_open,
	.proc_read = seq_read,
	.proc_write = known_write,
	.proc_release = single_release,
};

static int __init known_init(void)
{
	down_read(&gate);
	return proc_create("known", 0600, NULL, &known_ops) ? 0 : -ENOMEM;
}

static void __exit known_exit(void)
{
	remove_proc_entry("known", NULL);
	tasklet_kill(&tasklet);
}

module_init(known_init);
module_exit(known_exit);
MODULE_DESCRIPTION("Waits whose number is certain");
MODULE_LICENSE("GPL");
