kprof_unit_test(demangle kprof_names)
kprof_unit_test(kernel_class kprof_names)
kprof_unit_test(short_name kprof_names)

# For tests/e2e/daemon/test_kernel_names.py, and for trying out a new rule.
add_executable(describe_names describe_names.c)
target_link_libraries(describe_names PRIVATE kprof_names)
