foreach(name escape invocation median name_forms output times units unpacked_groups)
  kprof_unit_test(${name} kprofctl_core)
endforeach()
