add_library(store_fixture OBJECT fixture.c faults.c)
target_link_libraries(store_fixture PUBLIC kprof_store PkgConfig::CHECK)
foreach(function malloc calloc realloc reallocarray strdup)
  target_link_options(store_fixture INTERFACE LINKER:--wrap=${function})
endforeach()

kprof_unit_test(codec kprof_store m)
kprof_unit_test(later_formats store_fixture m)
kprof_unit_test(store_faults store_fixture)
kprof_unit_test(migration store_fixture)
kprof_unit_test(retention store_fixture)
# Its full sweep is the longest of all tests, so it starts first.
set_tests_properties(unit.store_faults PROPERTIES COST 1000)
