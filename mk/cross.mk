# `make ARCH=arm64` on another kind of machine: Debian's cross compiler, and its libraries in the cache.
LAB = $(shell bash -c '. tests/vm/cache.sh; echo "$$LAB"')

ifeq ($(ARCH)$(filter aarch64,$(shell uname -m)),arm64)
CROSS := aarch64-linux-gnu-
SYSROOT := $(LAB)/sysroot-arm64
CC := $(CROSS)gcc
AR := $(CROSS)ar
export GOARCH := arm64
PKG_CONFIG := env PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(SYSROOT)/usr/share/pkgconfig $(PKG_CONFIG)
# The cross compiler's own C library would else be mixed with that one.
override CPPFLAGS += --sysroot=$(SYSROOT) -isystem $(SYSROOT)/usr/include/aarch64-linux-gnu
override LDFLAGS += --sysroot=$(SYSROOT)

MUSL_CC := $(CC) -mno-outline-atomics -specs $(LAB)/root-arm64/usr/lib/aarch64-linux-musl/musl-gcc.specs
# With anchors, a marker names a variable by a label that is in no symbol table.
MARKER_FLAGS := -fno-section-anchors -idirafter $(LAB)/root-arm64/usr/include/aarch64-linux-gnu
# These fixtures are for the tests on this machine, or have no compiler here.
NOT_CROSS_BUILT := name_calls count_hits compare_searches compare_lines list_insns tiny-vmlinux snapshot/snapshot.json \
	user/crab user/relay-32

.PHONY: sysroot
libraries: sysroot
sysroot:
	scripts/install-packages scripts/packages.d/build.list scripts/packages.d/cross.list
	tests/vm/fetch sysroot-arm64
endif
