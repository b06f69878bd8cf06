#include "locks/runtimes.h"

#include <string.h>

static const struct runtime go = {
	"Go", ".go.buildinfo", "Go buildinf", true, "Go 1.18 or later",
};

static const struct runtime postgresql = {
	"PostgreSQL", ".dynstr", "PostmasterMain", false, "a build with --enable-dtrace",
};

static const struct runtime_mode lwlock_modes[] = {
	{ NULL, WAIT_WRITE }, { NULL, WAIT_READ }, { NULL, WAIT_WRITE }, /* LW_WAIT_UNTIL_FREE */
};

static const struct runtime_mode heavyweight_modes[] = {
	{ NULL, WAIT_EXCLUSIVE },
	{ "AccessShareLock", WAIT_READ },
	{ "RowShareLock", WAIT_READ },
	{ "RowExclusiveLock", WAIT_WRITE },
	{ "ShareUpdateExclusiveLock", WAIT_WRITE },
	{ "ShareLock", WAIT_READ },
	{ "ShareRowExclusiveLock", WAIT_WRITE },
	{ "ExclusiveLock", WAIT_WRITE },
	{ "AccessExclusiveLock", WAIT_WRITE },
};

#define MODES(array) .modes = (array), .mode_count = ARRAY_SIZE(array)

/* Each is reached only by one who has to wait. */
const struct runtime_wait runtime_waits[] = {
	{ &go, "sync.runtime_SemacquireMutex $arg1", WAIT_GO_MUTEX,
	  .release = "sync.runtime_Semrelease $arg1" },
	/* From Go 1.20 */
	{ &go, "sync.runtime_SemacquireRWMutex $arg1", WAIT_GO_MUTEX,
	  .release = "sync.runtime_Semrelease $arg1" },
	{ &go, "sync.runtime_SemacquireRWMutexR $arg1", WAIT_GO_MUTEX,
	  .release = "sync.runtime_Semrelease $arg1" },
	/* From Go 1.24 */
	{ &go, "internal/sync.runtime_SemacquireMutex $arg1", WAIT_GO_MUTEX,
	  .release = "internal/sync.runtime_Semrelease $arg1" },
	{ &postgresql,
	  "LWLock=%postgresql:lwlock__wait__start..%postgresql:lwlock__wait__done arg1:string arg2",
	  WAIT_DECLARED, MODES(lwlock_modes) },
	/* A timeout, a deadlock or a cancellation leaves by an error. */
	{ &postgresql,
	  "Lock=%postgresql:lock__wait__start..%postgresql:lock__wait__done..pg_re_throw "
	  "arg5 arg6 arg2",
	  WAIT_DECLARED, .key_names = "LockTagTypeNames", MODES(heavyweight_modes),
	  .object = "relation", .object_keys = 5 },
};

const size_t runtime_wait_count = ARRAY_SIZE(runtime_waits);

static const struct runtime_function functions[] = {
	{ "sync.(\\*Mutex).lockSlow", 4, WAIT_EXCLUSIVE },
	{ "internal/sync.(\\*Mutex).lockSlow", 4, WAIT_EXCLUSIVE },
	{ "sync.(\\*RWMutex).Lock", 8, WAIT_WRITE },
	{ "sync.(\\*RWMutex).RLock", 12, WAIT_READ },
	{ .glob = "sync.(\\*Mutex).*" },
	{ .glob = "internal/sync.(\\*Mutex).*" },
	{ .glob = "sync.(\\*RWMutex).*" },
	{ .glob = "sync.(\\*rlocker).*" },
	{ .glob = "sync.(\\*Cond).Wait" },
	{ .glob = "sync.runtime_Sem*" },
	{ .glob = "internal/sync.runtime_Sem*" },
	{ .glob = "LWLockAcquire*" },
	{ .glob = "LWLockWaitForVar" },
	{ .glob = "WaitOnLock" },
	{ .glob = "LockAcquire" },
	{ .glob = "LockAcquireExtended" },
	{ .glob = "LockRelation" },
	{ .glob = "LockRelationOid" },
	{ .glob = "LockRelationForExtension" },
	{ .glob = "LockTuple" },
	{ .glob = "XactLockTableWait" },
};

const struct runtime *runtime_of_file(struct elf_file *file)
{
	const struct runtime *tried = NULL;

	for (size_t i = 0; i < runtime_wait_count; i++) {
		const Elf_Data *data;

		if (runtime_waits[i].runtime == tried)
			continue;
		tried = runtime_waits[i].runtime;
		data = elf_file_data(file, tried->section);
		if (data && memmem(data->d_buf, data->d_size, tried->mark, strlen(tried->mark)))
			return tried;
	}
	return NULL;
}

const struct runtime_function *runtime_locking_function(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(functions); i++)
		if (glob_matches(functions[i].glob, name))
			return &functions[i];
	return NULL;
}
