# Gives rumor::rumor, the shared library, and rumor::static.
include("${CMAKE_CURRENT_LIST_DIR}/rumor-targets.cmake")
