//! Loops: plain ones, and those that run inside a kernel.

mod generated;
mod iterate;
mod plain;
