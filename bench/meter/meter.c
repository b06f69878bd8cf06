// SPDX-License-Identifier: GPL-2.0
/*
 * Makes one kind of event over and over, for a guest with one CPU. Where the clock counts
 * instructions (tests/vm/guest -i), what a tracer adds to the time is its exact cost.
 *
 * Write "JOB COUNT" to /proc/meter. Reading it gives the nanoseconds that each event took.
 *   spin     a spinlock wait that ends at once
 *   mutex    a mutex wait that sleeps, and two more wake-ups
 *   wake     those two wake-ups alone
 *   callers  spinlock waits, three from often() to one from seldom(). Halfway, once() waits 50 ms
 *   shifty   the same beneath a frame of changing size, so that no two stacks lie alike
 * A page fault in a mapping of the file makes one spinlock wait.
 */
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>
#include <linux/timer.h>

#define FIXTURE noinline __attribute__((noipa))
/* Frames of the module's own above each event, which makes the stack about as deep as a real one.
 */
#define DEPTH 10
#define LONG_WAIT_MS 50
#define MUTEX_HAS_WAITERS 1

struct gauge {
	unsigned long turns;
	arch_spinlock_t spin;
	struct mutex mutex;
	struct completion asked, answered;
};

struct job {
	const char *name;
	void (*event)(unsigned int turn);
	void (*answer)(unsigned int turn); /* in a second thread */
};

static struct gauge *gauge;
static unsigned int count;
static u64 event_ns;
static struct rnd_state dice;
static DECLARE_COMPLETION(answerer_done);

/* Told that others are queued, the slow path fires its tracepoints even if the lock is free. */
static __always_inline void pass_through_queue(void)
{
	preempt_disable();
	queued_spin_lock_slowpath(&gauge->spin, _Q_LOCKED_VAL | _Q_PENDING_VAL);
	gauge->turns++;
	arch_spin_unlock(&gauge->spin);
	preempt_enable();
}

static FIXTURE void spin_event(unsigned int turn)
{
	pass_through_queue();
}

static FIXTURE void wake_event(unsigned int turn)
{
	complete(&gauge->asked);
	wait_for_completion(&gauge->answered);
}

static FIXTURE void wake_answer(unsigned int turn)
{
	wait_for_completion(&gauge->asked);
	complete(&gauge->answered);
}

static FIXTURE void mutex_event(unsigned int turn)
{
	mutex_lock(&gauge->mutex);
	complete(&gauge->asked);
	while (!(atomic_long_read(&gauge->mutex.owner) & MUTEX_HAS_WAITERS))
		yield();
	mutex_unlock(&gauge->mutex);
	wait_for_completion(&gauge->answered);
}

static FIXTURE void mutex_answer(unsigned int turn)
{
	wait_for_completion(&gauge->asked);
	mutex_lock(&gauge->mutex);
	mutex_unlock(&gauge->mutex);
	complete(&gauge->answered);
}

static FIXTURE void shifted_event(unsigned int turn)
{
	void *gap = __builtin_alloca(16 * (prandom_u32_state(&dice) % 128));

	asm volatile("" : : "r"(gap) : "memory");
	pass_through_queue();
}

static void let_go(struct timer_list *timer)
{
	arch_spin_unlock(&gauge->spin);
}

static DEFINE_TIMER(release, let_go);

/* The three callers have frames of one size: only a return address tells their stacks apart. */
#define CALLER(name)                                               \
	static FIXTURE void name(void (*event)(unsigned int turn)) \
	{                                                          \
		event(0);                                          \
		barrier();                                         \
	}

CALLER(often)
CALLER(seldom)
CALLER(once)

static void take_turn(unsigned int turn, void (*event)(unsigned int turn))
{
	if (turn == count / 2) {
		arch_spin_lock(&gauge->spin);
		mod_timer(&release, jiffies + msecs_to_jiffies(LONG_WAIT_MS) + 1);
		once(event);
	}
	(turn % 4 ? often : seldom)(event);
}

static void callers_event(unsigned int turn)
{
	take_turn(turn, spin_event);
}

static void shifty_event(unsigned int turn)
{
	take_turn(turn, shifted_event);
}

static const struct job jobs[] = {
	{ "spin", spin_event },
	{ "mutex", mutex_event, mutex_answer },
	{ "wake", wake_event, wake_answer },
	{ "callers", callers_event },
	{ "shifty", shifty_event },
};

/* NOLINTNEXTLINE(misc-no-recursion): it is there to deepen the stack */
static FIXTURE void descend(void (*event)(unsigned int turn), int depth)
{
	if (depth)
		descend(event, depth - 1);
	for (unsigned int turn = 0; !depth && turn < count; turn++)
		event(turn);
	barrier();
}

static int answerer(void *job)
{
	descend(((const struct job *)job)->answer, DEPTH);
	complete(&answerer_done);
	return 0;
}

static int run(const struct job *job)
{
	u64 start;

	if (job->answer && IS_ERR(kthread_run(answerer, (void *)job, "meter")))
		return -ENOMEM;
	start = ktime_get_ns();
	descend(job->event, DEPTH);
	event_ns = (ktime_get_ns() - start) / count;
	if (job->answer)
		wait_for_completion(&answerer_done);
	return 0;
}

static ssize_t meter_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	char text[32] = {}, *number = text;

	if (size >= sizeof(text) || copy_from_user(text, from, size))
		return -EINVAL;
	strsep(&number, " ");
	if (!number || kstrtouint(number, 10, &count) || !count)
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		if (!strcmp(text, jobs[i].name))
			return run(&jobs[i]) ?: size;
	return -EINVAL;
}

static ssize_t meter_read(struct file *file, char __user *to, size_t size, loff_t *at)
{
	char text[24];

	return simple_read_from_buffer(to, size, at, text,
				       scnprintf(text, sizeof(text), "%llu\n", event_ns));
}

static vm_fault_t meter_fault(struct vm_fault *fault)
{
	pass_through_queue();
	fault->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return fault->page ? 0 : VM_FAULT_OOM;
}

static int meter_mmap(struct file *file, struct vm_area_struct *area)
{
	static const struct vm_operations_struct faulting = { .fault = meter_fault };

	area->vm_ops = &faulting;
	return 0;
}

static const struct proc_ops meter_ops = {
	.proc_read = meter_read,
	.proc_write = meter_write,
	.proc_mmap = meter_mmap,
};

static int __init meter_init(void)
{
	gauge = kzalloc(sizeof(*gauge), GFP_KERNEL);
	if (!gauge)
		return -ENOMEM;
	mutex_init(&gauge->mutex);
	init_completion(&gauge->asked);
	init_completion(&gauge->answered);
	prandom_seed_state(&dice, 1);
	return proc_create("meter", 0600, NULL, &meter_ops) ? 0 : -ENOMEM;
}

module_init(meter_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Repeats lock waits and wake-ups, and times them");
