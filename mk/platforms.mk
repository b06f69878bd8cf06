# The tests of where lprobe runs: arm64, a kernel built by clang, Debian 13, and the static binary.
PLATFORMS := karm kclang

.PHONY: arm64-programs kclang
arm64-programs:
	tests/vm/fetch root-arm64
	+$(MAKE) --no-print-directory ARCH=arm64 BUILD=$(BUILD)/arm64 all fixtures

kclang:
	scripts/install-packages scripts/packages.d/kernels.extra
	tests/vm/fetch kclang

$(foreach kind,guest long oracle_on,$(BUILD)/results/$(kind)-karm.tap): arm64-programs
$(foreach kind,long oracle_on,$(BUILD)/results/$(kind)-kclang.tap): kclang
$(BUILD)/results/guest-k510.tap: $(BUILD)/static/lprobe

PLATFORM_RESULTS := $(BUILD)/results/trixie.tap $(BUILD)/results/trixie-guests.tap $(BUILD)/results/long-kclang.tap \
	$(foreach kind,census naming,$(PLATFORMS:%=$(BUILD)/results/$(kind)-%.tap))

$(BUILD)/results/trixie.tap: FORCE
	scripts/record-tap -1 $@ "the build on Debian 13" scripts/build-on-trixie

# Another clang writes other BPF code, which each kernel's verifier has to accept.
$(BUILD)/results/trixie-guests.tap: $(BUILD)/results/trixie.tap all fixtures FORCE
	scripts/record-tap $@ "the tests of Debian 13's build" tests/vm/run -B trixie/static \
		-k k510 -k k61 -k k73 $(patsubst %,tests/vm/%.bats,shapes naming holds hooks declared everyday user-scopes)

$(BUILD)/results/census-%.tap: all arm64-programs kclang FORCE
	scripts/record-tap -1 $@ "the census of $*" tests/census/run $*

$(BUILD)/results/naming-%.tap: all fixtures arm64-programs kclang FORCE
	PERF=none scripts/record-tap -1 $@ "the naming benchmark on $*" bench/naming $*
