#include "bpf/looks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"

#define LISTING_LIMIT (1UL << 30)
#define FOUND_WAITS 4096

DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

static bool is_older_than(const char *version)
{
	struct utsname system;

	return uname(&system) || strverscmp(system.release, version) < 0;
}

void looks_prepare(struct looks *looks, struct aggregator *aggregator, bool futexes)
{
	struct lprobe *skeleton = aggregator_skeleton(aggregator);

	*looks = (struct looks){ .aggregator = aggregator };
	skeleton->rodata->follows_futexes = futexes;
	skeleton->rodata->warns_of_return_probes = is_older_than("6.10");
	use_program(skeleton->progs.lp_look);
	use_program(skeleton->progs.lp_look_running);
	use_program(skeleton->progs.lp_glance);
	use_program(skeleton->progs.lp_inspect);
	use_map(skeleton->maps.found_waits, FOUND_WAITS);
	use_map(skeleton->maps.glance_ring, GLANCE_RING_SIZE);
}

/* On a CPU that lprobe may run on, and so on none that is set apart. The passes do without it. */
static void open_glancer(struct looks *looks)
{
	const struct lprobe *skeleton = aggregator_skeleton(looks->aggregator);
	struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(clock),
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = NS_PER_S,
					 .disabled = true };
	int fd = (int)syscall(SYS_perf_event_open, &clock, -1, sched_getcpu(), -1,
			      PERF_FLAG_FD_CLOEXEC);

	looks->glancer =
		fd < 0 ? NULL : bpf_program__attach_perf_event(skeleton->progs.lp_glance, fd);
	if (!looks->glancer) {
		log_debug("no CPU clock for the sampler: %s", strerror(errno));
		close_descriptor(&fd);
		return;
	}
	looks->clock_fd = fd;
	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
}

struct error *looks_open(struct looks *looks)
{
	struct lprobe *skeleton = aggregator_skeleton(looks->aggregator);

	looks->shared = &skeleton->bss->sampling;
	TRY(aggregator_map_array(looks->aggregator, skeleton->maps.glance_ring,
				 (void **)&looks->ring));
	TRY(program_attach(skeleton->progs.lp_look, &looks->iterator));
	open_glancer(looks);
	return NULL;
}

void looks_close(struct looks *looks)
{
	bpf_link__destroy(take(looks->glancer));
	bpf_link__destroy(take(looks->iterator));
}

static struct error *iterate(const struct bpf_link *iterator, struct pass *pass)
{
	_close_ int fd = bpf_iter_create(bpf_link__fd(iterator));
	_text_ struct text listing = {};
	struct task_stack stack;
	struct look look;

	if (fd < 0)
		return error_errno(-fd, "cannot list the tasks");
	TRY(file_read_fd(fd, "the list of tasks", LISTING_LIMIT, &listing));
	for (size_t at = 0; at + sizeof(look) <= listing.length;) {
		memcpy(&look, listing.data + at, sizeof(look));
		array_push(&pass->looks, look);
		at += sizeof(look);
		if (!(look.flags & LOOK_HAS_STACK))
			continue;
		memcpy(&stack, listing.data + at, sizeof(stack));
		array_push(&pass->stacks, stack);
		at += sizeof(stack);
	}
	return NULL;
}

struct error *looks_pass(struct looks *looks, bool stacks_of_all, struct pass *pass)
{
	looks->shared->target = 0;
	looks->shared->stacks_of_all = stacks_of_all;
	looks->shared->task_count = 0;
	TRY(iterate(looks->iterator, pass));
	pass->task_count = looks->shared->task_count;
	return NULL;
}

void pass_free(struct pass *pass)
{
	array_free(&pass->looks);
	array_free(&pass->stacks);
}

size_t chain_length(const struct look *first)
{
	size_t length = 1;

	while (first[length - 1].holding == HELD_BY_NEXT)
		length++;
	return length;
}

/* Before Linux 6.1 the tid is ignored, and the program picks its task from among them all. */
static bool look_at_waiting(struct looks *looks, struct close_look *close, struct look *seen)
{
	union bpf_iter_link_info only = { .task.tid = looks->shared->target };
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &only,
		    .link_info_len = sizeof(only));
	_cleanup_(bpf_link__destroyp) struct bpf_link *iterator = bpf_program__attach_iter(
		aggregator_skeleton(looks->aggregator)->progs.lp_look, &options);
	_cleanup_(pass_free) struct pass pass = {};

	if (error_ignore(iterate(iterator ?: looks->iterator, &pass)) || !pass.looks.count)
		return false;
	*seen = pass.looks.items[0];
	if (!pass.stacks.count)
		return false;
	memcpy(close->chain, pass.looks.items, chain_length(pass.looks.items) * sizeof(*seen));
	close->stack = pass.stacks.items[0];
	return true;
}

static bool look_at_running(struct looks *looks, uint32_t cpu, struct close_look *close)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
	int fd = bpf_program__fd(aggregator_skeleton(looks->aggregator)->progs.lp_look_running);

	if (cpu == (uint32_t)sched_getcpu() || bpf_prog_test_run_opts(fd, &run) || run.retval)
		return false;
	close->chain[0] = looks->shared->looks[0];
	close->stack = looks->shared->stack;
	return true;
}

/* A task that has not gone to sleep was stopped by an interrupt, which is no part of its work. */
static bool drop_interrupt(const struct looks *looks, struct task_stack *stack)
{
	const struct address_range *entries =
		&aggregator_memory(looks->aggregator)->globals->memory.interrupt_entries[0];
	uint32_t first = 0;

	while (first < stack->count && stack->frames[first] - 1 - entries->start >= entries->size)
		first++;
	if (first++ == stack->count)
		return false;
	stack->count -= first;
	memmove(stack->frames, stack->frames + first, stack->count * sizeof(*stack->frames));
	/* The others are return addresses, which lie after their instruction. */
	stack->frames[0]++;
	return true;
}

bool looks_close_up(struct looks *looks, const struct look *last, struct close_look *close)
{
	struct look seen = {};
	bool taken;

	looks->shared->target = last->task.tid;
	looks->shared->behind = close->behind;
	taken = (last->address && last->state == STATE_RUNNING &&
		 look_at_running(looks, last->cpu, close)) ||
		look_at_waiting(looks, close, &seen) ||
		(seen.address && seen.state == STATE_RUNNING &&
		 look_at_running(looks, seen.cpu, close));
	if (!taken || close->chain[0].state > STATE_THROTTLED ||
	    drop_interrupt(looks, &close->stack))
		return taken;
	/* One that lprobe keeps from running may have been asleep. A suspect has other uses. */
	return close->chain[0].state != STATE_RUNNING || close->behind.holding == HELD_UNMARKED;
}

bool looks_take_caught(struct looks *looks, struct close_look *close)
{
	struct sampling *shared = looks->shared;

	if (!__atomic_load_n(&shared->has_caught, __ATOMIC_ACQUIRE))
		return false;
	*close = (struct close_look){ shared->caught_behind,
				      { shared->caught },
				      .stack = shared->caught_stack };
	__atomic_store_n(&shared->has_caught, false, __ATOMIC_RELEASE);
	if (!drop_interrupt(looks, &close->stack))
		close->stack.frames[0]++;
	return true;
}

void looks_watch(struct looks *looks, const struct watched_task *tasks, size_t count,
		 uint64_t period_ns)
{
	if (!looks->glancer)
		return;
	for (size_t i = 0; i < count; i++)
		looks->shared->watched[i] = tasks[i];
	looks->shared->watched_count = count;
	if (!count) {
		if (looks->period_ns)
			ioctl(looks->clock_fd, PERF_EVENT_IOC_DISABLE, 0);
		looks->period_ns = 0;
		return;
	}
	/* Each change interrupts that CPU. */
	if (period_ns > looks->period_ns / 3 * 2 && period_ns < looks->period_ns / 2 * 3)
		return;
	ioctl(looks->clock_fd, PERF_EVENT_IOC_PERIOD, &period_ns);
	if (!looks->period_ns) {
		looks->shared->glanced_ns = clock_now_ns();
		ioctl(looks->clock_fd, PERF_EVENT_IOC_ENABLE, 0);
	}
	looks->period_ns = period_ns;
}

uint64_t looks_take_glances(struct looks *looks, struct look_list *seen, uint64_t *gaps_ns,
			    uint64_t *cost_ns)
{
	struct sampling *shared = looks->shared;
	uint64_t glances = __atomic_load_n(&shared->glances, __ATOMIC_ACQUIRE);
	uint64_t head = __atomic_load_n(&shared->ring_head, __ATOMIC_ACQUIRE);
	uint64_t count = glances - looks->glances, tail = shared->ring_tail;

	*gaps_ns = shared->gaps_ns - looks->gaps_ns;
	looks->gaps_ns += *gaps_ns;
	/* A glance that is under way is left for the next time. */
	for (; tail < head; tail++) {
		const struct look *look = &looks->ring[tail % GLANCE_RING_SIZE];

		if ((look->glance - looks->glances) % GLANCE_MARK >= count)
			break;
		array_push(seen, *look);
	}
	__atomic_store_n(&shared->ring_tail, tail, __ATOMIC_RELEASE);
	looks->glances = glances;
	*cost_ns = shared->glances_ns - looks->glances_ns;
	looks->glances_ns += *cost_ns;
	return count;
}
