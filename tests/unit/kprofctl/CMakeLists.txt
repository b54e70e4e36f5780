foreach(name escape invocation output times units)
  kprof_unit_test(${name} kprofctl_core)
endforeach()
