/*
 * The static libraries of elfutils 0.192, which Debian 13 has, call these functions and lack them.
 * They are <search.h>'s, on a struct that starts with the tree's root.
 */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION == 192
void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, __free_fn_t free_key);
void *eu_tsearch(const void *key, void **root, __compar_fn_t compare);
void *eu_tfind(const void *key, void **root, __compar_fn_t compare);
void *eu_tdelete(const void *key, void **root, __compar_fn_t compare);

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void eu_search_tree_fini(void **root, __free_fn_t free_key)
{
	tdestroy(*root, free_key);
	*root = NULL;
}

void *eu_tsearch(const void *key, void **root, __compar_fn_t compare)
{
	return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, __compar_fn_t compare)
{
	return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, __compar_fn_t compare)
{
	return tdelete(key, root, compare);
}
#endif
