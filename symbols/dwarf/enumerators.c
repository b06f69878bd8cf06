#include "symbols/dwarf/enumerators.h"

#include <bpf/btf.h>
#include <dwarf.h>

#include "symbols/dwarf/debuginfo.h"

static void add_from_btf(const struct btf *btf, const struct btf_type *type,
			 struct enumerator_list *enumerators)
{
	for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++)
		array_push(
			enumerators,
			(struct enumerator){ btf__name_by_offset(btf, btf_enum(type)[i].name_off),
					     (uint64_t)(int64_t)btf_enum(type)[i].val });
	for (int i = 0; btf_is_enum64(type) && i < btf_vlen(type); i++)
		array_push(
			enumerators,
			(struct enumerator){ btf__name_by_offset(btf, btf_enum64(type)[i].name_off),
					     btf_enum64_value(&btf_enum64(type)[i]) });
}

void type_enumerators(struct type type, struct enumerator_list *enumerators)
{
	type = type_strip(type);
	if (type_kind(type) != TYPE_INTEGER)
		return;
	if (type.btf) {
		add_from_btf(type.btf, btf__type_by_id(type.btf, type.id), enumerators);
		return;
	}
	die_for_each_child(child, &type.die)
		if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child))
			array_push(enumerators,
				   (struct enumerator){ dwarf_diename(&child),
							die_number(&child, DW_AT_const_value, 0) });
}
