#include "symbols/dwarf/type.h"

#include <bpf/btf.h>
#include <dwarf.h>
#include <inttypes.h>

#include "symbols/dwarf/debuginfo.h"

/* Damaged data can make a type that contains itself. */
#define TYPE_DEPTH_LIMIT 32

static const struct btf_type *btf_of(struct type type)
{
	return type.btf && type.id ? btf__type_by_id(type.btf, type.id) : NULL;
}

static const char *btf_name(const struct btf *btf, uint32_t offset)
{
	const char *name = btf__name_by_offset(btf, offset);

	return name && *name ? name : NULL;
}

struct type type_from_btf(const struct btf *btf, uint32_t id)
{
	return (struct type){ .btf = btf, .id = id };
}

struct type type_from_die(const Dwarf_Die *die)
{
	struct type type = { .die = *die };
	Dwarf_Attribute signature;

	/* With type units, a stub stands for the type. */
	if (dwarf_attr(&type.die, DW_AT_signature, &signature) &&
	    !dwarf_formref_die(&signature, &type.die))
		type.die = *die;
	return type;
}

struct type type_of_die(Dwarf_Die *die)
{
	Dwarf_Die target;

	return die_follow(die, DW_AT_type, &target) ? type_from_die(&target) : (struct type){};
}

bool type_of_btf_function(const struct btf *btf, const char *name, struct type *type)
{
	const struct btf *base = btf__base_btf(btf);
	size_t found = 0;

	for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *function = btf__type_by_id(btf, id);

		if (btf_is_func(function) && str_equal(btf_name(btf, function->name_off), name) &&
		    (!found || type->id != function->type)) {
			*type = type_from_btf(btf, function->type);
			found++;
		}
	}
	return found == 1;
}

static enum type_kind kind_in_btf(const struct btf_type *type)
{
	static const enum type_kind kinds[] = {
		[BTF_KIND_INT] = TYPE_INTEGER,	       [BTF_KIND_ENUM] = TYPE_INTEGER,
		[BTF_KIND_ENUM64] = TYPE_INTEGER,      [BTF_KIND_FLOAT] = TYPE_FLOAT,
		[BTF_KIND_PTR] = TYPE_POINTER,	       [BTF_KIND_ARRAY] = TYPE_ARRAY,
		[BTF_KIND_STRUCT] = TYPE_STRUCT,       [BTF_KIND_UNION] = TYPE_UNION,
		[BTF_KIND_FUNC_PROTO] = TYPE_FUNCTION, [BTF_KIND_TYPEDEF] = TYPE_TYPEDEF,
		[BTF_KIND_CONST] = TYPE_QUALIFIER,     [BTF_KIND_VOLATILE] = TYPE_QUALIFIER,
		[BTF_KIND_RESTRICT] = TYPE_QUALIFIER,  [BTF_KIND_TYPE_TAG] = TYPE_QUALIFIER,
	};

	if (btf_is_fwd(type))
		return btf_kflag(type) ? TYPE_UNION : TYPE_STRUCT;
	return (btf_kind(type) < ARRAY_SIZE(kinds) ? kinds[btf_kind(type)] : 0) ?: TYPE_OTHER;
}

static enum type_kind kind_in_dwarf(Dwarf_Die *die)
{
	uint64_t encoding;

	switch (dwarf_tag(die)) {
	case DW_TAG_base_type:
		encoding = die_number(die, DW_AT_encoding, 0);
		return encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? TYPE_FLOAT
										    : TYPE_INTEGER;
	case DW_TAG_enumeration_type:
		return TYPE_INTEGER;
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		return TYPE_POINTER;
	case DW_TAG_array_type:
		return TYPE_ARRAY;
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return TYPE_STRUCT;
	case DW_TAG_union_type:
		return TYPE_UNION;
	case DW_TAG_subroutine_type:
	case DW_TAG_subprogram:
		return TYPE_FUNCTION;
	case DW_TAG_typedef:
		return TYPE_TYPEDEF;
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_restrict_type:
	case DW_TAG_atomic_type:
		return TYPE_QUALIFIER;
	default:
		return TYPE_OTHER;
	}
}

enum type_kind type_kind(struct type type)
{
	if (btf_of(type))
		return kind_in_btf(btf_of(type));
	return type.die.addr ? kind_in_dwarf(&type.die) : TYPE_VOID;
}

const char *type_name(struct type type)
{
	if (btf_of(type))
		return btf_name(type.btf, btf_of(type)->name_off);
	return type.die.addr ? dwarf_diename(&type.die) : NULL;
}

static bool find_dimension(Dwarf_Die *array, uint32_t index, Dwarf_Die *dimension)
{
	die_for_each_child(child, array) {
		if (dwarf_tag(&child) == DW_TAG_subrange_type && !index--) {
			*dimension = child;
			return true;
		}
	}
	return false;
}

struct type type_target(struct type type)
{
	enum type_kind kind = type_kind(type);
	Dwarf_Die dimension;

	if (kind != TYPE_POINTER && kind != TYPE_ARRAY && kind != TYPE_FUNCTION &&
	    kind != TYPE_TYPEDEF && kind != TYPE_QUALIFIER)
		return (struct type){};
	if (type.btf)
		return type_from_btf(type.btf, kind == TYPE_ARRAY ? btf_array(btf_of(type))->type
								  : btf_of(type)->type);
	if (kind == TYPE_ARRAY && find_dimension(&type.die, ++type.id, &dimension))
		return type;
	return type_of_die(&type.die);
}

struct type type_strip(struct type type)
{
	for (int depth = 0; depth < TYPE_DEPTH_LIMIT; depth++) {
		enum type_kind kind = type_kind(type);

		if (kind != TYPE_TYPEDEF && kind != TYPE_QUALIFIER)
			return type;
		type = type_target(type);
	}
	return (struct type){};
}

uint64_t type_length(struct type type)
{
	Dwarf_Die dimension;

	type = type_strip(type);
	if (type_kind(type) != TYPE_ARRAY)
		return 0;
	if (type.btf)
		return btf_array(btf_of(type))->nelems;
	if (!find_dimension(&type.die, type.id, &dimension))
		return 0;
	return die_number(&dimension, DW_AT_count,
			  die_number(&dimension, DW_AT_upper_bound, -1) + 1);
}

uint64_t type_size(struct type type)
{
	uint64_t elements = 1;

	type = type_strip(type);
	for (int depth = 0; type_kind(type) == TYPE_ARRAY; depth++) {
		if (depth == TYPE_DEPTH_LIMIT)
			return 0;
		elements *= type_length(type);
		type = type_strip(type_target(type));
	}
	if (type_kind(type) == TYPE_POINTER)
		return elements * 8;
	if (type_kind(type) == TYPE_VOID || type_kind(type) == TYPE_FUNCTION)
		return 0;
	return elements *
	       (type.btf ? btf_of(type)->size : die_number(&type.die, DW_AT_byte_size, 0));
}

bool type_is_signed(struct type type)
{
	uint64_t encoding;

	type = type_strip(type);
	if (type_kind(type) != TYPE_INTEGER)
		return false;
	if (type.btf)
		return btf_is_int(btf_of(type)) ? btf_int_encoding(btf_of(type)) & BTF_INT_SIGNED
						: btf_kflag(btf_of(type));
	if (!dwarf_hasattr(&type.die, DW_AT_encoding)) /* an enum, with an underlying type */
		type = type_strip(type_of_die(&type.die));
	encoding = type.die.addr ? die_number(&type.die, DW_AT_encoding, 0) : 0;
	return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

bool type_is_aggregate(struct type type)
{
	enum type_kind kind = type_kind(type_strip(type));

	return kind == TYPE_STRUCT || kind == TYPE_UNION;
}

bool type_is_incomplete(struct type type)
{
	type = type_strip(type);
	if (!type_is_aggregate(type))
		return false;
	return type.btf ? btf_is_fwd(btf_of(type)) : dwarf_hasattr(&type.die, DW_AT_declaration);
}

bool type_is_reference(struct type type)
{
	type = type_strip(type);
	return type.die.addr && (dwarf_tag(&type.die) == DW_TAG_reference_type ||
				 dwarf_tag(&type.die) == DW_TAG_rvalue_reference_type);
}

static void btf_type_members(struct type type, struct member_list *members)
{
	const struct btf_type *whole = btf_of(type);

	for (int i = 0; btf_is_func_proto(whole) && i < btf_vlen(whole); i++)
		array_push(members,
			   (struct member){
				   .name = btf_name(type.btf, btf_params(whole)[i].name_off),
				   .type = type_from_btf(type.btf, btf_params(whole)[i].type) });
	for (int i = 0; btf_is_composite(whole) && i < btf_vlen(whole); i++)
		array_push(members, (struct member){
					    btf_name(type.btf, btf_members(whole)[i].name_off),
					    type_from_btf(type.btf, btf_members(whole)[i].type),
					    btf_member_bit_offset(whole, i),
					    btf_member_bitfield_size(whole, i),
				    });
}

/* False if the offset is not constant, as a virtual base class's is not. */
static bool member_bit_offset(Dwarf_Die *die, struct member *member)
{
	Dwarf_Attribute location;
	Dwarf_Word bytes = 0;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_attr(die, DW_AT_data_member_location, &location) &&
	    dwarf_formudata(&location, &bytes)) {
		if (dwarf_getlocation(&location, &ops, &count) || count != 1 ||
		    ops->atom != DW_OP_plus_uconst)
			return false;
		bytes = ops->number;
	}
	member->bit_offset = bytes * 8 + die_number(die, DW_AT_data_bit_offset, 0);
	/* DWARF 4 counts from the top bit of the field's container. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		member->bit_offset +=
			die_number(die, DW_AT_byte_size, type_size(member->type)) * 8 -
			die_number(die, DW_AT_bit_offset, 0) - member->bit_size;
	return true;
}

void type_members(struct type type, struct member_list *members)
{
	type = type_strip(type);
	if (btf_of(type))
		btf_type_members(type, members);
	if (!type.die.addr)
		return;
	die_for_each_child(child, &type.die) {
		int tag = dwarf_tag(&child);
		struct member member;

		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance &&
		     tag != DW_TAG_formal_parameter) ||
		    dwarf_hasattr(&child, DW_AT_declaration))
			continue;
		member = (struct member){ .name = dwarf_diename(&child),
					  .type = type_of_die(&child),
					  .bit_size = die_number(&child, DW_AT_bit_size, 0) };
		if (member_bit_offset(&child, &member))
			array_push(members, member);
	}
}

static bool find_member(struct type type, const char *name, struct member *found, int *budget)
{
	_array_ struct member_list members = {};

	if (--*budget < 0)
		return false;
	type_members(type, &members);
	array_for_each(member, &members) {
		if (str_equal(member->name, name)) {
			*found = *member;
			return true;
		}
	}
	array_for_each(member, &members) {
		if (!member->name && find_member(member->type, name, found, budget)) {
			found->bit_offset += member->bit_offset;
			return true;
		}
	}
	return false;
}

bool type_find_member(struct type type, const char *name, struct member *member)
{
	int budget = 1000; /* of anonymous members to look into */

	return find_member(type, name, member, &budget);
}

static const char *keyword_of(struct type type)
{
	const struct btf_type *btf = btf_of(type);
	int tag = type.die.addr ? dwarf_tag(&type.die) : 0;

	if (type_kind(type) == TYPE_STRUCT)
		return "struct ";
	if (type_kind(type) == TYPE_UNION)
		return "union ";
	if (btf ? btf_is_any_enum(btf) : tag == DW_TAG_enumeration_type)
		return "enum ";
	if (btf ? btf_is_const(btf) : tag == DW_TAG_const_type)
		return "const ";
	if (btf ? btf_is_volatile(btf) : tag == DW_TAG_volatile_type)
		return "volatile ";
	return "";
}

/* C reads a type from the inside out: @declarator is what has been passed on the way. */
static char *format(struct type type, const char *declarator, int depth)
{
	const char *open = *declarator == '*' ? "(" : "", *close = *open ? ")" : "";
	enum type_kind kind = depth < TYPE_DEPTH_LIMIT ? type_kind(type) : TYPE_OTHER;
	_free_ char *inner = NULL;

	if (kind == TYPE_POINTER) {
		inner = xasprintf("*%s", declarator);
	} else if (kind == TYPE_ARRAY) {
		inner = xasprintf("%s%s%s[%.0" PRIu64 "]", open, declarator, close,
				  type_length(type));
	} else if (kind == TYPE_FUNCTION) {
		inner = xasprintf("%s%s%s()", open, declarator, close);
	} else if (kind == TYPE_QUALIFIER && type_kind(type_target(type)) == TYPE_POINTER) {
		inner = xstrdup(declarator);
	} else if (kind == TYPE_QUALIFIER) {
		inner = format(type_target(type), declarator, depth + 1);
		return xasprintf(
			"%s%s", str_starts(inner, keyword_of(type)) ? "" : keyword_of(type), inner);
	} else {
		return xasprintf("%s%s%s%s", keyword_of(type),
				 kind == TYPE_VOID ? "void" : type_name(type) ?: "{...}",
				 *declarator && *declarator != '[' ? " " : "", declarator);
	}
	return format(type_target(type), inner, depth + 1);
}

char *type_format(struct type type)
{
	return format(type, "", 0);
}

struct type type_of_last_member(struct type type)
{
	const struct btf_type *whole = btf_of(type_strip(type));
	_array_ struct member_list members = {};

	if (whole && btf_is_composite(whole) && btf_vlen(whole))
		return type_from_btf(type.btf, btf_members(whole)[btf_vlen(whole) - 1].type);
	type_members(type, &members);
	return members.count ? members.items[members.count - 1].type : (struct type){};
}
