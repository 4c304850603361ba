//! Lowering of regions to machine code.
