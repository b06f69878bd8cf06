#include "util/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/interrupt.h"

#define SLICE_MS 50
#define INTERRUPTED_GRACE_NS (500 * NS_PER_MS)

struct reader_wait {
	int patience_ms;
	uint64_t progress_ns;
	uint64_t interrupted_ns; /* when a pending signal was first seen */
};

/* The errno to give up with, or 0 to wait on. */
static int reason_to_give_up(struct reader_wait *wait)
{
	uint64_t now = clock_now_ns(), stalled_ms = (now - wait->progress_ns) / NS_PER_MS;

	if (wait->patience_ms >= 0 && stalled_ms >= (uint64_t)wait->patience_ms)
		return ETIMEDOUT;
	if (!wait->interrupted_ns && interrupt_pending())
		wait->interrupted_ns = now;
	if (wait->interrupted_ns && now - wait->interrupted_ns >= INTERRUPTED_GRACE_NS)
		return EINTR;
	if (interrupt_taken() && interrupt_taken() != SIGINT && stalled_ms >= STREAM_GRACE_MS)
		return EINTR;
	return 0;
}

int stream_open(const char *path, int patience_ms)
{
	struct reader_wait wait = { .patience_ms = patience_ms, .progress_ns = clock_now_ns() };
	struct stat status;
	bool is_fifo = !stat(path, &status) && S_ISFIFO(status.st_mode);

	for (;;) {
		int fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

		if (fd >= 0 || !is_fifo || errno != ENXIO)
			return fd;
		errno = reason_to_give_up(&wait);
		if (errno)
			return -1;
		usleep(SLICE_MS * 1000);
	}
}

static void wake(int number _unused_)
{
}

/*
 * poll() promises room that another writer can take first, and O_NONBLOCK would be set for all who
 * share the descriptor. So a timer's signal breaks into a write that blocks.
 */
static bool start_waking(timer_t *timer)
{
	const struct timespec slice = { .tv_nsec = SLICE_MS * NS_PER_MS };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };

	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = wake }, NULL);
	if (timer_create(CLOCK_MONOTONIC, &event, timer))
		return false;
	timer_settime(*timer, 0, &(struct itimerspec){ slice, slice }, NULL);
	return true;
}

/* A pipe takes this much whole or not at all, so giving up never leaves half a line in it. */
static size_t whole_lines(const char *bytes, size_t size)
{
	const char *end = size > PIPE_BUF ? memrchr(bytes, '\n', PIPE_BUF) : bytes + size - 1;

	return end ? (size_t)(end + 1 - bytes) : PIPE_BUF;
}

int stream_write(int fd, const char *bytes, size_t size, int patience_ms, size_t *done)
{
	uint64_t start_ns = clock_now_ns();
	struct reader_wait wait = { .patience_ms = patience_ms, .progress_ns = start_ns };
	struct stat status;
	bool can_block = !fstat(fd, &status) && !S_ISREG(status.st_mode);
	timer_t timer;
	bool waking = can_block && start_waking(&timer);
	int failure = 0;

	while (*done < size && !failure) {
		struct pollfd room = { .fd = fd, .events = POLLOUT };
		size_t piece = can_block ? whole_lines(bytes + *done, size - *done) : size - *done;
		bool ready = !can_block || poll(&room, 1, 0) > 0;
		ssize_t wrote = ready ? write(fd, bytes + *done, piece) : 0;

		if (wrote < 0 && errno != EINTR && errno != EAGAIN) {
			failure = errno;
		} else if (wrote > 0) {
			*done += wrote;
			wait.progress_ns = clock_now_ns();
		}
		if (failure || *done == size || !can_block)
			continue;
		if (patience_ms == STREAM_NO_WAIT &&
		    clock_now_ns() - start_ns > SLICE_MS * NS_PER_MS)
			failure = ETIMEDOUT;
		else if (wrote <= 0 && !(failure = reason_to_give_up(&wait)))
			poll(&room, 1, SLICE_MS);
	}
	if (waking)
		timer_delete(timer);
	return failure;
}
