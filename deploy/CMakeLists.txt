install(TARGETS rumor)

install(FILES completions/rumor.bash RENAME rumor
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completions/rumor.zsh RENAME _rumor
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES completions/rumor.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# The man page is the program's own help, so the program must run here.
if(NOT CMAKE_CROSSCOMPILING AND NOT RUMOR_SANITIZE)
    add_custom_command(OUTPUT rumor.1 DEPENDS rumor man-page VERBATIM
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-page $<TARGET_FILE:rumor> rumor.1)
    add_custom_target(man_page ALL DEPENDS rumor.1)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rumor.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
