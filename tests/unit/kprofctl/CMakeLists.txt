foreach(name escape invocation name_forms output times units)
  kprof_unit_test(${name} kprofctl_core)
endforeach()
