/* As kernel_types.h, for the kernel's files, mounts, devices and sockets. */
#pragma once

#include "bpf/programs/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct hlist_bl_node {
	struct hlist_bl_node **pprev;
};

struct qstr {
	__u64 hash_len;
	const unsigned char *name;
};

struct lockref {
};

struct dentry {
	struct lockref d_lockref;
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	struct hlist_node d_alias;
};

struct dentry___with_d_u {
	union {
		struct hlist_node d_alias;
	} d_u;
};

struct address_space {
	struct inode *host;
};

struct inode {
	unsigned long i_ino;
	__u32 i_generation;
	struct super_block *i_sb;
	struct hlist_head i_dentry;
	struct address_space i_data;
};

struct super_block {
	unsigned long s_magic;
	__u32 s_dev;
	char s_id[32];
	struct dentry *s_root;
	struct list_head s_mounts;
};

struct super_block___with_mnt_next_for_sb {
	struct mount *s_mounts;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent, *mnt_next_for_sb;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct list_head mnt_instance;
	struct mnt_namespace *mnt_ns;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

typedef struct {
	int counter;
} atomic_t;

struct gendisk {
	char disk_name[32];
};

struct block_device {
	__u32 bd_dev;
	__u8 bd_partno;
	/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): the kernel's name */
	atomic_t __bd_flags; /* its low byte is the later bd_partno */
	struct gendisk *bd_disk;
};

struct bdev_inode {
	struct inode vfs_inode; /* after the block_device */
};

struct buffer_head {
	unsigned long b_state;
	struct block_device *b_bdev;
};

struct in6_addr {
	__u8 bytes[16];
};

struct sock_common {
	__u64 skc_addrpair; /* the peer's address, then its own */
	__u32 skc_portpair; /* the peer's port in network order, then its own in the host's */
	unsigned short skc_family;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct proto {
	struct kmem_cache *slab;
	char name[32];
};

/* It starts with a sock_common. */
struct sock {
	struct proto *sk_prot_creator;
	struct socket *sk_socket;
};

struct socket {
	struct sock *sk;
};

struct socket_alloc {
	struct inode vfs_inode; /* after the socket */
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	int len;
	struct sockaddr_un name[0];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

#pragma clang attribute pop
