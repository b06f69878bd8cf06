#include "analysis/what.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "bpf/shared.h"
#include "util/text.h"

static char *file_text(const struct guarded_object *object, const char *file_system)
{
	_free_ char *path = path_names_text(&object->path);
	const char *deleted = object->deleted ? " (deleted)" : "";

	if (!path)
		return object->number ? xasprintf("inode %llu of %s", object->number, file_system)
				      : NULL;
	if (object->path.end == PATH_AT_FS_ROOT)
		return xasprintf("%s:%s%s", file_system, path, deleted);
	return xasprintf("%s%s", path, deleted);
}

/* As the kernel names a partition: sda1, but nvme0n1p1. */
static char *device_text(const struct guarded_object *object, const char *disk)
{
	if (!*disk)
		return NULL;
	if (!object->number)
		return xstrdup(disk);
	return xasprintf("%s%s%llu", disk, isdigit((uint8_t)disk[strlen(disk) - 1]) ? "p" : "",
			 object->number);
}

static char *endpoint_text(const struct socket_addresses *socket, bool own)
{
	unsigned int port = own ? socket->ports[own] : ntohs(socket->ports[own]);
	char address[INET6_ADDRSTRLEN];

	if (socket->family == AF_INET)
		return xasprintf("%s:%u",
				 inet_ntop(AF_INET, socket->ipv4[own], address, sizeof(address)),
				 port);
	return xasprintf("[%s]:%u",
			 inet_ntop(AF_INET6, socket->ipv6[own], address, sizeof(address)), port);
}

/* An abstract name starts with a zero, and may hold more: ss shows each as @. */
static char *unix_path_text(const struct socket_addresses *socket)
{
	size_t length = socket->path_length < UNIX_PATH_SIZE ? socket->path_length : UNIX_PATH_SIZE;
	char *path = memcpy(xcalloc(length + 1, 1), socket->path, length);

	for (size_t i = 0; !socket->path[0] && i < length; i++)
		if (!path[i])
			path[i] = '@';
	return path;
}

/* @protocol is the kernel's name, such as TCPv6 or UNIX-STREAM. It is cut down in place. */
static char *socket_text(const struct guarded_object *object, char *protocol)
{
	const struct socket_addresses *socket = &object->socket;
	_free_ char *own = NULL, *peer = NULL;

	protocol[strcspn(protocol, "-v")] = '\0';
	for (char *letter = protocol; *letter; letter++)
		*letter = (char)tolower((uint8_t)*letter);
	if ((socket->family == AF_INET || socket->family == AF_INET6) && socket->ports[1]) {
		own = endpoint_text(socket, true);
		peer = socket->ports[0] ? endpoint_text(socket, false) : NULL;
	} else if (socket->family == AF_UNIX && socket->path_length) {
		*(socket->path_is_peers ? &peer : &own) = unix_path_text(socket);
	}
	if (!own)
		own = object->number ? xasprintf("socket:[%llu]", object->number)
				     : xstrdup("socket");
	return xasprintf("%s %s%s%s", protocol, own, peer ? " -> " : "", peer ?: "");
}

char *what_text(const struct guarded_object *object)
{
	_free_ char *name = object ? xstrndup(object->name, sizeof(object->name)) : NULL;

	switch (object ? object->kind : OBJECT_UNFINISHED) {
	case OBJECT_FILE:
		return file_text(object, name);
	case OBJECT_DEVICE:
		return device_text(object, name);
	case OBJECT_PROCESS:
		return object->number & PID_OUTSIDE ? take(name)
						    : xasprintf("%s (%llu)", name, object->number);
	case OBJECT_SOCKET:
		return socket_text(object, name);
	default:
		return NULL;
	}
}
