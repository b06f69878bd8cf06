# The BPF object and its skeleton. The build never reads this machine's BTF.
CLANG ?= $(firstword $(shell command -v clang clang-19 clang-14) clang)
BPFTOOL ?= $(firstword $(shell command -v bpftool /usr/sbin/bpftool) bpftool)
BPF_MACHINE = $(shell $(CC) -dumpmachine)
BPF_ARCH = arch/$(firstword $(subst -, ,$(BPF_MACHINE))).bpf.h
# Linux 5.10 has none of the later instructions.
BPF_FLAGS = -target bpf -mcpu=v2 -std=gnu11 -include $(BPF_ARCH) -iquote . \
	-idirafter $(SYSROOT)/usr/include/$(BPF_MACHINE) -idirafter $(SYSROOT)/usr/include \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I libbpf))
BPF_TIDY_FLAGS = $(BPF_FLAGS)
BPF_SOURCES := $(filter-out %/aggregator.bpf.c,$(sort $(wildcard bpf/programs/*.bpf.c)))
BPF_OBJECT := $(BUILD)/generated/aggregator.bpf.o
GENERATED += $(BUILD)/generated/skeleton.h

$(BPF_OBJECT): bpf/programs/aggregator.bpf.c $(BPF_SOURCES) bpf/programs | libraries
	for tool in $(CLANG) $(BPFTOOL); do command -v $$tool >/dev/null || { \
		echo "make: $$tool is needed to build the BPF programs. On Debian, run: make deps" >&2; \
		exit 1; }; done
	mkdir -p $(@D)
	echo "  BPF     $<"
	$(CLANG) $(BPF_FLAGS) -O2 -g -Wall -Wextra $(WERROR) -fdebug-prefix-map=$(CURDIR)=. \
		-MMD -MP -MT $@ -MF $@.d $(BPF_SOURCES:%=-include %) -c -o $@.debug $<
	$(BPFTOOL) gen object $@ $@.debug

# The skeleton's functions and the object's bytes, which only bpf/aggregator.c includes.
$(BUILD)/generated/skeleton_loader.h: $(BPF_OBJECT)
	$(BPFTOOL) gen skeleton $< name lprobe >$@.whole
	sed '/^struct lprobe {/,/^};/d' $@.whole >$@

# Its struct. It is rewritten only if it differs, so a change of BPF code recompiles one C file.
$(BUILD)/generated/skeleton.h: $(BUILD)/generated/skeleton_loader.h
	sed -n '/^struct lprobe {/,/^};/p' $<.whole >$@.new
	cmp -s $@.new $@ || cp $@.new $@
