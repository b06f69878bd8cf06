#include "analysis/hotspot.h"

#include <string.h>

#define ENTRY_LIMIT 4096
/* Where Java objects have some fields is in no such table, but in these variables. */
#define THREAD_OFFSET "_ZN16java_lang_Thread13_eetop_offsetE"
#define OWNER_OFFSET "_ZN54java_util_concurrent_locks_AbstractOwnableSynchronizer13_owner_offsetE"
#define BLOCKER_OFFSET "_ZN16java_lang_Thread20_park_blocker_offsetE"

struct reading {
	struct image *image;
	uint64_t bias;
	struct process_memory *memory;
	/* "Type::field" to its offset, or a static one's address; "Type" to its size. */
	struct map numbers;
	bool has_handles, lacks_some;
};

/* The value of one of libjvm's variables; 0 if it has no such symbol. */
static uint64_t variable(const struct reading *reading, const char *name, size_t size)
{
	const struct symbol *symbol = image_unique_symbol(reading->image, name);

	return symbol ? memory_number(reading->memory,
				      reading->bias + site_link(symbol->site).value, size)
		      : 0;
}

/* A member of a table's entry. The JVM exports where each lies. */
static uint64_t member(const struct reading *reading, uint64_t entry, const char *offset_name)
{
	return memory_word(reading->memory, entry + variable(reading, offset_name, sizeof(entry)));
}

static void keep(struct reading *reading, const char *name, uint64_t number)
{
	*(uint64_t *)map_get_or_new_string(&reading->numbers, name, sizeof(number)) = number;
}

static bool read_field(struct reading *reading, uint64_t entry)
{
	struct process_memory *memory = reading->memory;
	_free_ char *type = memory_string(
		memory, member(reading, entry, "gHotSpotVMStructEntryTypeNameOffset"));
	_free_ char *field = memory_string(
		memory, member(reading, entry, "gHotSpotVMStructEntryFieldNameOffset"));
	_free_ char *name = xasprintf("%s::%s", type, field), *field_type = NULL;
	bool is_static = (uint32_t)member(reading, entry, "gHotSpotVMStructEntryIsStaticOffset");

	keep(reading, name,
	     member(reading, entry,
		    is_static ? "gHotSpotVMStructEntryAddressOffset"
			      : "gHotSpotVMStructEntryOffsetOffset"));
	if (str_equal(name, "JavaThread::_threadObj")) {
		field_type = memory_string(
			memory, member(reading, entry, "gHotSpotVMStructEntryTypeStringOffset"));
		reading->has_handles = str_equal(field_type, "OopHandle");
	}
	return *type;
}

static bool read_type(struct reading *reading, uint64_t entry)
{
	_free_ char *type = memory_string(
		reading->memory, member(reading, entry, "gHotSpotVMTypeEntryTypeNameOffset"));

	keep(reading, type, member(reading, entry, "gHotSpotVMTypeEntrySizeOffset"));
	return *type;
}

static void read_table(struct reading *reading, const char *table, const char *stride_name,
		       bool (*read_entry)(struct reading *reading, uint64_t entry))
{
	uint64_t entry = variable(reading, table, sizeof(entry));
	uint64_t stride = variable(reading, stride_name, sizeof(stride));

	for (int i = 0; stride && i < ENTRY_LIMIT && read_entry(reading, entry); i++)
		entry += stride;
}

/* The first of some names, with spaces between, that this version has; or -1. */
static int64_t optional(const struct reading *reading, const char *names)
{
	_strings_ struct strings list = {};

	strings_split(&list, names, " ");
	array_for_each(name, &list) {
		const int64_t *number = map_get_string(&reading->numbers, *name);

		if (number)
			return *number;
	}
	return -1;
}

static int64_t needed(struct reading *reading, const char *names)
{
	int64_t number = optional(reading, names);

	reading->lacks_some |= number < 0;
	return number;
}

/* For a static field, @object is 0. */
static uint64_t field(struct reading *reading, uint64_t object, const char *names, size_t size)
{
	return memory_number(reading->memory, object + needed(reading, names), size);
}

static uint64_t pointer(struct reading *reading, uint64_t object, const char *names)
{
	return field(reading, object, names, sizeof(object));
}

static void read_heaps(struct reading *reading, struct code_heap *heaps)
{
	uint64_t list = pointer(reading, 0, "CodeCache::_heaps");
	uint64_t items = pointer(reading, list, "GrowableArray<int>::_data");
	uint64_t count = field(reading, list, "GrowableArrayBase::_len GenericGrowableArray::_len",
			       sizeof(int));

	for (uint64_t i = 0; i < count && i < HOTSPOT_CODE_HEAPS; i++) {
		uint64_t heap = memory_word(reading->memory, items + i * sizeof(heap));
		uint64_t code = heap + needed(reading, "CodeHeap::_memory");
		uint64_t start = pointer(reading, code, "VirtualSpace::_low_boundary");

		heaps[i] = (struct code_heap){
			{ start, pointer(reading, code, "VirtualSpace::_high_boundary") - start },
			pointer(reading, heap + needed(reading, "CodeHeap::_segmap"),
				"VirtualSpace::_low_boundary"),
			field(reading, heap, "CodeHeap::_log2_segment_size", sizeof(int)),
		};
	}
}

static struct compression read_compression(struct reading *reading, const char *flag,
					   const char *base, const char *shift)
{
	return (struct compression){ pointer(reading, 0, base),
				     field(reading, 0, shift, sizeof(int)),
				     variable(reading, flag, sizeof(bool)) };
}

static struct managed_runtime read_runtime(struct reading *reading)
{
	uint64_t interpreter = pointer(reading, 0, "AbstractInterpreter::_code");
	int64_t anchor = needed(reading, "JavaThread::_anchor");
	struct managed_runtime runtime = {
		STACK_HOTSPOT,
		.thread_os_thread = needed(reading, "JavaThread::_osthread Thread::_osthread"),
		.pthread_id = needed(reading, "OSThread::_pthread_id"),
	};

	runtime.hotspot = (struct hotspot_layout){
		{ pointer(reading, interpreter, "StubQueue::_stub_buffer"),
		  field(reading, interpreter, "StubQueue::_buffer_limit", sizeof(int)) },
		.objects = read_compression(
			reading, "UseCompressedOops",
			"CompressedOops::_narrow_oop._base CompressedOops::_base Universe::_narrow_oop._base",
			"CompressedOops::_narrow_oop._shift CompressedOops::_shift Universe::_narrow_oop._shift"),
		.classes = read_compression(
			reading, "UseCompressedClassPointers",
			"CompressedKlassPointers::_narrow_klass._base CompressedKlassPointers::_base Universe::_narrow_klass._base",
			"CompressedKlassPointers::_narrow_klass._shift CompressedKlassPointers::_shift Universe::_narrow_klass._shift"),
		.thread_monitor = needed(
			reading,
			"JavaThread::_current_pending_monitor Thread::_current_pending_monitor"),
		.thread_object = needed(reading, "JavaThread::_threadObj"),
		.thread_stack_base = needed(reading, "JavaThread::_stack_base Thread::_stack_base"),
		.thread_java_sp = anchor + needed(reading, "JavaFrameAnchor::_last_Java_sp"),
		.thread_java_pc = anchor + needed(reading, "JavaFrameAnchor::_last_Java_pc"),
		.thread_java_fp = anchor + needed(reading, "JavaFrameAnchor::_last_Java_fp"),
		.monitor_owner = needed(reading, "ObjectMonitor::_owner"),
		.os_thread_id = needed(reading, "OSThread::_thread_id"),
		.block_blob = needed(reading, "HeapBlock"),
		.blob_frame_size = needed(reading, "CodeBlob::_frame_size"),
		.object_class = needed(reading, "oopDesc::_metadata._klass"),
		.object_blocker = variable(reading, BLOCKER_OFFSET, sizeof(int)),
		.object_thread = variable(reading, THREAD_OFFSET, sizeof(int)),
		.object_owner = variable(reading, OWNER_OFFSET, sizeof(int)),
		.thread_stack_size = needed(reading, "JavaThread::_stack_size Thread::_stack_size"),
		.thread_list = needed(reading, "ThreadsSMRSupport::_java_thread_list"),
		.list_length = needed(reading, "ThreadsList::_length"),
		.list_threads = needed(reading, "ThreadsList::_threads"),
		.has_handles = reading->has_handles,
	};
	read_heaps(reading, runtime.hotspot.heaps);
	return runtime;
}

/* The first thread is listed when the JVM has made its interpreter, and the second a little later.
 */
static bool has_started(struct reading *reading)
{
	return field(reading, pointer(reading, 0, "ThreadsSMRSupport::_java_thread_list"),
		     "ThreadsList::_length", sizeof(int)) > 1;
}

static enum hotspot_state read_layout(struct reading *reading, struct hotspot *jvm)
{
	if (!reading->numbers.count)
		return HOTSPOT_STARTING;
	if (!has_started(reading))
		return reading->lacks_some ? HOTSPOT_UNREADABLE : HOTSPOT_STARTING;
	read_table(reading, "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride", read_type);
	*jvm = (struct hotspot){
		read_runtime(reading),
		.version = field(reading, 0, "Abstract_VM_Version::_vm_major_version", sizeof(int)),
		.symbol_length = needed(reading, "Symbol::_length"),
		.symbol_body = needed(reading, "Symbol::_body"),
		.class_name = needed(reading, "Klass::_name"),
		.method_const = needed(reading, "Method::_constMethod"),
		.const_pool = needed(reading, "ConstMethod::_constants"),
		.const_name = needed(reading, "ConstMethod::_name_index"),
		.const_code_size = needed(reading, "ConstMethod::_code_size"),
		.const_flags = needed(reading, "ConstMethod::_flags ConstMethod::_flags._flags"),
		.const_size = needed(reading, "ConstMethod"),
		.pool_holder = needed(reading, "ConstantPool::_pool_holder"),
		.pool_source_file = optional(reading, "ConstantPool::_source_file_name_index"),
		.pool_size = needed(reading, "ConstantPool"),
		.blob_name = needed(reading, "CodeBlob::_name"),
		.blob_code = optional(reading, "CodeBlob::_code_begin"),
		.nmethod_method = needed(reading, "CompiledMethod::_method nmethod::_method"),
		.nmethod_scopes = optional(reading, "CompiledMethod::_scopes_data_begin"),
		.nmethod_metadata = optional(reading, "nmethod::_metadata_offset"),
		.nmethod_pcs = optional(reading, "nmethod::_scopes_pcs_offset"),
		.nmethod_pcs_end = optional(reading, "nmethod::_dependencies_offset"),
		.pc_size = needed(reading, "PcDesc"),
		.pc_offset = needed(reading, "PcDesc::_pc_offset"),
		.pc_scope = needed(reading, "PcDesc::_scope_decode_offset"),
	};
	return reading->lacks_some ? HOTSPOT_UNREADABLE : HOTSPOT_READY;
}

enum hotspot_state hotspot_read(struct image *image, uint64_t bias, struct process_memory *memory,
				struct hotspot *jvm)
{
	struct reading reading = { image, bias, .memory = memory };
	enum hotspot_state state;

	if (!image_unique_symbol(image, "gHotSpotVMStructs"))
		return HOTSPOT_UNREADABLE;
	read_table(&reading, "gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride", read_field);
	state = read_layout(&reading, jvm);
	map_free_values(&reading.numbers);
	/* The tables may have been read only in part. */
	return memory->is_stuck ? HOTSPOT_STARTING : state;
}
