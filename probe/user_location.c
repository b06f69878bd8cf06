/* From a place in a program to a uprobe that is safe there, and is hit once a call. */
#include <inttypes.h>
#include <string.h>

#include "probe/user_target.h"
#include "symbols/code/call_entry.h"
#include "symbols/code/insn.h"
#include "symbols/code/user_code.h"

/* A return probe swaps the return address on the stack, which these functions use themselves. */
static bool reads_return_address(const char *name)
{
	static const char *const readers[] = {
		"setjmp",     "sigsetjmp",   "vfork",	   "getcontext", "swapcontext",
		"clone",      "clone3",	     "dlopen",	   "dlmopen",	 "dlsym",
		"dlvsym",     "mcount",	     "fentry__",   "backtrace",	 "cxa_throw",
		"libc_vfork", "cxa_rethrow", "setcontext", "rust_panic",
	};

	name += strspn(name, "_");
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		if (str_equal(name, readers[i]))
			return true;
	return str_starts(name, "Unwind_") || str_starts(name, "dl_runtime_");
}

static struct error *return_refusal(const struct binary *binary, const struct place *place)
{
	if (binary->is_go)
		return error_hint(
			error_failed("a return probe would crash a Go program: Go moves "
				     "its stacks, and checks each return address there"),
			"`trace --slower` and `contention` time it by its return instructions");
	if (site_link(place->site).value == image_file(place->image)->header.e_entry)
		return error_failed("%s is where the program starts, so it has no return",
				    place->function);
	if (place->symbol->kind == SYMBOL_LABEL)
		return error_failed("%s is only a label, which need not be called",
				    place->function);
	if (reads_return_address(place->function) || reads_return_address(place->symbol->name))
		return error_failed("%s uses its own return address, which a return probe replaces",
				    place->function);
	return call_entry_check(place->image, place->symbol);
}

/* The place's own instruction, or a later one that each execution of it reaches once. */
static struct error *choose_instruction(const struct binary *binary, const struct place *place,
					uint64_t *offset)
{
	uint64_t wanted = place->site.offset - place->symbol->site.offset;

	TRY(insn_check_boundary(place->image, place->symbol, wanted));
	if (binary->is_go && !wanted)
		wanted = code_after_stack_check(place->image, place->symbol);
	*offset = wanted;
	TRY(code_find_probeable(place->image, place->symbol, offset));
	if (*offset != wanted && !place->entry && !place->function_line)
		return error_hint(
			error_failed("the kernel cannot probe the instruction at %s+%" PRIu64,
				     place->symbol->name, wanted),
			"the next that it can is at +%" PRIu64, *offset);
	return NULL;
}

struct error *user_refusal(struct target *target, const struct place *place, bool is_return)
{
	const struct binary *binary = user_binary_of(target, place->image);
	const struct symbol *around;
	uint64_t offset;

	if (place->symbol->kind == SYMBOL_IFUNC)
		return error_failed("%s", place->unwanted ?: "it is the resolver of an IFUNC");
	if (!program_file_offset(place->image, place->site, PF_X, &offset))
		return error_failed("%s is not in a part of the file that is loaded as code",
				    place->symbol->name);
	around = image_symbol_at(place->image, place->site);
	if (around && around != place->symbol && place->symbol->kind == SYMBOL_LABEL)
		TRY(insn_check_boundary(place->image, around,
					place->site.offset - around->site.offset));
	if (is_return)
		TRY(return_refusal(binary, place));
	return choose_instruction(binary, place, &offset);
}

static struct error *settle_entry(struct target *target, const struct binary *binary,
				  const struct place *place, struct probe *probe)
{
	if (code_has_jump_to(place->image, place->symbol, probe->offset)) {
		if (!place->by_offset)
			return error_hint(
				error_failed(
					"%s jumps back to its first instruction, so its calls cannot be told from the passes of its loop",
					place->function),
				"%s+0 is hit by each pass; a line after the loop, once a call",
				place->symbol->name);
		probe->call_entry = false;
	}
	if (probe->is_return && binary->throws)
		user_note(target,
			  "While a return probe is being read, an exception or a panic that passes "
			  "through its function ends the program.");
	probe->call_entry &= (!binary->is_go || image_has_pclntab(place->image)) &&
			     !error_ignore(call_entry_check(place->image, place->symbol));
	return NULL;
}

struct error *user_locate(struct target *target, const struct place *place, struct probe *probe,
			  struct reach *reach)
{
	struct binary *binary = user_binary_of(target, place->image);
	uint64_t offset;

	TRY(choose_instruction(binary, place, &probe->offset));
	if (!program_file_offset(place->image, site_add(place->symbol->site, probe->offset), PF_X,
				 &offset))
		return error_failed("%s runs past the end of its segment", place->symbol->name);
	user_file_locate(&binary->file, binary->fingerprint, offset, probe);
	probe->return_slots = 0;
	reach->by_own_name = true;
	if (user_marker_at(binary, place))
		return user_locate_marker(target, place, probe, reach);
	return place_is_call_entry(place) ? settle_entry(target, binary, place, probe) : NULL;
}
