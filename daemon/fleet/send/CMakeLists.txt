target_sources(kprof_daemon PRIVATE fleet.c fleet_notes.c fleet_page.c)
