if(NOT TARGET weft::mpi)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)

add_executable(weft_test_mpi collectives.cpp)
add_executable(weft_test_failing_rank failing_rank.cpp)
target_link_libraries(weft_test_mpi PRIVATE weft_test_support)
foreach(program weft_test_mpi weft_test_failing_rank)
  weft_target(${program})
  target_link_libraries(${program} PRIVATE weft::mpi weft::io)
endforeach()

function(weft_mpi_test name)
  add_test(NAME "mpi:${name}" COMMAND ${ARGN})
  # Open MPI otherwise refuses root, and more ranks than there are cores.
  set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
                  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe MPIRUN=${MPIEXEC_EXECUTABLE})
  set_tests_properties("mpi:${name}" PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300 SKIP_RETURN_CODE 77 PROCESSORS 2)
endfunction()

weft_mpi_test("the calls in a lone process, which needs none of MPI's programs" env PATH=/none $<TARGET_FILE:weft_test_mpi> "~[several]~[foreign]")
foreach(sign PMI_SIZE=2 PMI_PORT=none:0 SLURM_STEP_NUM_TASKS=2)
  weft_mpi_test("a lone process under ${sign}" env ${sign} $<TARGET_FILE:weft_test_mpi> "[foreign]")
endforeach()
foreach(ranks 2 3)
  weft_mpi_test("the calls on ${ranks} ranks" ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:weft_test_mpi>)
endforeach()
weft_mpi_test("an error on one rank ends the job, and leaves the last checkpoint whole"
              bash ${CMAKE_CURRENT_SOURCE_DIR}/failing_rank.sh $<TARGET_FILE:weft_test_failing_rank>)
if(TARGET train_stn)
  weft_mpi_test("train_stn on two ranks" bash ${CMAKE_CURRENT_SOURCE_DIR}/train_stn.sh $<TARGET_FILE:train_stn>)
endif()
