// SPDX-License-Identifier: GPL-2.0

//! The runtime's procedural macros. They run in the compiler.

use proc_macro::{Delimiter, Group, Ident, TokenStream, TokenTree};

fn tokens(text: &str) -> TokenStream {
    text.parse().expect("the macro writes valid Rust")
}

fn is_word(tree: &TokenTree, word: &str) -> bool {
    matches!(tree, TokenTree::Ident(ident) if ident.to_string() == word)
}

/// Lets a trait's user find out which methods an implementation has.
///
/// For each method `name`, the trait gets `const HAS_NAME: bool`, which is true in the
/// implementations that define the method. Both the trait and those need the attribute.
#[proc_macro_attribute]
pub fn vtable(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut trees: Vec<TokenTree> = item.into_iter().collect();
    let Some(TokenTree::Group(body)) = trees.pop() else {
        panic!("#[vtable] goes on a trait or on an implementation of one");
    };
    let is_implementation = !trees.iter().any(|tree| is_word(tree, "trait"));

    // With no default, this one catches an implementation that lacks the attribute.
    let value = if is_implementation { "= ()" } else { "" };
    let mut constants = format!("#[doc(hidden)] const USE_VTABLE_ATTR: () {value};");
    let items: Vec<TokenTree> = body.stream().into_iter().collect();
    for pair in items.windows(2).filter(|pair| is_word(&pair[0], "fn")) {
        if let TokenTree::Ident(method) = &pair[1] {
            let name = method.to_string().to_uppercase();
            constants += &format!("#[doc(hidden)] const HAS_{name}: bool = {is_implementation};");
        }
    }

    let mut items = body.stream();
    items.extend(tokens(&constants));
    trees.push(Group::new(Delimiter::Brace, items).into());
    trees.into_iter().collect()
}

/// `format_args!`, which passes each `{name}` through `kernel::fmt::Argument`.
#[proc_macro]
pub fn format_args_adapted(mut arguments: TokenStream) -> TokenStream {
    let format = match arguments.clone().into_iter().next() {
        // That is how `macro_rules!` passes a literal on.
        Some(TokenTree::Group(group)) => group.stream().into_iter().next(),
        other => other,
    };
    let format = format.expect("the first argument is the format");

    let text = format.to_string().replace("{{", "");
    let mut names: Vec<&str> = (text.split('{').skip(1))
        .filter_map(|rest| Some(rest.split_once('}')?.0))
        .filter(|name| name.starts_with(|first: char| first.is_alphabetic() || first == '_'))
        .filter(|name| !name.contains(':'))
        .collect();
    names.sort_unstable();
    names.dedup();
    for name in names {
        // With the format's span, the name means what it does where the format was written.
        let mut reference = tokens("&");
        reference.extend([TokenTree::from(Ident::new(name, format.span()))]);
        arguments.extend(tokens(&format!(", {name} = ::kernel::fmt::Argument")));
        arguments.extend([parenthesised(reference)]);
        arguments.extend(tokens(".__adapt()"));
    }

    let mut call = tokens("::core::format_args!");
    call.extend([parenthesised(arguments)]);
    call
}

fn parenthesised(contents: TokenStream) -> TokenTree {
    Group::new(Delimiter::Parenthesis, contents).into()
}
