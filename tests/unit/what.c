/* The words for what a lock guards. */
#include <arpa/inet.h>
#include <string.h>

#include "analysis/what.h"
#include "tests/unit/testing.h"
#include "util/text.h"

static void assert_what(struct guarded_object object, const char *expected)
{
	_free_ char *text = what_text(&object);

	assert_string_equal(text ?: "nothing", expected);
}

#define FILE_WITH(ending, text)                 \
	((struct guarded_object){               \
		OBJECT_FILE, false, 12, "sda1", \
		.path = { .length = sizeof(text), .end = (ending), .names = "" text } })

TEST(a_path_says_how_far_it_is_known)
{
	assert_what(FILE_WITH(PATH_AT_ROOT, "b\0a"), "/a/b");
	assert_what(FILE_WITH(PATH_CUT, "b\0a"), ".../a/b");
	assert_what(FILE_WITH(PATH_AT_FS_ROOT, "b\0a"), "sda1:/a/b");
	assert_what(FILE_WITH(PATH_ALONE, "memfd:cache"), "memfd:cache");
	assert_what(FILE_WITH(PATH_ALONE, ""), "inode 12 of sda1");
	assert_what((struct guarded_object){ OBJECT_FILE, .path.end = PATH_AT_ROOT }, "/");
}

TEST(a_partition_is_named_as_the_kernel_names_it)
{
	assert_what((struct guarded_object){ OBJECT_DEVICE, .name = "dm-0" }, "dm-0");
	assert_what((struct guarded_object){ OBJECT_DEVICE, .number = 2, .name = "sda" }, "sda2");
	assert_what((struct guarded_object){ OBJECT_DEVICE, .number = 2, .name = "nvme0n1" },
		    "nvme0n1p2");
}

TEST(a_socket_has_its_own_address_first)
{
	struct guarded_object object = { OBJECT_SOCKET, .number = 7, .name = "TCPv6" };

	object.socket = (struct socket_addresses){ AF_INET6, .ports = { htons(443), 5000 } };
	inet_pton(AF_INET6, "2001:db8::2", object.socket.ipv6[0]);
	inet_pton(AF_INET6, "2001:db8::1", object.socket.ipv6[1]);
	assert_what(object, "tcp [2001:db8::1]:5000 -> [2001:db8::2]:443");
	object.socket = (struct socket_addresses){ AF_INET, .ports = { 0, 80 } };
	assert_what(object, "tcp 0.0.0.0:80");
	strcpy(object.name, "UNIX-STREAM");
	object.socket = (struct socket_addresses){ AF_UNIX, .path_length = 4, .path = "\0bus" };
	assert_what(object, "unix @bus");
	object.socket = (struct socket_addresses){ AF_UNIX, .path_is_peers = true, .path_length = 7,
						   .path = "/run/x" };
	assert_what(object, "unix socket:[7] -> /run/x");
}

/* The programs may copy an object that the kernel is just changing. */
TEST(any_bytes_give_a_bounded_text)
{
	struct random random = random_start();

	for (int round = 0; round < 5000; round++) {
		struct guarded_object object;
		_free_ char *text = NULL;

		for (size_t i = 0; i < sizeof(object); i++)
			((uint8_t *)&object)[i] =
				random_below(&random, 4) ? random_next(&random) : 0;
		object.kind = random_below(&random, OBJECT_SOCKET + 2);
		if (object.kind == OBJECT_SOCKET)
			object.socket.family = random_below(&random, AF_INET6 + 1);
		else
			object.path.end = random_below(&random, PATH_ALONE + 1);
		text = what_text(&object);
		assert_in_range(text ? strlen(text) : 0, 0, sizeof(object));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_says_how_far_it_is_known),
		cmocka_unit_test(a_partition_is_named_as_the_kernel_names_it),
		cmocka_unit_test(a_socket_has_its_own_address_first),
		cmocka_unit_test(any_bytes_give_a_bounded_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
