/*
 * actor MODE COMM [PATH]: play one part of a scene for three seconds, under the name COMM.
 *
 * Each thread times the calls in which it may wait, and prints their sum on stderr as a line of
 * JSON.
 */
#include "actor.h"

#include <linux/fs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/stat.h>

static char data[1 << 20];

/* Without readahead, each page is one trip to the disk. */
static void read_pages(void)
{
	int fd = open_path(O_RDONLY);

	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	while (playing())
		TIMED(read(fd, data, PAGE));
}

/* To change one byte of a block that is not in memory, the kernel must first read the block. */
static void patch(void)
{
	int fd = open_path(O_WRONLY);

	for (off_t at = sizeof(data); playing(); at += 4 * PAGE) {
		TIMED(pwrite(fd, "x", 1, at));
		rest(1);
	}
}

/* No data is dirty, so all that fsync() waits for is the journal. */
static void commit(void)
{
	int fd = open_path(O_WRONLY | O_CREAT);

	while (playing()) {
		check(futimens(fd, NULL), "futimens");
		TIMED(fsync(fd));
	}
}

static void write_little(void)
{
	int fd = open_path(O_WRONLY | O_CREAT);

	for (; playing(); rest(10))
		TIMED(pwrite(fd, data, 64, 0));
}

static void keep_writing(size_t size)
{
	int fd = open_path(O_WRONLY | O_CREAT);

	while (playing())
		TIMED(pwrite(fd, data, size, 0));
}

static void write_some(void)
{
	keep_writing(16 * PAGE);
}

static void write_much(void)
{
	keep_writing(sizeof(data));
}

static void print(void)
{
	for (; playing(); rest(1))
		TIMED(write(STDOUT_FILENO, data, 1));
}

static void print_fast(void)
{
	while (playing())
		TIMED(write(STDOUT_FILENO, data, 512));
}

static void print_slow_page(void)
{
	char *page = slow_page(500);

	rest(PLAY_MS / 2);
	TIMED(write(STDOUT_FILENO, page, 512));
}

static void drain(void)
{
	while (check(read(STDIN_FILENO, data, PAGE), "read"))
		;
}

static void tell(void)
{
	for (; playing(); rest(10))
		TIMED(lseek(STDOUT_FILENO, 0, SEEK_CUR));
}

static void burn(void)
{
	while (playing())
		;
}

static void flock_for(long hold_ms)
{
	int fd = open_path(O_RDONLY | O_CREAT);

	for (; playing(); rest(10)) {
		TIMED(flock(fd, LOCK_EX));
		if (hold_ms)
			rest(hold_ms);
		check(flock(fd, LOCK_UN), "flock");
	}
}

static void flock_briefly(void)
{
	flock_for(0);
}

static void flock_and_sleep(void)
{
	flock_for(300);
}

static void freeze(void)
{
	int fd = open_path(O_RDONLY);

	rest(500);
	check(ioctl(fd, FIFREEZE), "FIFREEZE");
	rest(2000);
	check(ioctl(fd, FITHAW), "FITHAW");
}

static int near_end, far_end;

static void send_much(void)
{
	pin(0);
	while (playing())
		check(send(near_end, data, sizeof(data), 0), "send");
	shutdown(near_end, SHUT_WR);
}

static void discard(void)
{
	while (recv(far_end, NULL, sizeof(data), MSG_TRUNC) > 0)
		;
}

static void read_tcp_info(void)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	for (; playing(); rest(5))
		TIMED(getsockopt(near_end, IPPROTO_TCP, TCP_INFO, &info, &size));
}

static void share_socket(void)
{
	struct sockaddr_in address = { AF_INET, htons(7400), { htonl(INADDR_LOOPBACK) } };
	int listener = check(socket(AF_INET, SOCK_STREAM, 0), "socket");

	check(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)),
	      "setsockopt");
	check(bind(listener, &address, sizeof(address)), "bind");
	check(listen(listener, 1), "listen");
	near_end = check(socket(AF_INET, SOCK_STREAM, 0), "socket");
	check(connect(near_end, &address, sizeof(address)), "connect");
	far_end = check(accept(listener, NULL, NULL), "accept");

	pin(1);
	CAST("uploader", send_much);
	CAST("receiver", discard);
	for (int i = 0; i < 3; i++)
		CAST("metrics", read_tcp_info);
}

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(second);
	abort();
}

static void transfer(void)
{
	take_both(&accounts_lock, &ledger_lock);
}

static void audit(void)
{
	take_both(&ledger_lock, &accounts_lock);
}

/* The two threads never come back, so the main one times their wait for them. */
static void deadlock(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 3);
	CAST("transfer", transfer);
	CAST("audit", audit);
	pthread_barrier_wait(&both_hold_one);
	TIMED(usleep(PLAY_MS * 1000));
	report("transfer");
	report("audit");
	exit(0);
}

int main(int argc, char **argv)
{
	static const struct part modes[] = {
		{ "read-pages", read_pages },
		{ "patch", patch },
		{ "commit", commit },
		{ "write-little", write_little },
		{ "write-some", write_some },
		{ "write-much", write_much },
		{ "print", print },
		{ "print-fast", print_fast },
		{ "print-slow-page", print_slow_page },
		{ "drain", drain },
		{ "tell", tell },
		{ "burn", burn },
		{ "flock-briefly", flock_briefly },
		{ "flock-and-sleep", flock_and_sleep },
		{ "freeze", freeze },
		{ "share-socket", share_socket },
		{ "deadlock", deadlock },
		{ 0 },
	};

	return act(modes, argc, argv);
}
