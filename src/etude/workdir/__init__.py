"""A library's files on this machine: the working copy, imports, exports and copies."""
