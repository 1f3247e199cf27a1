#!/bin/sh
# Prints the extra that suits this machine: cuda13, cuda12, or nothing without an NVIDIA driver.
# CUDA 13 needs driver 580, and dropped the cards before compute capability 7.5.
cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) || exit 0
echo "$cards" | awk -F', *' '
  NF == 2 { found = 1; if ($1 + 0 < 580 || $2 + 0 < 7.5) old = 1 }
  END { if (found) print old ? "cuda12" : "cuda13" }'
