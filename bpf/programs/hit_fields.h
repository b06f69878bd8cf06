/* Fills in the fields of a hit's record, and makes the filter's tests. */
#pragma once

#include "bpf/hits.h"
#include "bpf/programs/fetch.h"
#include "bpf/programs/paths.h"
#include "bpf/programs/user_calls.h"

#define TESTED_LENGTH 512

/* As words, so that the skeleton's other users need not know the struct. */
const volatile __u64 hit_setting_words[sizeof(struct hit_settings) / sizeof(__u64)];
#define hit_options (*(const volatile struct hit_settings *)hit_setting_words)

/* Room to work in. A uprobe's program can be preempted, so each CPU has several. */
struct hit_slot {
	__u64 claims;
	struct hit_record record;
	struct path_names path;
	__u16 name_starts[PATH_STEPS];
	__u32 name_count, text_length;
	char text[HIT_TEXT_SIZE + PATH_ROOM];
};

SHARED_ARRAY(hit_slots, struct hit_slot);
SHARED_ARRAY(hit_fields, struct hit_field);
SHARED_ARRAY(hit_tests, struct hit_test);

static __always_inline void *record_at(struct hit_slot *slot, __u64 offset)
{
	barrier_var(offset);
	return (void *)&slot->record.header + (offset & (HIT_SIZE - 1));
}

/* For a helper, which the verifier lets read or write at most HIT_TEXT_SIZE. */
static __always_inline __u32 text_size(__u64 size)
{
	barrier_var(size);
	return ((size - 1) & (HIT_TEXT_SIZE - 1)) + 1;
}

__noinline int hit_path_step(__u32 index)
{
	struct hit_slot *slot = array_item(&hit_slots, index);
	__u16 *start = slot ? element(slot->name_starts, slot->name_count) : NULL;
	bool goes_on;

	if (!hit_options.has_paths || !start)
		return false;
	*start = slot->path.length;
	goes_on = path_step(&slot->path);
	slot->name_count += slot->path.length != *start;
	return goes_on;
}

/* Moves the outermost name that is left to the end of the text. */
__noinline int hit_path_take_name(__u32 index)
{
	struct hit_slot *slot = array_item(&hit_slots, index);
	const __u16 *start = slot ? element(slot->name_starts, slot->name_count - 1) : NULL;
	char *end;
	long size;

	if (!start)
		return false;
	slot->name_count--;
	slot->text[slot->text_length & (HIT_TEXT_SIZE - 1)] = '/';
	slot->text_length += slot->path.end != PATH_ALONE;
	end = &slot->text[slot->text_length & (HIT_TEXT_SIZE - 1)];
	size = bpf_probe_read_kernel_str(end, PATH_ROOM,
					 &slot->path.names[*start & (PATH_ROOM - 1)]);
	slot->text_length += size - 1;
	return size > 0;
}

/* A dentry does not say through which mount it was reached, so one of the task's own is taken. */
static __always_inline void hit_path_begin(struct path_names *path, __u32 kind, __u64 object)
{
	__u64 proxy = read_member(bpf_get_current_task(), struct task_struct, nsproxy);

	if (kind == FIELD_DENTRY) {
		path_begin(path, object,
			   mount_find(read_member(object, struct dentry, d_sb),
				      read_member(proxy, struct nsproxy, mnt_ns), object));
		return;
	}
	if (kind == FIELD_FILE)
		object += offset_in(struct file, f_path);
	path_begin(path, read_member(object, struct path, dentry),
		   mount_around(read_member(object, struct path, mnt)));
}

/* Writes it to the slot's text, where a filter can test it. False if it has none. */
__noinline int hit_path(__u32 index, __u32 kind, __u64 object)
{
	struct hit_slot *slot = array_item(&hit_slots, index);
	bool is_partial;

	if (!hit_options.has_paths || !slot)
		return false;
	hit_path_begin(&slot->path, kind, object);
	slot->name_count = 0;
	for (int i = 0; i < PATH_STEPS && hit_path_step(index); i++)
		continue;
	is_partial = slot->path.end == PATH_CUT || slot->path.end == PATH_AT_FS_ROOT;
	if (!slot->name_count) {
		__builtin_memcpy(slot->text, "/", 2);
		return slot->path.end == PATH_AT_ROOT;
	}
	__builtin_memcpy(slot->text, "...", 3);
	slot->text_length = is_partial ? 3 : 0;
	for (int i = 0; i < PATH_STEPS && hit_path_take_name(index); i++)
		continue;
	return slot->text[0] != 0;
}

__noinline int hit_text_matches(__u32 index, __u32 number)
{
	const struct hit_slot *slot = array_item(&hit_slots, index);
	const struct hit_test *test = array_item(&hit_tests, number);
	__u64 state = 1;

	if (!hit_options.has_tests || !slot || !test)
		return false;
	for (__u64 i = 0; i < TESTED_LENGTH; i++) {
		__u8 character = slot->text[i];

		if (!character)
			break;
		state = (state << 1 & test->next[character]) | (state & test->stars);
	}
	return (state & test->end) != 0;
}

static __always_inline bool number_passes(const struct hit_field *field, __u64 value)
{
	const struct hit_test *test = array_item(&hit_tests, field->bit);
	__u64 sign = (__u64)field->fetch.is_signed << 63;

	if (!test)
		return false;
	if (test->relations & RELATION_SHARES_BITS)
		return value & test->number;
	return test->relations & (value == test->number			   ? RELATION_EQUAL
				  : (value ^ sign) < (test->number ^ sign) ? RELATION_BELOW
									   : RELATION_ABOVE);
}

static __always_inline __u64 field_bit(const struct hit_field *field)
{
	return 1ULL << (field->bit & 63);
}

/* Tests the slot's text, or adds it to the record. */
__noinline int hit_use_text(__u32 index, __u32 number)
{
	const struct hit_field *field = array_item(&hit_fields, number);
	struct hit_slot *slot = array_item(&hit_slots, index);
	__u32 at;
	long size;

	if (!slot || !field)
		return 0;
	if (field->is_test) {
		slot->record.passed |= hit_text_matches(index, field->bit) ? field_bit(field) : 0;
		return 0;
	}
	at = slot->record.header.size;
	size = bpf_probe_read_kernel_str(record_at(slot, at), text_size(field->room), slot->text);
	if (size <= 0)
		return 0;
	*(__u64 *)record_at(slot, field->offset) = size << 16 | at;
	slot->record.header.size += size;
	if (size == field->room && !field->is_whole)
		slot->record.header.cuts |= field_bit(field);
	return 0;
}

__noinline __u64 hit_circumstance(__u32 kind)
{
	if (kind == FIELD_TASK)
		return current_pid_tid();
	if (kind == FIELD_PROCESS)
		return process_identity();
	return kind == FIELD_CPU ? bpf_get_smp_processor_id() : (__u32)bpf_get_current_pid_tgid();
}

/* @found is what fetch_follow() gave. False for a fault. */
__noinline int hit_read_field(__u32 index, __u32 number, __u64 found)
{
	const struct hit_field *field = array_item(&hit_fields, number);
	struct hit_slot *slot = array_item(&hit_slots, index);
	__u64 value;

	if (!hit_options.has_fields || !slot || !field)
		return false;
	if (field->fetch.length)
		return !fetch_bytes(&field->fetch, found, record_at(slot, field->offset),
				    text_size((__u64)field->fetch.length * field->fetch.size));
	if (field->fetch.is_text)
		return fetch_text(&field->fetch, found, slot->text, text_size(field->room)) > 0 &&
		       !hit_use_text(index, number);
	if (!fetch_number(&field->fetch, found, &value))
		return false;
	if (field->kind >= FIELD_FILE)
		return hit_path(index, field->kind, value) && !hit_use_text(index, number);
	if (field->kind == FIELD_SAVED) {
		__u64 *saved = element(slot->record.arguments, field->offset);

		if (saved)
			*saved = value;
	} else if (field->is_test) {
		slot->record.passed |= number_passes(field, value) ? field_bit(field) : 0;
	} else {
		*(__u64 *)record_at(slot, field->offset) = value;
	}
	return true;
}

__noinline int hit_fill_field(__u32 index, __u32 number, __u64 context)
{
	const struct hit_field *field = array_item(&hit_fields, number);
	struct hit_slot *slot = array_item(&hit_slots, index);
	__u64 found;

	if (!hit_options.has_fields || !slot || !field)
		return 0;
	if (field->kind >= FIELD_TASK && field->kind <= FIELD_CPU)
		found = hit_circumstance(field->kind);
	else
		found = fetch_follow(&field->fetch, context,
				     context_address(slot->record.arguments));
	if ((field->fetch.base != FETCH_SAVED || slot->record.start_ns) &&
	    hit_read_field(index, number, found))
		return 0;
	if (!field->is_test && field->kind != FIELD_SAVED)
		slot->record.header.faults |= field_bit(field);
	return 0;
}

__noinline int hit_fill(__u32 index, __u32 first, __u32 count, __u64 context)
{
	if (!hit_options.has_fields)
		return 0;
	for (__u64 i = 0; i < HIT_FIELDS + HIT_TESTS && i < count; i++)
		hit_fill_field(index, first + i, context);
	return 0;
}
