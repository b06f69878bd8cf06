/* floor OBJECT COMMAND...: runs a command with every program of a BPF object attached. */
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct bpf_program *program;
	struct bpf_object *object;

	if (argc < 3)
		errx(2, "usage: floor OBJECT COMMAND...");
	object = bpf_object__open(argv[1]);
	if (!object || bpf_object__load(object))
		err(1, "cannot load %s", argv[1]);
	/* The command inherits the links, which end with it. */
	bpf_object__for_each_program(program, object) {
		const struct bpf_link *link = bpf_program__attach(program);

		if (!link || fcntl(bpf_link__fd(link), F_SETFD, 0))
			err(1, "cannot attach %s", bpf_program__name(program));
	}
	execvp(argv[2], argv + 2);
	err(1, "cannot run %s", argv[2]);
}
