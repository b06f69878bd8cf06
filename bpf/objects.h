/* What a lock guards, as the programs describe it while it is alive. */
#pragma once

#include "bpf/path_names.h"

#define OBJECT_NAME_SIZE 32
#define UNIX_PATH_SIZE 108
/* In place of an object's id: the table was full. */
#define OBJECT_LOST 0x7fffffffU

enum guard_kind {
	GUARDS_NOTHING,
	GUARDS_INODE,
	GUARDS_FILE,
	GUARDS_FOLIO,
	GUARDS_DENTRY,
	GUARDS_SUPER,
	GUARDS_JOURNAL, /* its place is that of a word that leads to the super_block */
	GUARDS_BUFFER,
	GUARDS_MM,
	GUARDS_SOCK,
};

/* A guard is a kind of struct, and how far that lies before the lock. It fits an int. */
#define guard_at(kind, start, lock) ((int)((lock) - (start)) * 256 + (kind))
#define guard_kind(guard) ((guard)&255)
#define guard_offset(guard) ((guard) >> 8)

/* What an object's @name and @number are, for each kind. */
enum object_kind {
	OBJECT_UNFINISHED,
	OBJECT_FILE,	/* its file system's device or type; its inode number, or 0 */
	OBJECT_DEVICE,	/* the disk; the partition, or 0 */
	OBJECT_PROCESS, /* its comm; its pid */
	OBJECT_SOCKET,	/* its protocol; its inode number, or 0 */
};

struct socket_addresses {
	__u16 family;
	/* The first of each pair is the peer's. Only its own port is in the host's byte order. */
	__u16 ports[2];
	__u8 ipv4[2][4], ipv6[2][16];
	__u8 path_is_peers, path_length;
	char path[UNIX_PATH_SIZE];
};

struct guarded_object {
	__u32 kind; /* set last */
	__u32 deleted;
	__u64 number;
	char name[OBJECT_NAME_SIZE];
	union {
		struct path_names path;
		struct socket_addresses socket;
	};
};
