kprof_unit_test(sender kprof_sender)
target_sources(test_sender PRIVATE peer.c)
kprof_unit_test(notes kprof_sender)
kprof_unit_test(loss_counter kprof_objects)
kprof_unit_test(guarded_socket kprof_sender)
target_sources(test_guarded_socket PRIVATE peer.c)
kprof_unit_test(api kprof_objects)
kprof_unit_test(identity kprof_objects)
kprof_unit_test(host kprof_objects)
# It brings its own list of tracers.
kprof_unit_test(tracer kprof_proto)
target_sources(test_tracer PRIVATE ${PROJECT_SOURCE_DIR}/client-lib/process/tracer.c
                                   ${PROJECT_SOURCE_DIR}/client-lib/base/log.c)
