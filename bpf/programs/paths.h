/* From a dentry to its path. The kernel refuses bpf_d_path() to the programs that need one. */
#pragma once

#include "bpf/path_names.h"
#include "bpf/programs/object_types.h"

#define MOUNTS_TRIED 64
#define DIRECTORIES_TRIED 24

static __always_inline __u64 dentry_parent(__u64 dentry)
{
	return read_member(dentry, struct dentry, d_parent);
}

static __always_inline __u64 fs_root_of(__u64 dentry)
{
	return read_member(read_member(dentry, struct dentry, d_sb), struct super_block, s_root);
}

static __always_inline __u64 mount_root(__u64 mount)
{
	return read_member(mount, struct mount, mnt.mnt_root);
}

/* The struct mount around a path's vfsmount. */
static __always_inline __u64 mount_around(__u64 vfsmount)
{
	return vfsmount ? vfsmount - offset_in(struct mount, mnt) : 0;
}

/* One of the inode's names, or 0. */
static __always_inline __u64 inode_dentry(__u64 inode)
{
	__u64 alias = read_member(inode, struct inode, i_dentry.first);

	if (!alias)
		return 0;
	return alias - (bpf_core_field_exists(struct dentry, d_alias)
				? offset_in(struct dentry, d_alias)
				: offset_in(struct dentry___with_d_u, d_u.d_alias));
}

/* The mount of @super that follows @mount, or with 0 the first. 0 after the last. */
__noinline __u64 mount_after(__u64 super, __u64 mount)
{
	__u64 head, next;

	if (bpf_core_field_exists(struct mount, mnt_next_for_sb))
		return mount ? read_member(mount, struct mount, mnt_next_for_sb)
			     : read_member(super, struct super_block___with_mnt_next_for_sb,
					   s_mounts);
	head = super + offset_in(struct super_block, s_mounts);
	next = read_word(mount ? mount + offset_in(struct mount, mnt_instance) : head);
	return next && next != head ? next - offset_in(struct mount, mnt_instance) : 0;
}

/* Whether it is in @namespace, and has @dentry beneath it. With a @dentry of 0, any will do. */
__noinline int mount_shows(__u64 mount, __u64 namespace, __u64 dentry)
{
	__u64 root = mount_root(mount);

	if (read_member(mount, struct mount, mnt_ns) != namespace)
		return false;
	if (!dentry || root == fs_root_of(dentry))
		return true;
	for (int i = 0; i < DIRECTORIES_TRIED && dentry != root; i++)
		dentry = dentry_parent(dentry);
	return dentry == root;
}

/* A mount of @super for which mount_shows() holds, or 0. */
__noinline __u64 mount_find(__u64 super, __u64 namespace, __u64 dentry)
{
	__u64 mount = 0;

	for (int i = 0; namespace && i < MOUNTS_TRIED; i++) {
		mount = mount_after(super, mount);
		if (!mount || mount_shows(mount, namespace, dentry))
			return mount;
	}
	return 0;
}

/* @mount may be 0. */
static __always_inline void path_begin(struct path_names *path, __u64 dentry, __u64 mount)
{
	path->dentry = dentry;
	path->mount = mount;
	path->length = 0;
	path->end = PATH_CUT;
}

static __always_inline bool path_add_name(struct path_names *path, __u64 dentry)
{
	__u64 length = path->length;
	long size;

	barrier_var(length);
	if (length >= PATH_ROOM)
		return false;
	barrier_var(length);
	size = bpf_probe_read_kernel_str(
		path->names + length, PATH_ROOM,
		(const void *)read_member(dentry, struct dentry, d_name.name));
	if (size > 0)
		path->length = length + size;
	return size > 0;
}

/*
 * Goes up by one directory or mount; false at the end. Call it up to PATH_STEPS times, from a
 * __noinline function that looks @path up, so that it is verified only once.
 */
static __always_inline bool path_step(struct path_names *path)
{
	__u64 dentry = path->dentry, mount = path->mount, parent;

	if (mount && dentry == mount_root(mount)) {
		path->dentry = read_member(mount, struct mount, mnt_mountpoint);
		path->mount = read_member(mount, struct mount, mnt_parent);
		if (path->mount == mount)
			path->end = PATH_AT_ROOT;
		return path->mount != mount;
	}
	parent = dentry_parent(dentry);
	if (parent == dentry && dentry == fs_root_of(dentry)) {
		path->end = mount ? PATH_CUT : PATH_AT_FS_ROOT;
		return false;
	}
	if (!parent || !path_add_name(path, dentry))
		return false;
	if (parent == dentry)
		path->end = PATH_ALONE;
	path->dentry = parent;
	return parent != dentry;
}
