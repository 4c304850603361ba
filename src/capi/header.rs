//! Defines the C functions together with their declarations, from which `include/uoplift.h` is made.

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

macro_rules! c_functions {
    ($($(#[doc = $doc:literal])+ fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty $body:block)*) => {
        $(
            $(#[doc = $doc])+
            ///
            /// # Safety
            ///
            /// The caller keeps the rules at the top of `uoplift.h`.
            #[unsafe(no_mangle)]
            #[allow(clippy::unused_unit)]
            pub unsafe extern "C" fn $name($($param: $ty),*) -> $result $body
        )*

        /// The text of `uoplift.h`.
        pub fn header() -> String {
            use $crate::capi::header::{CType, assemble, declaration};
            assemble(&[$(declaration(
                &[$($doc),+],
                [<$result>::PREFIX, stringify!($name)],
                &[$([<$ty>::PREFIX, stringify!($param)]),*],
            )),*])
        }
    };
}
pub(super) use c_functions;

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

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_header_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/include/uoplift.h");
        if std::env::var_os("UPDATE_EXPECT").is_some() {
            std::fs::write(path, crate::capi::header()).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), crate::capi::header(), "run with UPDATE_EXPECT=1");
    }
}
