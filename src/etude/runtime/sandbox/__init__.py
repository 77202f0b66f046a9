"""Running a program, which can reach nothing but its tools."""
