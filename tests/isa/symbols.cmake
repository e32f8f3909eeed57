# cmake -DNM=nm -DISA=avx2 -DOBJECTS=... -P symbols.cmake fails if an old CPU could come to run code of these objects:
# a weak function that another object may define too, or an initialiser that runs at start-up.
list(FILTER OBJECTS EXCLUDE REGEX cmake_pch)
execute_process(COMMAND ${NM} --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(LENGTH ${ISA} length)
set(own "4weft3cpu${length}${ISA}|xsimd_weft_${ISA}")
if(NOT symbols MATCHES "${own}")
  message(FATAL_ERROR "expected symbols in weft::cpu::${ISA}, got none")
endif()

string(REGEX MATCHALL " W [^\n]+|_GLOBAL__sub_I[^\n]+" shared "${symbols}")
# Clang's helper holds two calls and no vector instruction.
list(FILTER shared EXCLUDE REGEX "^ W .*(${own}|__clang_call_terminate)")
if(shared)
  list(JOIN shared "\n " shared)
  message(FATAL_ERROR "code built for ${ISA} escapes its namespaces:\n ${shared}")
endif()
