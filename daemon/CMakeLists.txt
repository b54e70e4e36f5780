add_subdirectory(names)
add_subdirectory(occupancy)
