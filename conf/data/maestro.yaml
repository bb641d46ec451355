# A copy of MAESTRO under --data, with its official splits.
name: maestro
