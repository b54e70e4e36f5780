# Run by CPack on the staged files: Debian compresses man pages, and its zsh looks elsewhere.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(GLOB pages ${share}/man/*/*)
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
# With a kprofd.conf in it, dpkg would stop an upgrade to ask about the operator's own.
file(MAKE_DIRECTORY ${CPACK_TEMPORARY_DIRECTORY}/etc/kprof)
file(CHMOD ${CPACK_TEMPORARY_DIRECTORY}/etc ${CPACK_TEMPORARY_DIRECTORY}/etc/kprof
     PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
