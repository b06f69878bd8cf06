/* Finding locks in types, against randomly built structs whose every lock is known. */
#include <bpf/btf.h>

#include "locks/naming/members.h"
#include "tests/unit/testing.h"
#include "util/text.h"

#define MUTEX_SIZE 32
#define WAIT_LOCK_OFFSET 8

struct built_lock {
	int64_t offset;
	char path[96];
};

struct built_type {
	int id;
	uint32_t size;
	struct {
		ARRAY_OF(struct built_lock);
	} mutexes;
};

struct builder {
	struct btf *btf;
	struct random random;
	int word, spinlock, mutex;
};

static struct builder builder_start(void)
{
	struct builder builder = { btf__new_empty(), .random = random_start() };

	builder.word = btf__add_int(builder.btf, "long", 8, BTF_INT_SIGNED);
	builder.spinlock = btf__add_struct(builder.btf, "raw_spinlock", 8);
	btf__add_field(builder.btf, "value", builder.word, 0, 0);
	builder.mutex = btf__add_struct(builder.btf, "mutex", MUTEX_SIZE);
	btf__add_field(builder.btf, "owner", builder.word, 0, 0);
	btf__add_field(builder.btf, "wait_lock", builder.spinlock, WAIT_LOCK_OFFSET * 8, 0);
	return builder;
}

static void embed(struct built_type *whole, const struct built_type *part, const char *step)
{
	array_for_each(inner, &part->mutexes) {
		struct built_lock lock = { .offset = whole->size + inner->offset };

		assert_true(snprintf(lock.path, sizeof(lock.path), "%s%s", step, inner->path) <
			    (int)sizeof(lock.path));
		array_push(&whole->mutexes, lock);
	}
	whole->size += part->size;
}

static struct built_type build(struct builder *builder, int depth)
{
	struct built_type whole = {}, parts[4];
	size_t count = 1 + random_below(&builder->random, ARRAY_SIZE(parts));
	uint64_t shape = random_below(&builder->random, depth ? 5 : 2);
	uint32_t offsets[ARRAY_SIZE(parts)];
	char step[24];

	if (shape == 0)
		return (struct built_type){ builder->word, .size = 8 };
	if (shape == 1) {
		whole = (struct built_type){ builder->mutex, .size = MUTEX_SIZE };
		array_push(&whole.mutexes, (struct built_lock){});
		return whole;
	}
	if (shape == 2) {
		parts[0] = build(builder, depth - 1);
		for (size_t i = 0; i < count; i++) {
			snprintf(step, sizeof(step), "[%zu]", i);
			embed(&whole, parts, step);
		}
		array_free(&parts[0].mutexes);
		whole.id = btf__add_array(builder->btf, builder->word, parts[0].id, count);
		return whole;
	}
	for (size_t i = 0; i < count; i++) {
		parts[i] = build(builder, depth - 1);
		offsets[i] = whole.size;
		snprintf(step, sizeof(step), ".m%zu", i);
		embed(&whole, &parts[i], step);
		array_free(&parts[i].mutexes);
	}
	whole.id = btf__add_struct(builder->btf, "holder", whole.size);
	for (size_t i = 0; i < count; i++) {
		snprintf(step, sizeof(step), "m%zu", i);
		btf__add_field(builder->btf, step, parts[i].id, offsets[i] * 8, 0);
	}
	return whole;
}

static void check_offset(struct type type, const struct built_type *built, int64_t offset,
			 wait_mask kind, int64_t into_mutex)
{
	const struct built_lock *expected = NULL;
	_free_ char *name = NULL;
	struct lock_path path;

	array_for_each(lock, &built->mutexes)
		if (lock->offset + into_mutex == offset)
			expected = lock;
	assert_int_equal(layout_find_lock(type, offset, (struct strides){}, kind, &path),
			 !!expected);
	if (!expected)
		return;
	name = lock_path_in_variable(&path, "");
	assert_string_equal(name, expected->path);
	assert_int_equal(path.kind, WAIT_BIT(WAIT_MUTEX));
	assert_int_equal(path.inner, kind != WAIT_BIT(WAIT_MUTEX));
}

TEST(each_lock_and_its_wait_lock_is_found_at_its_offset_and_nowhere_else)
{
	struct builder builder = builder_start();
	size_t locks = 0;

	for (int round = 0; round < 200; round++) {
		struct built_type built = build(&builder, 4);
		struct type type = type_from_btf(builder.btf, built.id);

		for (int64_t offset = -8; offset < built.size + 64; offset += 4) {
			check_offset(type, &built, offset, WAIT_BIT(WAIT_MUTEX), 0);
			check_offset(type, &built, offset, WAIT_BIT(WAIT_SPINLOCK),
				     WAIT_LOCK_OFFSET);
		}
		locks += built.mutexes.count;
		array_free(&built.mutexes);
	}
	assert_true(locks > 200);
	btf__free(builder.btf);
}

static int add_holder(struct builder *builder, const char *name, uint32_t size, const char *member,
		      int type, uint32_t offset)
{
	int id = btf__add_struct(builder->btf, name, size);

	btf__add_field(builder->btf, member, type, offset * 8, 0);
	return id;
}

static void assert_object_name(struct builder *builder, int id, int64_t offset, uint32_t stride,
			       const char *expected)
{
	_free_ char *name = NULL;
	struct lock_path path;

	if (layout_find_lock(type_from_btf(builder->btf, id), offset,
			     (struct strides){ { stride } }, WAIT_BIT(WAIT_MUTEX), &path))
		name = lock_path_in_object(&path);
	assert_string_equal(name ?: "none", expected);
}

TEST(a_name_starts_at_the_innermost_object_and_not_at_a_small_part)
{
	struct builder builder = builder_start();
	int queue = add_holder(&builder, "queue", 48, "lock", builder.mutex, 8);
	int inode = add_holder(&builder, "inode", 600, "queue", queue, 64);
	int own_inode = add_holder(&builder, "own_inode", 800, "vfs_inode", inode, 200);

	assert_object_name(&builder, queue, 8, 0, "queue.lock");
	assert_object_name(&builder, inode, 72, 0, "inode.queue.lock");
	assert_object_name(&builder, own_inode, 272, 0, "inode.queue.lock");
	btf__free(builder.btf);
}

TEST(a_computed_index_needs_an_array_of_that_stride)
{
	struct builder builder = builder_start();
	int queue = add_holder(&builder, "queue", 48, "lock", builder.mutex, 8);
	int queues = btf__add_array(builder.btf, builder.word, queue, 4);
	int table = add_holder(&builder, "table", 208, "queues", queues, 16);

	assert_object_name(&builder, table, 24, 48, "table.queues[*].lock");
	assert_object_name(&builder, queue, 8, 48, "queue.lock");
	assert_object_name(&builder, table, 24, 40, "none");
	btf__free(builder.btf);
}

TEST(two_locks_at_one_offset_of_a_union_give_no_name)
{
	struct builder builder = builder_start();
	int either = btf__add_union(builder.btf, "either", MUTEX_SIZE);

	btf__add_field(builder.btf, "first", builder.mutex, 0, 0);
	btf__add_field(builder.btf, "second", builder.mutex, 0, 0);
	assert_object_name(&builder, either, 0, 0, "none");
	btf__free(builder.btf);
}

TEST(a_type_that_holds_itself_gives_no_name)
{
	struct builder builder = builder_start();
	int loop = btf__add_union(builder.btf, "loop", 64);

	btf__add_field(builder.btf, "left", loop, 0, 0);
	btf__add_field(builder.btf, "right", loop, 0, 0);
	assert_object_name(&builder, loop, 0, 0, "none");
	btf__free(builder.btf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_lock_and_its_wait_lock_is_found_at_its_offset_and_nowhere_else),
		cmocka_unit_test(a_name_starts_at_the_innermost_object_and_not_at_a_small_part),
		cmocka_unit_test(a_computed_index_needs_an_array_of_that_stride),
		cmocka_unit_test(two_locks_at_one_offset_of_a_union_give_no_name),
		cmocka_unit_test(a_type_that_holds_itself_gives_no_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
