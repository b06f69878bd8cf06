# The programs for the tests of C libraries, of locks of a program's own making, and of Java.
RELAYS := $(addprefix $(BUILD)/fixtures/user/relay,-glibc -stripped -musl -musl-static -musl-bare -32)
DEPOT := $(BUILD)/fixtures/user/Depot.class
FIXTURES += $(RELAYS)

MUSL_CC ?= musl-gcc
relay-glibc := $(CROSS)gcc -g
relay-stripped := $(CROSS)gcc -static
relay-musl := $(MUSL_CC) -g
relay-musl-static := $(MUSL_CC) -g -static
relay-musl-bare := $(MUSL_CC) -static
relay-32 := gcc -m32 -static -idirafter /usr/include/x86_64-linux-gnu

$(RELAYS): tests/fixtures/user/relay.c
	mkdir -p $(@D)
	echo "  CC      $@"
	$($(@F)) -O2 -Wall $(WERROR) -D_GNU_SOURCE -pthread -o $@ $<
	$(if $(filter %-stripped %-bare,$@),cp $@ $@.symbols && $(CROSS)strip $@)

.PHONY: java-deps bench-user
test-long: $(DEPOT)

java-deps:
	scripts/install-packages scripts/packages.d/java.extra

$(DEPOT): tests/fixtures/user/Depot.java | java-deps
	echo "  JAVAC   $@"
	javac --release 11 -d $(@D) $<

bench-user: all $(RELAYS) $(DEPOT)
	BUILD=$(abspath $(BUILD)) tests/vm/guest k612 -i -n -t 3600 -- $(CURDIR)/bench/user-cost-guest.sh
