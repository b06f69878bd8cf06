#include "symbols/user/usdt.h"

#include <string.h>

#define NOTE_STAPSDT 3
#define NOTE_OWNER "stapsdt"

static const char *next_string(const char **at, const char *end)
{
	const char *start = *at, *nul = memchr(start, 0, end - start);

	*at = nul ? nul + 1 : end;
	return nul ? start : NULL;
}

void marker_parse_note(const char *at, size_t size, struct link_address base,
		       struct marker_list *markers)
{
	struct {
		uint64_t address, base, semaphore;
	} noted;
	const char *end = at + size;
	struct marker marker;
	uint64_t moved;

	if (size < sizeof(noted))
		return;
	memcpy(&noted, at, sizeof(noted));
	at += sizeof(noted);
	moved = base.value && noted.base ? base.value - noted.base : 0;
	marker.address.value = noted.address + moved;
	marker.semaphore.value = noted.semaphore ? noted.semaphore + moved : 0;
	marker.provider = next_string(&at, end);
	marker.name = next_string(&at, end);
	marker.arguments = next_string(&at, end) ?: "";
	/* The linker points a marker in code that it discarded at 0. */
	if (marker.name && noted.address)
		array_push(markers, marker);
}

void markers_of_image(struct image *image, struct marker_list *markers)
{
	Elf_Data *notes = elf_file_data(image_file(image), ".note.stapsdt");
	const struct section *section = image_section_named(image, ".stapsdt.base");
	struct link_address base = { section ? section->link_start : 0 };
	size_t owner, content;
	GElf_Nhdr note;

	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &owner, &content));) {
		const char *bytes = notes->d_buf;

		if (note.n_type == NOTE_STAPSDT && note.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)))
			marker_parse_note(bytes + content, note.n_descsz, base, markers);
	}
}

/* "-4@OPERAND": a negative size is a signed value's, and an f after it marks a float. */
static void parse_operand(const struct arch *arch, char *text, struct marker_operand *operand)
{
	char *end;
	long size = strtol(text, &end, 10);
	bool is_float = *end == 'f', sized = end[is_float] == '@' && end > text;

	if (!sized)
		size = 8;
	if (size < -8 || size > 8 || __builtin_popcountl(labs(size)) != 1)
		return;
	snprintf(operand->type, sizeof(operand->type), "%c%d",
		 is_float || !sized ? 'x'
		 : size < 0	    ? 's'
				    : 'u',
		 abs((int)size) * 8);
	operand->kind = arch->parse_operand(sized ? end + is_float + 1 : text, operand);
}

/* A space ends one, but not between brackets. */
static size_t operand_length(const char *text)
{
	size_t length = strcspn(text, " \t[");

	if (text[length] == '[')
		length += strcspn(text + length, "]");
	return length + strcspn(text + length, " \t");
}

void marker_operands_parse(const struct arch *arch, const char *arguments,
			   struct marker_operands *operands)
{
	while (*(arguments += strspn(arguments, " \t"))) {
		_free_ char *text = xstrndup(arguments, operand_length(arguments));

		arguments += strlen(text);
		parse_operand(arch, text, array_push(operands, (struct marker_operand){}));
	}
}

void marker_operands_free(struct marker_operands *operands)
{
	array_for_each(operand, operands)
		free(operand->symbol);
	array_free(operands);
}
