# Each numbered folder has files that the release of that name wrote. They are never written again.
weft_add_tests(compatibility weft::io)

add_test(NAME "compatibility:the releases' files are unchanged" COMMAND sha256sum --check --quiet stored.sha256
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME "compatibility:find_package(weft 0.1) accepts this version"
         COMMAND ${CMAKE_COMMAND} -DVERSION_FILE=${PROJECT_BINARY_DIR}/weft-config-version.cmake -DWANTED=0.1
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake)
