# `make` builds build/lprobe. The files in mk/ add the BPF programs, tests, benchmarks and packages.
VERSION := 0.1.0
ifeq ($(ARCH),arm64)
BUILD ?= build/arm64
else ifneq ($(filter-out amd64 x86_64,$(ARCH)),)
$(error ARCH may be arm64, or else left out for this machine's)
endif
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
WERROR ?= -Werror

LIBRARIES := libbpf libdw libelf libtraceevent json-c libzstd liblzma zlib capstone
# Asked for only when something is compiled, so that `make demo` can install them first.
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,\
	$(shell $(PKG_CONFIG) --cflags-only-I $(LIBRARIES))))$(LIBRARY_CFLAGS)
LIBRARY_LIBS = $(eval LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES)))$(LIBRARY_LIBS)
OTHER_LIBS := -liberty -lunistring -lm -pthread

WARNINGS := -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wshadow -Wformat=2 \
	-Wno-format-nonliteral
COMPILE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DLPROBE_VERSION='"$(VERSION)"' -iquote . \
	-iquote $(BUILD)/generated $(LIBRARY_CFLAGS) $(WARNINGS) $(WERROR) $(CPPFLAGS)
LINK_LIBS = $(LIBRARY_LIBS) $(OTHER_LIBS) $(LDLIBS)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

DIRECTORIES := $(shell sed -n 's/^\([a-z/]*\):.*/\1/p' mk/layers)
LIBRARY_SOURCES := $(filter-out cli/% %.bpf.c,$(wildcard $(DIRECTORIES:%=%/*.c)))
CLI_SOURCES := $(wildcard cli/*.c)
# Headers that must exist before any C file is compiled.
GENERATED :=

ifndef V
.SILENT:
endif
.SUFFIXES:
.DELETE_ON_ERROR:
.PHONY: all clean libraries

all: $(BUILD)/lprobe

include $(sort $(wildcard mk/*.mk))

libraries:
	$(PKG_CONFIG) --exists $(LIBRARIES) || { \
		echo "make: these are needed: pkg-config $(LIBRARIES). On Debian, run: make deps" >&2; \
		exit 1; }

$(BUILD)/%.o: %.c | libraries $(GENERATED)
	mkdir -p $(@D)
	echo "  CC      $<"
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/san/%.o: %.c | libraries $(GENERATED)
	mkdir -p $(@D)
	echo "  CC san  $<"
	$(CC) $(COMPILE_FLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/liblprobe.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
$(BUILD)/san/liblprobe.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/san/%.o)
$(BUILD)/liblprobe.a $(BUILD)/san/liblprobe.a:
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/lprobe: $(CLI_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/liblprobe.a
	echo "  LINK    $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

$(BUILD)/san/lprobe: $(CLI_SOURCES:%.c=$(BUILD)/san/%.o) $(BUILD)/san/liblprobe.a
	echo "  LINK    $@"
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -maxdepth 5 -name '*.d' -type f 2>/dev/null)
