target_sources(kprof_daemon PRIVATE
  busy.c
  group_keys.c
  job_rows.c
  names.c
  nodes.c
  query.c
  reading.c
  referral.c
  statistics.c
  status.c
  coverage_scan.c
  times.c
  where.c)
