# Also used by kprofctl, for imports.
add_library(kprof_sender STATIC
  sender/delivery.c
  sender/dictionary.c
  sender/guest_socket.c
  sender/notes.c
  sender/outbox.c
  sender/sender.c)
target_link_libraries(kprof_sender PUBLIC kprof_proto)
