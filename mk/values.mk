# Programs that say what a probe must read in them: build/fixtures/values/PROGRAM-COMPILER-LEVEL.
VALUES_IN := tests/fixtures/values
VALUES_OUT := $(BUILD)/fixtures/values
VALUES_WAYS := gcc-O0 gcc-O2 clang-O0 clang-O2
VALUES_LIBRARY := $(VALUES_OUT)/libglobals.so
values_gcc := $(CROSS)gcc
values_clang := clang-19 $(CROSS:%-=--target=%)
values_gcc_cxx := $(CROSS)g++ -std=c++17
values_clang_cxx := clang++-19 $(CROSS:%-=--target=%) -std=c++17
values_O0 := -O0
values_O2 := -O2
values_lto := -O2 -flto
values_untracked := -O2 -fno-var-tracking -DUNTRACKED
values_dwarf4 := -O2 -gdwarf-4
values_split := -O2 -gsplit-dwarf -DSPLIT_DWARF
# $(call values_cc,SUFFIX), in a rule whose stem is COMPILER-LEVEL.
values_cc = mkdir -p $(@D) && echo "  CC      $@" && $(values_$(word 1,$(subst -, ,$*))$(1)) \
	$(values_$(word 2,$(subst -, ,$*))) -g -Wall -Wno-psabi $(WERROR) -o $@

FIXTURES += $(foreach program,calls locals scopes,$(VALUES_WAYS:%=$(VALUES_OUT)/$(program)-%)) \
	$(addprefix $(VALUES_OUT)/,calls-gcc-untracked locals-gcc-dwarf4 locals-gcc-split \
	scopes-gcc-lto globals-gcc-O0 globals-gcc-lto globals-clang-O2)

$(VALUES_OUT)/calls-%: $(VALUES_IN)/calls.c $(VALUES_IN)/expect.h
	$(call values_cc) $<

$(VALUES_OUT)/locals-%: $(VALUES_IN)/locals.c $(VALUES_IN)/expect.h
	$(call values_cc) $<

$(VALUES_OUT)/scopes-%: $(VALUES_IN)/scopes.cc $(VALUES_IN)/expect.h
	$(call values_cc,_cxx) $<

$(VALUES_OUT)/globals-%: $(addprefix $(VALUES_IN)/,globals.c globals_other.c globals_namesake.c \
		expect.h) $(VALUES_LIBRARY)
	$(call values_cc) -fno-pie -no-pie $(filter %.c %.so,$^) -Wl,-rpath,'$$ORIGIN'

$(VALUES_LIBRARY): $(VALUES_IN)/globals_library.c $(VALUES_IN)/globals_namesake.c
	mkdir -p $(@D)
	$(values_gcc) -O2 -g -Wall $(WERROR) -shared -fPIC -Wl,-soname,$(@F) -o $@ $^
