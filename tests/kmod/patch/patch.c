/* A live patch of the module shapes. Its new function has another name, as hand-made ones do. */
#include <linux/livepatch.h>
#include <linux/module.h>

#ifdef CONFIG_LIVEPATCH
static noinline int better_answer(int question)
{
	return question + 60;
}

static struct klp_func functions[] = { { .old_name = "shapes_answer", .new_func = better_answer },
				       {} };
static struct klp_object objects[] = { { .name = "shapes", .funcs = functions }, {} };
static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init patch_start(void)
{
	return klp_enable_patch(&patch);
}

static void __exit patch_stop(void)
{
}

module_init(patch_start);
module_exit(patch_stop);
MODULE_INFO(livepatch, "Y");
#endif
MODULE_DESCRIPTION("A live patch, for probes");
MODULE_LICENSE("GPL");
