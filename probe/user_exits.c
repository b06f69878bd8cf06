#include "probe/user_exits.h"

#include <string.h>

#include "symbols/code/extent.h"
#include "symbols/code/function.h"
#include "symbols/code/insn.h"
#include "symbols/code/user_code.h"
#include "symbols/elf/elf_file.h"
#include "symbols/user/program.h"

/* Each probe outside the function also slows down calls that are not its own. */
#define FOLLOWED_FUNCTIONS 8
#define CALL_SITES 64

struct exit_search {
	struct image *image;
	struct user_exits *exits;
	ARRAY(struct function *) functions; /* the probed one, and those that it jumps to */
	bool has_handlers;		    /* for exceptions, to which no instruction leads */
	bool may_escape_unseen;
};

static void exit_search_free(struct exit_search *search)
{
	array_for_each(function, &search->functions)
		function_free(*function);
	array_free(&search->functions);
}

static bool add_exit(struct exit_search *search, const struct symbol *around, struct site site,
		     enum exit_kind kind)
{
	uint64_t wanted = site.offset - around->site.offset, offset = wanted;
	struct user_exit exit = { .kind = kind };

	if (error_ignore(code_find_probeable(search->image, around, &offset)) || offset != wanted ||
	    !program_file_offset(search->image, site, PF_X, &exit.file_offset))
		return false;
	array_push(search->exits, exit);
	return true;
}

static bool add_exit_of(struct exit_search *search, const struct function *function,
			const struct insn *insn, enum exit_kind kind)
{
	array_for_each(part, &function->parts)
		if (symbol_covers(*part, insn->site))
			return add_exit(search, *part, insn->site, kind);
	return false;
}

static bool follow(struct exit_search *search, const struct insn *jump)
{
	_cleanup_(function_freep) struct function *callee = NULL;
	const struct symbol *symbol;

	if (jump->indirect || !jump->target.section)
		return false;
	if (array_any(known, &search->functions, function_insn_at(*known, jump->target)))
		return true;
	symbol = function_around(search->image, jump->target);
	if (!symbol || search->functions.count > FOLLOWED_FUNCTIONS ||
	    error_ignore(function_read(search->image, symbol, &callee)) || !callee->complete ||
	    !function_insn_at(callee, jump->target))
		return false;
	array_push(&search->functions, take(callee));
	return true;
}

static void add_jump(struct exit_search *search, const struct function *function,
		     const struct basic_block *block)
{
	const struct insn *jump = block_last(function, block);
	bool is_own = function == search->functions.items[0], escapes = !follow(search, jump);
	bool is_certain = jump->flow == FLOW_JUMP && !block->successors.count;

	search->exits->escapes |= escapes;
	if (escapes && is_certain && add_exit_of(search, function, jump, EXIT_ESCAPE))
		return;
	search->may_escape_unseen |= escapes;
	if (is_own)
		add_exit_of(search, function, jump, EXIT_JUMP);
}

static void add_exits(struct exit_search *search, const struct function *function)
{
	bool is_own = function == search->functions.items[0];

	array_for_each(block, &function->blocks) {
		const struct insn *last = block_last(function, block);

		/* What nothing leads to may be data, which a probe would change. */
		if (!block->exits || block->padding ||
		    (block->detached && !(search->has_handlers && function->complete)))
			continue;
		if (last->flow == FLOW_RETURN)
			add_exit_of(search, function, last,
				    is_own ? EXIT_RETURN : EXIT_CALLEE_RETURN);
		else if (insn_is_jump(last))
			add_jump(search, function, block);
	}
}

/* @call has the bytes of a call. It is one only if decoding from its function's start finds it. */
static bool add_call_site(struct exit_search *search, struct site call, size_t size)
{
	const struct symbol *around = function_around(search->image, call);
	uint64_t offset = around ? call.offset - around->site.offset : 0;

	return around && offset + size < around->size &&
	       !error_ignore(insn_check_boundary(search->image, around, offset)) &&
	       add_exit(search, around, site_add(call, size), EXIT_CALL_SITE);
}

static bool add_call_sites(struct exit_search *search, const struct symbol *callee)
{
	const struct arch_code *code = image_arch(search->image)->code;
	size_t count, found = 0;
	const struct section *sections = image_sections(search->image, &count);

	for (const struct section *section = sections; section < sections + count; section++)
		for (struct raw_branch call = {}; code->next_branch(section_code(section), &call);)
			if (call.flow == FLOW_CALL &&
			    call.target == site_link(callee->site).value &&
			    (++found > CALL_SITES ||
			     !add_call_site(search, (struct site){ section, call.offset },
					    call.size)))
				return false;
	return true;
}

struct error *user_exits_find(struct image *image, uint64_t file_offset, struct user_exits *exits)
{
	_cleanup_(exit_search_free) struct exit_search search = {
		image, exits, .has_handlers = program_has_exceptions(image)
	};
	const struct symbol *symbol = NULL;
	struct function *function;
	struct site entry;

	if (program_site_at_offset(image, file_offset, &entry))
		symbol = function_around(image, entry);
	if (!symbol)
		return error_failed("its file does not say where the function ends");
	TRY(function_read(image, symbol, &function));
	array_push(&search.functions, function);
	for (size_t i = 0; i < search.functions.count; i++)
		add_exits(&search, search.functions.items[i]);
	/* A later call of the callee could then be taken for the end of this one. */
	if (search.may_escape_unseen)
		array_keep_if(exit, exits, exit->kind != EXIT_CALLEE_RETURN);
	exits->call_sites = exits->escapes && add_call_sites(&search, symbol);
	if (!exits->call_sites)
		array_keep_if(exit, exits, exit->kind != EXIT_CALL_SITE);
	return NULL;
}

bool program_makes_coroutines(struct image *image)
{
	static const char *const marks[] = { "makecontext", "make_fcontext" };
	const Elf_Data *names = elf_file_data(image_file(image), ".dynstr");

	/* The C library offers one, whether or not anybody uses it. */
	if (str_starts(image_name(image), "libc.so"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (image_unique_symbol(image, marks[i]) ||
		    (names && memmem(names->d_buf, names->d_size, marks[i], strlen(marks[i]))))
			return true;
	return false;
}
