/* Describes what a lock guards, once for each object, during the first wait that meets it. */
#pragma once

#include "bpf/objects.h"
#include "bpf/programs/guards.h"
#include "bpf/programs/paths.h"

#define BDEVFS_MAGIC 0x62646576
#define SOCKFS_MAGIC 0x534f434b
#define AF_UNIX 1

SHARED_ARRAY(objects, struct guarded_object);

#define copy_member(into, address, type, member)     \
	bpf_probe_read_kernel(&(into), sizeof(into), \
			      (const void *)((address) + offset_in(type, member)))

static __always_inline __u64 mount_namespace_of(__u64 task)
{
	return read_member(read_member(task, struct task_struct, nsproxy), struct nsproxy, mnt_ns);
}

__noinline int object_path_step(__u32 id)
{
	struct guarded_object *object = array_item(&objects, id);

	return object && path_step(&object->path);
}

/* As lprobe's user would reach it; failing that, as the task that waits does. */
static __always_inline __u64 best_mount(__u64 super, __u64 dentry)
{
	return mount_find(super, globals.self.mount_namespace, dentry)
		       ?: mount_find(super, mount_namespace_of(bpf_get_current_task()), dentry);
}

/* With a @dentry of 0 it is the mount point of @super, or if there is an @inode, nameless. */
__noinline int describe_file(__u32 id, __u64 super, __u64 dentry, __u64 inode)
{
	struct guarded_object *object = array_item(&objects, id);
	__u64 mount;

	if (!object)
		return OBJECT_UNFINISHED;
	copy_member(object->name, super, struct super_block, s_id);
	object->number = read_member(inode, struct inode, i_ino);
	if (inode && !dentry)
		return OBJECT_FILE;
	object->deleted = inode && !read_member(dentry, struct dentry, d_hash.pprev) &&
			  dentry_parent(dentry) != dentry;
	mount = best_mount(super, dentry);
	if (!dentry)
		dentry = mount ? mount_root(mount) : read_member(super, struct super_block, s_root);
	path_begin(&object->path, dentry, mount);
	for (int i = 0; i < PATH_STEPS && object_path_step(id); i++)
		;
	return OBJECT_FILE;
}

static __always_inline int describe_device(struct guarded_object *object, __u64 device)
{
	copy_member(object->name, read_member(device, struct block_device, bd_disk), struct gendisk,
		    disk_name);
	if (bpf_core_field_exists(struct block_device, bd_partno))
		object->number = (__u8)read_member_u32(device, struct block_device, bd_partno);
	else
		object->number = (__u8)read_member_u32(device, struct block_device, __bd_flags);
	return OBJECT_DEVICE;
}

static __always_inline void describe_unix_socket(struct socket_addresses *socket, __u64 sock)
{
	__u64 address = read_member(sock, struct unix_sock, addr);

	socket->path_is_peers = !address;
	if (!address)
		address = peek_member(read_member(sock, struct unix_sock, peer), struct unix_sock,
				      addr);
	if (!address)
		return;
	socket->path_length = read_member_u32(address, struct unix_address, len) - sizeof(short);
	copy_member(socket->path, address + offset_in(struct unix_address, name),
		    struct sockaddr_un, sun_path);
}

static __always_inline int describe_socket(struct guarded_object *object, __u64 sock)
{
	struct socket_addresses *socket = &object->socket;

	copy_member(object->name, read_member(sock, struct sock, sk_prot_creator), struct proto,
		    name);
	object->number = peek_member(socket_inode(read_member(sock, struct sock, sk_socket)),
				     struct inode, i_ino);
	copy_member(socket->family, sock, struct sock_common, skc_family);
	copy_member(socket->ports, sock, struct sock_common, skc_portpair);
	copy_member(socket->ipv4, sock, struct sock_common, skc_addrpair);
	/* Its own address follows the peer's. */
	if (bpf_core_field_exists(struct sock_common, skc_v6_daddr))
		copy_member(socket->ipv6, sock, struct sock_common, skc_v6_daddr);
	if (bpf_core_type_exists(struct unix_sock) && socket->family == AF_UNIX)
		describe_unix_socket(socket, sock);
	return OBJECT_SOCKET;
}

/* @subject is what guard_subject() gave. Returns the object's kind. */
static __always_inline int describe(struct guarded_object *object, __u32 id, int guard, __u64 lock,
				    __u64 subject)
{
	__u64 super, magic, dentry;

	switch (guard_kind(guard)) {
	case GUARDS_DENTRY:
		return describe_file(id, read_member(subject, struct dentry, d_sb), subject, 0);
	case GUARDS_SUPER:
		return describe_file(id, subject, 0, 0);
	case GUARDS_JOURNAL:
		copy_member(object->name, subject, struct super_block, s_id);
		return OBJECT_DEVICE;
	case GUARDS_SOCK:
		break;
	case GUARDS_MM:
		bpf_probe_read_kernel_str(
			object->name, COMM_SIZE,
			(const void *)(subject + offset_in(struct task_struct, comm)));
		object->number = task_tid(subject);
		return OBJECT_PROCESS;
	case GUARDS_BUFFER:
		return describe_device(object, subject);
	default:
		super = read_member(subject, struct inode, i_sb);
		magic = read_member(super, struct super_block, s_magic);
		dentry = guard_kind(guard) == GUARDS_FILE
				 ? read_member(guard_start(guard, lock), struct file, f_path.dentry)
				 : inode_dentry(subject);
		if (bpf_core_type_exists(struct bdev_inode) && magic == BDEVFS_MAGIC)
			return describe_device(object,
					       subject - offset_in(struct bdev_inode, vfs_inode));
		if (magic != SOCKFS_MAGIC)
			return describe_file(id, super, dentry, subject);
		subject = read_member(subject - offset_in(struct socket_alloc, vfs_inode),
				      struct socket, sk);
	}
	return subject ? describe_socket(object, subject) : OBJECT_UNFINISHED;
}

/* The id of the object that has this @stamp; OBJECT_LOST if there is no room for it. */
__noinline __u32 object_find(int guard, __u64 lock, __u64 stamp, __u32 type)
{
	bool spins = wait_type_has(type & 31, TRAIT_SPINS);
	struct guarded_object *object;
	__u32 id;

	if (!stamp)
		return 0;
	/* Brief spins on thousands of dentries must leave room for the file that all sleep on. */
	id = table_search(TABLE_OBJECTS, stamp,
			  !spins || current_bank()->spin_objects <
					    settings.tables[TABLE_OBJECTS].size / 4);
	object = new_item(&objects, id);
	if (object) {
		__u32 kind = describe(object, id, guard, lock, guard_subject(guard, lock));

		if (spins)
			atomic_add(&current_bank()->spin_objects, 1);
		fence();
		object->kind = kind;
	}
	return id ?: OBJECT_LOST;
}
