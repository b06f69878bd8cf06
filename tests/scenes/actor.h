/* What every actor needs: a clock, a stopwatch for the calls that may wait, and named threads. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define MS 1000000L
#define PLAY_MS 3000
#define CUE_READY 8 /* descriptors from `stage` */
#define CUE_BEGIN 9

struct part {
	const char *name;
	void (*play)(void);
};

static const char *path;
static long start_ns;
static __thread long calls, call_ns, max_ns;
static pthread_t threads[8];
static int thread_count;

static long check(long ret, const char *what)
{
	if (ret < 0)
		err(1, "%s", what);
	return ret;
}

static int open_path(int flags)
{
	return check(open(path, flags, 0600), path);
}

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static bool playing(void)
{
	return now() - start_ns < PLAY_MS * MS;
}

static void rest(long ms)
{
	usleep(ms * 1000);
}

static inline void pin(int cpu)
{
	cpu_set_t set = { 0 };

	CPU_SET(cpu, &set);
	check(sched_setaffinity(0, sizeof(set), &set), "sched_setaffinity");
}

static void count(long ns)
{
	calls++;
	call_ns += ns;
	if (ns > max_ns)
		max_ns = ns;
}

#define TIMED(call)                   \
	do {                          \
		long asked = now();   \
                                      \
		check(call, #call);   \
		count(now() - asked); \
	} while (0)

static void report(const char *comm)
{
	if (calls)
		fprintf(stderr,
			"{\"comm\": \"%s\", \"pid\": %d, \"calls\": %ld, \"call_ns\": %ld, \"max_ns\": %ld, \"life_ns\": %ld}\n",
			comm, getpid(), calls, call_ns, max_ns, now() - start_ns);
}

static void *perform(void *argument)
{
	const struct part *part = argument;

	prctl(PR_SET_NAME, part->name);
	part->play();
	report(part->name);
	return NULL;
}

static pthread_t start(const struct part *part)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, perform, (void *)part))
		errx(1, "cannot start %s", part->name);
	return thread;
}

/* Plays a part in a thread of that name. The process waits for it before it ends. */
#define CAST(name, play)                                        \
	do {                                                    \
		static const struct part part = { name, play }; \
                                                                \
		threads[thread_count++] = start(&part);         \
	} while (0)

static int faults;
static long fault_ms;

static void serve_faults(void)
{
	struct uffd_msg fault;

	while (read(faults, &fault, sizeof(fault)) > 0) {
		struct uffdio_zeropage fill = { .range = { fault.arg.pagefault.address, PAGE } };

		rest(fault_ms);
		ioctl(faults, UFFDIO_ZEROPAGE, &fill);
	}
}

/* A page whose first touch sleeps for @ms, in the kernel too. MADV_DONTNEED makes it slow again. */
static char *slow_page(long ms)
{
	static const struct part pager = { "pager", serve_faults };
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register area = { { (long)page, PAGE }, UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_api api = { UFFD_API };

	fault_ms = ms;
	faults = check(syscall(SYS_userfaultfd, 0), "userfaultfd");
	check(ioctl(faults, UFFDIO_API, &api), "UFFDIO_API");
	check(ioctl(faults, UFFDIO_REGISTER, &area), "UFFDIO_REGISTER");
	start(&pager);
	return page;
}

/* The whole of main(). @modes ends with an empty entry. */
static int act(const struct part *modes, int argc, char **argv)
{
	while (argc > 2 && modes->name && strcmp(modes->name, argv[1]))
		modes++;
	if (argc < 3 || !modes->name)
		errx(2, "usage: MODE COMM [PATH]");
	path = argc > 3 ? argv[3] : "";
	prctl(PR_SET_NAME, argv[2]);
	if (!close(CUE_READY))
		check(read(CUE_BEGIN, &(char){ 0 }, 1), "cue");
	start_ns = now();
	perform(&(struct part){ argv[2], modes->play });
	while (thread_count)
		pthread_join(threads[--thread_count], NULL);
	return 0;
}
