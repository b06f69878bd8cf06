#include "symbols/code/insn.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/elf/image_private.h"

/* Code is read in windows, since each read of the running kernel is a system call. */
#define WINDOW_SIZE 1024

struct insn_reader {
	const struct arch_code *code;
	struct decoder *decoder;
	/* Only the instruction after the last comes from the window: running code changes. */
	struct site next;
	struct code_bytes rest;
	uint8_t window[WINDOW_SIZE];
};

static void forget_reader(void *state)
{
	struct insn_reader *reader = state;

	if (reader->decoder)
		reader->code->decoder_free(reader->decoder);
}

static struct code_bytes read_code(struct image *image, struct site site, uint8_t *into,
				   size_t size)
{
	return (struct code_bytes){ into, image_read(image, site, into, size),
				    site_link(site).value };
}

/* With the code at @site as its rest. NULL if there is none. */
static struct insn_reader *reader_at(struct image *image, struct site site)
{
	struct insn_reader *reader = image_state(image, sizeof(*reader), forget_reader);

	if (!reader->code) {
		reader->code = image_arch(image)->code;
		reader->decoder = reader->code->decoder_new();
	}
	if (!site_equal(site, reader->next) || reader->rest.size < INSN_LOOK_AHEAD)
		reader->rest = read_code(image, site, reader->window, WINDOW_SIZE);
	reader->next = site;
	return reader->decoder && reader->rest.size ? reader : NULL;
}

static void name_target(struct image *image, struct insn *insn)
{
	const struct symbol *symbol = image_symbol_at(image, insn->target);

	if (!symbol)
		return;
	insn->target_name = symbol->name;
	insn->target_offset = (int64_t)(insn->target.offset - symbol->site.offset);
}

static size_t call_thunk_size(struct image *image, struct site target)
{
	const struct symbol *symbol = image_symbol_at(image, target);
	uint8_t bytes[INSN_SIZE_MAX];

	if (symbol && site_equal(symbol->site, target))
		return 0;
	return image_arch(image)->code->call_thunk_size(
		read_code(image, target, bytes, sizeof(bytes)));
}

bool insn_stub_address(struct image *image, struct site site, struct link_address *address)
{
	const struct arch_code *code = image_arch(image)->code;
	uint8_t bytes[STUB_SIZE_MAX];

	return code->stub_address &&
	       code->stub_address(read_code(image, site, bytes, sizeof(bytes)), &address->value);
}

/* A loaded module reaches what is far away through stubs that the kernel has made for it. */
static struct link_address past_stub(struct image *image, struct link_address target)
{
	const struct arch_code *code = image_arch(image)->code;
	/* They have no symbols, and so lie in none of the image's sections. */
	const struct section stub = { .link_start = target.value, .size = STUB_SIZE_MAX };
	struct link_address far;

	if (image->file || image->kind != IMAGE_MODULE || !code->stub_address)
		return target;
	return insn_stub_address(image, (struct site){ &stub, 0 }, &far) ? far : target;
}

/* The relocation has the whole address, so the register with its page no longer matters. */
static void forget_page(struct insn *insn)
{
	if (insn->effect == EFFECT_ADD)
		insn->effect = EFFECT_ADDRESS;
	insn->memory.present = true;
	insn->memory.base = insn->op.base = NO_REGISTER;
	insn->memory.by_frame_pointer = false;
}

static void name_live_target(struct image *image, struct link_address target, struct insn *insn)
{
	insn->target_name = image->live->name_at(image->module, target, &insn->target_offset);
	if (insn->flow == FLOW_CALL && insn->target_name && name_is_padding(insn->target_name)) {
		insn->target_name += strlen("__pfx_");
		insn->target_offset = 0;
	}
}

static void find_target(struct image *image, struct code_reference reference, struct insn *insn)
{
	const struct relocation *relocation = image_relocation_in(image, insn->site, insn->size);
	struct link_address target = { reference.address };

	if (relocation) {
		uint64_t distance = relocation->addend;

		if (relocation->relative) /* the processor counts from the instruction's end */
			distance += insn->site.offset + insn->size - relocation->offset;
		if (relocation->in_page)
			forget_page(insn);
		insn->target_name = relocation->import;
		insn->target_offset = (int64_t)distance;
		if (!relocation->import) {
			insn->target = site_add(relocation->target, distance);
			name_target(image, insn);
		}
	} else if (reference.present) {
		if (insn->flow != FLOW_NEXT)
			target = past_stub(image, target);
		if (image_site_at(image, target, &insn->target)) {
			if (image->live && insn->flow == FLOW_CALL && !insn->site.section->bytes)
				insn->target = site_add(insn->target,
							call_thunk_size(image, insn->target));
			name_target(image, insn);
		}
		if (!insn->target_name && image->live)
			name_live_target(image, target, insn);
	}
}

/* Retpolines are indirect calls and jumps in disguise, and the return thunk is a return. */
static void see_through_thunk(const struct arch_code *code, struct insn *insn)
{
	if (!insn->target_name || insn->flow < FLOW_CALL || insn->flow > FLOW_BRANCH)
		return;
	if (code->indirect_thunk_prefix &&
	    str_starts(insn->target_name, code->indirect_thunk_prefix))
		insn->indirect = true;
	if (insn->flow == FLOW_JUMP && code->return_thunk_suffix &&
	    str_ends(insn->target_name, code->return_thunk_suffix))
		insn->flow = FLOW_RETURN;
}

bool insn_read(struct image *image, struct site site, struct insn *insn)
{
	struct insn_reader *reader = reader_at(image, site);
	struct code_reference reference;

	if (!reader || !reader->code->decode(reader->decoder, reader->rest, insn, &reference))
		return false;
	insn->site = site;
	reader->next = insn_end(insn);
	reader->rest = (struct code_bytes){ reader->rest.bytes + insn->size,
					    reader->rest.size - insn->size,
					    reader->rest.address + insn->size };
	find_target(image, reference, insn);
	see_through_thunk(reader->code, insn);
	return true;
}

bool insn_call_before(struct image *image, struct site site, struct insn *call)
{
	size_t size = image_arch(image)->code->call_size;

	return site.offset >= size && insn_read(image, site_add(site, -size), call) &&
	       call->flow == FLOW_CALL && call->size == size && call->target.section;
}

const char *insn_uprobe_refusal(struct image *image, struct site site, bool *keeps_registers)
{
	struct insn_reader *reader = reader_at(image, site);

	return reader ? reader->code->uprobe_refusal(reader->decoder, reader->rest, keeps_registers)
		      : NULL;
}

/* In a file it calls a trampoline. In memory, the usual ones call the scheduler or give 0. */
bool insn_is_static_call(const struct insn *insn)
{
	const char *name = insn->flow == FLOW_CALL ? insn->target_name : NULL;

	return insn->idiom == IDIOM_CONSTANT_CALL ||
	       (name &&
		(str_starts(name, STATIC_CALL_PREFIX) || str_equal(name, "__cond_resched")));
}

/* In memory, it may have become a call of one of ftrace's trampolines. */
bool insn_calls_ftrace(struct image *image, const struct symbol *function, const struct insn *insn)
{
	const struct arch *arch = image_arch(image);
	const char *callee = insn->flow == FLOW_CALL ? insn->target_name : NULL;

	return callee &&
	       (str_equal(callee, arch->kernel.ftrace_hook) ||
		(!image->file && symbol_covers(function, insn->site) &&
		 insn_end(insn).offset - function->site.offset <= arch->code->entry_size &&
		 (strstr(callee, "ftrace") || str_starts(callee, "bpf_trampoline"))));
}

size_t insn_landing_pad_size(struct image *image, struct site site)
{
	uint8_t bytes[INSN_SIZE_MAX];

	return image_arch(image)->code->landing_pad_size(
		read_code(image, site, bytes, sizeof(bytes)));
}

size_t insn_hook_size(struct image *image, struct site site)
{
	uint8_t bytes[INSN_SIZE_MAX];

	site.offset += insn_landing_pad_size(image, site);
	return image_arch(image)->code->ftrace_hook_size(
		read_code(image, site, bytes, sizeof(bytes)));
}

/* The size of the padding of the function that covers @site, which it gives too. */
static size_t padding_around(struct image *image, struct site site, struct site *start)
{
	const struct arch *arch = image_arch(image);
	const struct symbol *function =
		arch->dwarf_may_skip_padding ? image_symbol_at(image, site) : NULL;

	*start = function ? function->site : site;
	return function && site.offset - start->offset <= arch->entry_padding
		       ? insn_hook_size(image, *start)
		       : 0;
}

struct site site_past_padding(struct image *image, struct site site)
{
	struct site start;
	size_t size = padding_around(image, site, &start);

	return site.offset - start.offset < size ? site_add(start, size) : site;
}

struct site site_before_padding(struct image *image, struct site site)
{
	struct site start;
	size_t size = padding_around(image, site, &start);

	return site.offset - start.offset == size ? start : site;
}

struct error *insn_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset)
{
	uint64_t at = 0, previous = 0;
	struct insn insn;
	struct error *err;

	for (; at < offset; previous = at, at += insn.size) {
		if (!insn_read(image, site_add(function->site, at), &insn))
			return error_new(ERROR_UNSUPPORTED,
					 "the instruction at %s+%" PRIu64 " cannot be decoded",
					 function->name, at);
	}
	if (at == offset)
		return NULL;
	err = error_failed("%s+%" PRIu64 " is inside an instruction", function->name, offset);
	if (function->size && at >= function->size)
		return error_hint(err, "the nearest one starts at +%" PRIu64 " (0x%" PRIx64 ")",
				  previous, previous);
	return error_hint(err,
			  "the nearest ones start at +%" PRIu64 " (0x%" PRIx64 ") and +%" PRIu64
			  " (0x%" PRIx64 ")",
			  previous, previous, at, at);
}
