//! Makes `include/uoplift.h` from the declarations of the C functions.

use std::ffi::{c_char, c_void};

use super::{Host, RawTrace, Status};

/// How a type is spelled in C, up to the name that it declares.
pub trait CType {
    const PREFIX: &'static str;
}

macro_rules! c_types {
    ($($ty:ty => $prefix:literal,)*) => { $(impl CType for $ty { const PREFIX: &'static str = $prefix; })* };
}

c_types! {
    () => "void ",
    u32 => "uint32_t ",
    usize => "size_t ",
    Status => "uoplift_status ",
    *const c_char => "const char *",
    *mut c_char => "char *",
    *mut c_void => "void *",
    *const RawTrace => "const uoplift_trace *",
    *mut *mut c_void => "void **",
    *const Host => "const uoplift_host *",
}

pub fn declaration(doc: &[&str], function: [&str; 2], params: &[[&str; 2]]) -> String {
    let comment: String = doc.iter().map(|line| format!("//{line}\n")).collect();
    let params: Vec<String> = params.iter().map(|param| param.concat()).collect();
    let params = if params.is_empty() { "void".to_owned() } else { params.join(", ") };
    format!("{comment}{}({params});\n", function.concat())
}

pub fn assemble(declarations: &[String]) -> String {
    include_str!("header.h.in")
        .replace("@ABI_VERSION@", &super::ABI_VERSION.to_string())
        .replace("@FUNCTIONS@\n", &declarations.join("\n"))
}

#[test]
fn the_committed_header_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/include/uoplift.h");
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        std::fs::write(path, crate::capi::header()).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), crate::capi::header(), "run with UPDATE_EXPECT=1");
}
