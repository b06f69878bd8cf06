/* What x86-64's bytes tell without capstone, which lacks newer instructions and is slow. */
#include <string.h>
#include <sys/param.h>

#include "arch/x86_64_decode.h"

#define CALL 0xe8
#define JUMP 0xe9
#define SHORT_JUMP 0xeb

static size_t operand_length(const uint8_t *modrm)
{
	unsigned int mode = modrm[0] >> 6, base = modrm[0] & 7;
	bool has_index = mode != 3 && base == 4;

	if (has_index)
		base = modrm[1] & 7;
	return 1 + has_index + (mode == 1 ? 1 : mode == 2 || (!mode && base == 5) ? 4 : 0);
}

/* Which table of opcodes it uses. */
static size_t vector_map(const uint8_t *bytes)
{
	return bytes[0] == 0xc5 ? 1 : bytes[1] & (bytes[0] == 0x62 ? 0x07 : 0x1f);
}

size_t x86_vector_length(struct code_bytes code, uint8_t *opcode)
{
	uint8_t bytes[INSN_SIZE_MAX] = {};
	size_t length, map;

	memcpy(bytes, code.bytes, MIN(code.size, sizeof(bytes)));
	length = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : bytes[0] == 0x62 ? 4 : 0;
	map = vector_map(bytes);
	if (!length || !map || map == 4 || map > 6)
		return 0;
	*opcode = bytes[length++];
	if (map != 1 || *opcode != 0x77) /* vzeroupper has no operands */
		length += operand_length(bytes + length);
	length += map == 3 || (map == 1 && ((*opcode >= 0x70 && *opcode <= 0x73) ||
					    (*opcode >= 0xc2 && *opcode <= 0xc6)));
	return length <= code.size ? length : 0;
}

/* capstone also lacks newer members of a few groups: rdpkru, serialize, rdssp, tpause, rdpid. */
size_t x86_system_length(struct code_bytes code)
{
	uint8_t bytes[INSN_SIZE_MAX] = {};
	size_t at = 0;

	memcpy(bytes, code.bytes, MIN(code.size, sizeof(bytes)));
	at += bytes[at] == 0x66 || bytes[at] == 0xf2 || bytes[at] == 0xf3;
	at += (bytes[at] & 0xf0) == 0x40;
	if (bytes[at++] != 0x0f || !bytes[at] || !strchr("\x01\x1e\xae\xc7", bytes[at++]))
		return 0;
	at += operand_length(bytes + at);
	return at <= code.size ? at : 0;
}

/* The one-byte opcodes that the kernel refuses: invalid ones, traps, and port I/O. */
static bool is_refused_opcode(uint8_t opcode)
{
	static const char refused[] =
		"\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f\x82\x9a"
		"\xcc\xcd\xce\xcf\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xf4\xfa\xfb";

	return opcode && strchr(refused, opcode);
}

/* It takes a vector opcode for the one-byte one, and would emulate vpcmpeqb (0x74) as je. */
static bool is_mistaken_opcode(uint8_t opcode)
{
	return (opcode >= 0x70 && opcode <= 0x7f) ||
	       (opcode && strchr("\x0f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff", opcode));
}

bool x86_kernel_can_step(struct code_bytes code)
{
	const uint8_t *at = code.bytes, *last = at + code.size - 1;
	uint8_t opcode;

	if (x86_vector_length(code, &opcode))
		return !is_refused_opcode(opcode) && !is_mistaken_opcode(opcode);
	while (at < last && *at && strchr("\x64\x65\x66\x67\xf2\xf3", *at))
		at++;
	if (*at && strchr("\x26\x2e\x36\x3e\xf0", *at))
		return false;
	at += at < last && (*at & 0xf0) == 0x40;
	return !is_refused_opcode(*at);
}

/* All do but the conversions and moves to an integer. */
bool x86_keeps_registers(struct code_bytes code, uint8_t opcode)
{
	return vector_map(code.bytes) == 2 || !strchr("\x78\x79\x7e", opcode);
}

bool x86_next_branch(struct code_bytes code, struct raw_branch *branch)
{
	for (size_t at = branch->offset + !!branch->size; at + 2 <= code.size; at++) {
		const uint8_t *bytes = code.bytes + at;
		int32_t distance = (int32_t)(bytes[1] ^ 0x80) - 0x80;
		size_t size = 2;

		if (*bytes == CALL || *bytes == JUMP ||
		    (*bytes == 0x0f && (bytes[1] & 0xf0) == 0x80)) {
			size = *bytes == 0x0f ? 6 : 5;
			if (at + size > code.size)
				continue;
			memcpy(&distance, bytes + size - sizeof(distance), sizeof(distance));
		} else if (*bytes != SHORT_JUMP && (*bytes & 0xf0) != 0x70) {
			continue;
		}
		*branch = (struct raw_branch){ at, size, FLOW_BRANCH,
					       code.address + at + size + distance };
		if (*bytes == CALL || *bytes == JUMP || *bytes == SHORT_JUMP)
			branch->flow = *bytes == CALL ? FLOW_CALL : FLOW_JUMP;
		return true;
	}
	return false;
}

#define STARTS(code, text) \
	((code).size >= sizeof(text) - 1 && !memcmp((code).bytes, text, sizeof(text) - 1))

/* endbr64, or one of the two nops with which kernels have sealed it. */
size_t x86_landing_pad_size(struct code_bytes code)
{
	return STARTS(code, "\xf3\x0f\x1e\xfa") || STARTS(code, "\x66\x0f\x1f\x00") ||
			       STARTS(code, "\x0f\x1f\x40\xd6")
		       ? 4
		       : 0;
}

size_t x86_ftrace_hook_size(struct code_bytes code)
{
	return STARTS(code, "\xe8") || STARTS(code, "\x0f\x1f\x44\x00\x00") ? 5 : 0;
}

/*
 * With retbleed=stuff, the kernel makes each call lead to an instruction in the padding before its
 * function: `sarq $5, %gs:call_depth`, with an absolute or a relative address.
 */
size_t x86_call_thunk_size(struct code_bytes code)
{
	return STARTS(code, "\x65\x48\xc1\x3c") ? 10 : STARTS(code, "\x65\x48\xc1\x3d") ? 9 : 0;
}
