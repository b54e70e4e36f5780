add_library(kprof_late STATIC loader.c)
target_link_libraries(kprof_late PRIVATE ${CMAKE_DL_LIBS})

pkg_check_modules(MICROHTTPD REQUIRED libmicrohttpd>=0.9.71)
add_library(kprof_httpd STATIC httpd.c httpd_slots.c)
target_include_directories(kprof_httpd SYSTEM PUBLIC ${MICROHTTPD_INCLUDE_DIRS})
target_link_libraries(kprof_httpd PRIVATE kprof_late)
