add_library(kprof_names STATIC
  class_patterns.c
  demangle.c
  demangle_worker.c
  kernel_class.c
  short_name.c
  syntax.c
  wrappers.c)
target_link_libraries(kprof_names PUBLIC kprof_proto PRIVATE ${KPROF_LIBIBERTY} Threads::Threads)
