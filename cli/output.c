#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/interrupt.h"
#include "util/log.h"
#include "util/stream.h"
#include "util/text.h"

/* A run of weeks keeps no more of the messages that nobody reads. */
#define MESSAGE_QUEUE_MAX (1UL << 20)

/* What a descriptor has yet to take. */
struct queue {
	int fd;
	struct text text;
	size_t written;
	int failure; /* an errno, after which nothing more is written */
};

static struct queue results = { .fd = STDOUT_FILENO }, messages = { .fd = STDERR_FILENO };

static size_t queued(const struct queue *queue)
{
	return queue->text.length - queue->written;
}

static void send_queue(struct queue *queue, int patience_ms)
{
	if (queued(queue) && !queue->failure)
		queue->failure = stream_write(queue->fd, queue->text.data, queue->text.length,
					      patience_ms, &queue->written);
	if (queue->failure == ETIMEDOUT && patience_ms == STREAM_NO_WAIT)
		queue->failure = 0;
	if (queued(queue))
		return;
	text_free(&queue->text);
	queue->written = 0;
}

/* While signals are deferred there is something to clear up, which no reader may hold back. */
static void send_text(struct queue *queue, const char *text)
{
	fflush(stdout);
	text_add(&queue->text, text);
	send_queue(queue, interrupt_is_deferred() ? STREAM_NO_WAIT : STREAM_FOREVER);
}

/* On one terminal or pipe, a message keeps its place behind the results. */
static struct queue *message_queue(void)
{
	struct stat out, err;
	bool shared = queued(&results) && !fstat(results.fd, &out) && !fstat(messages.fd, &err) &&
		      out.st_dev == err.st_dev && out.st_ino == err.st_ino;

	return shared ? &results : &messages;
}

static void print_message(const char *first_prefix, const char *message)
{
	_strings_ struct strings lines = {};
	_text_ struct text text = {};

	strings_split(&lines, message, "\n");
	array_for_each(line, &lines) {
		_free_ char *safe = str_printable(*line);

		text_printf(&text, "%s%s\n", line == lines.items ? first_prefix : "  ", safe);
	}
	if (queued(&messages) < MESSAGE_QUEUE_MAX)
		send_text(message_queue(), text_string(&text));
}

static void verbose_sink(enum log_level level, const char *text)
{
	static const char *const prefixes[] = {
		[LOG_DEBUG] = "lprobe: debug: ",
		[LOG_NOTE] = "",
		[LOG_WARNING] = "lprobe: warning: ",
	};

	print_message(prefixes[level], text);
}

static void quiet_sink(enum log_level level, const char *text)
{
	if (level != LOG_DEBUG)
		verbose_sink(level, text);
}

void output_start(bool verbose)
{
	log_set_sink(verbose ? verbose_sink : quiet_sink);
}

void output_line(const char *format, ...)
{
	_free_ char *line = FORMAT_ARGUMENTS(format), *safe = str_printable(line);

	puts(safe);
}

void output_json(struct json_object *document)
{
	_free_ char *text = xasprintf("%s\n", json_format(document, true));

	output_text(text);
}

void output_text(const char *text)
{
	send_text(&results, text);
}

void output_status(const char *text)
{
	if (!queued(&messages))
		send_text(&messages, text);
}

void output_continue(void)
{
	send_queue(&results, STREAM_NO_WAIT);
	send_queue(&messages, STREAM_NO_WAIT);
}

bool output_is_behind(void)
{
	return queued(&results);
}

bool output_has_failed(void)
{
	return results.failure;
}

size_t output_drain(int patience_ms)
{
	size_t lines = 0;

	send_queue(&results, patience_ms);
	if (results.failure != ETIMEDOUT && results.failure != EINTR)
		return 0;
	for (; queued(&results); results.written++)
		lines += results.text.data[results.written] == '\n';
	results.failure = 0;
	return lines;
}

void output_error(const struct error *err)
{
	print_message("lprobe: ", err->message);
	if (err->hint)
		print_message("  ", err->hint);
}

/* As in `lprobe trace | head`, which is no failure. */
static bool reader_has_left(void)
{
	struct pollfd output = { .fd = fileno(stdout) };

	return poll(&output, 1, 0) > 0 && output.revents & POLLERR;
}

struct error *output_finish(void)
{
	send_queue(&results, STREAM_FOREVER);
	if (results.failure == EINTR)
		return error_failed("the result is cut short: nothing is reading it");
	if ((fflush(stdout) || ferror(stdout)) && !results.failure)
		results.failure = errno ?: EIO;
	if (results.failure && results.failure != EPIPE && !reader_has_left())
		return error_errno(results.failure, "cannot write the result");
	return NULL;
}

void output_finish_messages(void)
{
	send_queue(&messages, interrupt_taken() ? STREAM_GRACE_MS : STREAM_FOREVER);
}

void output_out_of_memory(void)
{
	static const char text[] = "lprobe: out of memory\n";
	size_t written = 0;

	stream_write(messages.fd, text, strlen(text), STREAM_GRACE_MS, &written);
	_exit(1);
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
