//! From source files to the typed tree.
