"""Random kernels of mixed types under random schedules, compared with an oracle that shares no code with polyc."""
