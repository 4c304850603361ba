//! Policy: what is compiled, and when.
