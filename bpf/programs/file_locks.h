/* Waits for flock, POSIX and OFD locks, read from the waiter's request. */
#pragma once

#include "bpf/programs/wait_entries.h"

#define FL_POSIX 1
#define FL_FLOCK 2
#define FL_OFDLCK 1024
#define F_RDLCK 0

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Since Linux 6.9 a file_lock starts with this, and so does a lease. */
struct file_lock_core___request {
	unsigned int flc_flags;
	unsigned char flc_type;
	struct wait_queue_head___bits flc_wait;
	struct file *flc_file;
};

struct file_lock___request {
	unsigned int fl_flags;
	unsigned char fl_type;
	struct wait_queue_head___bits fl_wait;
	struct file *fl_file;
	void *fl_lmops;
};

#pragma clang attribute pop

#define in_request(member)                                                  \
	(bpf_core_type_exists(struct file_lock_core___request)              \
		 ? offset_in(struct file_lock_core___request, flc_##member) \
		 : offset_in(struct file_lock___request, fl_##member))

/* A lease is no lock. A lock manager, such as lockd, is called back and does not wait. */
__noinline int find_file_lock_wait(__u64 request)
{
	__u32 flags = read_u32(request + in_request(flags));
	__u64 part = flags & FL_FLOCK ? PART_FLOCK : flags & FL_OFDLCK ? PART_OFD : PART_POSIX;
	__u64 mode = (__u8)read_u32(request + in_request(type)) == F_RDLCK ? WAIT_READ : WAIT_WRITE;

	if (!(flags & (FL_POSIX | FL_FLOCK)) ||
	    read_member(request, struct file_lock___request, fl_lmops))
		return false;
	return wait_found(read_member(read_word(request + in_request(file)), struct file, f_inode),
			  WAIT_FILE_LOCK, mode_with_part(mode, part),
			  mode == WAIT_READ ? WAIT_ONLY_WAKES : 0);
}
