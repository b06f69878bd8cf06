#include "analysis/hotspot_frames.h"

#include <string.h>

#define HAS_LINE_TABLE 1
#define LONG_LINE_STEP 0xff
#define LINE_LIMIT 65536
#define INLINING_LIMIT 32
/* From this version on, the bytes of a compressed number are never 0. */
#define VERSION_WITHOUT_ZEROS 20

/* What LockSupport.park() is given, by its class. Any other may be a lock or not. */
static const struct {
	const char *glob;
	enum wait_purpose purpose;
} blockers[] = {
	{ "java.util.concurrent.locks.ReentrantLock$*", PURPOSE_LOCK },
	{ "java.util.concurrent.locks.ReentrantReadWriteLock$*", PURPOSE_LOCK },
	{ "java.util.concurrent.locks.StampedLock", PURPOSE_LOCK },
	{ "java.util.concurrent.locks.*$ConditionObject", PURPOSE_IDLE },
	{ "java.util.concurrent.*Queue*", PURPOSE_IDLE },
	{ "java.util.concurrent.*Future*", PURPOSE_IDLE },
	{ "java.util.concurrent.ForkJoin*", PURPOSE_IDLE },
	{ "java.util.concurrent.CountDownLatch$*", PURPOSE_IDLE },
	{ "java.util.concurrent.Phaser*", PURPOSE_IDLE },
};

struct reader {
	const struct hotspot *jvm;
	struct process_memory *memory;
};

static uint64_t word(struct reader reader, uint64_t address)
{
	return memory_word(reader.memory, address);
}

static uint64_t u16(struct reader reader, uint64_t address)
{
	return memory_number(reader.memory, address, sizeof(uint16_t));
}

static uint64_t u32(struct reader reader, uint64_t address)
{
	return memory_number(reader.memory, address, sizeof(uint32_t));
}

/* Each of these gives NULL if it cannot be read, and else a string that the caller frees. */

static char *read_symbol(struct reader reader, uint64_t symbol)
{
	uint64_t length = u16(reader, symbol + reader.jvm->symbol_length);
	_text_ struct text text = {};

	if (!length || !memory_read(reader.memory, symbol + reader.jvm->symbol_body, length, &text))
		return NULL;
	return strlen(text.data) == length ? text_take(&text) : NULL;
}

static char *pool_symbol(struct reader reader, uint64_t pool, uint64_t index)
{
	return index ? read_symbol(reader, word(reader, pool + reader.jvm->pool_size +
								index * sizeof(pool)))
		     : NULL;
}

/* Without the address that ends a hidden class's. */
static char *class_name(struct reader reader, uint64_t class)
{
	char *name = read_symbol(reader, word(reader, class + reader.jvm->class_name));

	if (name)
		name[strcspn(name, "+")] = '\0';
	for (char *at = name; at && (at = strchr(at, '/'));)
		*at = '.';
	return name;
}

/* HotSpot's UNSIGNED5: a byte below 192 is the last. */
static uint32_t read_compressed(struct reader reader, uint64_t *at)
{
	uint32_t excess = reader.jvm->version >= VERSION_WITHOUT_ZEROS, sum = 0;

	for (unsigned int shift = 0; shift <= 24; shift += 6) {
		uint32_t byte = memory_number(reader.memory, (*at)++, 1);

		sum += (byte - excess) << shift;
		if (byte < 192)
			break;
	}
	return sum;
}

static uint32_t read_signed(struct reader reader, uint64_t *at)
{
	uint32_t number = read_compressed(reader, at);

	return number >> 1 ^ -(number & 1);
}

/* The table follows the bytecodes. Its entries are steps, and need not be in order. */
static uint32_t line_at(struct reader reader, uint64_t method, int64_t index)
{
	uint64_t code_size = u16(reader, method + reader.jvm->const_code_size);
	uint64_t at = method + reader.jvm->const_size + code_size;
	uint32_t start = 0, line = 0, best_start = 0, best = 0;

	if (!(u16(reader, method + reader.jvm->const_flags) & HAS_LINE_TABLE) ||
	    index >= (int64_t)code_size)
		return 0;
	for (uint32_t i = 0, step; i < LINE_LIMIT && (step = memory_number(reader.memory, at++, 1));
	     i++) {
		start += step == LONG_LINE_STEP ? read_signed(reader, &at) : step >> 3;
		line += step == LONG_LINE_STEP ? read_signed(reader, &at) : step & 7;
		if (start <= (index < 0 ? 0 : index) && start >= best_start) {
			best_start = start;
			best = line;
		}
	}
	return best;
}

/* @index is of a bytecode: -1 at the entry, and too large if it is not known. */
static bool add_method(struct reader reader, uint64_t method, int64_t index, bool inlined,
		       struct managed_frames *frames)
{
	const struct hotspot *jvm = reader.jvm;
	uint64_t constant = word(reader, method + jvm->method_const);
	uint64_t pool = word(reader, constant + jvm->const_pool);
	_free_ char *class = class_name(reader, word(reader, pool + jvm->pool_holder));
	_free_ char *name = pool_symbol(reader, pool, u16(reader, constant + jvm->const_name));
	struct managed_frame frame = { .inlined = inlined };

	if (!class || !name)
		return false;
	frame.function = xasprintf("%s.%s", class, name);
	if (jvm->pool_source_file >= 0)
		frame.file = pool_symbol(reader, pool, u16(reader, pool + jvm->pool_source_file));
	frame.line = frame.file ? line_at(reader, constant, index) : 0;
	array_push(frames, frame);
	return true;
}

/* Where the innermost scope of a return address is described, from the first; or 0. */
static uint64_t scope_at(struct reader reader, uint64_t blob, uint64_t address)
{
	const struct hotspot *jvm = reader.jvm;
	uint64_t offset, end;

	if (jvm->blob_code < 0 || jvm->nmethod_scopes < 0 || jvm->nmethod_metadata < 0 ||
	    jvm->nmethod_pcs < 0 || jvm->nmethod_pcs_end < 0)
		return 0;
	offset = address - word(reader, blob + jvm->blob_code);
	end = u32(reader, blob + jvm->nmethod_pcs_end);
	for (uint64_t at = u32(reader, blob + jvm->nmethod_pcs), count = 0;
	     at < end && count < LINE_LIMIT; at += jvm->pc_size, count++)
		if (u32(reader, blob + at + jvm->pc_offset) == offset)
			return u32(reader, blob + at + jvm->pc_scope);
	return 0;
}

static bool add_compiled(struct reader reader, uint64_t blob, uint64_t address,
			 struct managed_frames *frames)
{
	const struct hotspot *jvm = reader.jvm;
	_free_ char *kind = memory_string(reader.memory, word(reader, blob + jvm->blob_name));
	uint64_t scope = str_equal(kind, "nmethod") ? scope_at(reader, blob, address) : 0;

	if (!str_ends(kind, "nmethod"))
		return *kind;
	if (!scope)
		return add_method(reader, word(reader, blob + jvm->nmethod_method), INT64_MAX,
				  false, frames);
	for (int i = 0; scope && i < INLINING_LIMIT; i++) {
		uint64_t methods = blob + u32(reader, blob + jvm->nmethod_metadata);
		uint64_t at = word(reader, blob + jvm->nmethod_scopes) + scope, method;

		scope = read_compressed(reader, &at);
		method =
			word(reader, methods + (read_compressed(reader, &at) - 1) * sizeof(method));
		if (!add_method(reader, method, (int64_t)read_compressed(reader, &at) - 1, scope,
				frames))
			return false;
	}
	return true;
}

void hotspot_add_frames(const struct hotspot *jvm, struct process_memory *memory,
			const __u64 *words, bool enters_monitor, struct managed_frames *frames)
{
	struct reader reader = { jvm, memory };
	uint64_t position = words[1] & ~MANAGED_MARK, index;

	if (words[0] & HOTSPOT_COMPILED) {
		if (!add_compiled(reader, words[0] - HOTSPOT_COMPILED, position, frames))
			array_push(frames, (struct managed_frame){ .address = position });
		return;
	}
	index = position - word(reader, words[0] + jvm->method_const) - jvm->const_size;
	if (!add_method(reader, words[0],
			index > UINT16_MAX ? INT64_MAX : (int64_t)index - enters_monitor, false,
			frames))
		array_push(frames, (struct managed_frame){ .function = xstrdup("Interpreter") });
}

static bool is_locking(const char *function)
{
	return function && (str_starts(function, "java.util.concurrent.locks.") ||
			    strstr(function, ".misc.Unsafe."));
}

void hotspot_classify(const struct hotspot *jvm, struct process_memory *memory, uint64_t blocker,
		      struct user_stack *stack)
{
	_free_ char *class = blocker ? class_name((struct reader){ jvm, memory }, blocker) : NULL;

	array_for_each(frame, &stack->managed) {
		if (!frame->function)
			continue;
		if (!is_locking(frame->function))
			break;
		stack->caller = frame + 1 - stack->managed.items;
		if (strstr(frame->function, "$ReadLock.") || strstr(frame->function, "acquireRead"))
			stack->mode = WAIT_READ;
		if (strstr(frame->function, "$WriteLock.") ||
		    strstr(frame->function, "acquireWrite"))
			stack->mode = WAIT_WRITE;
	}
	if (class)
		stack->proof = PROOF_NONE;
	for (size_t i = 0; class && i < ARRAY_SIZE(blockers); i++)
		if (glob_matches(blockers[i].glob, class)) {
			stack->purpose = blockers[i].purpose;
			return;
		}
}
