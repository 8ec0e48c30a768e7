//! The macro that declares a group of keys.

/// Declares a group of keys: `NAME` is the list of them, for a [`Shape::Record`](super::Shape::Record), and `NAME::key`
/// is one [`Key`](super::Key), by which a [`Setting`](super::Setting) is read. So a misspelt key does not compile.
///
/// An entry has the key's name, its shape, any of `Key`'s builder methods, and its documentation. A name that is no
/// Rust identifier follows `=`. An entry that starts with `..` is any other expression of type `Key`.
///
/// ```text
/// keys! { CSV:
///     quote_char: Text, default("'"), "The character around a quoted cell.";
///     row_num = "row.num": Shape::COUNT, required, "How many rows there are.";
///     ..Key::hint("batch_size");
/// }
///
/// options.get(CSV::quote_char).text()
/// ```
macro_rules! keys {
    ($visibility:vis $group:ident: $(
        $($key:ident $(= $name:literal)?: $shape:expr, $($method:ident $(($($argument:expr),*))?,)* $doc:literal)?
        $(..$other:expr)?;
    )*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "it is named as its list is")]
        $visibility enum $group {}

        #[allow(non_upper_case_globals, reason = "a key is spelt as in a file")]
        impl $group {$($(
            #[doc = $doc]
            pub const $key: $crate::config::Key = {
                #[allow(unused_imports, reason = "a shape may be a constant")]
                use $crate::config::Shape::*;
                $crate::config::Key::new([$($name,)? stringify!($key)][0], $shape, $doc)
                    $(.$method($($($argument),*)?))*
            };
        )?)*}

        $visibility const $group: &[$crate::config::Key] = &[$($($group::$key)? $($other)?),*];
    };
}

pub(crate) use keys;
