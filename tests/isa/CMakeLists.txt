if(TARGET weft_avx2)
  foreach(isa avx2 avx512)
    add_test(NAME "isa:no ${isa} code escapes its namespaces"
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa} "-DOBJECTS=$<TARGET_OBJECTS:weft_${isa}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)
  endforeach()
  set(isas sse2)
  if(EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo flags REGEX "^flags" LIMIT_COUNT 1)
    if(flags MATCHES " avx2" AND flags MATCHES " fma")
      list(APPEND isas avx2)
    endif()
    if(flags MATCHES " avx512bw" AND flags MATCHES " avx512dq" AND flags MATCHES " avx512vl")
      list(APPEND isas avx512)
    endif()
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(isas neon)
endif()

# The suites that exercise the cpu backend's kernels, once for each instruction set that this machine runs. Their
# kernels are mostly small, and would otherwise be interpreted.
foreach(suite backends ops oracle sampling windows)
  foreach(isa IN LISTS isas)
    add_test(NAME "isa:${suite} on ${isa}" COMMAND weft_test_${suite} "~[slow]~[.]")
    set_tests_properties("isa:${suite} on ${isa}" PROPERTIES ENVIRONMENT "WEFT_ISA=${isa};WEFT_JIT=all")
  endforeach()
endforeach()
