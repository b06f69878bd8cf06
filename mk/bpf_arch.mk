BPF_FLAGS += -U__TARGET_ARCH_$(BPF_ARCH) -include arch/$(firstword $(subst -, ,$(BPF_MACHINE))).bpf.h
