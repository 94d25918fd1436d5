# The program `fuzz`, which holds every target. Built by clang, it is guided by the coverage of the
# whole library. Any other build links the objects that it has anyway, and only mutates the seeds.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(web ${PROJECT_SOURCE_DIR}/src/transport/web_module)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources} ${web}/chunks.c ${web}/events.c
  ${PROJECT_SOURCE_DIR}/src/transport/kafka_module/partitions.c)
target_link_libraries(fuzz PRIVATE server objects PkgConfig::MODULE_kafka)
foreach(name gs_synthetic_new gs_link_kind_for gs_module_load gs_socket_open nanosleep poll)
  target_link_options(fuzz PRIVATE LINKER:--wrap=${name})
endforeach()
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  ENABLE_EXPORTS ON)
set(modules protobuf picture serve redis mqtt amqp web kafka zmq)
list(TRANSFORM modules PREPEND geosieve_)
add_dependencies(fuzz ${modules})

if(CMAKE_C_COMPILER_ID STREQUAL Clang AND GEOSIEVE_SANITIZE)
  # Empty texts have no data, and clang 14 alone objects to adding 0 to that. GCC's build checks
  # pointers for real overflow.
  set(guided -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -D__SANITIZE_ADDRESS__)
  # Most comparisons are the sanitizers' own, and tracing them took up to 40% of the time.
  list(APPEND guided -fno-sanitize-coverage=trace-cmp)
  target_compile_options(objects PUBLIC ${guided})
  foreach(module IN LISTS modules)
    target_compile_options(${module} PRIVATE ${guided})
    # clang's sanitizers are in the program, so a module's calls to them stay undefined.
    target_link_options(${module} PRIVATE LINKER:-z,undefs)
  endforeach()
  target_compile_definitions(fuzz PRIVATE FUZZ_GUIDED)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  find_library(LIBFUZZER clang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}
    PATHS /usr/lib/llvm-14/lib/clang/14.0.6/lib/linux)
  target_link_libraries(fuzz PRIVATE $<$<BOOL:${LIBFUZZER}>:${LIBFUZZER}>)
endif()
