# MAESTRO v3, downloaded or at --data, with its official splits.
name: maestro
