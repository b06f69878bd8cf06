#include "symbols/elf/debug_package.h"

#include <string.h>

#include "util/encoding.h"
#include "util/file.h"

/* The distribution, and those that it is like. */
static void read_names(const char *os_release, struct strings *names)
{
	_free_ char *text = xstrdup(os_release);

	for (char *rest = text, *line; (line = next_line(&rest));)
		strings_split(names, str_after(line, "ID=") ?: str_after(line, "ID_LIKE=") ?: "",
			      " \t\r\"'");
}

static bool is_like(const struct strings *names, const char *glob)
{
	return array_any(name, names, glob_matches(glob, *name));
}

/* "5.14.0-427.el9.ARCH+rt" is of the package kernel-rt. */
static char *rpm_hint(const char *release)
{
	const char *variant = strchrnul(release, '+');

	return xasprintf("dnf debuginfo-install kernel%s%s-%.*s", *variant ? "-" : "",
			 variant + !!*variant, (int)(variant - release), release);
}

char *debug_package_hint_for(const char *os_release, const char *release)
{
	_strings_ struct strings names = {};
	const char *flavour = strrchr(release, '-');

	read_names(os_release, &names);
	if (is_like(&names, "ubuntu"))
		return xasprintf(
			"apt install linux-image-%s-dbgsym, with the ddebs archive enabled",
			release);
	if (is_like(&names, "debian"))
		return xasprintf("apt install linux-image-%s-dbg", release);
	if (is_like(&names, "*suse*") || is_like(&names, "sle[sd]*"))
		return xasprintf("zypper --plus-content debug install kernel%s-debuginfo",
				 flavour ?: "-default");
	if (is_like(&names, "fedora") || is_like(&names, "rhel"))
		return rpm_hint(release);
	return xasprintf("install the debug package of kernel %s", release);
}

char *debug_package_hint(const char *release)
{
	_text_ struct text system = {};

	if (error_ignore(file_read("/etc/os-release", &system)))
		error_ignore(file_read("/usr/lib/os-release", &system));
	error_ignore(text_decode(&system));
	return debug_package_hint_for(text_string(&system), release);
}
