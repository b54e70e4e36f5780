add_library(store_bench OBJECT bench.c faults.c)
target_link_libraries(store_bench PUBLIC kprof_store PkgConfig::CHECK)
foreach(function malloc calloc realloc reallocarray strdup)
  target_link_options(store_bench INTERFACE LINKER:--wrap=${function})
endforeach()

kprof_unit_test(codec kprof_store m)
kprof_unit_test(store_faults store_bench)
kprof_unit_test(migration store_bench)
kprof_unit_test(retention store_bench)
# Its full sweep is the longest of all tests, so it starts first.
set_tests_properties(unit.store_faults PROPERTIES COST 1000)
