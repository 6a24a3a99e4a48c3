include(${CMAKE_CURRENT_LIST_DIR}/polycTargets.cmake)
