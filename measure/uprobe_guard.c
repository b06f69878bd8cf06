#include "measure/uprobe_guard.h"

#include <bpf/bpf.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "measure/source.h"
#include "symbols/user/process.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"

/* A lock that is in the same hands at every look for this long is stuck. */
#define STUCK_NS (500 * NS_PER_MS)
#define LOOK_INTERVAL_US 2000
/* Uprobes are armed and closed in bursts, for which one finding does. */
#define FINDING_LASTS_NS (200 * NS_PER_MS)
#define MAPS_PATIENCE_NS (200 * NS_PER_MS)

/* overlayfs may mark the high bits of an inode. */
struct guarded_inode {
	uint32_t number;
	bool is_executable;
};

struct held_process {
	pid_t pid, tid;
	uint64_t mark;
	bool maps_known;
	ARRAY(uint32_t) inodes; /* that it maps; or, without its maps, only its executable */
};

struct uprobe_guard {
	struct session *session;
	pthread_mutex_t lock;
	ARRAY(struct guarded_inode) armed;
	ARRAY(struct held_process) stuck;
	uint64_t found_ns;
	struct descriptor_list kept;
	struct pid_list in_the_way; /* threads */
	bool handed_over;
};

struct uprobe_guard *session_uprobe_guard(struct session *session)
{
	use_program(session->skeleton->progs.lp_mmap_lock);
	if (!session->uprobe_guard)
		session->uprobe_guard = xmemdup(
			&(struct uprobe_guard){ session, .lock = PTHREAD_MUTEX_INITIALIZER },
			sizeof(struct uprobe_guard));
	return session->uprobe_guard;
}

/* False if the thread has no memory. *@mark is 0 for a lock that is free. */
static bool look(const struct uprobe_guard *guard, pid_t tid, uint64_t *mark)
{
	uint64_t argument = tid;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	bpf_prog_test_run_opts(bpf_program__fd(guard->session->skeleton->progs.lp_mmap_lock), &run);
	*mark = run.retval > 1 ? run.retval : 0;
	return run.retval;
}

static uint64_t mark_of(const struct uprobe_guard *guard, pid_t tid)
{
	uint64_t mark;

	look(guard, tid, &mark);
	return mark;
}

static void read_inodes(struct held_process *process)
{
	_errand_ struct errand *errand = process_ask_for_maps(process->pid);
	struct guarded_file *maps = errand_wait_for(errand, MAPS_PATIENCE_NS);
	_cleanup_(mappings_free) struct mapping_list mappings = {};
	_free_ char *executable = process_path(process->pid, "exe");
	struct stat status;

	process->maps_known = maps;
	if (maps)
		mappings_parse(maps->text.data, &mappings);
	else if (!stat(executable, &status))
		array_push(&process->inodes, (uint32_t)status.st_ino);
	array_for_each(mapping, &mappings)
		array_push(&process->inodes, (uint32_t)mapping->inode);
}

static void forget_stuck(struct uprobe_guard *guard)
{
	array_for_each(process, &guard->stuck)
		array_free(&process->inodes);
	guard->stuck.count = 0;
}

static bool finding_holds(const struct uprobe_guard *guard)
{
	return clock_now_ns() - guard->found_ns <
		       (guard->stuck.count ? 10 * FINDING_LASTS_NS : FINDING_LASTS_NS) &&
	       !array_any(process, &guard->stuck, mark_of(guard, process->tid) != process->mark);
}

static void find_stuck(struct uprobe_guard *guard)
{
	uint64_t until_ns = clock_now_ns() + STUCK_NS;
	_array_ struct pid_list all = {};

	if (finding_holds(guard))
		return;
	forget_stuck(guard);
	process_list(&all);
	array_for_each(pid, &all) {
		struct held_process process = { *pid, .tid = *pid };

		if (!look(guard, process.tid, &process.mark))
			look(guard, process.tid = process_live_thread(*pid), &process.mark);
		if (process.mark && *pid != getpid())
			array_push(&guard->stuck, process);
	}
	while (guard->stuck.count && clock_now_ns() < until_ns) {
		usleep(LOOK_INTERVAL_US);
		array_keep_if(process, &guard->stuck,
			      mark_of(guard, process->tid) == process->mark);
	}
	array_for_each(process, &guard->stuck)
		read_inodes(process);
	guard->found_ns = clock_now_ns();
}

static bool may_map(const struct held_process *process, struct guarded_inode inode)
{
	return (!process->maps_known && !inode.is_executable) ||
	       array_any(number, &process->inodes, *number == inode.number);
}

/* Whether it is a program, and so no library that others load. */
static bool is_executable(struct elf_file *file)
{
	Elf_Scn *section = elf_file_section(file, ".dynamic");
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
			return true;
	return file->header.e_type == ET_EXEC;
}

static struct guarded_inode inode_of(int file)
{
	_free_ char *path = xasprintf("/proc/self/fd/%d", file);
	_cleanup_(elf_file_closep) struct elf_file *elf = NULL;
	struct stat status = {};

	fstat(file, &status);
	return (struct guarded_inode){ status.st_ino, !error_ignore(elf_file_open(path, &elf)) &&
							      is_executable(elf) };
}

static struct error *check(struct uprobe_guard *guard, struct guarded_inode inode)
{
	const struct held_process *process;
	_free_ char *comm = NULL;

	find_stuck(guard);
	process = array_find(each, &guard->stuck, may_map(each, inode));
	if (!process) {
		if (!array_any(each, &guard->armed, each->number == inode.number))
			array_push(&guard->armed, inode);
		return NULL;
	}
	comm = file_read_line("/proc/%d/comm", process->pid);
	return error_failed(
		"%s (%d) %s its file and is stuck on its mmap_lock, so arming would hang",
		comm ?: "a process", process->pid, process->maps_known ? "maps" : "may map");
}

struct error *uprobe_guard_check(struct uprobe_guard *guard, int file)
{
	struct error *err;

	pthread_mutex_lock(&guard->lock);
	err = check(guard, inode_of(file));
	pthread_mutex_unlock(&guard->lock);
	return err;
}

static bool closing_hangs(struct uprobe_guard *guard)
{
	if (guard->handed_over || !guard->armed.count)
		return false;
	find_stuck(guard);
	guard->in_the_way.count = 0;
	array_for_each(process, &guard->stuck)
		if (array_any(inode, &guard->armed, may_map(process, *inode)))
			array_push(&guard->in_the_way, process->tid);
	return guard->in_the_way.count;
}

void uprobe_guard_close(struct uprobe_guard *guard, int fd)
{
	pthread_mutex_lock(&guard->lock);
	if (closing_hangs(guard))
		array_push(&guard->kept, fd);
	else
		close(fd);
	pthread_mutex_unlock(&guard->lock);
}

static int compare_descriptors(const void *a, const void *b)
{
	return compare_numbers(*(const int *)a, *(const int *)b);
}

/* The child of a process with threads: it makes only system calls. @needed is sorted. */
__attribute__((noreturn)) static void keep_until_free(const struct uprobe_guard *guard,
						      const struct descriptor_list *needed)
{
	unsigned int first = 0;

	setsid();
	prctl(PR_SET_NAME, "lprobe-keeper");
	array_for_each(fd, needed) {
		if ((unsigned int)*fd > first)
			close_range(first, *fd - 1, 0);
		first = *fd + 1;
	}
	close_range(first, ~0U, 0);
	for (bool stuck = !chdir("/"); stuck;) {
		stuck = false;
		array_for_each(tid, &guard->in_the_way) {
			uint64_t mark = mark_of(guard, *tid);

			usleep(STUCK_NS / NS_PER_US);
			stuck |= mark && mark == mark_of(guard, *tid);
		}
	}
	_exit(0);
}

/*
 * Not only the uprobes': a thread may be stuck within a probe's handler, and to detach any BPF
 * program from a perf event waits for all those to return.
 */
static void list_attachments(struct descriptor_list *fds)
{
	_strings_ struct strings names = {};
	uint64_t fd;

	error_ignore(file_list("/proc/self/fd", &names));
	array_for_each(name, &names) {
		_free_ char *path = xasprintf("/proc/self/fd/%s", *name);
		char kind[32] = "";

		if (readlink(path, kind, sizeof(kind) - 1) > 0 && parse_u64(*name, 10, &fd) &&
		    (str_starts(kind, "anon_inode:bpf") ||
		     str_equal(kind, "anon_inode:[perf_event]")))
			array_push(fds, (int)fd);
	}
	array_sort(fds, compare_descriptors);
}

static void hand_over(struct uprobe_guard *guard)
{
	_array_ struct descriptor_list needed = {};
	pid_t keeper;

	list_attachments(&needed);
	keeper = fork();
	if (!keeper)
		keep_until_free(guard, &needed);
	guard->handed_over = keeper > 0;
	if (keeper > 0)
		log_warning("probes stay armed while process %d is stuck on its mmap_lock; "
			    "lprobe-keeper (%d) disarms them when that ends",
			    process_of_thread(guard->in_the_way.items[0]), keeper);
}

void uprobe_guard_end(struct uprobe_guard *guard)
{
	if (!guard)
		return;
	pthread_mutex_lock(&guard->lock);
	if (closing_hangs(guard))
		hand_over(guard);
	while (guard->kept.count)
		close(guard->kept.items[--guard->kept.count]);
	pthread_mutex_unlock(&guard->lock);
}

void uprobe_guard_free(struct uprobe_guard *guard)
{
	if (!guard)
		return;
	if (guard->kept.count)
		uprobe_guard_end(guard);
	forget_stuck(guard);
	array_free(&guard->stuck);
	array_free(&guard->armed);
	array_free(&guard->kept);
	array_free(&guard->in_the_way);
	free(guard);
}
