#include "analysis/callers.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "locks/frame_roles.h"

/* The tracing frames, and those of a wake-up, are never more than this. */
#define LEADING_FRAMES_MAX 16

static struct code_symbol symbol_of_frame(struct symbolizer *symbolizer, struct raw_stack stack,
					  size_t index)
{
	/* A return address may be the first byte of the next function. */
	return symbolizer_code(symbolizer, stack.frames[index] - 1, stack.epoch);
}

static bool is_locking(struct symbolizer *symbolizer, struct code_symbol symbol)
{
	return symbol.name && !symbol.module &&
	       (symbolizer_in_locking_text(symbolizer, symbol.start) ||
		function_is_locking(symbol.name));
}

static bool is_tracing(struct code_symbol symbol)
{
	return symbol.name && !symbol.module && function_is_tracing(symbol.name);
}

/* A module reaches what is far away through stubs that the kernel has made for it. */
static uint64_t past_stub(struct symbolizer *symbolizer, uint64_t address)
{
	const struct arch_code *arch = arch_running()->code;
	uint8_t bytes[STUB_SIZE_MAX];
	uint64_t far;

	return arch->stub_address && symbolizer_read(symbolizer, address, bytes, sizeof(bytes)) &&
			       arch->stub_address(
				       (struct code_bytes){ bytes, sizeof(bytes), address }, &far)
		       ? far
		       : address;
}

/* The function that starts exactly where @branch leads. */
static struct code_symbol branch_target(struct symbolizer *symbolizer, struct raw_branch branch,
					uint32_t epoch)
{
	uint64_t address = past_stub(symbolizer, branch.target), gap;
	const struct ksym *nearest;
	struct code_symbol symbol;

	/* Most bytes that look like a branch are none, and lead nowhere. */
	nearest = kallsyms_at(kernel_kallsyms(symbolizer_kernel(symbolizer)),
			      (struct address){ address }, &gap);
	/* With retbleed=stuff, a call leads into the padding before its function. */
	if (nearest && branch.flow == FLOW_CALL && name_is_padding(nearest->name))
		address = nearest->address.value + gap;
	else if (!nearest || nearest->address.value != address)
		return (struct code_symbol){};
	symbol = symbolizer_code(symbolizer, address, epoch);
	return symbol.start == address && symbol.current ? symbol : (struct code_symbol){};
}

/* What a frame called, if the call was direct. */
static struct code_symbol called_function(struct symbolizer *symbolizer, struct raw_stack stack,
					  size_t index)
{
	const struct arch_code *arch = arch_running()->code;
	uint8_t bytes[INSN_SIZE_MAX];
	struct code_bytes code = { bytes, arch->call_size, stack.frames[index] - arch->call_size };
	struct raw_branch call = {};

	if (symbol_of_frame(symbolizer, stack, index).current &&
	    symbolizer_read(symbolizer, code.address, bytes, code.size) &&
	    arch->next_branch(code, &call) && call.flow == FLOW_CALL)
		return branch_target(symbolizer, call, stack.epoch);
	return (struct code_symbol){};
}

/* A function that ends by jumping into the locking code or a wrapper, and so is on no stack. */
struct tail_call {
	struct code_symbol from, to;
	uint64_t jump; /* one of them */
	bool several;
};

/*
 * Finds the jumps to @wrapper, or if that is 0 into the locking code. It scans and does not decode:
 * there may be no image, and a kprobe hides the start of its instruction.
 */
static bool find_tail_call(struct symbolizer *symbolizer, struct code_symbol from, uint32_t epoch,
			   uint64_t wrapper, bool releases, struct tail_call *call)
{
	size_t size = from.size < READ_KERNEL_SIZE ? from.size : READ_KERNEL_SIZE;
	const struct arch_code *arch = arch_running()->code;
	uint8_t bytes[READ_KERNEL_SIZE];
	struct code_bytes code = { bytes, size, from.start };

	*call = (struct tail_call){ .from = from };
	if (!from.name || is_locking(symbolizer, from) ||
	    !symbolizer_read(symbolizer, from.start, bytes, size))
		return false;
	for (struct raw_branch jump = {}; arch->next_branch(code, &jump);) {
		struct code_symbol to;

		if (jump.flow != FLOW_JUMP || jump.size != arch->call_size)
			continue;
		to = branch_target(symbolizer, jump, epoch);
		if (wrapper ? to.start != wrapper
			    : !is_locking(symbolizer, to) || function_releases(to.name) != releases)
			continue;
		*call = (struct tail_call){ from, to, from.start + jump.offset, call->jump };
	}
	return call->jump;
}

/* A clone is the same function to whoever reads the source. */
static const char *source_name(struct symbolizer *symbolizer, const char *symbol)
{
	size_t length = symbol_base_length(symbol);
	_free_ char *name = symbol[length] ? xstrndup(symbol, length) : NULL;

	return name ? symbolizer_text(symbolizer, name) : symbol;
}

/* @address is 0 when only the function is known. The first @wrappers inlined there are left out. */
static void add_frames(struct symbolizer *symbolizer, struct code_symbol symbol, uint64_t address,
		       size_t wrappers, struct frame_list *frames)
{
	struct rec_frame outermost = { source_name(symbolizer, symbol.name),
				       .object = symbol.module };

	if (symbol.current && address) {
		array_for_each(line, symbolizer_lines(symbolizer, address)) {
			struct rec_frame frame = *line;

			frame.object = symbol.module;
			if (!frame.inlined)
				outermost = (struct rec_frame){ outermost.function, symbol.module,
								frame.file, frame.line, false };
			else if (wrappers)
				wrappers--;
			else if (frames->count || !inline_wraps_locking(frame.function, frame.file))
				array_push(frames, frame);
		}
	}
	array_push(frames, outermost);
}

static void add_unknown_frame(struct symbolizer *symbolizer, uint64_t address,
			      struct frame_list *frames)
{
	_free_ char *hex = xasprintf("%#" PRIx64, address);

	array_push(frames, (struct rec_frame){ .function = symbolizer_text(symbolizer, hex) });
}

/* A trampoline that runs a function shows as itself, then as that function's entry once more. */
static bool is_trampoline(struct symbolizer *symbolizer, struct raw_stack stack, size_t index)
{
	struct code_symbol entry;

	if (index + 1 >= stack.count)
		return false;
	entry = symbol_of_frame(symbolizer, stack, index + 1);
	return entry.name &&
	       stack.frames[index + 1] - entry.start <= arch_running()->code->entry_size;
}

static void add_outer_frames(struct symbolizer *symbolizer, struct raw_stack stack, size_t index,
			     struct frame_list *frames)
{
	for (; index < stack.count; index++) {
		struct code_symbol symbol = symbol_of_frame(symbolizer, stack, index);

		if (is_tracing(symbol))
			continue;
		if (symbol.name) {
			add_frames(symbolizer, symbol, stack.frames[index] - 1, 0, frames);
		} else if (!is_trampoline(symbolizer, stack, index)) {
			add_unknown_frame(symbolizer, stack.frames[index], frames);
		} else {
			index++;
			/* If the function itself left by a jump, this is all there is of it. */
			if (!frames->count)
				add_frames(symbolizer, symbol_of_frame(symbolizer, stack, index), 0,
					   0, frames);
		}
	}
}

void frames_of_stack(struct symbolizer *symbolizer, struct raw_stack stack,
		     struct frame_list *frames)
{
	add_outer_frames(symbolizer, stack, 0, frames);
}

static void set_primitive(struct callers *callers, struct code_symbol symbol)
{
	callers->primitive = symbol.name;
	callers->primitive_address = symbol.start;
}

/* Passes the locking frames from @callers->first on. Returns whether @tail was filled in. */
static bool pass_locking_frames(struct symbolizer *symbolizer, struct raw_stack stack,
				struct callers *callers, struct tail_call *tail)
{
	struct code_symbol called;

	for (; callers->first < stack.count; callers->first++) {
		struct code_symbol symbol = symbol_of_frame(symbolizer, stack, callers->first);

		if (is_locking(symbolizer, symbol)) {
			set_primitive(callers, symbol);
			callers->releases |= function_releases(symbol.name);
		} else if (!is_tracing(symbol)) {
			break;
		}
	}
	if (callers->first == stack.count)
		return false;
	called = called_function(symbolizer, stack, callers->first);
	if (is_locking(symbolizer, called))
		set_primitive(callers, called);
	if (!find_tail_call(symbolizer, called, stack.epoch, 0, callers->releases, tail)) {
		callers->indirect = !is_locking(symbolizer, called);
		return false;
	}
	set_primitive(callers, tail->to);
	return true;
}

/* A call or jump on the way to the lock. */
struct hop {
	struct code_symbol function;
	uint64_t address; /* 0 if it is not known */
	bool ambiguous;	  /* it may have been another like it */
	size_t outer;	  /* the index of the frame that follows */
};

static struct hop hop_of_frame(struct symbolizer *symbolizer, struct raw_stack stack, size_t index)
{
	return (struct hop){ symbol_of_frame(symbolizer, stack, index), stack.frames[index] - 1,
			     false, index + 1 };
}

/* Adds the frames from the first code that is no wrapper, going outwards from @hop. */
static void pass_wrappers(struct symbolizer *symbolizer, struct raw_stack stack, struct hop hop,
			  struct callers *callers)
{
	struct wrapping wrapping;

	for (;;) {
		struct code_symbol called;
		struct tail_call tail;

		wrapping = hop.function.current && hop.address
				   ? symbolizer_wrapping(symbolizer, hop.address, callers->releases)
				   : (struct wrapping){};
		if (!wrapping.whole || hop.outer >= stack.count ||
		    !symbol_of_frame(symbolizer, stack, hop.outer).name)
			break;
		called = called_function(symbolizer, stack, hop.outer);
		/* Whoever calls through a pointer, as a system call's table does, knows of no lock.
		 */
		if (!called.name && wrapping.works)
			break;
		if (!called.name || str_equal(source_name(symbolizer, called.name),
					      source_name(symbolizer, hop.function.name))) {
			hop = hop_of_frame(symbolizer, stack, hop.outer);
			continue;
		}
		find_tail_call(symbolizer, called, stack.epoch, hop.function.start, false, &tail);
		hop = (struct hop){ called, tail.jump, tail.several, hop.outer };
	}
	add_frames(symbolizer, hop.function, hop.ambiguous ? 0 : hop.address, wrapping.inlined,
		   &callers->frames);
	add_outer_frames(symbolizer, stack, hop.outer, &callers->frames);
}

void callers_of_blocked_task(struct symbolizer *symbolizer, struct raw_stack stack,
			     struct callers *callers)
{
	struct hop hop = {};
	struct tail_call tail;

	if (kernel_kallsyms(symbolizer_kernel(symbolizer))->hidden)
		return;
	if (pass_locking_frames(symbolizer, stack, callers, &tail))
		hop = (struct hop){ tail.from, tail.jump, tail.several, callers->first };
	else if (callers->first < stack.count && callers->primitive &&
		 function_is_locking(callers->primitive))
		hop = hop_of_frame(symbolizer, stack, callers->first);
	callers->direct = hop.function;
	if (hop.function.name)
		pass_wrappers(symbolizer, stack, hop, callers);
	else
		add_outer_frames(symbolizer, stack, callers->first, &callers->frames);
}

const char *primitive_of_blocked_task(struct symbolizer *symbolizer, struct raw_stack stack)
{
	struct callers callers = {};
	struct tail_call tail;

	pass_locking_frames(symbolizer, stack, &callers, &tail);
	return callers.primitive;
}

/* How many frames belong to the tracing and the locking differs by kernel, so none is counted. */
void callers_of_event(struct symbolizer *symbolizer, struct raw_stack stack,
		      struct callers *callers)
{
	size_t after_tracing = 0, index = 0;

	for (; index < stack.count && index < LEADING_FRAMES_MAX; index++) {
		struct code_symbol symbol = symbol_of_frame(symbolizer, stack, index);

		if (is_locking(symbolizer, symbol))
			break;
		if (index == after_tracing &&
		    (!symbol.name || is_tracing(symbol) || str_equal(symbol.module, "bpf")))
			after_tracing++;
	}
	callers->first = index < stack.count && index < LEADING_FRAMES_MAX ? index : after_tracing;
	callers_of_blocked_task(symbolizer, stack, callers);
}

void callers_free(struct callers *callers)
{
	array_free(&callers->frames);
}
