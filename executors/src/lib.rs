//! Code generation for spp, and its executors on CPUs, OpenCL devices and MPI ranks.
