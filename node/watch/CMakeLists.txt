pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.71)

# The page is written as three files, and goes into the program as one string.
set(page_files page/page.html page/page.css page/page.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
file(READ page/page.html page)
file(READ page/page.css STYLE)
file(READ page/page.js SCRIPT)
string(CONFIGURE "${page}" page @ONLY)
string(HEX "${page}" page)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(CONFIGURE OUTPUT page.c CONTENT "const unsigned char rumor_page[] = {${page}0};\n")

target_sources(rumor_node PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_link_libraries(rumor_node PRIVATE PkgConfig::microhttpd PkgConfig::utf8proc)
