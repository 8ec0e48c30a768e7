//! CXL text to a flat syntax tree.
