# The programs for the tests of namespaces, of scopes in programs, and of what --user cannot read.
TENANTS := $(addprefix $(BUILD)/fixtures/user/tenant,-musl -musl-static -32)
FIXTURES += $(BUILD)/fixtures/user/endings $(BUILD)/fixtures/user/tenant $(TENANTS)

$(BUILD)/fixtures/user/endings $(BUILD)/fixtures/user/tenant: $(BUILD)/fixtures/%: tests/fixtures/%.c
	$(USER_CC) -pthread -o $@ $<

tenant-musl := musl-gcc
tenant-musl-static := musl-gcc -static
tenant-32 := gcc -m32 -static -idirafter /usr/include/x86_64-linux-gnu

$(TENANTS): tests/fixtures/user/tenant.c
	mkdir -p $(@D)
	echo "  CC      $@"
	$($(@F)) -O2 -g -Wall $(WERROR) -D_GNU_SOURCE -pthread -o $@ $<
