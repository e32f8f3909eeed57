weft_add_tests(io weft::io)

# For interop/check.py.
add_executable(weft_resave EXCLUDE_FROM_ALL interop/resave.cpp)
weft_target(weft_resave)
target_link_libraries(weft_resave PRIVATE weft::io)
