/* Loads the settings at the first use, and keeps the level and the pause. */
#include "client-lib/process/switches.h"

#include <errno.h>
#include <unistd.h>

#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"
#include "client-lib/process/source_list.h"

struct switches switches;

static bool recording_allowed;
/* These change under the lock. */
static struct options chosen_options;
static bool level_chosen;
static pid_t loading_pid;

void switches_allow_recording(void)
{
	recording_allowed = true;
}

static void read_settings(void)
{
	settings_load(&switches.settings, &chosen_options);
	if (!recording_allowed)
		switches.settings.traced = 0;
	budget_set_limit(switches.settings.options.buffer_bytes);
}

void switches_load_locked(void)
{
	ASSERT_LOCKED();
	if (switches.loaded)
		return;
	read_settings();
	identity_load_environment(source_list_identity());
	if (!level_chosen)
		switches.level = switches.settings.level;
	loading_pid = getpid();
	switches.recording = switches.settings.traced;
	switches.loaded = true;
}

void switches_load(void)
{
	int program_errno = errno;
	lock_acquire();
	switches_load_locked();
	lock_release();
	errno = program_errno;
}

void switches_configure(const struct options *options)
{
	ASSERT_LOCKED();
	chosen_options = *options;
	if (switches.loaded)
		read_settings();
}

void switches_set_level(uint32_t level)
{
	lock_acquire();
	level_chosen = true;
	switches.level = level;
	lock_release();
}

void switches_set_paused(uint64_t since_ns)
{
	switches.paused_since_ns = since_ns;
	switches.recording = since_ns ? 0 : switches.settings.traced;
}

bool switches_were_loaded_here(void)
{
	return switches.loaded && loading_pid == getpid();
}

void switches_after_fork(void)
{
	switches.loaded = false;
	switches.recording = 0;
	switches.paused_since_ns = 0;
}
