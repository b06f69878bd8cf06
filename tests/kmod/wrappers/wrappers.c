/*
 * Takes each of its mutexes in another way, in a function called wants_NAME for the mutex NAME.
 * A write to /proc/wrappers makes one round of them all. Of two writers, the second waits for each.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>

#define FIXTURE static noinline __attribute__((noipa))
#define HOLD_MS 30

static DEFINE_MUTEX(plain);
static DEFINE_MUTEX(jumped);
static DEFINE_MUTEX(nested);
static DEFINE_MUTEX(inlined);
static DEFINE_MUTEX(retried);
static DEFINE_MUTEX(pointed);
static DEFINE_MUTEX(worked);
static DEFINE_MUTEX(optional);
static atomic_t depth, arrivals;
static int generation;

FIXTURE void enter(struct mutex *lock)
{
	mutex_lock(lock);
	atomic_inc(&depth);
}

FIXTURE void leave(struct mutex *lock)
{
	mutex_unlock(lock);
	atomic_dec(&depth);
}

FIXTURE void wants_plain(void)
{
	enter(&plain);
	msleep(HOLD_MS);
	leave(&plain);
	atomic_set(&depth, 0); /* or it would leave by a jump, and be on no stack */
}

FIXTURE void enter_by_jump(void)
{
	mutex_lock(&jumped);
}

FIXTURE void leave_by_jump(void)
{
	mutex_unlock(&jumped);
}

FIXTURE void wants_jumped(void)
{
	enter_by_jump();
	msleep(HOLD_MS);
	leave_by_jump();
	atomic_set(&depth, 0);
}

FIXTURE void enter_outer(void)
{
	enter(&nested);
	atomic_inc(&depth);
}

FIXTURE void leave_outer(void)
{
	atomic_dec(&depth);
	leave(&nested);
}

FIXTURE void wants_nested(void)
{
	enter_outer();
	msleep(HOLD_MS);
	leave_outer();
	atomic_set(&depth, 0);
}

static __always_inline void enter_inline(void)
{
	mutex_lock(&inlined);
	atomic_inc(&depth);
}

static __always_inline void leave_inline(void)
{
	atomic_dec(&depth);
	mutex_unlock(&inlined);
}

FIXTURE void wants_inlined(void)
{
	enter_inline();
	msleep(HOLD_MS);
	leave_inline();
	atomic_set(&depth, 0);
}

FIXTURE void enter_when_stable(void)
{
	for (;;) {
		int seen = READ_ONCE(generation);

		mutex_lock(&retried);
		if (seen == READ_ONCE(generation))
			return;
		mutex_unlock(&retried);
	}
}

FIXTURE void wants_retried(void)
{
	enter_when_stable();
	msleep(HOLD_MS);
	mutex_unlock(&retried);
}

FIXTURE void wants_pointed(void)
{
	void (*volatile take)(struct mutex * lock) = enter;

	take(&pointed);
	msleep(HOLD_MS);
	mutex_unlock(&pointed);
}

/* These two return with the lock held, or seem to, and yet are no wrappers. */
FIXTURE void wants_worked(void)
{
	mutex_lock(&worked);
	msleep(HOLD_MS);
	atomic_inc(&depth);
}

FIXTURE void wants_optional(const volatile bool *locked)
{
	if (*locked)
		mutex_lock(&optional);
	atomic_inc(&depth);
	if (*locked)
		mutex_unlock(&optional);
}

/* Both writers leave it together. */
static void meet(void)
{
	int pair = (atomic_inc_return(&arrivals) + 1) / 2;

	while (atomic_read(&arrivals) < 2 * pair && !fatal_signal_pending(current))
		usleep_range(100, 200);
}

static ssize_t play(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	static void (*const plays[])(void) = { wants_plain,   wants_jumped,  wants_nested,
					       wants_inlined, wants_retried, wants_pointed };
	bool first;

	for (size_t i = 0; i < ARRAY_SIZE(plays); i++) {
		meet();
		plays[i]();
	}
	meet();
	wants_worked();
	mutex_unlock(&worked);
	first = mutex_trylock(&optional);
	meet();
	if (!first)
		wants_optional(&(bool){ true });
	msleep(HOLD_MS);
	if (first)
		mutex_unlock(&optional);
	return size;
}

static const struct proc_ops operations = { .proc_write = play };

static int __init start(void)
{
	return proc_create("wrappers", 0200, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit stop(void)
{
	remove_proc_entry("wrappers", NULL);
}

module_init(start);
module_exit(stop);
MODULE_LICENSE("Dual MIT/GPL");
