# What Zephyr needs to be told about a GCC that is old, or not from its SDK.
# It is included before Zephyr.
include("${CMAKE_CURRENT_LIST_DIR}/picolibc.cmake")

# Zephyr names the core to GCC in two variables, and has no hook between setting and using them.
function(microtick_name_the_core_for_gcc variable access value)
  if(NOT access STREQUAL "MODIFIED_ACCESS" OR NOT COMPILER STREQUAL "gcc")
    return()
  endif()
  if(value MATCHES "^cortex-m(52|85)")
    # An older GCC does not know these two, which run the Cortex-M55's code.
    execute_process(COMMAND "${CMAKE_C_COMPILER}" "-mcpu=${CMAKE_MATCH_0}" -E -x c
      "${ZEPHYR_BASE}/misc/empty_file.c" RESULT_VARIABLE is_unknown OUTPUT_QUIET ERROR_QUIET)
    if(is_unknown)
      string(REPLACE "${CMAKE_MATCH_0}" "cortex-m55" value "${value}")
    endif()
  elseif(value MATCHES "_zbs")
    # With Zbs, GCC 12.2 crashes on any code that needs the constant 2048.
    execute_process(COMMAND "${CMAKE_C_COMPILER}" -dumpversion OUTPUT_VARIABLE version)
    if(version VERSION_LESS 13)
      # The assembler keeps it, as the RP2350's HAL has such instructions written out.
      set(TOOLCHAIN_C_FLAGS ${TOOLCHAIN_C_FLAGS} -mno-riscv-attribute "-Wa,-march=${value}"
        PARENT_SCOPE)
      string(REPLACE "_zbs" "" value "${value}")
    endif()
  endif()
  set(${variable} "${value}" PARENT_SCOPE)
endfunction()
variable_watch(GCC_M_CPU microtick_name_the_core_for_gcc)
variable_watch(riscv_march microtick_name_the_core_for_gcc)

# GCC 12 takes its 64-bit libraries for a -march that names extensions such as _zicsr.
function(microtick_link_rv32_libraries core_flags)
  execute_process(COMMAND "${CMAKE_C_COMPILER}" ${core_flags} -print-multi-directory
    OUTPUT_VARIABLE chosen OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(chosen STREQUAL ".")
    list(FILTER core_flags INCLUDE REGEX "^-m(arch|abi)=")
    list(TRANSFORM core_flags REPLACE "_.*" "")
    execute_process(COMMAND "${CMAKE_C_COMPILER}" ${core_flags} -print-libgcc-file-name
      OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE)
    cmake_path(GET libgcc PARENT_PATH libraries)
    target_link_options(zephyr_interface BEFORE INTERFACE "-L${libraries}")
    zephyr_link_libraries(${core_flags})
  endif()
endfunction()
