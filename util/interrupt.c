#include "util/interrupt.h"

#include <pthread.h>

#include "util/clock.h"

/* timeout(1) and sudo send a signal twice, and a key repeats: what follows so soon is the same. */
#define ECHO_NS NS_PER_S

static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

/* The process's, as signals are. */
static bool deferred;
static pthread_t main_thread;
static int taken;
static uint64_t taken_ns;

static bool is_ignored(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

/* A shell starts background jobs with SIGINT ignored, and scripts end them with it all the same. */
void interrupt_signals(sigset_t *signals)
{
	sigemptyset(signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i] != SIGHUP || !is_ignored(SIGHUP))
			sigaddset(signals, numbers[i]);
}

/* Runs in a thread that was started before the signals were blocked. */
static void pass_to_main_thread(int number)
{
	pthread_kill(main_thread, number);
}

void interrupt_defer(void)
{
	sigset_t signals;

	interrupt_signals(&signals);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	main_thread = pthread_self();
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!is_ignored(numbers[i]))
			signal(numbers[i], pass_to_main_thread);
	deferred = true;
}

/* An ignored signal stays blocked, which keeps it pending for whoever asks later. */
void interrupt_allow(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (is_ignored(numbers[i]))
			continue;
		signal(numbers[i], SIG_DFL);
		sigaddset(&signals, numbers[i]);
	}
	deferred = false;
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

bool interrupt_is_deferred(void)
{
	return deferred;
}

static int dequeue(void)
{
	sigset_t signals;
	int last = 0, number;

	interrupt_signals(&signals);
	while ((number = sigtimedwait(&signals, NULL, &(struct timespec){})) > 0)
		last = number;
	return last;
}

bool interrupt_pending(void)
{
	sigset_t pending;
	bool any = false;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		any |= sigismember(&pending, numbers[i]);
	if (!any || !taken || clock_now_ns() - taken_ns >= ECHO_NS)
		return any;
	taken = dequeue() ?: taken;
	return false;
}

struct error *interrupt_check(void)
{
	return interrupt_pending() ? error_new(ERROR_INTERRUPTED, "interrupted") : NULL;
}

bool interrupt_take(void)
{
	int number = dequeue();

	if (!number)
		return false;
	/* An echo that nobody looks for in its second would later pass for a new signal. */
	nanosleep(&(struct timespec){ .tv_nsec = 20 * NS_PER_MS }, NULL);
	taken = dequeue() ?: number;
	taken_ns = clock_now_ns();
	return true;
}

int interrupt_taken(void)
{
	return taken;
}
