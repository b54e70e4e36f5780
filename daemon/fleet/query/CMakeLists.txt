target_sources(kprof_daemon PRIVATE
  busy.c
  group_keys.c
  names.c
  query.c
  referral.c
  statistics.c
  status.c
  coverage_scan.c)
