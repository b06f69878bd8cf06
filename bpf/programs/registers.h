/* The registers that a kprobe's or uprobe's program is given come with arch/'s BPF header. */
#pragma once
