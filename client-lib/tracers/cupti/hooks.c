/*
 * Hooks the CUPTI functions with which a profiler starts and stops. No machine code is changed. A
 * caller finds a function in one of two ways, and both are redirected:
 *
 *   dlsym, lazy binding, and libraries loaded later   read the symbol's st_value in libcupti
 *   libraries that are bound already                  read the address from a slot of their GOT
 *
 * A pointer that somebody got from dlsym before this cannot be found, and bypasses the hook.
 */
#include "client-lib/tracers/cupti/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client-lib/tracers/cupti/callbacks.h"
#include "client-lib/tracers/cupti/sharing.h"
#include "proto/util/array.h"

#ifdef __aarch64__
#define JUMP_SLOT R_AARCH64_JUMP_SLOT
#define GLOB_DAT R_AARCH64_GLOB_DAT
#else
#define JUMP_SLOT R_X86_64_JUMP_SLOT
#define GLOB_DAT R_X86_64_GLOB_DAT
#endif

/* Each row is a function, its parameters, its arguments, and what the call means to kprof. */
// clang-format off
#define HOOKS(X) \
	X(cuptiSubscribe, (CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data), \
	  (handle, callback, data), .action = GUEST_OTHER) \
	X(cuptiActivityRegisterCallbacks, \
	  (CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete), \
	  (followed && request ? callbacks_request : request, \
	   followed && complete ? callbacks_complete : complete), \
	  .action = GUEST_REGISTERS, .request = request, .complete = complete) \
	X(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock), (clock), \
	  .action = GUEST_SETS_CLOCK) \
	X(cuptiActivityEnable, (CUpti_ActivityKind kind), (kind), \
	  .action = GUEST_ENABLES, .kind = kind) \
	X(cuptiActivityEnableAndDump, (CUpti_ActivityKind kind), (kind), \
	  .action = GUEST_ENABLES, .kind = kind) \
	X(cuptiActivityEnableContext, (CUcontext context, CUpti_ActivityKind kind), (context, kind), \
	  .action = GUEST_ENABLES, .kind = kind, .context = context) \
	X(cuptiActivityEnableDriverApi, (CUpti_CallbackId id, uint8_t on), (id, on), \
	  .action = on ? GUEST_ENABLES : GUEST_OTHER, .kind = CUPTI_ACTIVITY_KIND_DRIVER) \
	X(cuptiActivityEnableRuntimeApi, (CUpti_CallbackId id, uint8_t on), (id, on), \
	  .action = on ? GUEST_ENABLES : GUEST_OTHER, .kind = CUPTI_ACTIVITY_KIND_RUNTIME) \
	X(cuptiActivityDisable, (CUpti_ActivityKind kind), (kind), \
	  .action = GUEST_DISABLES, .kind = kind) \
	X(cuptiActivityDisableContext, (CUcontext context, CUpti_ActivityKind kind), (context, kind), \
	  .action = GUEST_DISABLES, .kind = kind, .context = context) \
	X(cuptiActivityFlushAll, (uint32_t flags), (flags), .action = GUEST_FLUSHES) \
	X(cuptiActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *dropped), \
	  (context, stream, dropped), .action = GUEST_COUNTS_DROPS, .dropped = dropped) \
	X(cuptiActivityGetAttribute, (CUpti_ActivityAttribute which, size_t *bytes, void *value), \
	  (which, bytes, value), .action = GUEST_OTHER) \
	X(cuptiActivitySetAttribute, (CUpti_ActivityAttribute which, size_t *bytes, void *value), \
	  (which, bytes, value), .action = GUEST_OTHER) \
	X(cuptiSetThreadIdType, (CUpti_ActivityThreadIdType type), (type), .action = GUEST_OTHER) \
	X(cuptiFinalize, (void), (), .action = GUEST_FINALIZES)

// NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter)
#define DEFINE_HOOK(name, parameters, arguments, ...) \
	static CUptiResult (*real_##name) parameters; \
	static CUptiResult CUPTIAPI hook_##name parameters \
	{ \
		const struct guest_call call = {__VA_ARGS__}; \
		bool followed = sharing_begin_call(&call); \
		CUptiResult result = real_##name arguments; \
		if (followed) \
			sharing_end_call(&call, result); \
		return result; \
	}
HOOKS(DEFINE_HOOK)
// NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter)

#define LIST_HOOK(name, ...) {#name, (void **)&real_##name, (void *)hook_##name},
static const struct hook {
	const char *name;
	/* Points at NULL if this release of CUPTI lacks the function. */
	void **real;
	void *replacement;
} hooks[] = {HOOKS(LIST_HOOK)};
// clang-format on

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers.

/* Returns the protection that the loader gave that page of the object, or 0 if it has none there.
 */
static int protection_of(const struct dl_phdr_info *object, uintptr_t address)
{
	uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
	int protection = 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;
		uintptr_t end = start + header->p_memsz;
		/* The last page of RELRO stays writable if other data shares it. */
		if (header->p_type == PT_GNU_RELRO && address >= (start & page_mask) &&
		    address < (end & page_mask))
			return PROT_READ;
		if (header->p_type == PT_LOAD && address >= start && address < end)
			protection = PROT_READ | (header->p_flags & PF_W ? PROT_WRITE : 0) |
				     (header->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}

/* Other threads may be reading the word, or running code in its page. */
static int overwrite(const struct dl_phdr_info *object, uintptr_t address, uintptr_t value)
{
	size_t page_bytes = (size_t)getpagesize();
	void *page = (void *)(address & ~(page_bytes - 1));
	int protection = protection_of(object, address);
	bool read_only = !(protection & PROT_WRITE);
	if (read_only && mprotect(page, page_bytes, protection | PROT_WRITE) != 0)
		return -errno;
	__atomic_store_n((uintptr_t *)address, value, __ATOMIC_RELEASE);
	return read_only && mprotect(page, page_bytes, protection) != 0 ? -errno : 0;
}

struct symbol_patch {
	uintptr_t address_of_value;
	uintptr_t replacement;
};

/* Returns 1, which ends the walk over the objects, once the symbol is patched. */
static int patch_symbol(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	const struct symbol_patch *patch = data;
	if (!protection_of(object, patch->address_of_value))
		return 0;
	int rc = overwrite(object, patch->address_of_value, patch->replacement - object->dlpi_addr);
	return rc < 0 ? rc : 1;
}

static int hook_symbol(void *handle, const struct hook *hook)
{
	Dl_info found;
	const ElfW(Sym) *symbol = NULL;
	if (!dladdr1(*hook->real, &found, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
	    strcmp(found.dli_sname, hook->name) != 0)
		return -ENOEXEC;
	struct symbol_patch patch = {(uintptr_t)&symbol->st_value, (uintptr_t)hook->replacement};
	int rc = dl_iterate_phdr(patch_symbol, &patch);
	if (rc < 0)
		return rc;
	/* dlsym also waits for a dlopen in another thread, so no half-bound library is patched. */
	return dlsym(handle, hook->name) == hook->replacement ? 0 : -ENOEXEC;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, ElfW(Sxword) tag)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
		for (; entry->d_tag != DT_NULL; entry++)
			if (entry->d_tag == tag)
				return entry->d_un.d_val;
	}
	return 0;
}

/* Slots are known by the address in them, so those that lead to another CUPTI are left alone. */
static int patch_table(const struct dl_phdr_info *object, ElfW(Sxword) tag, ElfW(Sxword) size_tag)
{
	/* The loader makes these addresses absolute, unless the dynamic section is read-only. */
	uintptr_t address = dynamic_value(object, tag);
	const ElfW(Rela) *table =
		(void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
	size_t count = address ? dynamic_value(object, size_tag) / sizeof(*table) : 0;
	/* Most relocations name no symbol. They come first, and reading them would take memory. */
	size_t first = tag == DT_RELA ? dynamic_value(object, DT_RELACOUNT) : 0;
	int rc = 0;
	for (size_t i = first; rc == 0 && i < count; i++) {
		uintptr_t slot = object->dlpi_addr + table[i].r_offset;
		uint64_t type = ELF64_R_TYPE(table[i].r_info);
		if (type != JUMP_SLOT && type != GLOB_DAT)
			continue;
		void *target = __atomic_load_n((void **)slot, __ATOMIC_RELAXED);
		for (size_t j = 0; target && j < ARRAY_LENGTH(hooks); j++)
			if (target == *hooks[j].real)
				rc = overwrite(object, slot, (uintptr_t)hooks[j].replacement);
	}
	return rc;
}

static int patch_slots(struct dl_phdr_info *object, size_t size, void *cupti_function)
{
	(void)size;
	/* CUPTI's calls to itself are no other profiler's. */
	if (protection_of(object, (uintptr_t)cupti_function))
		return 0;
	int rc = patch_table(object, DT_JMPREL, DT_PLTRELSZ);
	return rc < 0 ? rc : patch_table(object, DT_RELA, DT_RELASZ);
}

// NOLINTEND(performance-no-int-to-ptr)

int hooks_install(const struct library *library)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(hooks); i++) {
		*hooks[i].real = dlsym(library->handle, hooks[i].name);
		if (*hooks[i].real)
			rc = hook_symbol(library->handle, &hooks[i]);
	}
	/* The program must not find a missing function as a failure of its own. */
	dlerror();
	return rc < 0 ? rc : dl_iterate_phdr(patch_slots, (void *)library->cuptiGetVersion);
}
