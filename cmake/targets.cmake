# The flags that every target of this project is compiled with. None leaks to users.
function(weft_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # Contraction would round coordinates differently from one path to the next.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -ffp-contract=off -fno-math-errno
                                           -fno-semantic-interposition)
  # A new opcode or dtype must not compile until every switch has its case, whether or not that has a default.
  target_compile_options(${target} PRIVATE -Werror=switch -Werror=switch-enum)
  # clang blames the caller for a deprecated function that libstdc++ 12's stable_sort uses.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
  if(WEFT_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Lets a target include the private headers of the layers named, and of no others, as "core/graph/node.hpp".
function(weft_sees target)
  target_link_libraries(${target} PRIVATE spdlog::spdlog)  # For its fmt: see core/text.hpp.
  foreach(layer IN LISTS ARGN)
    target_include_directories(${target} PRIVATE ${weft_BINARY_DIR}/layers/${layer}
                                                 ${weft_SOURCE_DIR}/${layer}/include)
  endforeach()
endfunction()

foreach(layer core ops autodiff backends)
  file(MAKE_DIRECTORY ${weft_BINARY_DIR}/layers/${layer})
  file(CREATE_LINK ${weft_SOURCE_DIR}/${layer} ${weft_BINARY_DIR}/layers/${layer}/${layer} SYMBOLIC)
endforeach()

# Compiles a target's files as one unit, since each would instantiate the same templates again. Private names must then
# differ within the target.
function(weft_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

file(CONFIGURE OUTPUT ${weft_BINARY_DIR}/empty.cpp CONTENT "")
add_library(weft_precompiled OBJECT ${weft_BINARY_DIR}/empty.cpp)
weft_target(weft_precompiled)
weft_sees(weft_precompiled)
target_precompile_headers(weft_precompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled.hpp)

# An OBJECT library that becomes part of libweft. PRECOMPILE names headers to precompile in place of the usual ones.
function(weft_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SEES;SOURCES;LINKS;PRECOMPILE")
  add_library(${target} OBJECT ${arg_SOURCES})
  weft_target(${target})
  weft_unite(${target})
  weft_sees(${target} ${arg_SEES})
  target_link_libraries(${target} PRIVATE ${arg_LINKS})
  if(arg_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE ${arg_PRECOMPILE})
  else()
    target_precompile_headers(${target} REUSE_FROM weft_precompiled)
  endif()
  target_sources(weft PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# Offers the current folder's include/ to users.
function(weft_public_headers)
  target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()
