add_library(weft_example_support STATIC support/montage.cpp support/progress.cpp)
weft_target(weft_example_support)
target_include_directories(weft_example_support PUBLIC . tools)
target_compile_definitions(weft_example_support PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_example_support PUBLIC weft::weft weft::io)
# No time is spent in these files, and CLI11 and nlohmann_json are slow to optimise.
set_source_files_properties(tools/align/request.cpp tools/align/report.cpp tools/align/point_markups.cpp
                            tools/compare/main.cpp tools/compare/report.cpp PROPERTIES COMPILE_OPTIONS -O0)

function(weft_example name)
  add_executable(${name} ${ARGN})
  weft_target(${name})
  target_link_libraries(${name} PRIVATE weft_example_support CLI11::CLI11)
endfunction()

file(GLOB registration CONFIGURE_DEPENDS tools/align/*.cpp)
set(command_line ${registration})
set(command_line_files "/(main|request|report|table|point_[a-z]+)\\.cpp$")
list(FILTER registration EXCLUDE REGEX ${command_line_files})
list(FILTER command_line INCLUDE REGEX ${command_line_files})
add_library(weft_registration STATIC ${registration})
weft_target(weft_registration)
weft_unite(weft_registration)
target_link_libraries(weft_registration PUBLIC weft_example_support)

weft_example(weft-align ${command_line})
target_link_libraries(weft-align PRIVATE nlohmann_json::nlohmann_json)
weft_example(weft-demo tools/demo.cpp)
weft_example(known_warp tools/known_warp.cpp)
foreach(program weft-align weft-demo known_warp)
  target_link_libraries(${program} PRIVATE weft_registration)
endforeach()
target_compile_definitions(weft-demo PRIVATE WEFT_EXAMPLE_IMAGES="${CMAKE_CURRENT_SOURCE_DIR}/images")

weft_example(stabilise tools/stabilise.cpp)
set_source_files_properties(tools/stabilise.cpp PROPERTIES COMPILE_OPTIONS -O0)

weft_example(weft-compare tools/compare/main.cpp tools/compare/report.cpp tools/compare/workload.cpp)
target_link_libraries(weft-compare PRIVATE nlohmann_json::nlohmann_json)
install(TARGETS weft-align weft-compare)

foreach(model train_stn classify_photo train_unet train_gpt continue_tokens)
  weft_example(${model} models/${model}.cpp)
  set_source_files_properties(models/${model}.cpp PROPERTIES COMPILE_OPTIONS -O0)
endforeach()
target_link_libraries(continue_tokens PRIVATE nlohmann_json::nlohmann_json)
if(TARGET weft::mpi)
  target_link_libraries(train_stn PRIVATE weft::mpi)
  target_compile_definitions(train_stn PRIVATE WEFT_HAS_MPI)
endif()

# Each is built under its name without the number. All programs land in this folder's own build folder.
foreach(lesson 1_lazy_graphs 2_gradient_check 3_composite_sampler 4_custom_op 5_draw_modes 6_fused_kernel
               7_fit_equation)
  string(REGEX REPLACE "^[0-9]+_" "" name ${lesson})
  weft_example(${name} lessons/${lesson}.cpp)
endforeach()
