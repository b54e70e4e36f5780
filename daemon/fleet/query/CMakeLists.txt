target_sources(kprof_daemon PRIVATE
  busy.c
  fleet_admin.c
  names.c
  nodes.c
  query.c
  reading.c
  referral.c
  rollout.c
  statistics.c
  status.c
  coverage_scan.c
  times.c
  where.c)
