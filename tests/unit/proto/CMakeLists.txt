kprof_unit_test(frame kprof_proto)
kprof_unit_test(packing kprof_proto)
kprof_unit_test(stats kprof_proto)
kprof_unit_test(text kprof_proto)
