#include "analysis/cpython.h"

#include <string.h>
#include <unistr.h>

#include "symbols/elf/cursor.h"

/* The same in every version. */
#define OBJECT_LENGTH 16
#define TUPLE_ITEMS 24
#define BYTES_DATA 32
#define STRING_STATE 32
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40
#define INSTRUCTION_SIZE 2

#define NAME_LIMIT 4096

enum line_format {
	LINES_BY_START,	    /* pairs of steps; a frame's position is in bytes */
	LINES_BY_LENGTH,    /* likewise; it is in instructions */
	LINES_WITH_COLUMNS, /* it is an address, in the code object */
};

/* Offsets, as the version's headers give them. They stay the same in all its releases. */
struct cpython {
	const char *version;
	uint16_t thread_id;
	struct cpython_layout layout;
	uint16_t code_name, code_file, code_names, code_first_line, code_lines, code_instructions;
	uint16_t ascii_size, compact_size;
	uint8_t with_opcode; /* it calls __enter__ */
	enum line_format line_format;
};

static const struct cpython versions[] = {
	{ "3.9",
	  176,
	  { 24, 0, 0, 24, 32, 104, 0, 16, 352, false },
	  112,
	  104,
	  64,
	  40,
	  120,
	  48,
	  48,
	  72,
	  143,
	  LINES_BY_START },
	{ "3.10",
	  176,
	  { 24, 0, 0, 24, 32, 96, 0, 16, 352, false },
	  112,
	  104,
	  64,
	  40,
	  120,
	  48,
	  48,
	  72,
	  143,
	  LINES_BY_LENGTH },
	{ "3.11",
	  152,
	  { 56, 160, 8, 48, 32, 56, 0, 40, 360, true },
	  128,
	  112,
	  32,
	  72,
	  136,
	  184,
	  48,
	  72,
	  53,
	  LINES_WITH_COLUMNS },
	{ "3.12",
	  136,
	  { 56, 144, 0, 8, 0, 56, 70, 0, 384, true },
	  128,
	  112,
	  32,
	  68,
	  136,
	  192,
	  40,
	  56,
	  53,
	  LINES_WITH_COLUMNS },
	{ "3.13",
	  152,
	  { 72, 160, 0, 8, 0, 56, 70, 0, 16, false },
	  128,
	  112,
	  32,
	  68,
	  136,
	  200,
	  40,
	  56,
	  2,
	  LINES_WITH_COLUMNS },
};

static const char *version_in(const char *name)
{
	return str_after(str_after(name, "lib") ?: name, "python");
}

bool file_is_cpython(const char *name)
{
	const char *version = version_in(name);

	return version && glob_matches("[23].[0-9]*", version);
}

/* A letter after the version marks a build with another layout. */
const struct cpython *cpython_named(const char *name)
{
	for (size_t i = 0; file_is_cpython(name) && i < ARRAY_SIZE(versions); i++) {
		const char *rest = str_after(version_in(name), versions[i].version);

		if (rest && (!*rest || *rest == '.' || *rest == ' '))
			return &versions[i];
	}
	return NULL;
}

const struct cpython *cpython_version(size_t index)
{
	return index < ARRAY_SIZE(versions) ? &versions[index] : NULL;
}

uint32_t cpython_key(const struct cpython *python)
{
	const char *minor = strchr(python->version, '.') + 1;

	return CPYTHON_KEY(minor[0] | minor[1] << 8);
}

struct managed_runtime cpython_runtime(const struct cpython *python)
{
	return (struct managed_runtime){ STACK_CPYTHON, .pthread_id = python->thread_id,
					 .cpython = python->layout };
}

/* Each @width bytes are a code point. */
static char *to_utf8(const struct text *text, size_t width)
{
	size_t count = text->length / width, size;
	_free_ uint32_t *points = xcalloc(count + 1, sizeof(*points));

	for (size_t i = 0; i < count; i++)
		memcpy(&points[i], text->data + i * width, width);
	return (char *)u32_to_u8(points, count + 1, NULL, &size);
}

/* NULL if it is no string. The caller frees it. */
static char *read_string(const struct cpython *python, struct process_memory *memory,
			 uint64_t string)
{
	uint64_t length = memory_word(memory, string + OBJECT_LENGTH);
	uint64_t state = memory_number(memory, string + STRING_STATE, 1);
	bool is_ascii = state & STRING_IS_ASCII;
	_text_ struct text text = {};

	if (!(state & STRING_IS_COMPACT) || __builtin_popcountll(STRING_WIDTH(state)) != 1 ||
	    length > NAME_LIMIT ||
	    !memory_read(memory, string + (is_ascii ? python->ascii_size : python->compact_size),
			 length * STRING_WIDTH(state), &text))
		return NULL;
	return is_ascii ? text_take(&text) : to_utf8(&text, STRING_WIDTH(state));
}

/* In bytes. A frame that has not started is before its first instruction. */
static int64_t offset_of_frame(const struct cpython *python, const __u64 *words)
{
	uint64_t position = words[1] & ~MANAGED_MARK;

	if (python->line_format == LINES_WITH_COLUMNS)
		return (int64_t)(position - words[0] - python->code_instructions);
	return (int64_t)(int32_t)position *
	       (python->line_format == LINES_BY_LENGTH ? INSTRUCTION_SIZE : 1);
}

static int64_t read_signed_step(struct cursor *table)
{
	uint64_t value = 0, byte = 0x40;

	for (unsigned int shift = 0; byte & 0x40 && shift < 32; shift += 6) {
		byte = read_fixed(table, 1);
		value |= (byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Each entry starts with the only byte in it whose top bit is set. */
static int64_t step_with_columns(struct cursor *table, int64_t *end)
{
	uint64_t head = read_fixed(table, 1), form = head >> 3 & 15;
	int64_t step = 0;

	*end += (int64_t)((head & 7) + 1) * INSTRUCTION_SIZE;
	if (form >= 10 && form <= 12)
		step = (int64_t)form - 10;
	else if (form == 13 || form == 14)
		step = read_signed_step(table);
	while (table->at < table->end && !(*table->at & 0x80))
		table->at++;
	return step;
}

static int64_t lines_before(enum line_format format, struct cursor table, int64_t offset)
{
	int64_t lines = 0, step;

	for (int64_t end = 0; table.at < table.end && end <= offset; lines += step) {
		if (format == LINES_WITH_COLUMNS) {
			step = step_with_columns(&table, &end);
			continue;
		}
		end += (int64_t)read_fixed(&table, 1);
		step = (int64_t)(read_fixed(&table, 1) ^ 0x80) - 0x80; /* it has a sign */
		if (format == LINES_BY_START ? end > offset : step == INT8_MIN)
			step = 0;
	}
	return lines;
}

static uint32_t line_of_frame(const struct cpython *python, struct process_memory *memory,
			      const __u64 *words)
{
	uint64_t lines = memory_word(memory, words[0] + python->code_lines);
	_text_ struct text table = {};

	if (!memory_read(memory, lines + BYTES_DATA, memory_word(memory, lines + OBJECT_LENGTH),
			 &table))
		return 0;
	return memory_number(memory, words[0] + python->code_first_line, sizeof(int32_t)) +
	       lines_before(python->line_format,
			    cursor_at((struct bytes){ (uint8_t *)table.data, table.length }, 0),
			    offset_of_frame(python, words));
}

bool cpython_add_frame(const struct cpython *python, struct process_memory *memory,
		       const __u64 *words, struct managed_frames *frames)
{
	_free_ char *name =
		read_string(python, memory, memory_word(memory, words[0] + python->code_name));
	_free_ char *file =
		read_string(python, memory, memory_word(memory, words[0] + python->code_file));

	if (!name || !file)
		return false;
	array_push(frames, (struct managed_frame){ take(name), take(file),
						   .line = line_of_frame(python, memory, words) });
	return true;
}

static bool enters_with(const struct cpython *python, struct process_memory *memory,
			const __u64 *words)
{
	uint64_t start = words[0] + python->code_instructions;

	if (python->line_format != LINES_WITH_COLUMNS)
		start = memory_word(memory, start) + BYTES_DATA;
	return memory_number(memory, start + offset_of_frame(python, words), 1) ==
	       python->with_opcode;
}

/* Whether the code has an attribute or a global whose name starts so. */
static bool mentions(const struct cpython *python, struct process_memory *memory, uint64_t code,
		     const char *start)
{
	uint64_t names = memory_word(memory, code + python->code_names);
	uint64_t count = memory_word(memory, names + OBJECT_LENGTH);

	for (uint64_t i = 0; i < MIN(count, NAME_LIMIT); i++) {
		_free_ char *name =
			read_string(python, memory,
				    memory_word(memory, names + TUPLE_ITEMS + i * sizeof(names)));

		if (name && str_starts(name, start))
			return true;
	}
	return false;
}

/*
 * A Condition waits by taking a lock a second time, and so do Event, Queue and join(). A program
 * may do the same, so acquire() counts only where the thread will release the lock itself.
 */
void cpython_classify(const struct cpython *python, struct process_memory *memory,
		      const __u64 *innermost, struct user_stack *stack)
{
	const struct managed_frame *frame = &stack->managed.items[0];
	bool is_with = enters_with(python, memory, innermost);

	stack->proof = PROOF_NONE;
	if (path_ends(frame->file, "threading.py") || path_ends(frame->file, "queue.py")) {
		if (!is_with &&
		    (strstr(frame->function, "wait") || strstr(frame->function, "join")))
			stack->purpose = PURPOSE_IDLE;
	} else if (is_with) {
		stack->purpose = PURPOSE_LOCK;
	} else if (mentions(python, memory, innermost[0], "acquire")) {
		stack->proof = PROOF_WAKE;
	}
}
