/* The arm64 instructions that load and store. */
#include "arch/aarch64_decode.h"

#define WORD 8
#define VECTOR_SIZE 16

enum indexing {
	INDEX_NONE,
	INDEX_AFTER, /* the base moves on after the access */
	INDEX_PLAIN,
	INDEX_BEFORE,
};

/* What is moved. */
struct transfer {
	uint8_t size; /* for each register */
	bool loads, is_vector, is_pair, sign_extends;
};

static void set_memory(struct insn *insn, int8_t base, int64_t offset, enum indexing indexing)
{
	insn->memory = (struct insn_memory){ indexing == INDEX_AFTER ? 0 : offset,
					     base,
					     NO_REGISTER,
					     .present = true,
					     .by_stack_pointer = base == XSP,
					     .by_frame_pointer = base == X29 };
	insn->reads |= register_bit(base);
	if (indexing == INDEX_AFTER || indexing == INDEX_BEFORE) {
		insn->step = (int16_t)offset;
		insn->writes |= register_bit(base);
	}
}

/* For one whose registers cannot be followed. */
static void set_access(struct insn *insn, uint8_t size, bool written)
{
	insn->memory.size = size;
	insn->memory.written = written;
	insn->op.kind = written ? OP_STORE : OP_OTHER;
	insn->op.base = insn->memory.base;
	insn->op.index = insn->memory.index;
	insn->op.scale = insn->memory.scale;
	insn->op.displacement = insn->memory.displacement;
	insn->op.size = size;
	insn->op.is_target = true;
}

/* The frame record, the shadow call stack, and whatever is stored as the frame is made. */
static void mark_frame(struct insn *insn, int8_t reg, bool loads)
{
	bool is_record = insn->memory.base == XSP && reg == X29 && insn->second == X30;
	bool is_shadow = insn->memory.base == X18 && reg == X30 && insn->step;

	if (is_record || is_shadow)
		insn->idiom = IDIOM_MOVES_FRAME;
	if (is_record || (insn->memory.base == XSP && insn->step && reg >= X19))
		insn->effect = loads ? EFFECT_POP : EFFECT_PUSH;
	insn->memory.written &= !is_shadow;
}

/* After set_memory(). */
static void set_transfer(struct insn *insn, uint32_t word, struct transfer transfer)
{
	int8_t reg = register_or_zero(word, 0);
	uint8_t size = transfer.size << transfer.is_pair;

	set_access(insn, size, !transfer.loads);
	insn->width = transfer.size;
	if (transfer.is_vector) {
		/* A constant is read whole even for a scalar's sign or mask. */
		if (transfer.size == VECTOR_SIZE && insn->memory.base != NO_REGISTER &&
		    insn->memory.base != XSP)
			insn->idiom = IDIOM_VECTOR;
		return;
	}
	insn->second = (int8_t)(transfer.is_pair ? register_or_zero(word, 10) : NO_REGISTER);
	insn->sign_extends = transfer.sign_extends;
	insn->op.size = transfer.size;
	insn->op.reg = reg;
	insn->op.second = insn->second;
	insn->op.is_pair = transfer.is_pair;
	if (transfer.loads) {
		insn->effect = EFFECT_LOAD;
		insn->reg = reg;
		insn->writes |= register_bit(reg) | register_bit(insn->second);
		if (transfer.size == WORD && reg != NO_REGISTER)
			insn->op.kind = OP_LOAD;
	} else {
		insn->effect = EFFECT_STORE;
		insn->source = reg;
		insn->reads |= register_bit(reg) | register_bit(insn->second);
	}
	mark_frame(insn, reg, transfer.loads);
}

/* False for a prefetch. */
static bool read_transfer(uint32_t word, struct transfer *transfer)
{
	uint32_t size = field(word, 31, 30), kind = field(word, 23, 22);

	if (bit(word, 26))
		*transfer = (struct transfer){ kind & 2 ? VECTOR_SIZE : 1 << size, kind & 1,
					       .is_vector = true };
	else
		*transfer = (struct transfer){ 1 << size, kind, .sign_extends = kind & 2 };
	return bit(word, 26) || size != 3 || kind != 2;
}

static void decode_single(uint32_t word, struct insn *insn)
{
	bool is_scaled = field(word, 29, 28) == 3 && bit(word, 24);
	int8_t base = register_or_stack(word, 5);
	struct transfer transfer;
	bool moves = read_transfer(word, &transfer);

	if (is_scaled) {
		set_memory(insn, base, (int64_t)field(word, 21, 10) * transfer.size, INDEX_PLAIN);
	} else if (bit(word, 21)) {
		set_memory(insn, base, 0, INDEX_PLAIN);
		insn->memory.index = register_or_zero(word, 16);
		insn->memory.scale = bit(word, 12) ? transfer.size : 1;
		insn->reads |= register_bit(insn->memory.index);
	} else {
		set_memory(insn, base, signed_field(word, 20, 12), field(word, 11, 10));
	}
	if (moves)
		set_transfer(insn, word, transfer);
	else
		insn->memory = insn_blank(0).memory;
}

static void decode_pair(uint32_t word, struct insn *insn)
{
	uint32_t kind = field(word, 31, 30);
	struct transfer transfer = { .loads = bit(word, 22),
				     .is_vector = bit(word, 26),
				     .is_pair = true };
	bool stores_tag = !transfer.is_vector && kind == 1 && !transfer.loads;

	transfer.size = stores_tag ? WORD : 4 << (transfer.is_vector ? kind : kind >> 1);
	set_memory(insn, register_or_stack(word, 5),
		   signed_field(word, 21, 15) * (transfer.size << stores_tag), field(word, 24, 23));
	set_transfer(insn, word, transfer);
}

static void decode_literal(uint32_t word, uint64_t address, struct insn *insn,
			   struct code_reference *reference)
{
	uint32_t kind = field(word, 31, 30);

	if (kind == 3)
		return;
	*reference = (struct code_reference){ true, address + signed_field(word, 23, 5) * 4 };
	set_memory(insn, NO_REGISTER, 0, INDEX_PLAIN);
	set_transfer(insn, word,
		     (struct transfer){ 4 << (bit(word, 26) ? kind : kind & 1), true, bit(word, 26),
					.sign_extends = kind == 2 });
	insn->op.displacement = (int64_t)reference->address;
}

/* With them are the ordered loads and stores, and compare-and-swap. */
static void decode_exclusive(uint32_t word, struct insn *insn)
{
	uint32_t status = register_bit(register_or_zero(word, 16));
	uint32_t moved = register_bit(register_or_zero(word, 0));
	uint8_t size = 1 << field(word, 31, 30);
	bool loads = bit(word, 22), is_pair = bit(word, 21) && !bit(word, 23);

	set_memory(insn, register_or_stack(word, 5), 0, INDEX_PLAIN);
	if (bit(word, 21) && (bit(word, 23) || !bit(word, 31))) {
		status |= is_pair ? status << 1 & ~(1U << XSP) : 0;
		insn->reads |= status | moved | (is_pair ? moved << 1 & ~(1U << XSP) : 0);
		insn->writes = status;
		set_access(insn, is_pair ? size * WORD : size, true);
		return;
	}
	set_transfer(insn, word, (struct transfer){ size, loads, .is_pair = is_pair });
	if (!loads && !bit(word, 23)) {
		insn->effect = EFFECT_OTHER;
		insn->writes = status;
	}
}

static void decode_atomic(uint32_t word, struct insn *insn)
{
	uint32_t operation = field(word, 15, 12);
	uint8_t size = 1 << field(word, 31, 30);

	set_memory(insn, register_or_stack(word, 5), 0, INDEX_PLAIN);
	if (operation == 0xc) { /* ldapr */
		set_transfer(insn, word, (struct transfer){ size, .loads = true });
		return;
	}
	insn->reads |= register_bit(register_or_zero(word, 16));
	insn->writes = register_bit(register_or_zero(word, 0));
	insn->idiom = operation ? IDIOM_NONE : IDIOM_ATOMIC_ADD;
	set_access(insn, size, true);
}

/* ld1 to ld4, and their stores. */
static void decode_structures(uint32_t word, struct insn *insn)
{
	set_memory(insn, register_or_stack(word, 5), 0, INDEX_PLAIN);
	set_access(insn, VECTOR_SIZE, !bit(word, 22));
	insn->idiom = IDIOM_VECTOR;
	if (bit(word, 23)) {
		insn->reads |= register_bit(register_or_zero(word, 16));
		insn->writes = register_bit(insn->memory.base);
	}
}

/* Tags, copies of memory and later additions. Whichever registers they use are among these. */
static void decode_rare(uint32_t word, struct insn *insn)
{
	set_memory(insn, register_or_stack(word, 5), 0, INDEX_PLAIN);
	insn->memory.written = true;
	insn->reads |=
		register_bit(register_or_zero(word, 0)) | register_bit(register_or_zero(word, 16));
	insn->writes = insn->reads;
}

void aarch64_decode_transfer(uint32_t word, uint64_t address, struct insn *insn,
			     struct code_reference *reference)
{
	if ((word & 0x3a000000) == 0x28000000)
		decode_pair(word, insn);
	else if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000 ||
		 (word & 0x3b200c00) == 0x38200800 || (word & 0x3f200c00) == 0x19000000)
		decode_single(word, insn);
	else if ((word & 0x3b000000) == 0x18000000)
		decode_literal(word, address, insn, reference);
	else if ((word & 0x3f000000) == 0x08000000)
		decode_exclusive(word, insn);
	else if ((word & 0x3f200c00) == 0x38200000)
		decode_atomic(word, insn);
	else if ((word & 0xbe000000) == 0x0c000000)
		decode_structures(word, insn);
	else
		decode_rare(word, insn);
}
