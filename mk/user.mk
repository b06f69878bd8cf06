# The programs that the tests of uprobes and of `contention --user` run.
USER_IN := tests/fixtures/user
USER_OUT := $(BUILD)/fixtures/user
USER_CC = mkdir -p $(@D) && echo "  CC      $@" && $(CROSS)gcc -O2 -g -Wall $(WERROR) -D_GNU_SOURCE $(MARKER_FLAGS)
USER_CXX = mkdir -p $(@D) && echo "  CXX     $@" && $(CROSS)g++ -O2 -g -Wall $(WERROR) -std=c++17
RUSTC ?= /usr/bin/rustc
GO ?= /usr/bin/go

# Each linker is told to keep .text.unlikely apart, where it can be.
calls_ld := -fuse-ld=bfd -fPIE -pie
calls_fixed := -fuse-ld=bfd -fno-PIE -no-pie
calls_static := -fuse-ld=bfd -static
calls_gold := -fuse-ld=gold -Wl,-z,text-unlikely-segment
calls_lld := -B$(dir $(realpath /usr/bin/ld.lld)) -fuse-ld=lld -Wl,-z,keep-text-section-prefix
calls_mold := -B/usr/libexec/mold -Wl,-z,keep-text-section-prefix
USER_LINKS := $(addprefix $(USER_OUT)/calls-,ld fixed static gold lld mold)

FIXTURES += $(USER_LINKS) $(addprefix $(USER_OUT)/,calls-split calls-mini client libshop.so.1 \
	stripped/libshop.so.1 classes crab gopher fight fight-bare guards memload)

$(USER_LINKS): $(USER_OUT)/calls-%: $(USER_IN)/calls.c
	$(USER_CC) $(calls_$*) -Wl,--build-id -o $@ $<

$(USER_OUT)/calls-split: $(USER_OUT)/calls-ld
	$(CROSS)objcopy --only-keep-debug $< $@.debug
	$(CROSS)objcopy --strip-all --add-gnu-debuglink=$@.debug $< $@

$(USER_OUT)/calls-mini: $(USER_OUT)/calls-fixed
	$(CROSS)objcopy --only-keep-debug $< $@.symbols
	$(CROSS)objcopy --strip-debug $@.symbols
	xz -f $@.symbols
	$(CROSS)objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

$(USER_OUT)/libshop.so.1: $(USER_IN)/library.c $(USER_IN)/library.map
	$(USER_CC) -shared -fPIC -Wl,-soname,$(@F),--version-script=$(USER_IN)/library.map -o $@ $<

$(USER_OUT)/stripped/libshop.so.1: $(USER_OUT)/libshop.so.1
	mkdir -p $(@D)
	$(CROSS)strip -o $@ $<

$(USER_OUT)/client: $(USER_IN)/client.c $(USER_OUT)/libshop.so.1
	$(USER_CC) -o $@ $^

$(USER_OUT)/fight $(USER_OUT)/memload: $(USER_OUT)/%: $(USER_IN)/%.c
	$(USER_CC) -fomit-frame-pointer -pthread -o $@ $<

$(USER_OUT)/fight-bare: $(USER_IN)/fight.c
	$(USER_CC) -O0 -g0 -static -pthread -o $@ $<

$(USER_OUT)/%: $(USER_IN)/%.cc
	$(USER_CXX) -pthread -o $@ $<

$(USER_OUT)/crab: $(USER_IN)/crab.rs
	mkdir -p $(@D)
	echo "  RUSTC   $@"
	$(RUSTC) --edition 2021 -O -g -o $@ $<

$(USER_OUT)/gopher: $(USER_IN)/gopher.go
	mkdir -p $(@D)
	echo "  GO      $@"
	env -u GOROOT GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=0 $(GO) build -o $@ $<
